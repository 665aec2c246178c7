-- A session's busy marks are its field 'busy': '<token>=<until>' for each, with spaces between.

-- busyMarks returns those that have not lapsed, but for one token's.
local function busyMarks(except)
  local marks = {}
  for token, ends in string.gmatch(redis.call('HGET', key, 'busy') or '', '(%S+)=(%d+)') do
    if token ~= except and tonumber(ends) > now then marks[#marks + 1] = token .. '=' .. ends end
  end
  return marks
end
