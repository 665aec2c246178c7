-- ARGV goes on: lease id or '', the serial under a lease or else a token, final, disconnect, events...
if not exists then return {'nostream'} end
if isFinished() then return {'settled'} end
local leaseID, final, disconnect = ARGV[6], ARGV[8] == '1', tonumber(ARGV[9])

local fresh
if leaseID == '' then
  fresh = not isRepeat(tokensKey, ARGV[7])
else
  local lease, serial = loadLease(leaseID), tonumber(ARGV[7])
  if not lease then return {'settled'} end
  fresh = serial == 0 or serial > lease.serial
  lease.serial = math.max(lease.serial, serial)
  if fresh and final then
    redis.call('HDEL', leasesKey, leaseID)
    stream.leases = stream.leases - 1
  else
    renewLease(leaseID, lease)
  end
  retain()
end

if fresh then
  push(final and 'f' or 'e', ARGV, 10, leaseID ~= '' and isHeld())
  if disconnect > 0 and stream.disconnect == 0 then
    stream.disconnect, stream.disconnectAt = disconnect, stream.last
  end
end
save(true)
-- A repeat wakes too: its first reply, which told the caller to, was lost.
return {'ok', (#ARGV >= 10 or final or disconnect > 0) and wake() or 0, lagging()}
