-- Taking jobs into a worker's held hash, and letting them go.
local TAKE_BYTES, MAX_PAYLOAD = 256 * 1024, 16 * 1024 * 1024
local DIGITS = {'0', '1', '2', '3', '4', '5', '6', '7', '8', '9'}

-- Renews a lease.
function steps.lease(leases, worker, milliseconds)
  redis.call('ZADD', leases, now() + milliseconds / 1000, worker)
end

-- Goes on only if the worker's lease has run out.
function steps.lapsed(leases, worker)
  if tonumber(redis.call('ZSCORE', leases, worker) or math.huge) > now() then return 0 end
end

-- Moves a held job, as it is, by a command that takes it as its last word.
function steps.hand_over(held, id, ...)
  local command = {...}
  command[#command + 1] = redis.call('HGET', held, id)
  if not command[#command] then return 0 end
  redis.call(unpack(command))
  redis.call('HDEL', held, id)
end

-- Reads a queue's next jobs. Chunks start small, since jobs may be large.
local function read_chunk(queue, most, from_left)
  local skip = #queue.fields / 2
  local last = skip + math.min(most, 2 + skip * 8) - 1
  local chunk = redis.pcall('LRANGE', queue.key, from_left and skip or -1 - last, from_left and last or -1 - skip)
  queue.chunk, queue.next = chunk, from_left and 1 or #chunk
  return chunk
end

-- Picks the queue for one job: by weight, or the first if there are no weights. Multiples of the
-- golden ratio spread so evenly that even a short run of jobs keeps to the weights.
local function draw(open, total_weight, number)
  local point = (number % 1e6 * 0.6180339887498949) % 1 * total_weight
  for position = 1, #open do
    point = point - open[position].weight
    if point < 0 then return position end
  end
  return 1
end

-- Moves up to `wanted` jobs into the held hash, under the ids "<number>:<queue>".
--   paused     the set of paused queues
--   front      'left' or 'right': the end of a list that runs first
--   ...        each queue's name and weight
--   result     the payloads, each run of them after the index of its queue; the indexes of queues
--              that are not lists; and 1 if the queues ran out. An oversized payload is given as ''.
function steps.take(held, number, wanted, paused, front, prefix, ...)
  local words, queues, open, total_weight = {...}, {}, {}, 0
  for i = 1, #words / 2 do
    local name, weight = words[2 * i - 1], tonumber(words[2 * i])
    queues[i] = {index = i - 1, name = name, key = prefix .. name, weight = weight, chunk = {}, next = 1, fields = {}}
    open[i], total_weight = queues[i], total_weight + weight
  end
  number = tonumber(number)
  local tens

  local taken, broken, last, bytes, from_left = {}, {}, number + wanted, 0, front == 'left'
  while number < last and bytes < TAKE_BYTES and open[1] do
    local has_choice = total_weight > 0 and open[2]
    local position = has_choice and draw(open, total_weight, number) or 1
    local queue = open[position]
    local chunk, at, fields = queue.chunk, queue.next, queue.fields
    if chunk[at] then
      local suffix, size, count = ':' .. queue.name, #fields, #taken + 1
      taken[count] = queue.index
      repeat
        local payload = chunk[at]
        -- Printing a number is slow, so only every tenth is printed.
        local digit = number % 10
        if digit == 0 or not tens then tens = number < 10 and '' or string.format('%d', number / 10) end
        fields[size + 1], fields[size + 2] = tens .. DIGITS[digit + 1] .. suffix, payload
        taken[count + 1] = #payload <= MAX_PAYLOAD and payload or ''
        at, size, count, number, bytes = at + (from_left and 1 or -1), size + 2, count + 1, number + 1, bytes + #payload
      until has_choice or not chunk[at] or number == last or bytes >= TAKE_BYTES
      queue.next = at
    else
      chunk = read_chunk(queue, last - number, from_left)
      if chunk.err then broken[#broken + 1] = queue.index end
      if not chunk[1] or (not fields[1] and redis.call('SISMEMBER', paused, queue.name) == 1) then
        total_weight = total_weight - table.remove(open, position).weight
      end
    end
  end

  for _, queue in ipairs(queues) do
    local count = #queue.fields / 2
    if count > 0 then
      redis.call('HSET', held, unpack(queue.fields))
      redis.call('LTRIM', queue.key, from_left and count or 0, from_left and -1 or -1 - count)
    end
  end
  return {taken, broken, open[1] and 0 or 1}
end
