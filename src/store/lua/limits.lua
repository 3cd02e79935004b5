-- Limits. Each step starts with the same six words:
--   limits    the sorted set of limits in use, scored by when each next needs a look
--   limit     this limit's member in it
--   slots     a sorted set of "<held hash>\n<id>", scored by when a rate's slot ends, or else inf
--   waiting   a sorted set of "<queue>\n<tie-breaker>\n<payload>", oldest first
--   count     how many slots there are
--   owner     the held hash whose slots count, or '' if all do
local MAX_WAKE = 500

local function room(slots, count, owner)
  if owner ~= '' then
    return count - redis.call('ZLEXCOUNT', slots, '[' .. owner .. '\n', '(' .. owner .. '\v')
  end
  redis.call('ZREMRANGEBYSCORE', slots, '-inf', now())
  return count - redis.call('ZCARD', slots)
end

-- When to look again: as a rate's next slot ends, and every second while a crash or a deletion
-- could leave room unused. There is no need when nothing waits and nothing runs.
local function next_look(slots, waiting, count)
  local ends = tonumber(redis.call('ZRANGE', slots, 0, 0, 'WITHSCORES')[2])
  if ends ~= math.huge and redis.call('EXISTS', waiting) == 0 then return end
  if ends and ends < math.huge and redis.call('ZCARD', slots) >= tonumber(count) then return ends end
  return math.min(ends or math.huge, now() + 1)
end

local function look_soon(limits, limit, slots, waiting, count)
  local time = next_look(slots, waiting, count)
  if time then redis.call('ZADD', limits, 'LT', time, limit) end
end

-- Puts the oldest waiting jobs at the front of their queues, where they ask for room again.
-- The steps that call this end in its last three words.
local function wake(waiting, count, push_front, queue_prefix, queues)
  local woken = count > 0 and redis.call('ZRANGE', waiting, 0, math.min(count, MAX_WAKE) - 1) or {}
  for i = #woken, 1, -1 do
    local queue, payload = woken[i]:match('^([^\n]*)\n[^\n]*\n(.*)')
    if tonumber(redis.pcall(push_front, queue_prefix .. queue, payload)) then
      redis.call('ZREM', waiting, woken[i])
      redis.call('SADD', queues, queue)
    else
      -- Its queue is not a list. It goes on waiting, behind the others.
      redis.call('ZADD', waiting, now(), woken[i])
    end
  end
end

-- Goes on only if there is room. Otherwise the held job joins the waiting ones.
function steps.room_or_wait(limits, limit, slots, waiting, count, owner, held, id, rank, label)
  if room(slots, count, owner) > 0 then return end
  redis.call('ZADD', waiting, rank, label .. redis.call('HGET', held, id))
  redis.call('HDEL', held, id)
  look_soon(limits, limit, slots, waiting, count)
  return 0
end

-- Takes a slot: for an interval if it has one, or else for as long as the job is held.
function steps.occupy(limits, limit, slots, waiting, count, _, slot, milliseconds)
  redis.call('ZADD', slots, milliseconds == '0' and 'inf' or now() + milliseconds / 1000, slot)
  if milliseconds ~= '0' then redis.call('PEXPIRE', slots, milliseconds + 1000) end
  look_soon(limits, limit, slots, waiting, count)
end

-- Frees a slot, and wakes the next job if there is room.
function steps.vacate(_, _, slots, waiting, count, owner, slot, ...)
  redis.call('ZREM', slots, slot)
  wake(waiting, math.min(room(slots, count, owner), 1), ...)
end

-- Frees the slots of jobs that are no longer held, and wakes as many jobs as there is room for.
function steps.review(limits, limit, slots, waiting, count, owner, ...)
  for _, slot in ipairs(redis.call('ZRANGE', slots, 'inf', 'inf', 'BYSCORE')) do
    if redis.call('HEXISTS', slot:match('^(.*)\n(.*)')) == 0 then redis.call('ZREM', slots, slot) end
  end
  -- This worker being full says nothing of the others, so one job always gets to ask them.
  local free = math.max(room(slots, count, owner), owner ~= '' and 1 or 0)
  local time = next_look(slots, waiting, count)
  -- One look wakes only so many, which must not become the limit.
  if free > MAX_WAKE and redis.call('ZCARD', waiting) > MAX_WAKE then time = now() + 0.05 end
  if time then redis.call('ZADD', limits, time, limit) else redis.call('ZREM', limits, limit) end
  wake(waiting, free, ...)
end
