-- The index by owner, ahead of shared.lua, whose operations these join.
--
-- KEYS[5] is a sorted set in which one owner's entries lie together, and KEYS[6] a hash of the
-- owners by session id. KEYS[7] exists while they may be out of step with the sessions in KEYS[2].
local ownedKey, ownersKey, unindexedKey = KEYS[5], KEYS[6], KEYS[7]

local operations = {}

local function entryPrefix(owner) return #owner .. ':' .. owner .. ':' end

-- index notes a session's owner. An anonymous session gets no entry, and is noted only so that it is not loaded again.
local function index(id, owner)
  redis.call('HSET', ownersKey, id, owner)
  if owner ~= '' then redis.call('ZADD', ownedKey, 0, entryPrefix(owner) .. id) end
end

local function unindex(id)
  local owner = redis.call('HGET', ownersKey, id)
  if not owner then return end
  redis.call('HDEL', ownersKey, id)
  redis.call('ZREM', ownedKey, entryPrefix(owner) .. id)
end

local function expireOwners(life)
  for _, key in ipairs({ownedKey, ownersKey, unindexedKey}) do redis.call('PEXPIRE', key, life) end
end

-- noteUnindexed is for a sign that a release without this index has been at work.
local function noteUnindexed()
  if redis.call('EXISTS', KEYS[2], ownersKey) > 0 then redis.call('SET', unindexedKey, time[1] .. '.' .. time[2]) end
end

-- unindexed names the latest such sign, or is '' if the index has been repaired since.
local function unindexed() return redis.call('GET', unindexedKey) or '' end

local function ownedBy(owner)
  local prefix = entryPrefix(owner)
  local ids = redis.call('ZRANGE', ownedKey, '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX')
  for i, entry in ipairs(ids) do ids[i] = string.sub(entry, #prefix + 1) end
  return ids
end

-- unknown scans the sessions for those whose owner is not noted.
function operations.unknown(cursor, count)
  local found, ids = redis.call('ZSCAN', KEYS[2], cursor, 'COUNT', count), {}
  for i = 1, #found[2], 2 do
    if redis.call('HEXISTS', ownersKey, found[2][i]) == 0 then ids[#ids + 1] = found[2][i] end
  end
  return {'ok', found[1], ids}
end

-- prune scans the index, and drops the sessions that are gone.
function operations.prune(cursor, count)
  local found = redis.call('HSCAN', ownersKey, cursor, 'COUNT', count)
  for i = 1, #found[2], 2 do
    if not redis.call('ZSCORE', KEYS[2], found[2][i]) then unindex(found[2][i]) end
  end
  return {'ok', found[1], {}}
end

function operations.repaired(sign)
  if unindexed() == sign then redis.call('DEL', unindexedKey) end
  return {'ok'}
end

function operations.now() return {'ok', time[1] * 1000000 + time[2]} end
