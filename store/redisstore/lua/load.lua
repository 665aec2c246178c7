-- ARGV: none to load, or the owner to touch
if not live then return {'notfound'} end
local reply = record()
if ARGV[1] then
  if reply[2] ~= ARGV[1] then return {'notfound'} end
  use()
end
return reply
