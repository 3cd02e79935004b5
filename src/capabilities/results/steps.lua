-- A status is a hash. Recovery, promotion and an order's release do not write to it, since a reader
-- can tell that they have happened.
local STATUS = OWN .. 'job:'

local function write_status(status, milliseconds, fields)
  call('HSET', status, unpack(fields))
  expire_at(status, now() + milliseconds / 1000)
end

local function open_status(job, class, milliseconds)
  local status, state = STATUS .. (job.duplicate_of or job.jid), job.due == '' and 'queued' or 'scheduled'
  write_status(status, milliseconds,
    {'state', state, 'class', class, 'queue', job.queue, 'due', job.due, 'order', job.order or ''})
end

-- A client that is not stdq's cannot hear that its job was a duplicate, so that job's status says of which.
local function open_duplicate(job, milliseconds)
  write_status(STATUS .. job.jid, milliseconds, {'state', 'duplicate', 'of', job.duplicate_of})
end

--   rows   the job's class, and how long its status lasts
function steps.open_statuses(rows)
  local statuses = {}
  for at = 1, #rows, 3 do
    local job = added[rows[at]]
    if job.is_replaceable or not job.duplicate_of then statuses[#statuses + 1] = STATUS .. (job.duplicate_of or job.jid) end
  end
  -- A jid can be given again.
  if statuses[1] then call('DEL', unpack(statuses)) end
  for at = 1, #rows, 3 do
    local job = added[rows[at]]
    if job.is_replaceable or not job.duplicate_of then tolerate(open_status, job, rows[at + 1], rows[at + 2]) end
    if added.from and job.duplicate_of and job.duplicate_of ~= job.jid then tolerate(open_duplicate, job, rows[at + 2]) end
  end
end

-- For a payload that replaces a kept job's: the mark that it needs, unless it has its own.
local function keep_of(jid, old_payload, new_payload, job)
  local mark = ',"stdq_keep":'
  if new_payload:find(mark, 1, true) or not old_payload:find(mark, 1, true) then return '' end
  once_placed[#once_placed + 1] = function()
    if call('EXISTS', STATUS .. jid) == 1 then tolerate(call, 'HSET', STATUS .. jid, 'due', job.due, 'queue', job.queue) end
  end
  return old_payload:match('.*(' .. mark .. '%d+)') or ''
end

--   rows   a status, how long it lasts, 1 if its error is over, and a list of fields and values
function steps.update_statuses(rows)
  each_job(rows, 4, function(status, milliseconds, ends_its_error, fields)
    write_status(status, milliseconds, fields)
    if ends_its_error == '1' then call('HDEL', status, 'error_class', 'error_message') end
  end)
end

-- The result is the fields from the state to the error's message.
function steps.read_status(jid)
  jid = call('HGET', STATUS .. jid, 'of') or jid
  if has_expired(STATUS .. jid) then return end
  local fields = call('HMGET', STATUS .. jid, 'state', 'class', 'queue', 'done', 'total', 'result',
    'error_class', 'error_message', 'due', 'held', 'id', 'order')
  local state, due, held, id, order = fields[1], unpack(fields, 9)
  if state == 'running' and call('HEXISTS', held, id) == 0 then state = 'queued' end
  if (state == 'scheduled' or state == 'retrying') and tonumber(due) <= now() then state = 'queued' end
  if state == 'queued' and order and order ~= '' and call('HGET', OWN .. 'orders', order) ~= jid then
    state = 'waiting'
  end
  return {state, unpack(fields, 2, 8)}
end
