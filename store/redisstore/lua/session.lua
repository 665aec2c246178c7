-- The start of every script on one session. KEYS[1] is the session's hash. Its
-- other keys begin with that name, hash tag included, and so share its slot.
-- A key that a script uses must also be declared in keys.go.
local key = KEYS[1]
local namesKey, tokensKey = key .. ':names', key .. ':tokens'

-- Keys outlive an expired session by one or two of these, so that a replica
-- can still remove it and tell the hooks.
local GRACE = 600000

local fields = redis.call('HMGET', key, 'v', 'expires', 'keep', 'ttl', 'version', 'streamBytes', 'server', 'era', 'writes')
if fields[1] and fields[1] ~= FORMAT then return {'format', fields[1]} end
local session = fields[1] and {
  expires = tonumber(fields[2]), keep = tonumber(fields[3]), ttl = tonumber(fields[4]), version = tonumber(fields[5]),
  streamBytes = tonumber(fields[6]) or 0, server = fields[7], era = tonumber(fields[8]) or 0, writes = tonumber(fields[9]) or 0,
}
local live = session and now < session.expires

-- The listening stream's fields are in the session's own hash.
local function streamKey(name)
  return name == '' and key or key .. ':s:' .. name
end

-- expireStream sets when a stream's keys go: its hash, its events, its final events and its leases.
local function expireStream(base, at)
  for _, suffix in ipairs({'', ':e', ':f', ':l'}) do redis.call('PEXPIREAT', base .. suffix, at) end
end

local function deleteStream(base)
  redis.call('UNLINK', base, base .. ':e', base .. ':f', base .. ':l')
end

-- use extends the session. Most uses change one field and no key's expiry.
local function use()
  session.expires = now + session.ttl
  redis.call('HSET', key, 'expires', session.expires)
  if session.keep < session.expires + GRACE then
    session.keep = session.expires + 2 * GRACE
    redis.call('HSET', key, 'keep', session.keep)
    redis.call('PEXPIREAT', namesKey, session.keep)
    expireStream(key, session.keep)
  end
end

local function record()
  local stored = redis.call('HMGET', key, 'owner', 'data')
  return {'ok', stored[1], session.ttl, session.version, stored[2]}
end
