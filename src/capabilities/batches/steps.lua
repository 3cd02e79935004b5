-- A batch is a hash, with the sets "<batch>:pending" of members that have not ended and
-- "<batch>:failed" of those that ended badly. A member is a jid, or the id of a nested batch.
-- The hash "<batch>:results" has the results of those that succeeded with one, and the set
-- "stdq:stands-in:<jid>" the batches that wait for a job whose payload does not name them.
local BATCHES, BATCH, STANDS_IN = OWN .. 'batches', OWN .. 'batch:', OWN .. 'stands-in:'

local function expire_with_its_parts(batch, time)
  for _, part in ipairs({'', ':pending', ':failed', ':results'}) do expire_at(batch .. part, time) end
end

function steps.expire_batch(batch, milliseconds)
  expire_with_its_parts(batch, now() + milliseconds / 1000)
end

-- A batch has a TTL only if version 0.2 opened it, or was running then; see store/lua/upgrade.lua.
local function share_ttl(batch, key)
  local expiry = call('PEXPIRETIME', batch)
  if expiry > 0 then call('PEXPIREAT', key, expiry) end
end

local function add_members(batch, set, members)
  local before = call('SCARD', batch .. set)
  call_over('SADD', batch .. set, members)
  share_ttl(batch, batch .. set)
  return call('SCARD', batch .. set) - before
end

-- Adds members, unless the batch has expired.
local function join(batch, members, set)
  if not is_live(batch) then return false end
  call('HINCRBY', batch, 'total', add_members(batch, set or ':pending', members))
  return true
end

function steps.join(batch, member)
  join(batch, {member})
end

local function stand_in(batch, jid, set)
  if not join(batch, {jid}, set) then return end
  local stands_in, deadline = STANDS_IN .. jid, deadline_of(batch) or call('PEXPIRETIME', batch) / 1000
  call('SADD', stands_in, batch)
  expire_at(stands_in, math.max(deadline, deadline_of(stands_in) or 0))
end

-- Enqueues a callback and forgets it, which is what makes it happen once. Its jid stays, for operators.
local function call_back(batch, event, parent)
  local fields = {event, event .. ':queue', event .. ':jid'}
  local payload, queue, jid = unpack(call('HMGET', batch, unpack(fields)))
  if not payload then return end
  enqueue(queue, {payload:sub(1, -2)})
  call('HDEL', batch, unpack(fields, 1, 2))
  if parent then join(parent, {jid}) end
end

local function save_result(batch, jid, result)
  if not is_live(batch) then return end
  call('HSET', batch .. ':results', jid, result)
  share_ttl(batch, batch .. ':results')
end

-- A member that ended badly can still end well, if someone retries it.
local function members_succeeded(batch, members)
  local changed = call('SREM', batch .. ':pending', unpack(members)) + call('SREM', batch .. ':failed', unpack(members))
  if changed > 0 then steps.conclude(batch) end
end

local function member_ended(batch, member, how, result)
  if result ~= '' then tolerate(save_result, batch, member, result) end
  if how == 'well' then return members_succeeded(batch, {member}) end
  if call('SREM', batch .. ':pending', member) == 0 then return end
  add_members(batch, ':failed', {member})
  steps.conclude(batch)
end

-- Calls back if every member has ended, and then ends the batch in its parent.
function steps.conclude(batch)
  if call('EXISTS', batch .. ':pending') == 1 then return end
  local id, parent = unpack(call('HMGET', batch, 'id', 'parent'))
  if not id or has_expired(batch) then return end
  local succeeded = call('EXISTS', batch .. ':failed') == 0
  call_back(batch, 'complete', parent)
  if succeeded then
    call_back(batch, 'success', parent)
    expire_with_its_parts(batch, math.min(now() + 86400, deadline_of(batch) or math.huge))
    tolerate(call, 'ZADD', BATCHES, 'XX', 'LT', now() + 86400, id)
  end
  if parent then return member_ended(parent, id, succeeded and 'well' or 'badly', '') end
end

--   rows   a batch's id, a jid, "well" or "badly", and a result or ''
function steps.end_members(rows)
  local succeeded = {}
  for at = 1, #rows, 5 do
    local number, id, jid, how, result = unpack(rows, at, at + 4)
    if is_in[number] and how == 'well' and result == '' then
      append(succeeded, id, jid)
    elseif is_in[number] then
      tolerate(member_ended, BATCH .. id, jid, how, result)
    end
  end
  for id, jids in pairs(succeeded) do tolerate(members_succeeded, BATCH .. id, jids) end
end

-- Mostly no job is a stand-in, which a command or two can tell.
--   how    "well" or "badly"
--   rows   a jid, and a result or ''
function steps.end_stand_ins(how, rows)
  if call('EXISTS', BATCHES) == 0 then return end
  local sets = {}
  for at = 2, #rows, 3 do sets[#sets + 1] = STANDS_IN .. rows[at] end
  if call('EXISTS', unpack(sets)) == 0 then return end
  each_job(rows, 2, function(jid, result)
    for _, batch in ipairs(call('SMEMBERS', STANDS_IN .. jid)) do member_ended(batch, jid, how, result) end
    if how == 'well' then delete_with_deadlines({STANDS_IN .. jid}) end
  end)
end

-- A batch waits for the original of a duplicate, and counts it as failed if it has. The payload that
-- replaces a debounced job may name no batch, or another.
--   rows   a batch's id
function steps.join_batches(rows)
  local members, replaced = {}, {}
  for at = 1, #rows, 2 do
    local job, id = added[rows[at]], rows[at + 1]
    local has_joined = had_mark(job, 'stdq_batch')
    if job.duplicate_of or job.is_replaceable then
      local set = job.original_has == 'failed' and ':failed'
      if job.original_has ~= 'ended' then stand_in(BATCH .. id, job.duplicate_of or job.jid, set) end
      if has_joined and job.duplicate_of and job.duplicate_of ~= job.jid then append(replaced, id, job.jid) end
    elseif not has_joined then
      append(members, id, job.jid)
    end
  end
  for id, jids in pairs(members) do join(BATCH .. id, jids) end
  for id, jids in pairs(replaced) do
    if is_live(BATCH .. id) then call('HINCRBY', BATCH .. id, 'total', -#jids) end
    members_succeeded(BATCH .. id, jids)
  end
end
