-- ARGV goes on: epoch, after
if not exists then return {'nostream'} end
if tonumber(ARGV[7]) == stream.epoch then
  stream.heldUntil = 0
  setDelivered(math.min(tonumber(ARGV[8]), stream.last))
  redis.call('HDEL', base, 'holder')
  save(false)
  trimSession()
end
return {'ok', 0}
