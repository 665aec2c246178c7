-- ARGV: version, ttl, data, token, channel, signal
if not live then return {'notfound'} end
if session.version ~= tonumber(ARGV[1]) then
  return {redis.call('HGET', key, 'updatedBy') == ARGV[4] and 'ok' or 'conflict'}
end
session.ttl = tonumber(ARGV[2])
redis.call('HSET', key, 'version', session.version + 1, 'ttl', ARGV[2], 'data', ARGV[3], 'updatedBy', ARGV[4])
use()
redis.call('PUBLISH', ARGV[5], ARGV[6])
return {'ok'}
