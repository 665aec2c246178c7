-- ARGV goes on: lease id, ttl, note
if not exists then
  deleteStream(base) -- in the millisecond before Redis does
  for _, field in ipairs(NUMBERS) do stream[field], stored[field] = 0, 0 end
  redis.call('ZREMRANGEBYSCORE', namesKey, '-inf', now)
elseif isFinished() then
  return {'settled'}
end
local lease = loadLease(ARGV[6])
if not lease then
  lease = {ttl = tonumber(ARGV[7]), serial = 0, note = ARGV[8]}
  stream.leases = stream.leases + 1
end
renewLease(ARGV[6], lease)
retain()
redis.call('PEXPIREAT', namesKey, session.keep)
save(true)
return {'ok', 0, lagging()}
