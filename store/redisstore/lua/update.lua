-- ARGV: version, ttl, data, token, channel, signal
if not live then return {'notfound'} end
if session.version ~= tonumber(ARGV[1]) then
  -- A repeat finds its own write, and perhaps later ones.
  return {redis.call('ZSCORE', tokensKey, ARGV[4]) and 'ok' or 'conflict'}
end
isRepeat(tokensKey, ARGV[4])
session.ttl = tonumber(ARGV[2])
redis.call('HSET', key, 'version', decimal(session.version + 1), 'ttl', ARGV[2], 'data', ARGV[3])
use()
redis.call('PUBLISH', ARGV[5], ARGV[6])
return {'ok'}
