-- The very start of every script. The last argument is the primary that the caller
-- expects, as '<replication id>:<count of replicas>@<when it returned>', or '' for any. See fence.go.

-- info returns a section of INFO, or '' if the user or the service does not allow it.
local infos = {}
local function info(section)
  if not infos[section] then
    local known, allowed = pcall(redis.acl_check_cmd, 'INFO', section)
    local text = known and allowed and redis.pcall('INFO', section)
    infos[section] = type(text) == 'string' and text or ''
  end
  return infos[section]
end

-- identifier returns the first 16 digits of one of INFO's ids.
local function identifier(text, field)
  local _, at = string.find(text, '\n' .. field .. ':', 1, true)
  return at and string.sub(text, at + 1, at + 16)
end

local expected, returned = string.match(table.remove(ARGV), '^([^@]*)@?(%d*)$')
if expected ~= '' and info('replication') ~= '' then
  local history, replicas = identifier(info('replication'), 'master_replid'), string.match(info('replication'), 'connected_slaves:(%d+)')
  if expected ~= history .. ':' .. replicas then
    return {'primary', history, tonumber(replicas), identifier(info('replication'), 'master_replid2'), tonumber(redis.call('TIME')[1])}
  end
end

