-- ARGV: owner, ttl, data
if not session then
  session = {keep = 0, ttl = tonumber(ARGV[2])}
  redis.call('HSET', key, 'v', FORMAT, 'owner', ARGV[1], 'ttl', ARGV[2], 'version', 1, 'data', ARGV[3])
  if returned ~= '' then redis.call('HSET', key, 'checked', returned) end
  use()
  checkServer()
end
return {'ok'}
