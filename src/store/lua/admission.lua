-- Admission. A worker reads the jobs at a queue's front that the screen picks, decides on them, and
-- writes them back in their places. No fetch gets past such a job meanwhile.

-- Reads a queue's front, which is its right end, as far as a script may.
local function read_front(list, most)
  local jobs = {}
  repeat
    local skip = #jobs
    local count = math.min(chunk_size(skip), most - skip)
    local chunk = call('LRANGE', list, -skip - count, -skip - 1)
    for i = #chunk, 1, -1 do jobs[#jobs + 1] = count_bytes(chunk[i]) end
  until #chunk < count or #jobs == most or not has_bytes_left()
  return jobs
end

-- The result is the place from the front and the payload of some picked jobs, or 0 while it is another
-- worker's turn. A turn only spares Redis the same work twice.
function steps.read_unadmitted(queue, identity, most, screens)
  local turn = OWN .. 'admitter:' .. queue
  if (tolerate(call, 'GET', turn) or identity) ~= identity then return 0 end
  local picked = {}
  for place, payload in ipairs(read_front(NAMESPACE .. 'queue:' .. queue, tonumber(most))) do
    if may_need_admission(payload, screens) then picked[#picked + 1], picked[#picked + 2] = place, payload end
  end
  if picked[1] then call('SET', turn, identity, 'PX', 200) end
  return picked
end

local admitting

-- Goes on only if these jobs are still where they were read. Otherwise the result is 2.
--   rows   a job's place, a text that tells it from any other, and what replaces it there or ''
function steps.begin_admission(queue, rows)
  call('DEL', OWN .. 'admitter:' .. queue)
  local list, count = NAMESPACE .. 'queue:' .. queue, rows[#rows - 2]
  local front = call('LRANGE', list, -count, -1)
  for at = 1, #rows, 3 do
    if #front < count or not find(front[count + 1 - rows[at]], rows[at + 1], 1, true) then return 2 end
  end
  admitting = {queue = queue, list = list, front = front, rows = rows, passed = tolerate(count_passed, queue)}
end

-- Gives each added job its `old_marks`, the queue that it is `from`, and its `position` if that is counted.
--   rows   a job's number among those of `begin_admission`, and the names of the marks that it had
function steps.link_admitted(rows)
  for number, job in ipairs(added) do
    local row = 3 * rows[2 * number - 1] - 2
    job.row, job.old_marks, job.from = row, rows[2 * number], admitting.queue
    job.position = admitting.passed and admitting.passed + admitting.rows[row]
  end
end

-- The added jobs that are to run now go back to their own places, and not to the end of the queue.
function steps.keep_places()
  for _, job in ipairs(added) do
    if job.due == '' and job.queue == job.from and not job.is_placed then admitting.rows[job.row + 2], job.is_placed = job.payload, true end
  end
end

function steps.end_admission()
  local front, rows, kept, duplicates = admitting.front, admitting.rows, {}, 0
  for at = 1, #rows, 3 do front[#front + 1 - rows[at]] = rows[at + 2] ~= '' and rows[at + 2] end
  for _, payload in ipairs(front) do
    if payload then kept[#kept + 1] = payload end
  end
  call('LTRIM', admitting.list, 0, -1 - #front)
  call_over('RPUSH', admitting.list, kept)
  if #kept < #front then count_departures(admitting.queue, #front - #kept) end
  for _, job in ipairs(added or {}) do
    if job.duplicate_of then duplicates = duplicates + 1 end
  end
  if duplicates > 0 then tolerate(call, 'INCRBY', OWN .. 'stat:duplicates', duplicates) end
end
