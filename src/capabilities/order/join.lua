-- Taking a place in an order. A push must not pass other clients' jobs that wait in a queue to be
-- admitted, so then it *defers* its job: that goes through the queue and is admitted as they are. Nor
-- may a later job of the key pass the deferred one, so it follows through the same queue.
--   stdq:orders:mixed     hash of the queues in which other clients' ordered jobs have lately been seen
--   stdq:orders:deferred  hash of each key's last deferred job, as "<queue>\n<jid>"
local MIXED, DEFERRED = OWN .. 'orders:mixed', OWN .. 'orders:deferred'

-- Whether other clients' jobs may wait in a queue that have yet to take their places. That is so once
-- one has come through there, or if the last job in it looks like one.
local function may_have_unadmitted(deferral, queue, class)
  local list = NAMESPACE .. 'queue:' .. queue
  if call('LLEN', list) == 0 then return false end
  if tolerate(call, 'HEXISTS', MIXED, queue) == 1 then return true end
  local last = is_allowed('LINDEX', list, '0') and call('LINDEX', list, 0)
  if not last or not last:find(cjson.encode(class), 1, true) then return false end
  if not lacks_mark(last, '"stdq_order":', true) then return false end
  deferral.mixed[queue] = true
  return true
end

-- What one step knows of queues and keys, and has to write.
local function begin_deferral()
  return {has_any = call('EXISTS', DEFERRED) == 1, is_mixed = {}, queue_of = {}, mixed = {}, deferred = {}, ended = {}}
end

local function last_deferred(deferral, key)
  local entry = deferral.has_any and tolerate(call, 'HGET', DEFERRED, key)
  if entry then return entry:match('^([^\n]*)\n(.*)') end
end

local function queue_to_defer_to(deferral, job, key, class)
  local queue, is_mixed = deferral.queue_of[key], deferral.is_mixed
  if queue then return queue end
  queue = last_deferred(deferral, key)
  -- If that queue is empty, someone has taken the job away.
  if queue and tolerate(call, 'LLEN', NAMESPACE .. 'queue:' .. queue) ~= 0 then return queue end
  if job.due ~= '' then return end
  if is_mixed[job.queue] == nil then
    is_mixed[job.queue] = may_have_unadmitted(deferral, job.queue, class) and not older_workers_run()
  end
  return is_mixed[job.queue] and job.queue
end

local function defer(deferral, job, key, queue, open_payload)
  local delay = queue == job.queue and '' or '"in":0'
  if job.due ~= '' then delay = string.format('"in":%.3f', math.max(0, job.due - now()) + 0.002) end
  job.via, job.payload = queue, open_payload .. enqueued_now() .. ',"stdq":{' .. delay .. '}}'
  deferral.queue_of[key], deferral.deferred[key] = queue, queue .. '\n' .. job.jid
end

local function note_admitted(deferral, job, key)
  if not had_mark(job, 'stdq_order') then
    deferral.mixed[added.from] = true
    return
  end
  local _, jid = last_deferred(deferral, key)
  if jid == job.jid then table.insert(deferral.ended, key) end
end

local function end_deferral(deferral)
  for queue in pairs(deferral.mixed) do call('HSET', MIXED, queue, 1) end
  for key, entry in pairs(deferral.deferred) do call('HSET', DEFERRED, key, entry) end
  call_over('HDEL', DEFERRED, deferral.ended)
  if next(deferral.mixed) then expire_at(MIXED, now() + 30 * 86400) end
  if next(deferral.deferred) then expire_at(DEFERRED, now() + 30 * 86400) end
end

-- The end of a payload, with the job's turn.
local function turn_of(number)
  return string.format(',"stdq_turn":%d}', now() * 1e6 + number)
end

-- A job goes behind its key's first, or becomes that, unless it is deferred.
--   rows   a key, the job's class, and its payload without "enqueued_at" and the closing brace
function steps.join_orders(rows)
  local first_of, firsts, behind, deferral = {}, {}, {}, begin_deferral()
  once_placed[#once_placed + 1] = function()
    for key, entries in pairs(behind) do call_over('RPUSH', BEHIND .. key, entries) end
    call_over('HSET', FIRSTS, firsts)
    tolerate(end_deferral, deferral)
  end
  for at = 1, #rows, 4 do
    local job, key, open_payload = added[rows[at]], rows[at + 1], payload_of(rows[at + 3])
    first_of[key] = first_of[key] or call('HGET', FIRSTS, key)
    local is_first = first_of[key] == job.jid and had_mark(job, 'stdq_order')
    if added.from then note_admitted(deferral, job, key) end
    local via = not added.from and not job.duplicate_of and queue_to_defer_to(deferral, job, key, rows[at + 2])
    if job.duplicate_of then
      if is_first then once_placed[#once_placed + 1] = function() release_next(key, job.jid) end end
    elseif via then
      defer(deferral, job, key, via, open_payload)
    elseif first_of[key] and not is_first then
      append(behind, key, job.due .. '\n' .. job.queue .. '\n' .. job.jid .. '\n' .. open_payload .. turn_of(rows[at]))
      job.order, job.is_placed = key, true
    else
      job.order, first_of[key], firsts[#firsts + 1], firsts[#firsts + 2] = key, job.jid, key, job.jid
      if not job.payload:find('"stdq_turn":', 1, true) then job.payload = job.payload:sub(1, -2) .. turn_of(rows[at]) end
    end
  end
  -- A key of the wrong type must fail before any other is written.
  for key in pairs(behind) do call('LLEN', BEHIND .. key) end
end
