-- The start of every script on one stream, after era.lua.
-- ARGV begins: stream name, bound in bytes, retention, the caller's channel, signal, the session's bound in bytes.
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
  'eEnd', 'eHead', 'eRead', 'fEnd', 'fHead', 'fRead', 'confirmed', 'appended', 'seenEra', 'kept', 'jumpedTo',
}

-- loadStream returns a stream's numbers. Its field 'stored' has them as Redis does.
local function loadStream(streamName)
  local s = {name = streamName, base = streamKey(streamName), stored = {}}
  local values = redis.call('HMGET', s.base, 'holder', unpack(NUMBERS))
  for i, field in ipairs(NUMBERS) do
    s[field] = tonumber(values[i + 1]) or 0
    s.stored[field] = s[field]
  end
  s.holder = values[1]
  return s
end

-- saveStream writes the numbers that have changed.
local function saveStream(s)
  local changes = {}
  for _, field in ipairs(NUMBERS) do
    if s[field] ~= s.stored[field] then
      changes[#changes + 1] = field
      changes[#changes + 1] = s[field]
      s.stored[field] = s[field]
    end
  end
  if #changes > 0 then redis.call('HSET', s.base, unpack(changes)) end
end

local function eventBytes(s) return s.eEnd - s.eHead + s.fEnd - s.fHead end

-- count adds to the session's total. Streams expire unnoticed, so the total may be too high until trimSession recounts.
local function count(bytes)
  if bytes ~= 0 then session.streamBytes = redis.call('HINCRBY', key, 'streamBytes', bytes) end
end

local stream = loadStream(name)
local holder = stream.holder
local exists = name == '' or now < stream.keptUntil

local function isFinished() return name ~= '' and stream.leases == 0 end
local function isHeld() return now < stream.heldUntil end

-- save writes this script's stream, and gives any new key its expiry.
local function save(madeKeys)
  count(eventBytes(stream) - eventBytes(stream.stored))
  saveStream(stream)
  if madeKeys then expireStream(base, name == '' and session.keep or stream.keptUntil) end
end

-- jump moves the stream's numbers past those that lost events may have had.
local function jump()
  if stream.last > stream.jumpedTo then stream.kept = stream.last end
  stream.last = math.max(stream.last + 1, session.era)
  stream.seenEra, stream.jumpedTo = session.era, stream.last
  -- The holder's claim may be lost too, so every replica is told.
  redis.call('PUBLISH', string.match(channel, '^(.*):'), signal)
end

-- A finished stream takes no more events, so it has lost none.
if exists and stream.seenEra < session.era and not isFinished() then
  jump()
  saveStream(stream)
end

-- isOfLaterEra reports whether the caller's number is past this stream's own, and is one that an era has
-- made. The caller has then seen a server that took over from this one, and whose writes are missing here.
local function isOfLaterEra(number, own) return number > own and number > 1e15 and number < (now + 60000) * 1000 end

local function noticeLaterEra(number, own)
  if isOfLaterEra(number, own) and not isFinished() then
    beginEra(number)
    jump()
    saveStream(stream)
  end
end

-- How long after a rollback the writer of a lost stream has to open it again.
local RECOVERY = 7000

-- missing is a reader's status for a stream that does not exist.
local function missing() return now < session.era / 1000 + RECOVERY and 'recovering' or 'nostream' end

-- settledToken stands for the settling of a lease, which its writer must not undo after a rollback.
local function settledToken(leaseID) return 'settled ' .. name .. ' ' .. leaseID end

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

local function unreadBytes()
  return stream.eEnd - math.max(stream.eRead, stream.eHead) + stream.fEnd - math.max(stream.fRead, stream.fHead)
end

local function unread() return stream.delivered < stream.last and 1 or 0 end

local function lagging() return (isHeld() and 4 * unreadBytes() >= bound) and 1 or 0 end

-- evict drops the oldest events of a queue until it has at most limit bytes, but none past the one numbered upTo.
local function evict(s, q, limit, upTo, spareNewest)
  local queueKey, head, ending, step = s.base .. ':' .. q, q .. 'Head', s[q .. 'End'], 2
  if limit <= 0 and upTo >= s.last and not spareNewest and s[head] < ending then -- nothing need be read
    redis.call('DEL', queueKey)
    s[head] = ending
  end
  while ending - s[head] > math.max(limit, 0) do
    local members, gone = redis.call('ZRANGE', queueKey, 0, step), 0
    local most = (#members > step or spareNewest) and #members - 1 or #members
    while gone < most and ending - s[head] > limit and position(members[gone + 1]) <= upTo do
      gone = gone + 1
      s[head] = gone < #members and select(2, position(members[gone + 1])) or ending
    end
    if gone == 0 then return end
    redis.call('ZREMRANGEBYRANK', queueKey, 0, gone - 1)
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
  evict(stream, q, bound, spareUnread and stream.delivered or stream.last, true)
end

-- Numbers that lie further apart than this are taken to be of different eras.
local ERA_GAP = 100000

-- repeatSkipped is for a reader that comes back from another server, with a number of an era that it began there.
-- That number skips what this server took meanwhile, so the responses among it are appended again.
local function repeatSkipped(after)
  if after >= stream.jumpedTo or after - stream.delivered <= ERA_GAP or isFinished() then return end
  local responses = redis.call('ZRANGE', base .. ':f', stream.delivered + 1, after, 'BYSCORE')
  if #responses == 0 then return end
  for i, member in ipairs(responses) do responses[i] = string.match(member, '^%d+:%d+:(.*)$') end
  -- The reader may have had some of them there. To it they are lost, so its connection carries none twice.
  stream.kept = math.min(stream.kept, stream.delivered)
  setDelivered(after)
  push('f', responses, 1, true)
  save(true)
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
