-- Returns the record, and then the time of its last use.
if not live then return {'notfound'} end
local reply = record()
reply[#reply + 1] = session.expires - session.ttl
return reply
