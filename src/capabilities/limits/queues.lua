-- The limits of a queue itself. Its jobs stay in its list until the fetch can take slots for them,
-- so they have no line. A job that then has to wait for its class's limits gives these slots back.

-- Like a line, it has the `limits` and their `rules`. nil if the queue has none.
local needs_by_queue = {}
local function needs_of_queue(name)
  local rules = worker.has_queue_limits and rules_of('queue/' .. name)
  if rules and not needs_by_queue[name] then
    needs_by_queue[name] = {rules = rules, limits = {}}
    for i, rule in ipairs(rules) do needs_by_queue[name].limits[i] = rule.kind .. ':' .. rule.name end
  end
  return needs_by_queue[name]
end

-- For each limited queue, how many more of its jobs have freed their slots than have taken them.
local vacancies = {}

local function give_back_queue_slots(name, id)
  local needs = needs_of_queue(name)
  if not needs then return end
  for i, limit in ipairs(needs.limits) do
    tolerate(call, 'ZREM', SLOTS .. limit, worker.held .. '\n' .. id .. needs.rules[i].suffix)
  end
  vacancies[name] = (vacancies[name] or 0) + 1
end

-- Idle workers watch this key, so its change sends them a notice.
local function notify_workers_of(name)
  call('ZADD', BY_QUEUE .. name, 0, '')
  call('ZREM', BY_QUEUE .. name, '')
end

-- Leaves the slots that this worker has not taken again to others.
local function offer_vacancies()
  for name, count in pairs(vacancies) do
    if count > 0 and call('EXISTS', worker.lists .. name, BY_QUEUE .. name) > 0 then notify_workers_of(name) end
  end
end

-- How many jobs the queue may give. With none, it counts as empty until the time `reopens`.
local function room_in_queue(queue, needs)
  local room, tightest = room_for(needs)
  if room == 0 then queue.reopens = next_slot_end(tightest) or math.huge end
  return room
end

-- Like `take_waiting`, which it is given, but it also takes from the queue's list.
local function take_within_limits(queue, needs, take_waiting, number, most, taken)
  local room = tolerate(room_in_queue, queue, needs)
  if (room or 0) == 0 then
    queue.reopens, queue.has_waiting = queue.reopens or now() + 5, true
    queue.chunk, queue.has_no_more = {}, true
    return
  end
  most = math.min(most, room, worker.starts)
  local count = take_waiting(queue, number, most, most, taken)
  if not count then
    if not has_queued_job(queue, worker.lists .. queue.name, worker.from_left, most) or is_paused(queue) then return end
    count = most > 0 and take_queued(queue, worker.from_left, number, most, taken) or STOP
  end
  if count == STOP then
    worker.stopped_at = queue.index
  elseif count > 0 then
    local ids = {}
    for i = 1, count do ids[i] = string.format('%d:', number + i - 1) .. queue.name end
    tolerate(take_slots, needs, ids, 1, count)
    vacancies[queue.name] = (vacancies[queue.name] or 0) - count
  end
  return count
end
