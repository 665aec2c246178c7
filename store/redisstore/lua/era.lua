-- Notices that Redis may have lost acknowledged writes, after session.lua.
--
-- A session records the server that last had it. If the present one got the session
-- from a snapshot or by replication, the newest writes may be missing, and nothing in
-- Redis can tell. The session then begins an era, named by the clock in microseconds.
-- Its version, event numbers and claim epochs go on from there, past any that were lost.

local function decimal(number) return string.format('%d', number) end

-- nodeID returns what a cluster's node keeps across restarts, or '' on other servers and where it is not allowed.
local function nodeID()
  local clustered = string.find(info('cluster'), 'cluster_enabled:1', 1, true)
  local id = clustered and redis.acl_check_cmd('CLUSTER', 'MYID') and redis.pcall('CLUSTER', 'MYID')
  return type(id) == 'string' and string.sub(id, 1, 16) or ''
end

-- beginEra begins one past the given number too, if there is one.
local function beginEra(past)
  local era = math.max(time[1] * 1000000 + time[2], session.era + 1, (past or 0) + 1)
  session.version = math.max(session.version + 1, era)
  redis.call('HSET', key, 'era', decimal(era), 'version', decimal(session.version), 'ended:' .. decimal(session.era), session.writes)
  session.era = era
end

-- checkServer costs one INFO while the replication id stays, which a restart and a promotion both change.
local function checkServer()
  local replication = info('replication')
  local history = identifier(replication, 'master_replid')
  local oldHistory, oldProcess, oldNode = string.match(session.server or '', '^(%x+):(%x*):(%x*)$')
  if not history or history == oldHistory then return end

  local process, node = identifier(info('server'), 'run_id') or '', nodeID()
  local parent = identifier(replication, 'master_replid2') or ''
  -- Another node that did not replicate the old one has got the session with its slot.
  local migrated = node ~= '' and node ~= oldNode and parent ~= oldHistory
  -- A primary also changes its id when it gets its first replica.
  local unbroken = process == oldProcess and not string.find(parent, '[^0]')
  if oldHistory and not migrated and not unbroken then beginEra() end
  redis.call('HSET', key, 'server', history .. ':' .. process .. ':' .. node)
end

-- checkReturn is for a failover that was undone: this server's history is unbroken, but lacks what the other one took meanwhile.
local function checkReturn()
  if returned == '' or tonumber(returned) <= (tonumber(redis.call('HGET', key, 'checked')) or 0) then return end
  beginEra()
  redis.call('HSET', key, 'checked', returned)
end

if live then
  checkServer()
  checkReturn()
end

local function countWrite() session.writes = redis.call('HINCRBY', key, 'writes', 1) end

-- A mark is '<era>:<count of writes>', and stands for all the session's writes so far.
local function mark() return decimal(session.era) .. ':' .. decimal(session.writes) end

-- isLost reports whether a write that a mark stands for is missing. It needs no INFO for that.
local function isLost(given)
  local era, writes = string.match(given, '^(%d+):(%d+)$')
  if not era then return false end
  if tonumber(era) ~= session.era then
    return tonumber(writes) > (tonumber(redis.call('HGET', key, 'ended:' .. era)) or -1)
  end
  if tonumber(writes) <= session.writes then return false end
  beginEra()
  return true
end
