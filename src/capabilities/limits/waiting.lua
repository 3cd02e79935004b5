-- Jobs that wait for a limit.
--
-- Jobs of one queue and class that need the same slots wait in one *line*, so whatever stops the
-- first stops them all. A line is on the *waitlist* of the one limit that stopped it last.
--   stdq:line:<line>             sorted set of "<queue>\n<tie-breaker>\n<payload>", oldest first
--   stdq:waitlist:<waitlist>     sorted set of lines, by whose turn it is
--   stdq:waitlists:limit:<id>    set of a limit's waitlists
--   stdq:waitlists:queue:<name>  sorted set of a queue's waitlists, by when to look at each
--   stdq:waitlists               set of the queues that have any
-- A line's name is the JSON array [queue, shape, limit ids...], and a waitlist's is
-- "<queue>\n<shape>\n<limit id>". The shape stands for a class's limits without their counts. Those
-- come from each worker, so a raised limit applies to jobs that already wait.
local LINE, WAITLIST, WAITING_QUEUES = OWN .. 'line:', OWN .. 'waitlist:', OWN .. 'waitlists'
local BY_LIMIT, BY_QUEUE = OWN .. 'waitlists:limit:', OWN .. 'waitlists:queue:'

-- How many lines one script may pass over.
local passes_left = 100
-- A line that has had its turn goes behind new jobs, even those from a producer whose clock is ahead.
local BEHIND_NEW_JOBS = 60
local FEW, LONGEST_REST = 16, 3600
local lines, waitlists, rules_by_shape = {}, {}, {}

-- Both are nil if this worker's limits have no such shape.
local function rules_text_of(shape)
  local _, last = worker.shapes:find('\n\n' .. shape .. '\n', 1, true)
  return last and worker.shapes:match('^[^\n]*', last + 1)
end

local function rules_of(shape)
  local text = not rules_by_shape[shape] and rules_text_of(shape)
  if text then
    local rules = cjson.decode(text)
    for i = 1, #rules do rules[i] = new_rule(unpack(rules[i])) end
    rules_by_shape[shape] = rules
  end
  return rules_by_shape[shape]
end

local function line_named(name)
  if not lines[name] then
    local parts = cjson.decode(name)
    local queue, shape = parts[1], parts[2]
    lines[name] = {name = name, queue = queue, shape = shape, limits = {unpack(parts, 3)}, rules = rules_of(shape)}
  end
  return lines[name]
end

local function waitlist_named(name)
  if not waitlists[name] then
    local queue, shape, limit = name:match('^([^\n]*)\n([^\n]*)\n(.*)')
    waitlists[name] = {name = name, key = WAITLIST .. name, queue = queue, shape = shape, limit = limit}
  end
  return waitlists[name]
end

-- How many of a line's jobs can have slots, and the limit that allows no more. Among equals, that is
-- `preferred`.
local function room_for(line, preferred)
  local least, tightest = math.huge, nil
  for i = 1, #line.limits do
    local limit = line.limits[i]
    local free = free_slots_of(limit, line.rules[i])
    if free < least or free == least and limit == preferred then least, tightest = free, limit end
  end
  return least, tightest
end

local function take_slots(line, ids, first, count)
  for i = 1, #line.limits do take_slots_of(line.limits[i], line.rules[i], ids, first, count) end
end

local function list_limits(line)
  for i, limit in ipairs(line.limits) do list_limit(limit, line.rules[i]) end
end

-- Has the workers of the waitlist's queue look at it no later than this.
local function look_by(waitlist, time)
  call('ZADD', BY_QUEUE .. waitlist.queue, 'LT', time, waitlist.name)
end

-- Has this script's fetch look at it, or else the next one.
local function consider(waitlist)
  local queue = worker.queues[waitlist.queue]
  if not queue then return look_by(waitlist, now_text()) end
  queue.has_waiting = true
  queue.candidates[waitlist] = true
end

-- Whether no worker has started with other rules for a shape's class since this one did.
local is_latest = {}
local function has_latest_rules(shape)
  if is_latest[shape] == nil then
    is_latest[shape] = tolerate(call, 'HGET', DECLARED, shape:match('^%S*')) == rules_text_of(shape)
  end
  return is_latest[shape]
end

-- When to look again at a waitlist whose limit will have room at `opens`, or else when a job ends.
-- Whoever changes a limit wakes its waitlists, so where many limits are in use, one that has to wait
-- for a time is left alone until then. Otherwise it also gets a look each second, or less often if
-- there are thousands. Those looks fall on whole seconds, so that one sync makes many.
local limits_in_use
local function next_look(waitlist, opens)
  limits_in_use = limits_in_use or tolerate(call, 'ZCARD', LIMITS) or 0
  if opens and limits_in_use > FEW and has_latest_rules(waitlist.shape) then
    return math.min(opens, now() + LONGEST_REST)
  end
  local rest = math.max(1, call('ZCARD', BY_QUEUE .. waitlist.queue) / 2000)
  return math.min(opens or math.huge, math.floor(now() + rest))
