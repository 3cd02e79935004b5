-- The steps that a sync has if it meets limits, in their order.

local function look_at_waitlists(queue)
  if not queue.was_visited then
    queue.was_visited = true
    local first_look = call('ZRANGE', BY_QUEUE .. queue.name, '0', '0', 'WITHSCORES')[2]
    if first_look and not is_paused(queue) then
      queue.has_waiting = true
      if tonumber(first_look) <= now() then consider_due(queue) end
    end
  end
  if not (next(queue.candidates) or hides_others(queue)) or is_paused(queue) then return NONE end
  return runnable_waitlist(queue)
end

local function next_is_for_the_front(queue)
  return has_queued_job(queue, worker.lists .. queue.name, worker.from_left, 1)
    and queue.chunk[queue.next]:sub(1, 19) == '{"stdq_front":true,'
end

-- For the fetch: hands over up to `most` of a queue's waiting jobs, and returns how many. The result
-- is nil if none can run, and STOP if the fetch must not pass them.
local function take_waiting(queue, number, most, wanted, taken)
  if queue.was_visited and not next(queue.candidates) then return end
  local waitlist = tolerate(look_at_waitlists, queue)
  -- Trouble with a queue's waiting jobs must not hold up its others.
  if not waitlist then queue.candidates = {} end
  if not waitlist or waitlist == NONE then return end
  if waitlist == LATER then return STOP end

  local line = waitlist.line
  if line.rules and worker.starts <= 0 then worker.stopped_at = queue.index end
  most = math.min(most, line.rules and math.min(worker.starts, (room_for(line))) or wanted)
  if most <= 0 then return STOP end
  -- The waiting jobs may keep every thread busy, and then no fetch would get to this one.
  if next_is_for_the_front(queue) then return take_queued(queue, worker.from_left, number, 1, taken) end
  local count = tolerate(hand_over, queue, waitlist, number, most, taken)
  if not count then queue.candidates[waitlist] = nil end
  return count or 0
end

local function take_limited(queue, number, most, wanted, taken)
  local needs = needs_of_queue(queue.name)
  if not needs then return take_waiting(queue, number, most, wanted, taken) end
  return take_within_limits(queue, needs, take_waiting, number, most, taken)
end

-- Gives each of the worker's queues what the steps here note of it:
--   candidates     the waitlists whose first line may be able to run
--   has_waiting    it has a waitlist
--   has_more_due   more of those may be due than were read
--   has_moved_on   one that was due is no longer, so that the next sync reads others
--   left_due       how many were looked at and stay due; `skipped` is that as of the last read
--   has_tenants    a candidate's jobs have several limits
--   reopens        when its own limits, which are full, have room though no job ends
-- It takes:
--   shapes         for each shape of the worker's limits: an empty line, the shape, and its rules in JSON
--   looks          how many of a queue's waitlists to look at
--   front, lists   as for `fetch`
function steps.begin_limits(shapes, looks, front, lists)
  worker.from_left, worker.lists = front == 'left', lists
  worker.shapes, worker.looks, worker.take_waiting = shapes, tonumber(looks), take_waiting
  for _, queue in ipairs(worker.in_order) do queue.candidates, queue.left_due = {}, 0 end
end

-- For a worker that has limits of queues.
--   ...   the queue of each job that frees such slots
function steps.limit_queues(...)
  worker.has_queue_limits, worker.take_waiting = true, take_limited
  for _, name in ipairs({...}) do vacancies[name] = (vacancies[name] or 0) + 1 end
end

-- Most of the time, one call rules out that jobs wait for any limit.
local any_waiting, contested = nil, {}
local function may_be_contested()
  if any_waiting == nil then any_waiting = call('EXISTS', WAITING_QUEUES) == 1 end
  return any_waiting
end

-- Whether jobs wait for a limit.
local function is_contested(limit)
  if contested[limit] == nil and may_be_contested() then contested[limit] = call('EXISTS', BY_LIMIT .. limit) == 1 end
  return contested[limit]
end

-- Frees slots, given as a limit and a held id each, and wakes the jobs that wait for them.
function steps.free_slots(words)
  local slots, count, holder = {}, 0, worker.held .. '\n'
  for i = 1, #words, 2 do
    count = count + 1
    slots[count] = holder .. words[i + 1]
    if words[i + 2] ~= words[i] then
      tolerate(call, 'ZREM', SLOTS .. words[i], unpack(slots, 1, count))
      count = 0
    end
  end
  if not may_be_contested() then return end
  for i = 1, #words, 2 do
    if contested[words[i]] == nil then contested[words[i]] = tolerate(wake, words[i]) or false end
  end
end

