-- ARGV: 'live' or 'expired' for the sort of session to delete, channel, signal
if not session then return {'notfound'} end
if ARGV[1] == 'live' and not live then return {'expired'} end
if ARGV[1] == 'expired' and live then return {'live', session.expires - now} end
local reply = record()
for _, name in ipairs(redis.call('ZRANGE', namesKey, 0, -1)) do deleteStream(streamKey(name)) end
deleteStream(key)
redis.call('UNLINK', namesKey, tokensKey)
redis.call('PUBLISH', ARGV[2], ARGV[3])
return reply
