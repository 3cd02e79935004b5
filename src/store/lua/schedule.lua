-- Finding jobs that have become due. A call reads little, so that Redis is never held for long.
local DUE_JOBS, DUE_BYTES = 128, 256 * 1024

-- Reads items in growing chunks, with `read(skip, count)`, up to the limits above.
local function read_some(read)
  local items, bytes = {}, 0
  repeat
    local count = math.min(2 + #items * 4, DUE_JOBS - #items)
    local chunk = read(#items, count)
    for _, item in ipairs(chunk) do
      if bytes < DUE_BYTES then items[#items + 1], bytes = item, bytes + #item end
    end
  until #chunk < count or #items == DUE_JOBS or bytes >= DUE_BYTES
  return items
end

-- The result is the lowest score in a sorted set, and some members that are due by `time`.
function steps.due(set, time)
  local first = redis.call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]
  if not first or tonumber(first) > tonumber(time) then return {first or false} end
  return {first, read_some(function(skip, count)
    return redis.call('ZRANGE', set, '-inf', time, 'BYSCORE', 'LIMIT', skip, count)
  end)}
end

-- The same for resque-scheduler, whose sorted set names one list for each second. The result also
-- has that name.
function steps.due_in_list(set, time, prefix)
  local second, first = unpack(redis.call('ZRANGE', set, 0, 0, 'WITHSCORES'))
  if not first or tonumber(first) > tonumber(time) then return {first or false} end
  return {first, read_some(function(skip, count)
    return redis.call('LRANGE', prefix .. second, skip, skip + count - 1)
  end), second}
end

-- Goes on only if `member` is in the set and due by `time`.
function steps.is_due(set, member, time)
  if tonumber(redis.call('ZSCORE', set, member) or math.huge) > tonumber(time) then return 0 end
end

-- Ends the move with 1 if a member is due, or may be by a worker's reading of the clock.
function steps.none_due(set)
  if redis.call('ZCOUNT', set, '-inf', now() + 0.1) > 0 then return 1 end
end

-- Ends the move with 1 if a job of the named queues is queued, held by a worker, or among the first
-- hundred that wait for one of the limits.
function steps.outstanding(queue_prefix, leases, held_prefix, limits, waiting_prefix, ...)
  local ours = {}
  for _, name in ipairs({...}) do
    ours[name] = true
    if (tonumber(redis.pcall('LLEN', queue_prefix .. name)) or 0) > 0 then return 1 end
  end
  for _, worker in ipairs(redis.call('ZRANGE', leases, 0, -1)) do
    for _, id in ipairs(redis.call('HKEYS', held_prefix .. worker)) do
      if ours[id:match(':(.*)')] then return 1 end
    end
  end
  for _, limit in ipairs(redis.call('ZRANGE', limits, 0, 999)) do
    local waiting = waiting_prefix .. limit:gsub(' %d+ ', ':', 1)
    for rank = 0, math.min(redis.call('ZCARD', waiting), 100) - 1 do
      if ours[redis.call('ZRANGE', waiting, rank, rank)[1]:match('[^\n]*')] then return 1 end
    end
  end
end