end

-- For a waitlist whose limit is full.
local function postpone(waitlist)
  local resumes = pause_end(waitlist.limit)
  -- One worker's being full says nothing of the others.
  if kind_of(waitlist.limit) == 'per_process' and not resumes then
    local queue = worker.queues[waitlist.queue]
    if waitlist.is_due then waitlist.is_due, queue.left_due = false, queue.left_due + 1 end
    return look_by(waitlist, now_text())
  end
  -- The jobs that it has just handed over will wake it as they end, and it has its next look already.
  if waitlist.has_handed_over and not waitlist.is_due and kind_of(waitlist.limit) == 'concurrent' then return end
  local looks, time = BY_QUEUE .. waitlist.queue, next_look(waitlist, resumes or next_slot_end(waitlist.limit))
  if not waitlist.is_due then return look_by(waitlist, time) end
  call('ZADD', looks, time, waitlist.name)
  waitlist.is_due, worker.queues[waitlist.queue].has_moved_on = false, true
end

local function waitlist_for(line, limit)
  return waitlist_named(line.queue .. '\n' .. line.shape .. '\n' .. limit)
end

local function add_to_waitlist(line, limit, rank)
  local waitlist = waitlist_for(line, limit)
  if call('ZADD', BY_QUEUE .. line.queue, 'NX', now() + 1, waitlist.name) == 1 then
    call('SADD', BY_LIMIT .. limit, waitlist.name)
    tolerate(call, 'SADD', WAITING_QUEUES, line.queue)
  end
  call('ZADD', waitlist.key, rank, line.name)
  waitlist.line = nil
  return waitlist
end

-- For a line that a job for the front has joined. It may be on the waitlist of any of its limits.
local function put_line_first(line)
  for _, limit in ipairs(line.limits) do
    local waitlist = waitlist_for(line, limit)
    call('ZADD', waitlist.key, 'XX', '0', line.name)
    waitlist.line = nil
  end
end

local function remove_first_line(waitlist)
  call('ZREM', waitlist.key, waitlist.line.name)
  waitlist.line = nil
end

-- Reads a waitlist's first line and its rank. A waitlist that has none is deleted.
local function read_first_line(waitlist)
  local first = call('ZRANGE', waitlist.key, '0', '1', 'WITHSCORES')
  if first[1] then
    waitlist.line, waitlist.rank, waitlist.is_alone = line_named(first[1]), tonumber(first[2]), not first[3]
    return
  end
  call('SREM', BY_LIMIT .. waitlist.limit, waitlist.name)
  call('ZREM', BY_QUEUE .. waitlist.queue, waitlist.name)
  if call('EXISTS', BY_QUEUE .. waitlist.queue) == 0 then tolerate(call, 'SREM', WAITING_QUEUES, waitlist.queue) end
end

local function best_candidate(queue)
  local best
  queue.has_tenants = false
  for waitlist in pairs(queue.candidates) do
    if not waitlist.line then read_first_line(waitlist) end
    if not waitlist.line then
      queue.candidates[waitlist], queue.has_moved_on = nil, true
    else
      queue.has_tenants = queue.has_tenants or waitlist.line.limits[2] ~= nil
      if not best or waitlist.rank < best.rank then best = waitlist end
    end
  end
  return best
end

