-- Adding jobs that have capabilities, which only Sidekiq's format can carry.
local NAMESPACE = OWN:sub(1, -1 - #'stdq:')
local SCHEDULE = NAMESPACE .. 'schedule'

-- A job that is left for admission must not pass those that it is to be ordered with.
local function is_for_the_front(payload)
  return payload:find('^{"stdq_front":true,') and not payload:find(',"stdq":{[^{]*}}$', -40)
end

-- How many jobs this script has put at the front of each queue.
local added_at_the_front = {}

local function add_to_queue(queue, payloads)
  local back, front = list_for(#payloads), {}
  for i = 1, #payloads do
    if is_for_the_front(payloads[i]) then table.insert(front, 1, payloads[i]) else back[i - #front] = payloads[i] end
  end
  tolerate(call, 'SADD', NAMESPACE .. 'queues', queue)
  call_over('LPUSH', NAMESPACE .. 'queue:' .. queue, back)
  call_over('RPUSH', NAMESPACE .. 'queue:' .. queue, front)
  if front[1] then added_at_the_front[queue] = (added_at_the_front[queue] or 0) + #front end
  return true
end

-- To the millisecond and with no trailing zeros, as Ruby would write it back.
local function enqueued_now()
  return ',"enqueued_at":' .. now_text():sub(1, -4):match('^(.-%.%d%d-)0*$')
end

-- Enqueues jobs that a script has released. Each payload lacks its "enqueued_at" and its closing brace.
-- If the queue is not a list they go to the schedule, and the scheduler deals with them.
local function enqueue(queue, open_payloads)
  local ending, stamped = enqueued_now() .. '}', list_for(#open_payloads)
  for i = 1, #open_payloads do stamped[i] = open_payloads[i] .. ending end
  if tolerate(add_to_queue, queue, stamped) then return end
  for _, payload in ipairs(open_payloads) do call('ZADD', SCHEDULE, now_text(), payload .. '}') end
end

-- The values of up to 1,000 keys. An ACL that was written for version 0.2 allows no MGET or MSET.
local function get_all(keys, is_tolerant)
  if keys[1] and is_allowed('MGET', keys[1]) then
    local values, found = call('MGET', unpack(keys)), #keys
    for i = 1, #keys do
      if not values[i] then found = found - 1 end
    end
    -- MGET says nothing of a key of the wrong type.
    if found == #keys or found == call('EXISTS', unpack(keys)) then return values end
  end
  local values = {}
  for i, key in ipairs(keys) do
    if is_tolerant then values[i] = tolerate(call, 'GET', key) or false else values[i] = call('GET', key) end
  end
  return values
end

-- Sets up to 1,000 keys, each followed by its value.
local function set_all(words)
  if words[1] and is_allowed('MSET', words[1], '') then return call('MSET', unpack(words)) end
  for i = 1, #words, 2 do call('SET', words[i], words[i + 1]) end
end

-- Of rows that have `width` words after their numbers, the word in this column.
local function column(rows, width, index)
  local words, count = list_for(#rows / (width + 1)), 0
  for at = 1 + index, #rows, width + 1 do words[count + 1], count = rows[at], count + 1 end
  return words
end

local function append(lists, name, item)
  local list = lists[name]
  if list then list[#list + 1] = item else lists[name] = {item} end
end

-- The jobs that are being added, by number. A capability's step may set a job's
--   duplicate_of   the jid of another job, which stands for it
--   is_placed      if the job is not to be added to its queue or the schedule
--   via            a queue that it is to go through first, to be admitted there
-- and may leave functions in `once_placed`, for what must not be written unless the jobs are.
local added, once_placed

-- A job that is being admitted may have `old_marks`. It has been through the steps of those already.
local function had_mark(job, name)
  return job.old_marks and job.old_marks:find(name, 1, true)
end

--   rows   the queue, when the job is due or '', its jid, and its payload
function steps.begin_adding(rows)
  added, once_placed = list_for(#rows / 5), {}
  for at = 1, #rows, 5 do
    added[rows[at]] = {queue = rows[at + 1], due = rows[at + 2], jid = rows[at + 3], payload = payload_of(rows[at + 4]), is_placed = false}
  end
end

function steps.place_added()
  local queued, scheduled = {}, {}
  for _, job in ipairs(added) do
    if (job.via or job.due == '') and not job.is_placed then
      append(queued, job.via or job.queue, job.payload)
    elseif not job.is_placed then
      scheduled[#scheduled + 1], scheduled[#scheduled + 2] = job.due, job.payload
    end
  end
  for queue, payloads in pairs(queued) do add_to_queue(queue, payloads) end
  call_over('ZADD', SCHEDULE, scheduled)
  for _, finish in ipairs(once_placed) do finish() end
  added.are_placed = true
  -- There may be no worker of stdq's to do it. A producer's ACL need not allow it.
  if next(new_deadlines) and is_allowed('ZRANGE', DEADLINES, '0', '0') then tolerate(sweep, math.min(2 * #added, 500)) end
end

-- Ends the move with the number of each added job that was a duplicate, and the other job's jid.
function steps.read_duplicates()
  local found = {}
  for number, job in ipairs(added) do
    if job.duplicate_of then found[#found + 1] = {number, job.duplicate_of} end
  end
  return found
end
