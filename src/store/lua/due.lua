-- Finding jobs that have become due. A call reads little, so that Redis is never held for long.
local MAX_DUE = 900

-- Reads payloads with `read(skip, count)`, as many as a script may.
local function read_some(read)
  local items, size = {}, 0
  repeat
    local count = math.min(chunk_size(size), MAX_DUE - size)
    local chunk = read(size, count)
    for i = 1, #chunk do
      if bytes_moved < MAX_BYTES then items[size + 1], size, bytes_moved = chunk[i], size + 1, bytes_moved + #chunk[i] end
    end
  until #chunk < count or size == MAX_DUE or not has_bytes_left()
  return items
end

-- One worker at a time promotes jobs. The result is 0 while it is another's turn.
local function take_turn(turn, worker, milliseconds)
  local owner = tolerate(call, 'GET', turn)
  if owner and owner ~= worker then return 0 end
  call('SET', turn, worker, 'PX', milliseconds)
end

-- The result is the lowest score in a sorted set, and some members that are due by `time`.
--   ...   as for `take_turn`
function steps.read_due(set, time, ...)
  local first = call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]
  if not first or tonumber(first) > tonumber(time) then return {first or false} end
  local due = call('ZCOUNT', set, '-inf', time)
  return take_turn(...) or {first, read_some(function(skip, count)
    return call('ZRANGE', set, skip, math.min(skip + count, due) - 1)
  end)}
end

-- The result is some members of a sorted set, from this rank on.
function steps.read_members(set, rank)
  return read_some(function(skip, count)
    return call('ZRANGE', set, rank + skip, rank + skip + count - 1)
  end)
end

-- Goes on only if `member` is in the set and due by `time`.
function steps.require_due(set, member, time)
  if tonumber(call('ZSCORE', set, member) or math.huge) > tonumber(time) then return 0 end
end

-- Moves jobs from a sorted set to a queue. It leaves out those that are no longer there or due, so that
-- a race of two schedulers is harmless.
--   last    the index of the last one's old payload. The new payloads follow those, in the same order
function steps.promote(set, time, push, queue, last, count)
  local payloads, before = ARGV, last - count
  -- Mostly they are still the set's first, which spares a search for each.
  local first, same = call('ZRANGE', set, '-inf', time, 'BYSCORE', 'LIMIT', 0, count), 0
  while first[same + 1] and first[same + 1] == payloads[before + same + 1] do same = same + 1 end
  if same > 0 then
    call(push, queue, unpack(payloads, last + 1, last + same))
    call('ZREMRANGEBYRANK', set, 0, same - 1)
  end
  local old, new = {}, {}
  for at = before + same + 1, last do
    if not steps.require_due(set, payloads[at], time) then old[#old + 1], new[#new + 1] = payloads[at], payloads[at + count] end
  end
  call_over(push, queue, new)
  call_over('ZREM', set, old)
  if same + #old == 0 then return 0 end
end

-- Ends the move with 1 if a member is due, or may be by a worker's reading of the clock.
function steps.require_none_due(set)
  if (tolerate(call, 'ZCOUNT', set, '-inf', now() + 0.1) or 0) > 0 then return 1 end
end

-- Ends the move with 1 if a job of the named queues is queued, waiting, or held by a worker.
function steps.require_no_work(queue_prefix, ...)
  local ours = {}
  for _, name in ipairs({...}) do
    ours[name] = true
    if (tonumber(redis.pcall('LLEN', queue_prefix .. name)) or 0) > 0 then return 1 end
    if (tolerate(call, 'ZCARD', OWN .. 'waitlists:queue:' .. name) or 0) > 0 then return 1 end
  end
  for _, worker in ipairs(call('ZRANGE', OWN .. 'leases', 0, -1)) do
    for _, id in ipairs(tolerate(call, 'HKEYS', OWN .. 'held:' .. worker) or {}) do
      if ours[id:match(':(.*)')] then return 1 end
    end
  end
end
