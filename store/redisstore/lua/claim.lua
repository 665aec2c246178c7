-- ARGV goes on: resume, after, prime, ttl
if not exists then
  -- Once the retention has passed, a stream that the rollback took would be gone anyway.
  local lost = missing() == 'nostream' and now < session.era / 1000 + RECOVERY + retention
  return {lost and 'loststream' or missing()}
end
if ARGV[7] == '1' then
  noticeLaterEra(tonumber(ARGV[8]), stream.last)
  -- A finished stream cannot jump, and the one that the caller has read is lost.
  if isOfLaterEra(tonumber(ARGV[8]), stream.last) then return {'loststream'} end
  if tonumber(ARGV[8]) > stream.last then return {'ahead'} end
  repeatSkipped(tonumber(ARGV[8]))
  setDelivered(tonumber(ARGV[8]))
end
stream.epoch, stream.disconnect, stream.holdTTL = math.max(stream.epoch, session.era) + 1, 0, tonumber(ARGV[10])
stream.heldUntil = now + stream.holdTTL
redis.call('HSET', base, 'holder', channel)

local last, priming = stream.last, ARGV[9] == '1' and not isFinished()
if priming then push('e', {''}, 1, true) end
save(priming)
return {'ok', wake(), stream.epoch, stream.delivered, last, isFinished() and 1 or 0}
