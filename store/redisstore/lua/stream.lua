-- The start of every script on one stream, after session.lua.
-- ARGV begins: stream name, bound in bytes, retention, the caller's channel, signal.
if not live then return {'notfound'} end
local name, bound, retention, channel, signal = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4], ARGV[5]
local base = streamKey(name)
local leasesKey = base .. ':l'

-- What an event costs beside its data.
local OVERHEAD = 128

-- A queue is a sorted set of '<seq>:<offset>:<data>' by seq, where offset counts
-- the bytes pushed before. With the offsets of its end, of its head and of its
-- first unread event, every size is a subtraction.
local NUMBERS = {
  'last', 'delivered', 'epoch', 'holdTTL', 'heldUntil', 'disconnect', 'disconnectAt', 'leases', 'keptUntil',
  'eEnd', 'eHead', 'eRead', 'fEnd', 'fHead', 'fRead',
}
local stream, stored = {}, {}
local values = redis.call('HMGET', base, 'holder', unpack(NUMBERS))
for i, field in ipairs(NUMBERS) do
  stored[field] = tonumber(values[i + 1]) or 0
  stream[field] = stored[field]
end
local holder = values[1]
local exists = name == '' or now < stream.keptUntil

local function isFinished() return name ~= '' and stream.leases == 0 end
local function isHeld() return now < stream.heldUntil end

-- save writes the fields that have changed, and gives any new key its expiry.
local function save(madeKeys)
  local changes = {}
  for _, field in ipairs(NUMBERS) do
    if stream[field] ~= stored[field] then
      changes[#changes + 1] = field
      changes[#changes + 1] = stream[field]
    end
  end
  if #changes > 0 then redis.call('HSET', base, unpack(changes)) end
  if madeKeys then expireStream(base, name == '' and session.keep or stream.keptUntil) end
end

-- wake signals the holder. It returns 1 if that is the caller's own replica, which needs no message.
local function wake()
  if holder == channel then return 1 end
  if holder then redis.call('PUBLISH', holder, signal) end
  return 0
end

local function position(member)
  local seq, offset = string.match(member, '^(%d+):(%d+):')
  return tonumber(seq), tonumber(offset)
end

local function setDelivered(seq)
  if seq == stream.delivered then return end
  stream.delivered = seq
  for _, q in ipairs({'e', 'f'}) do
    local offset = stream[q .. 'End']
    if seq < stream.last and offset > 0 then
      local first = redis.call('ZRANGE', base .. ':' .. q, seq + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 1)[1]
      if first then offset = select(2, position(first)) end
    end
    stream[q .. 'Read'] = offset
  end
end

local function lagging()
  local unread = stream.eEnd - math.max(stream.eRead, stream.eHead) + stream.fEnd - math.max(stream.fRead, stream.fHead)
  return (isHeld() and 4 * unread >= bound) and 1 or 0
end

-- evict drops the oldest events of a queue until it fits, but never the newest.
local function evict(q, spareUnread)
  local queueKey, step = base .. ':' .. q, 2
  while stream[q .. 'End'] - stream[q .. 'Head'] > bound do
    local members, count = redis.call('ZRANGE', queueKey, 0, step), 0
    while count + 1 < #members and stream[q .. 'End'] - stream[q .. 'Head'] > bound
      and not (spareUnread and position(members[count + 1]) > stream.delivered) do
      count = count + 1
      stream[q .. 'Head'] = select(2, position(members[count + 1]))
    end
    if count == 0 then return end
    redis.call('ZREMRANGEBYRANK', queueKey, 0, count - 1)
    step = math.min(4 * step, 256)
  end
end

-- push appends events[from], events[from + 1] and so on to a queue.
local function push(q, events, from, spareUnread)
  local members, ending = {}, q .. 'End'
  for i = from, #events do
    stream.last = stream.last + 1
    local seq = string.format('%d', stream.last)
    members[#members + 1] = seq
    members[#members + 1] = seq .. string.format(':%d:', stream[ending]) .. events[i]
    stream[ending] = stream[ending] + #events[i] + OVERHEAD
    if #members == 1000 or i == #events then -- unpack has a limit
      redis.call('ZADD', base .. ':' .. q, unpack(members))
      members = {}
    end
  end
  evict(q, spareUnread)
end

-- A lease is '<until>:<ttl>:<serial>:<note>' in a hash, by its id.
local function parseLease(text)
  local ends, ttl, serial, noteAt = string.match(text, '^(%d+):(%d+):(%d+):()')
  return {ends = tonumber(ends), ttl = tonumber(ttl), serial = tonumber(serial), note = string.sub(text, noteAt)}
end

local function loadLease(id)
  local text = redis.call('HGET', leasesKey, id)
  return text and parseLease(text)
end

local function renewLease(id, lease)
  redis.call('HSET', leasesKey, id, string.format('%d:%d:%d:', now + lease.ttl, lease.ttl, lease.serial) .. lease.note)
end

-- retain keeps a named stream until the retention has passed after its last lease.
local function retain()
  if name == '' then return end
  local latest = now
  for _, text in ipairs(redis.call('HVALS', leasesKey)) do latest = math.max(latest, parseLease(text).ends) end
  stream.keptUntil = latest + retention
  redis.call('ZADD', namesKey, stream.keptUntil, name)
end
