-- Schedules. Times are whole seconds by Redis's clock, and each key is indexed by a schedule's name.
local CONFIGURED = OWN .. 'schedules'     -- hash: the definitions that workers publish
local ADDED = OWN .. 'cron:added'         -- hash: those that were added at run time
local NAMES = OWN .. 'cron:names'         -- sorted set: the added ones, for paging
local NEXT = OWN .. 'cron:next'           -- sorted set: when to look at each added one that is not paused
local AFTER = OWN .. 'cron:after'         -- hash: only later ticks count, or none if it is PAUSED
local TICKED = OWN .. 'cron'              -- hash: the last tick that was taken
local SUCCEEDED = OWN .. 'cron:succeeded' -- hash: the last success
local PAUSED = 'paused'

local function this_second()
  return math.floor(now())
end

-- Redis rolls nothing back, so a change first makes sure that it cannot fail half way.
local function expect_schedule_keys()
  for _, hash in ipairs({ADDED, AFTER, TICKED, SUCCEEDED}) do call('HEXISTS', hash, '') end
  for _, set in ipairs({NAMES, NEXT}) do call('ZCARD', set) end
end

-- Result: the time, and for as many of the names as fit a reply: the name, its definition in
-- `hash`, and what AFTER, TICKED and SUCCEEDED have for it.
local function read_schedules(hash, names)
  local rows = {}
  if #names == 0 then return {now_text(), rows} end
  local after = call('HMGET', AFTER, unpack(names))
  local ticked = call('HMGET', TICKED, unpack(names))
  local succeeded = tolerate(call, 'HMGET', SUCCEEDED, unpack(names)) or {}
  for i, name in ipairs(names) do
    if not has_bytes_left() then break end
    rows[i] = {name, count_bytes(call('HGET', hash, name) or ''), after[i], ticked[i], succeeded[i]}
  end
  return {now_text(), rows}
end

