-- The fetch, which is a sync's last work.

-- The worker whose sync this is; see `steps.begin_sync`.
local worker = {queues = {}}
local DIGITS = {'0', '1', '2', '3', '4', '5', '6', '7', '8', '9'}

local function is_paused(queue)
  if queue.is_paused == nil then queue.is_paused = tolerate(call, 'SISMEMBER', worker.paused, queue.name) == 1 end
  return queue.is_paused
end

-- `take_waiting` returns how many of a queue's waiting jobs it took, nil if none can run, or this.
local STOP = 'stop'

-- Stands in for `take_waiting` in claim.lua, for a worker that knows of no waiting job. If it finds
-- any it stops the fetch, and the worker comes again with its limits.
local function stop_at_waiting(queue)
  if queue.was_visited then return end
  queue.was_visited = true
  if (tolerate(call, 'ZCARD', OWN .. 'waitlists:queue:' .. queue.name) or 0) == 0 or is_paused(queue) then return end
  worker.stopped_at = queue.index
  return STOP
end

-- Says whose sync it is.
--   held     the worker's held hash
--   paused   the set of paused queues
--   starts   how many jobs it can start at once
--   chunk    how many payloads it is safe to read at once, going by the last ones
--   ...      the name and weight of each queue to fetch from
function steps.begin_sync(held, paused, starts, chunk, ...)
  worker.held, worker.paused, worker.starts, worker.in_order = held, paused, tonumber(starts), {}
  first_chunk = tonumber(chunk)
  local words = {...}
  for i = 1, #words / 2 do
    local name, weight = words[2 * i - 1], tonumber(words[2 * i])
    -- `chunk` is the payloads last read, `next` the one to take, and `fields` those taken, with their ids.
    local queue = {index = i - 1, name = name, weight = weight, chunk = {}, next = 1, fields = {}}
    worker.in_order[i], worker.queues[name] = queue, queue
  end
end

-- Has the fetch stop at a job of this queue that may need admission.
function steps.screen(name, screens)
  worker.queues[name].screens = screens
end

-- Picks a queue by weight, for a point from 0 to 1. It also returns where in that queue's share
-- the point fell, with which to pick again if the queue turns out to be empty.
local function draw(open, total_weight, point)
  point = point * total_weight
  for position, queue in ipairs(open) do
    if point < queue.weight then return position, point / queue.weight end
    point = point - queue.weight
  end
  return 1, 0
end

-- Multiples of the golden ratio spread so evenly that even a short run of jobs keeps to the weights.
local function nth_point(n)
  return (n % 1e6 * 0.6180339887498949) % 1
end

-- Reads a queue's next jobs, unless some are left from the last read. False if it has none.
local function has_queued_job(queue, list, from_left, most)
  if queue.chunk[queue.next] then return true end
  if queue.has_no_more then return false end
  local skip = #queue.fields / 2
  local count = math.max(1, math.min(most, chunk_size(skip)))
  local last = skip + count - 1
  queue.chunk = redis.pcall('LRANGE', list, from_left and skip or -1 - last, from_left and last or -1 - skip)
  if skip == 0 and queue.chunk[2] then queue.fields = list_for(2 * most) end
  queue.next, queue.has_no_more = from_left and 1 or #queue.chunk, #queue.chunk < count
  return queue.chunk[1] ~= nil
end

-- For each digit, how an id ends that has it last.
local function id_endings(queue)
  if not queue.endings then
    queue.endings = {}
    for i, digit in ipairs(DIGITS) do queue.endings[i] = digit .. ':' .. queue.name end
  end
  return queue.endings
end

-- Of the payloads from index `first` down to `last`, the first that may need admission.
local function first_picked(chunk, first, last, screens)
  for i = first, last, -1 do
    -- The first test only spares most jobs a call.
    if (screens or find(chunk[i], 'q\"', 1, true)) and may_need_admission(chunk[i], screens or NOTHING) then return i end
  end
end

