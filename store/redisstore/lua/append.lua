-- ARGV goes on: lease id or '', serial, token or '', final, disconnect, events...
if not exists then return {'nostream'} end
if isFinished() then return {'settled'} end
local leaseID, serial, token, final, disconnect = ARGV[6], tonumber(ARGV[7]), ARGV[8], ARGV[9] == '1', tonumber(ARGV[10])
local lease = leaseID ~= '' and loadLease(leaseID)
if leaseID ~= '' and not lease then return {'settled'} end

local fresh = token == '' or not isRepeat(tokensKey, token)
if lease then
  fresh = fresh and (serial == 0 or serial > lease.serial)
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
  push(final and 'f' or 'e', ARGV, 11, leaseID ~= '' and isHeld())
  if disconnect > 0 and stream.disconnect == 0 then
    stream.disconnect, stream.disconnectAt = disconnect, stream.last
  end
end
save(true)
-- A repeat wakes too: its first reply, which told the caller to, was lost.
return {'ok', (#ARGV >= 11 or final or disconnect > 0) and wake() or 0, lagging()}