-- All of them, however large: workers hold them all anyway.
function steps.read_configured_schedules()
  local rows, all = {}, call('HGETALL', CONFIGURED)
  for i = 1, #all, 2 do
    local name = all[i]
    rows[#rows + 1] = {name, all[i + 1], call('HGET', AFTER, name), call('HGET', TICKED, name), call('HGET', SUCCEEDED, name)}
  end
  return {now_text(), rows}
end

-- Any other name has an empty definition, and may still be paused.
function steps.read_added_schedule(name)
  return read_schedules(ADDED, {name})
end

-- In the order of their names, from `skip` places past `last_name`.
function steps.read_added_schedules(last_name, skip, count)
  local first = call('ZLEXCOUNT', NAMES, '-', '[' .. last_name) + skip
  return read_schedules(ADDED, call('ZRANGE', NAMES, first, first + count - 1))
end

-- Result: how many there are, how many are paused, and the time at which the first is to be looked at.
function steps.count_added_schedules()
  local count = call('ZCARD', NAMES)
  return {count, math.max(0, count - call('ZCARD', NEXT)), call('ZRANGE', NEXT, 0, 0, 'WITHSCORES')[2]}
end

-- Those that are due, for one worker at a time, which keeps the turn for `turn_ms` after each read.
-- If there are none for this worker, the result is instead how many milliseconds it should wait.
function steps.read_due_schedules(worker, turn_ms, count)
  local first = call('ZRANGE', NEXT, 0, 0, 'WITHSCORES')[2]
  local wait = (tonumber(first) or now() + 86400) - now()
  if wait > 0 then return math.ceil(math.min(wait, 86400) * 1000) end
  local turn = OWN .. 'cron:turn'
  if (call('GET', turn) or worker) ~= worker then return math.ceil(turn_ms / 2) end
  call('SET', turn, worker, 'PX', turn_ms)
  return read_schedules(ADDED, call('ZRANGE', NEXT, '-inf', now_text(), 'BYSCORE', 'LIMIT', 0, count))
end

-- Goes on only if an added schedule is still as it was read, with '' for what was missing.
function steps.require_schedule(name, definition, after)
  if (call('HGET', ADDED, name) or '') ~= definition or (call('HGET', AFTER, name) or '') ~= after then return 0 end
end

-- Goes on only if the tick counts and is the first to be taken for its time.
function steps.take_tick(name, tick)
  local after = call('HGET', AFTER, name)
  if after == PAUSED or tonumber(tick) <= (tonumber(after) or 0) then return 0 end
  return steps.raise(TICKED, name, tick)
end

function steps.pass_tick(name, tick)
  call('HSET', AFTER, name, tick)
end

function steps.look_again(name, second)
  call('ZADD', NEXT, second, name)
end

-- A definition starts with its expression and its zone.
local function timing_of(definition)
  return definition:match('^(.-),"description":')
end

-- A worker works out the next tick, since that takes a calendar. A pause stays, and so does a tick
-- that is due just now. With the same timing, so does one that failed and has been put off.
--   expected  if given, the definition that it must have so far, or '' for none
--   result    'added' or 'replaced'; or 'configured' or 'changed' if it is refused
function steps.set_schedule(name, definition, expected)
  if call('HEXISTS', CONFIGURED, name) == 1 then return 'configured' end
  local old = call('HGET', ADDED, name)
  if expected and expected ~= (old or '') then return 'changed' end
  if old == definition then return 'replaced' end
  expect_schedule_keys()
  call('HSET', ADDED, name, definition)
  call('ZADD', NAMES, 0, name)
  local after = call('HGET', AFTER, name)
  if after ~= PAUSED then
    local due = math.min(tonumber(call('ZSCORE', NEXT, name)) or math.huge, this_second() + 1)
    if not (old and timing_of(old) == timing_of(definition)) then
      -- The new timing is owed nothing from before, however long no worker has run.
      call('HSET', AFTER, name, math.max(tonumber(after) or 0, due - 1, this_second() - 2))
    end
    call('ZADD', NEXT, math.min(due, this_second()), name)
  end
  return old and 'replaced' or 'added'
end

local function drop_added(name)
  call('ZREM', NEXT, name)
  call('ZREM', NAMES, name)
  return call('HDEL', ADDED, name)
end

-- A job may succeed after its schedule has gone. Each removal can leave one such record, and looks
-- through about ten for those of earlier ones.
local function sweep_successes()
  local found = call('HSCAN', SUCCEEDED, now_text():sub(-6):match('[1-9]%d*') or 0, 'COUNT', 10)[2]
  for i = 1, #found, 2 do
    if call('HEXISTS', ADDED, found[i]) + call('HEXISTS', CONFIGURED, found[i]) == 0 then
      call('HDEL', SUCCEEDED, found[i])
    end
  end
end

-- Result: 1, or 0 if there is none. A configured one goes only if `published` is its definition,
-- which is otherwise the result.
function steps.remove_schedule(name, published)
  local configured = call('HGET', CONFIGURED, name)
  if configured and configured ~= published then return configured end
  expect_schedule_keys()
  local count = drop_added(name) + call('HDEL', CONFIGURED, name)
  for _, hash in ipairs({AFTER, TICKED, SUCCEEDED}) do call('HDEL', hash, name) end
  sweep_successes()
  return math.min(count, 1)
end

-- Result: 1 if that is a change, 0 if not, and nil if there is no such schedule, here or `is_declared`.
function steps.set_schedule_paused(name, pauses, is_declared)
  local is_added = call('HEXISTS', ADDED, name) == 1
  if not is_added and is_declared == '0' and call('HEXISTS', CONFIGURED, name) == 0 then return end
  if (call('HGET', AFTER, name) == PAUSED) == (pauses == '1') then return 0 end
  if pauses == '1' then
    call('ZREM', NEXT, name)
    call('HSET', AFTER, name, PAUSED)
  else
    if is_added then call('ZADD', NEXT, this_second(), name) end
    call('HSET', AFTER, name, this_second())
  end
  return 1
end

-- Result: the definition of the added schedule whose place it has taken, if any.
function steps.publish_schedule(name, definition)
  call('HSET', CONFIGURED, name, definition)
  local added = call('HGET', ADDED, name)
  if added then drop_added(name) end
  return added
end
