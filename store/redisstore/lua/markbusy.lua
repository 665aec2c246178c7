-- ARGV: token, and the ttl of its mark or 0 to remove it
if not live then return {'notfound'} end
local marks = busyMarks(ARGV[1])
if ARGV[2] ~= '0' then marks[#marks + 1] = string.format('%s=%d', ARGV[1], now + ARGV[2]) end
if #marks > 0 then
  redis.call('HSET', key, 'busy', table.concat(marks, ' '))
else
  redis.call('HDEL', key, 'busy')
end
return {'ok'}