-- Takes up to `most` of the jobs that were read, and returns how many.
local function take_queued(queue, from_left, number, most, taken)
  local chunk, at, step = queue.chunk, queue.next, from_left and 1 or -1
  local last = from_left and math.min(at + most - 1, #chunk) or math.max(at - most + 1, 1)
  -- Only Sidekiq's jobs, which run from the right, are admitted.
  if not from_left then
    local picked = first_picked(chunk, at, last, queue.screens)
    if picked then worker.to_admit, last = queue.index, picked + 1 end
  end
  local fields, endings, bytes, count = queue.fields, id_endings(queue), bytes_moved, #taken + 1
  local size, first = #fields, count
  -- Printing a number is slow, so only every tenth is printed.
  local tens, digit = number < 10 and '' or string.format('%d', number / 10), number % 10 + 1
  taken[count] = queue.index
  for i = at, last, step do
    local payload = chunk[i]
    if digit > 10 then tens, digit = string.format('%d', (number + count - first) / 10), 1 end
    size = size + 2
    count = count + 1
    fields[size - 1] = tens .. endings[digit]
    fields[size] = payload
    taken[count] = payload
    digit = digit + 1
    bytes = bytes + #payload
    if bytes >= MAX_BYTES then
      if #payload > MAX_PAYLOAD then taken[count] = '' end
      break
    end
  end
  queue.next, bytes_moved = at + step * (count - first), bytes
  return count - first
end

-- Moves jobs into the held hash, under the ids "<number>:<queue>". It picks a queue by order or
-- weight, and takes a waiting job that can run before one from the queue's list. It stops rather
-- than pass over a job that it cannot take.
--   draws    how many jobs the worker has asked for before
--   wanted   how many to take. Waiting jobs can go beyond that, as far as they can start at once
--   front    'left' or 'right': the end of a list that runs first
--   result   the jobs; the indexes of the queues that ran out; of those that are not lists; of the one
--            at whose waiting jobs it stopped for lack of a thread, if any; and of the one whose next
--            job may need admission.
--            Each run of jobs comes after its queue's index, or after a pair of that and the line
--            whose slots they have. An oversized payload is ''.
function steps.fetch(number, draws, wanted, front, prefix)
  number, draws, wanted = tonumber(number), tonumber(draws), tonumber(wanted)
  local take_waiting, from_left = worker.take_waiting or stop_at_waiting, front == 'left'
  local open, total_weight = {}, 0
  for i, queue in ipairs(worker.in_order) do open[i], total_weight = queue, total_weight + queue.weight end

  local taken, empty, broken, point = list_for(wanted + 8), {}, {}, nth_point(draws)
  while open[1] and has_bytes_left() and not worker.to_admit do
    local position, rest, most = 1, 0, math.huge
    if total_weight > 0 and open[2] then
      position, rest = draw(open, total_weight, point)
      most = 1
    end
    local queue = open[position]
    local count = take_waiting(queue, number, most, wanted, taken)
    if count == STOP then break end
    if not count then
      -- With threads to spare, a later queue's waiting jobs may still run if this one is empty.
      if wanted <= 0 and worker.starts <= 0 then break end
      if has_queued_job(queue, prefix .. queue.name, from_left, wanted) and not is_paused(queue) then
        if wanted <= 0 then break end
        count = take_queued(queue, from_left, number, math.min(most, wanted), taken)
      end
    end

    if count then
      number, draws, wanted, worker.starts = number + count, draws + count, wanted - count, worker.starts - count
      if count > 0 then point = nth_point(draws) end
    else
      if queue.chunk.err then broken[#broken + 1] = queue.index end
      empty[#empty + 1] = queue.index
      total_weight, point = total_weight - table.remove(open, position).weight, rest
    end
  end

  for _, queue in ipairs(worker.in_order) do
    local count = #queue.fields / 2
    if count > 0 then
      call_over('HSET', worker.held, queue.fields)
      call('LTRIM', prefix .. queue.name, from_left and count or 0, from_left and -1 or -1 - count)
      count_departures(queue.name, count)
    end
  end
  return {taken, empty, broken, worker.stopped_at or false, worker.to_admit}
end
