-- KEYS[1] is an owner's lock. ARGV: token, and the ttl or 0 to unlock
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return {ARGV[2] == '0' and 'ok' or 'busy'} end
if ARGV[2] == '0' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
return {'ok'}
