-- Only a key's first job is in a queue, or anywhere else that a job can be.
--   stdq:orders           hash of each key's first jid
--   stdq:order:<key>      list of the jobs behind it, each "<due>\n<queue>\n<jid>\n<payload>"
--   stdq:orders:stopped   set of the keys whose first job is dead
local FIRSTS, BEHIND, STOPPED = OWN .. 'orders', OWN .. 'order:', OWN .. 'orders:stopped'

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