-- Moves held jobs to their line. Their ids are in `words` from `first` to `last`, and each one's rank
-- is `to_rank` further on.
local left_waiting, joined = {}, 1000
local function join_line(line, limit, words, first, last, to_rank)
  local payloads, members, has_front_job = call('HMGET', worker.held, unpack(words, first, last)), {}, false
  local label = line.queue .. '\n' .. now_text() .. ' ' .. worker.held .. ' '
  for i, payload in ipairs(payloads) do
    if payload then
      joined = joined + 1
      members[#members + 1] = words[first + i - 1 + to_rank]
      has_front_job = has_front_job or tonumber(members[#members]) == 0
      members[#members + 1] = label .. joined .. '\n' .. payload
      left_waiting[words[first + i - 1]] = true
      give_back_queue_slots(line.queue, words[first + i - 1])
    end
  end
  if not members[1] then return end
  if call('ZCARD', LINE .. line.name) == 0 then consider(add_to_waitlist(line, limit, members[1])) end
  if has_front_job then put_line_first(line) end
  contested[limit] = true
  call('ZADD', LINE .. line.name, unpack(members))
  call('HDEL', worker.held, unpack(words, first, last))
end

-- Gives slots to as many jobs as can start, and moves the others to their line. It passes no job that
-- waits already. Their ids, and then their ranks, are in `words` from `first` on.
local function claim(needs, words, first, count)
  local room, limit = room_for(needs)
  local granted = math.min(count, room, worker.starts)
  for i = 1, #needs.limits do
    if granted > 0 and is_contested(needs.limits[i]) then granted, limit = 0, needs.limits[i] end
  end
  if granted > 0 then take_slots(needs, words, first, granted) end
  worker.starts = worker.starts - granted
  if granted == count then return granted end

  local line = line_named(cjson.encode({needs.queue, needs.shape, unpack(needs.limits)}))
  list_limits(line)
  join_line(line, limit, words, first + granted, first + count - 1, count)
  return granted == room and {granted} or granted
end

-- Where each job has a key of its own, most find their limits unused. One call then tells that for all.
local function note_unused(words, width)
  local at, limits, keys = 1, {}, {}
  while words[at] do
    for i = at + 1, at + width do limits[#limits + 1], keys[#keys + 1] = words[i], SLOTS .. words[i] end
    at = at + width + 1 + 2 * words[at]
  end
  if #keys <= width or call('EXISTS', unpack(keys)) > 0 then return end
  for i = 1, #limits do used[limits[i]] = 0 end
end

-- Claims slots for held jobs of one queue and shape.
--   words    for each run of jobs with the same limits: its length, the limits, the ids, the ranks
--   result   for each run how many got slots, in a list of its own if the others wait because a limit
--            is full; or nil after an error
function steps.claim(queue, shape, words)
  local at, results = 1, {}
  local needs = {queue = queue, shape = shape, rules = rules_of(shape), limits = {}}
  if not has_changes() then note_unused(words, #needs.rules) end
  while words[at] do
    local count, first = words[at], at + #needs.rules + 1
    for i = 1, #needs.rules do needs.limits[i] = words[at + i] end
    results[#results + 1] = tolerate(claim, needs, words, first, count) or false
    at = first + 2 * count
  end
  return results
end

-- Like `find_held`, for the jobs that this sync has moved to their lines.
function steps.find_left_waiting(ids)
  is_in = {}
  for number, id in ipairs(ids) do is_in[number] = left_waiting[id] end
end

-- Leaves the waitlists that the fetch did not get to for the next one, which may be another worker's.
--   result   for each queue that has waiting jobs, its index and the microseconds until the next
--            look at them, or -1
function steps.end_limits()
  if to_list[1] then tolerate(save_listed_limits) end
  if next(vacancies) then tolerate(offer_vacancies) end
  local looks = {}
  for _, queue in ipairs(worker.in_order) do
    if queue.has_waiting then
      for waitlist in pairs(queue.candidates) do look_by(waitlist, now_text()) end
      local wait = 0
      if queue.reopens then
        wait = queue.reopens < math.huge and math.ceil((queue.reopens - now()) * 1e6) or -1
      elseif not (next(queue.candidates) or queue.has_more_due and queue.has_moved_on) then
        local key = BY_QUEUE .. queue.name
        local time = call('ZRANGE', key, '(' .. now_text(), 'inf', 'BYSCORE', 'LIMIT', '0', '1', 'WITHSCORES')[2]
        wait = time and math.ceil((time - now()) * 1e6) or -1
      end
      looks[#looks + 1] = queue.index
      looks[#looks + 1] = wait
    end
  end
  return looks
end