local function may_have_id(rule, id)
  local start = rule.kind .. ':' .. rule.name
  if rule.name:sub(1, 1) == '*' then return rule.kind == kind_of(id) end
  return id == start or rule.has_keys and id:sub(1, #start + 1) == start .. ':'
end

-- Whether a waitlist's limit is one of this worker's own that is full. Those stay due, so this spares
-- every sync the reading of their lines.
local function is_full_here(waitlist)
  local rules = kind_of(waitlist.limit) == 'per_process' and rules_of(waitlist.shape)
  if not rules then return false end
  local id = waitlist.limit
  for _, rule in ipairs(rules) do
    if may_have_id(rule, id) and free_slots_of(id, rule) > 0 then return false end
  end
  return not pause_end(id)
end

-- Makes candidates of a page of the queue's waitlists whose time has come. It skips those that this
-- script has looked at and left due.
local function consider_due(queue)
  local key = BY_QUEUE .. queue.name
  local due = call('ZRANGE', key, '-inf', now_text(), 'BYSCORE', 'LIMIT', queue.left_due, worker.looks)
  queue.has_more_due, queue.skipped = #due == worker.looks, queue.left_due
  for _, name in ipairs(due) do
    local waitlist = waitlist_named(name)
    if is_full_here(waitlist) then
      queue.left_due = queue.left_due + 1
    else
      if kind_of(waitlist.limit) == 'concurrent' then end_reservation(waitlist.limit, name) end
      waitlist.is_due = true
      consider(waitlist)
    end
  end
end

-- Waitlists that stay due would otherwise fill the first page of every sync.
local function hides_others(queue)
  return queue.has_more_due and not queue.has_moved_on and queue.left_due > queue.skipped and queue.left_due < 1000
end

-- The waitlist of the queue whose first line can run now; or NONE, or LATER if the script has passed
-- over as many lines as it may.
local NONE, LATER = 'none', 'later'
local function runnable_waitlist(queue)
  while passes_left > 0 do
    local waitlist = best_candidate(queue)
    while not waitlist and hides_others(queue) do
      consider_due(queue)
      waitlist = best_candidate(queue)
    end
    if not waitlist then return NONE end
    local line = waitlist.line
    if not line.rules then return waitlist end
    list_limits(line)
    local room, full = room_for(line, waitlist.limit)
    if room > 0 then return waitlist end
    if waitlist.is_due and call('EXISTS', LINE .. line.name) == 0 then
      -- An operator has taken its jobs.
      remove_first_line(waitlist)
      passes_left = passes_left - 1
    elseif full == waitlist.limit then
      postpone(waitlist)
      queue.candidates[waitlist] = nil
    else
      postpone(add_to_waitlist(line, full, waitlist.rank))
      remove_first_line(waitlist)
      passes_left = passes_left - 1
    end
  end
  return LATER
end

-- Moves up to `most` jobs of a runnable waitlist into the held hash and into the fetch's result, and
-- returns how many. They get no slots if this worker's limits have another shape.
local function hand_over(queue, waitlist, number, most, taken)
  local line = waitlist.line
  local has_rivals = not waitlist.is_alone or next(queue.candidates, (next(queue.candidates)))
  most = has_rivals and 1 or math.min(most, chunk_size(0))
  local members = call('ZRANGE', LINE .. line.name, '0', most)
  if not members[1] then
    passes_left = passes_left - 1
    remove_first_line(waitlist)
    return 0
  end

  local count, ids, fields = 0, list_for(most), list_for(2 * most)
  repeat
    local member = members[count + 1]
    count = count + 1
    ids[count] = string.format('%d:', number + count - 1) .. queue.name
    fields[2 * count - 1] = ids[count]
    fields[2 * count] = count_bytes(member:sub(member:find('\n', #line.queue + 2, true) + 1))
  until count == most or not members[count + 1] or not has_bytes_left()
  if line.rules then take_slots(line, ids, 1, count) end
  call('HSET', worker.held, unpack(fields))
  call('ZREMRANGEBYRANK', LINE .. line.name, '0', count - 1)
  waitlist.has_handed_over = true
  taken[#taken + 1] = line.rules and {queue.index, line.name} or queue.index
  for i = 1, count do taken[#taken + 1] = fields[2 * i] end

  if not members[count + 1] then
    remove_first_line(waitlist)
    return count
  end
  -- Lines go by age. But where jobs have several limits, as a tenant's and a shared one, lines
  -- take turns, so that one tenant's backlog holds up no other.
  local next_rank = queue.has_tenants and now() + BEHIND_NEW_JOBS or call('ZSCORE', LINE .. line.name, members[count + 1])
  call('ZADD', waitlist.key, next_rank, line.name)
  waitlist.rank = tonumber(next_rank)
  if not waitlist.is_alone then waitlist.line = nil end
  return count
end

-- Of the waitlists of other workers' queues, the one that has waited longest gets a slot reserved for
-- it, unless one of this worker's has waited longer. One that is still due from the last time has
-- no idle worker, and is passed over.
local function reserve_slot_for_others(limit, ours, others)
  local function rank_of(waitlist)
    return tonumber(call('ZRANGE', waitlist.key, 0, 0, 'WITHSCORES')[2] or math.huge)
  end
  local best, best_rank = nil, math.huge
  for _, waitlist in ipairs(ours) do best_rank = math.min(best_rank, rank_of(waitlist)) end
  for _, waitlist in ipairs(others) do
    local is_due = tonumber(call('ZSCORE', BY_QUEUE .. waitlist.queue, waitlist.name) or 0) <= now()
    local is_passed_over = is_due or tolerate(call, 'SISMEMBER', worker.paused, waitlist.queue) == 1
    local rank = is_passed_over and math.huge or rank_of(waitlist)
    if rank < best_rank then best, best_rank = waitlist, rank end
  end
  if best then reserve_slot(limit, best.name) end
end

-- Tells a limit's waitlists that it has room. False if it has none.
local function wake(limit)
  local names = call('SMEMBERS', BY_LIMIT .. limit)
  if not names[1] then return false end
  local ours, others = {}, {}
  for _, name in ipairs(names) do
    local waitlist = waitlist_named(name)
    table.insert(worker.queues[waitlist.queue] and ours or others, waitlist)
  end
  if others[1] and worker.held and kind_of(limit) == 'concurrent' then reserve_slot_for_others(limit, ours, others) end
  for _, waitlist in ipairs(ours) do consider(waitlist) end
  for _, waitlist in ipairs(others) do consider(waitlist) end
  return true
end
