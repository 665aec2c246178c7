-- The start of every script. A script returns {status, results...}.
local FORMAT = '1'

-- All times are milliseconds on the server's clock, so replicas need not agree on one.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- How long a token is remembered. The client library repeats a command whose reply it lost, within seconds.
local TOKEN_LIFE = 60000

-- isRepeat notes a write's token, and reports whether it was noted before.
local function isRepeat(key, token)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', now - TOKEN_LIFE)
  local added = redis.call('ZADD', key, 'NX', now, token)
  redis.call('PEXPIRE', key, TOKEN_LIFE)
  return added == 0
end
