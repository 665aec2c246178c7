-- The bound on all the streams of a session, after stream.lua. It finds the other
-- streams by their names in Redis, so their keys cannot be declared.
local sessionBound = tonumber(ARGV[6])

-- What a named stream costs beside its events.
local STREAM_OVERHEAD = 1024

local function isOverBound() return session.streamBytes > sessionBound end

-- A reader that is no client has no TTL, and counts until it has released the stream or read its end.
local function hasReader(s) return now < s.heldUntil or s.holdTTL == 0 and s.heldUntil > 0 end

-- loadStreams returns the session's streams, by the time of their last append, and their total size.
local function loadStreams()
  local streams = {name == '' and stream or loadStream('')}
  local total = eventBytes(streams[1])
  for _, other in ipairs(redis.call('ZRANGE', namesKey, now + 1, '+inf', 'BYSCORE')) do
    local s = other == name and stream or loadStream(other)
    streams[#streams + 1] = s
    total = total + eventBytes(s) + STREAM_OVERHEAD
  end
  table.sort(streams, function(a, b) return a.appended < b.appended end)
  return streams, total
end

-- trimSession evicts if the session is over its bound. It follows save. It frees a
-- tenth more than it must, which spreads the cost of loading every stream.
local function trimSession()
  if not isOverBound() then return end
  local streams, total = loadStreams()
  local target = sessionBound - math.floor(sessionBound / 10)

  local function trim(s, q, upTo)
    local before = eventBytes(s)
    evict(s, q, s[q .. 'End'] - s[q .. 'Head'] - (total - target), upTo, false)
    total = total - before + eventBytes(s)
  end
  local function trimDelivered(s)
    -- A reader asks for its last page again if the reply is lost.
    local upTo = hasReader(s) and math.min(s.confirmed, s.delivered) or s.delivered
    trim(s, 'e', upTo)
    trim(s, 'f', upTo)
  end
  local function trimUnread(q)
    return function(s)
      if not hasReader(s) then trim(s, q, s == streams[#streams] and s.last - 1 or s.last) end
    end
  end

  for _, pass in ipairs({trimDelivered, trimUnread('e'), trimUnread('f')}) do
    for _, s in ipairs(streams) do
      if total <= target then break end
      if not s.dropped then
        pass(s)
        s.dropped = s.name ~= '' and s.leases == 0 and eventBytes(s) == 0 and not hasReader(s)
        if s.dropped then
          deleteStream(s.base)
          redis.call('ZREM', namesKey, s.name)
          total = total - STREAM_OVERHEAD
        else
          saveStream(s)
        end
      end
    end
  end
  count(total - session.streamBytes)
end
