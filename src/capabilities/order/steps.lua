-- Only a key's first job is in a queue, or anywhere else that a job can be.
--   stdq:orders           hash of each key's first jid
--   stdq:order:<key>      list of the jobs behind it, each "<due>\n<queue>\n<jid>\n<payload>"
--   stdq:orders:stopped   set of the keys whose first job is dead
local FIRSTS, BEHIND, STOPPED = OWN .. 'orders', OWN .. 'order:', OWN .. 'orders:stopped'

-- Reads a key's next job, and notes in `released` where it goes.
local function read_next(key, released)
  local list = BEHIND .. key
  local entry = call('LINDEX', list, '0')
  if not entry then return table.insert(released.ended, key) end
  local _, header_end, due, queue, jid = count_bytes(entry):find('^([^\n]*)\n([^\n]*)\n([^\n]*)\n')
  if due ~= '' and tonumber(due) > now() then
    call('ZADD', SCHEDULE, due, entry:sub(header_end + 1))
  else
    append(released.queued, queue, entry:sub(header_end + 1, -2))
  end
  local count = released.count + 1
  released.count, released.lists[count], released.firsts[2 * count - 1], released.firsts[2 * count] = count, list, key, jid
end

-- Releases each key's next job, if this one is its first.
--   urgency   "can wait" if the jobs can be left for a later call
--   rows      a key and a jid
function steps.advance_orders(urgency, rows)
  local has_advanced = {}
  local released = {count = 0, queued = {}, firsts = list_for(#rows), lists = list_for(#rows / 3), ended = {}}
  local any_is_stopped = call('EXISTS', STOPPED) == 1
  for i, first in ipairs(call('HMGET', FIRSTS, unpack(column(rows, 2, 1)))) do
    local number, key = rows[3 * i - 2], rows[3 * i - 1]
    if first == rows[3 * i] and is_in[number] and not has_advanced[key] then
      if urgency == 'can wait' and not has_bytes_left() then
        leave(number, 1)
      else
        has_advanced[key] = true
        tolerate(read_next, key, released)
        if any_is_stopped then tolerate(call, 'SREM', STOPPED, key) end
      end
    end
  end
  for queue, payloads in pairs(released.queued) do enqueue(queue, payloads) end
  call_over('HSET', FIRSTS, released.firsts)
  call_over('HDEL', FIRSTS, released.ended)
  -- Redis prints a number that it is given, which is slow, so these are text.
  for i = 1, released.count do redis.call('LTRIM', released.lists[i], '1', '-1') end
end

-- The same for one job, in the middle of other work on jobs.
local function release_next(key, jid)
  local others = is_in
  is_in = {true}
  steps.advance_orders('at once', {1, key, jid})
  is_in = others
end

--   rows   a key, and a jid
function steps.stop_orders(rows)
  each_job(rows, 2, function(key, jid)
    if call('HGET', FIRSTS, key) == jid then call('SADD', STOPPED, key) end
  end)
end
