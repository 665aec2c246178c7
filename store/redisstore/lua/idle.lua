-- Ahead of delete.lua, this spares a session that has a busy mark.
if live and #busyMarks() > 0 then return {'busy'} end
