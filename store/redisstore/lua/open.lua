-- ARGV goes on: lease id, ttl, note, restore
local restore = ARGV[10] == '1'
if restore and redis.call('ZSCORE', tokensKey, settledToken(ARGV[7])) then return {'settled'} end
if not exists then
  deleteStream(base) -- in the millisecond before Redis does
  for _, field in ipairs(NUMBERS) do stream[field], stream.stored[field] = 0, 0 end
  stream.seenEra = session.era
  if restore then jump() end
  count(STREAM_OVERHEAD)
  redis.call('ZREMRANGEBYSCORE', namesKey, '-inf', now)
elseif isFinished() then
  return {'settled'}
end
local lease = loadLease(ARGV[7])
if not lease then
  lease = {ttl = tonumber(ARGV[8]), serial = 0, note = ARGV[9]}
  stream.leases = stream.leases + 1
  countWrite()
end
renewLease(ARGV[7], lease)
retain()
redis.call('PEXPIREAT', namesKey, session.keep)
save(true)
trimSession()
-- An idle holder must learn that there is a lease to watch.
return {'ok', name == '' and wake() or 0, lagging(), mark(), unread()}
