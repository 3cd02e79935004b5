-- Only a key's first job is in a queue, or anywhere else that a job can be.
--   stdq:orders           hash of each key's first jid
--   stdq:order:<key>      list of the jobs behind it, each "<due>\n<queue>\n<jid>\n<payload>"
--   stdq:orders:stopped   set of the keys whose first job is dead
--   stdq:orders:mixed     hash of the queues from which ordered jobs have been admitted
local FIRSTS, BEHIND, STOPPED, MIXED = OWN .. 'orders', OWN .. 'order:', OWN .. 'orders:stopped', OWN .. 'orders:mixed'

-- Reads a key's next job, and notes in `released` where it goes.
local function read_next(key, released)
  local entry = call('LINDEX', BEHIND .. key, 0)
  if not entry then return table.insert(released.ended, key) end
  local _, header_end, due, queue, jid = entry:find('^([^\n]*)\n([^\n]*)\n([^\n]*)\n')
  local payload, firsts = count_bytes(entry:sub(header_end + 1)), released.firsts
  if due ~= '' and tonumber(due) > now() then call('ZADD', SCHEDULE, due, payload) else append(released.queued, queue, payload) end
  firsts[#firsts + 1], firsts[#firsts + 2] = key, jid
end

-- Releases each key's next job, if this one is its first.
--   rows   a key, a jid, 1 if the key may be stopped, and 1 if the job can be left for a later call
function steps.advance_orders(rows)
  local keys, has_advanced, released = {}, {}, {queued = {}, firsts = {}, ended = {}}
  for at = 1, #rows, 5 do keys[#keys + 1] = rows[at + 1] end
  for i, first in ipairs(call('HMGET', FIRSTS, unpack(keys))) do
    local number, key, jid, may_be_stopped, can_wait = unpack(rows, 5 * i - 4, 5 * i)
    if first == jid and is_in[number] and not has_advanced[key] then
      if can_wait == '1' and not has_bytes_left() then
        leave(number, 1)
      else
        has_advanced[key] = true
        tolerate(read_next, key, released)
        if may_be_stopped == '1' then tolerate(call, 'SREM', STOPPED, key) end
      end
    end
  end
  for queue, payloads in pairs(released.queued) do enqueue(queue, payloads) end
  call_over('HSET', FIRSTS, released.firsts)
  call_over('HDEL', FIRSTS, released.ended)
  for i = 1, #released.firsts, 2 do call('LTRIM', BEHIND .. released.firsts[i], 1, -1) end
end

-- The same for one job, in the middle of other work on jobs.
local function release_next(key, jid)
  local others = is_in
  is_in = {true}
  steps.advance_orders({1, key, jid, '1', '0'})
  is_in = others
end

--   rows   a key, and a jid
function steps.stop_orders(rows)
  each_job(rows, 2, function(key, jid)
    if call('HGET', FIRSTS, key) == jid then call('SADD', STOPPED, key) end
  end)
end

-- A job that ends like this is left for admission.
local UNADMITTED = ',"stdq":{}}'

-- Whether other clients' jobs may wait in a queue that have yet to take their places. That is so
-- once one was admitted from there, or if the last job in it looks like one.
local function may_have_unadmitted(queue, class)
  local list = NAMESPACE .. 'queue:' .. queue
  if call('LLEN', list) == 0 then return false end
  if tolerate(call, 'HEXISTS', MIXED, queue) == 1 then return true end
  local last = is_allowed('LINDEX', list, '0') and call('LINDEX', list, 0)
  if not last then return false end
  return last:sub(-#UNADMITTED) == UNADMITTED or last:find(cjson.encode(class), 1, true) and not last:find('"stdq_order":', 1, true)
end

-- Ends a payload with the job's turn.
local function with_turn(payload, number)
  return payload:sub(1, -2) .. string.format(',"stdq_turn":%d}', now() * 1e6 + number)
end

-- A job goes behind its key's first, or becomes that. But it must not pass the jobs that were pushed
-- before it and are not admitted yet, so then it goes through the queue as they do.
--   rows   a key, the job's payload without "enqueued_at", and its class
function steps.join_orders(rows)
  local first_of, firsts, behind, is_mixed = {}, {}, {}, {}
  if added[1].old_payload then tolerate(call, 'HSET', MIXED, added[1].queue, 1) end
  for at = 1, #rows, 4 do
    local job, key = added[rows[at]], rows[at + 1]
    local can_queue = job.due == '' and not job.old_payload
    if can_queue and is_mixed[job.queue] == nil then is_mixed[job.queue] = may_have_unadmitted(job.queue, rows[at + 3]) or false end
    first_of[key] = first_of[key] or call('HGET', FIRSTS, key)
    local is_first = job.old_payload and first_of[key] == job.jid and had_mark(job, '"stdq_order":')
    if job.duplicate_of then
      if is_first then once_placed[#once_placed + 1] = function() release_next(key, job.jid) end end
    elseif can_queue and is_mixed[job.queue] then
      job.payload = job.payload:sub(1, -2) .. UNADMITTED
    elseif first_of[key] and not is_first then
      append(behind, key, job.due .. '\n' .. job.queue .. '\n' .. job.jid .. '\n' .. with_turn(rows[at + 2], rows[at]))
      job.order, job.is_placed = key, true
    else
      job.order, first_of[key], firsts[#firsts + 1], firsts[#firsts + 2] = key, job.jid, key, job.jid
      if not job.payload:find('"stdq_turn":', 1, true) then job.payload = with_turn(job.payload, rows[at]) end
    end
  end
  -- A key of the wrong type must fail before any other is written.
  for key in pairs(behind) do call('LLEN', BEHIND .. key) end
  for key, entries in pairs(behind) do call_over('RPUSH', BEHIND .. key, entries) end
  once_placed[#once_placed + 1] = function() call_over('HSET', FIRSTS, firsts) end
end
