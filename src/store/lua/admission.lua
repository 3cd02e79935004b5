-- Admission. A worker reads the jobs at a queue's front that the screen picks, decides on them, and
-- writes them back in their places. No fetch gets past such a job meanwhile.
--   list      the queue's key
--   rows      as `begin_admission` got them
--   front     the jobs up to the last of those, front last, if they were read
--   written   how many jobs at the front need no admission now, or nil if that is not known
local admitting = {written = 0}

function steps.use_screens(screens)
  admitting.screens = screens
end

-- Reads from a queue's front, which is its right end, as far as a script may.
local function read_front(list, from, most)
  local jobs, read = list_for(most), 0
  repeat
    local count = math.min(chunk_size(read), most - read)
    local chunk = call('LRANGE', list, -from - read - count, -from - read - 1)
    for i = 1, #chunk do jobs[read + i] = count_bytes(chunk[#chunk + 1 - i]) end
    read = read + #chunk
  until #chunk < count or read == most or not has_bytes_left()
  return jobs
end

-- The result is the place and the payload of some picked jobs, or 0 while it is another worker's turn.
-- A turn only spares Redis the same work twice. After an admission, it reads behind what that wrote.
function steps.read_unadmitted(queue, identity, turn_milliseconds, most)
  local turn = OWN .. 'admitter:' .. queue
  if (tolerate(call, 'GET', turn) or identity) ~= identity then return 0 end
  if not admitting.written then return {} end
  most = tonumber(most)
  local picked, size, read = list_for(2 * most), 0, 0
  -- Where only a few are picked it reads on, so that they need fewer calls.
  repeat
    local front = read_front(NAMESPACE .. 'queue:' .. queue, admitting.written + read, most)
    for place, payload in ipairs(front) do
      if may_need_admission(payload, admitting.screens) then picked[size + 1], picked[size + 2], size = read + place, payload, size + 2 end
    end
    read = read + #front
  until size == 0 or size > most / 4 or #front < most or read >= 4 * most or not has_bytes_left()
  if size > 0 then call('SET', turn, identity, 'PX', turn_milliseconds) end
  return picked
end

-- How many jobs were pushed to the front since this one was read in its place. None may be passed that
-- has come back for admission, so then the result is nil.
local function count_newcomers(list, place, payload)
  if call('LINDEX', list, -place) == payload then return 0 end
  for at, other in ipairs(read_front(list, 0, place + 256)) do
    if at > place and other == payload then return at - place end
    if may_need_admission(other, admitting.screens) and not is_for_the_front(other) then return end
  end
end

local function move_back(rows, places)
  for at = 1, #rows, 3 do rows[at] = rows[at] + places end
  admitting.written = nil
end

-- Goes on only if these jobs are still as and where they were read. Otherwise the result is 2. Nothing
-- less than the whole payload will do, since another worker may have admitted a job in its place.
--   rows   a job's place, its payload, and what replaces it there or ''
function steps.begin_admission(queue, rows)
  call('DEL', OWN .. 'admitter:' .. queue)
  local list = NAMESPACE .. 'queue:' .. queue
  local newcomers = count_newcomers(list, rows[1], payload_of(rows[2]))
  if not newcomers then return 2 end
  if newcomers > 0 then move_back(rows, newcomers) end
  local count = rows[#rows - 2]
  -- A few jobs among many are cheaper to reach one by one.
  local front = #rows > count / 2 and call('LRANGE', list, -count, -1)
  for at = 1, #rows, 3 do
    local payload = front and front[#front + 1 - rows[at]] or call('LINDEX', list, -rows[at])
    if payload ~= payload_of(rows[at + 1]) then return 2 end
  end
  admitting.queue, admitting.list, admitting.front, admitting.rows = queue, list, front, rows
end

-- Says which queue the added jobs are `from`, and gives each its `place` there and its `old_marks`.
--   rows   a job's number among those of `begin_admission`, and the names of the marks that it had
function steps.link_admitted(rows)
  added.from = admitting.queue
  for number, job in ipairs(added) do
    job.row = 3 * rows[2 * number - 1] - 2
    job.place = admitting.rows[job.row]
    if rows[2 * number] ~= '' then job.old_marks = rows[2 * number] end
  end
end

-- The added jobs that are to run now go back to their own places, and not to the end of the queue.
function steps.keep_places()
  local rows, queue, duplicates = admitting.rows, admitting.queue, 0
  for _, job in ipairs(added) do
    if job.due == '' and job.queue == queue and not job.is_placed then rows[job.row + 2], job.is_placed = job.payload, true end
    if job.duplicate_of then duplicates = duplicates + 1 end
  end
  if duplicates > 0 then tolerate(call, 'INCRBY', OWN .. 'stat:duplicates', duplicates) end
end

-- In seconds, though Sidekiq 8 writes milliseconds.
local function enqueued_at(payload)
  local time = tonumber(payload:match('"enqueued_at":%s*([%d.]+)'))
  return time and time > 1e11 and time / 1000 or time
end

-- Of the jobs from index `later` to just before `earlier`, the last that was pushed after `time`.
local function bisect(list, time, later, earlier)
  while earlier - later > 1 do
    local middle = math.floor((later + earlier) / 2)
    if (enqueued_at(call('LINDEX', list, middle)) or 0) > time then later = middle else earlier = middle end
  end
  return call('LINDEX', list, later)
end

-- Adds the one job that is being admitted anew at the back, but in front of those that were pushed
-- after it. Other classes may have other clocks, so theirs count only if there are too many to read.
function steps.send_back(payload, class)
  local list, time, name, later = admitting.list, enqueued_at(payload) or math.huge, cjson.encode(class), nil
  local behind = call('LLEN', list) - admitting.rows[1]
  for index = 0, behind - 1 do
    local other = count_bytes(call('LINDEX', list, index))
    local is_alike, is_later = find(other, name, 1, true), (enqueued_at(other) or 0) > time
    if is_alike and not is_later then break end
    if is_alike then later = other end
    if not has_bytes_left() then
      if is_later then later = bisect(list, time, index, behind) end
      break
    end
  end
  if later and is_allowed('LINSERT', list, 'AFTER', '', '') then
    call('LINSERT', list, 'AFTER', later, payload)
  else
    call('LPUSH', list, payload)
  end
end

local function replace_one_by_one(list, rows)
  for at = 3, #rows, 3 do
    if rows[at] == '' then return false end
  end
  if not is_allowed('LSET', list, '0', '') then return false end
  for at = 1, #rows, 3 do call('LSET', list, -rows[at], rows[at + 2]) end
  return true
end

-- What the steps before it have released may have gone in front of these jobs.
function steps.end_admission()
  local list, rows, newcomers = admitting.list, admitting.rows, added_at_the_front[admitting.queue]
  if newcomers then
    admitting.front = nil
    move_back(rows, newcomers)
  end
  local count = rows[#rows - 2]
  admitting.written = admitting.written and count
  if not admitting.front and replace_one_by_one(list, rows) then return end
  local front, kept, size = admitting.front or call('LRANGE', list, -count, -1), list_for(count), 0
  for at = 1, #rows, 3 do front[count + 1 - rows[at]] = rows[at + 2] ~= '' and rows[at + 2] end
  for i = 1, count do
    if front[i] then kept[size + 1], size = front[i], size + 1 end
  end
  call('LTRIM', list, 0, -1 - count)
  call_over('RPUSH', list, kept)
  admitting.written = admitting.written and size
  if size < count then count_departures(admitting.queue, count - size) end
end
