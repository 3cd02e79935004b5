-- Taking jobs into a worker's held hash, and letting them go.
local TAKE_BYTES, MAX_PAYLOAD = 256 * 1024, 16 * 1024 * 1024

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

-- Reads a queue's next jobs, in the order they run. Chunks start small since jobs may be large.
local function read_chunk(queue, most, from_left)
  local skip = #queue.fields / 2
  local last = skip + math.min(most, 2 + skip * 4) - 1
  if from_left then return redis.pcall('LRANGE', queue.key, skip, last) end
  local chunk = redis.pcall('LRANGE', queue.key, -1 - last, -1 - skip)
  local size = #chunk
  for i = 1, size / 2 do chunk[i], chunk[size + 1 - i] = chunk[size + 1 - i], chunk[i] end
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
--   result     the payloads, the index of each one's queue, the indexes of queues that are not
--              lists, and 1 if the queues ran out. An oversized payload is given as ''.
function steps.take(held, number, wanted, paused, front, prefix, ...)
  local words, queues, open, total_weight = {...}, {}, {}, 0
  for i = 1, #words / 2 do
    local name, weight = words[2 * i - 1], tonumber(words[2 * i])
    queues[i] = {
      index = i - 1, name = name, key = prefix .. name, weight = weight, chunk = {}, used = 0, fields = {},
    }
    open[i], total_weight = queues[i], total_weight + weight
  end
  number, wanted = tonumber(number), tonumber(wanted)

  local payloads, sources, broken, count, bytes = {}, {}, {}, 0, 0
  while count < wanted and bytes < TAKE_BYTES and open[1] do
    local position = total_weight > 0 and draw(open, total_weight, number + count) or 1
    local queue = open[position]
    local payload, fields = queue.chunk[queue.used + 1], queue.fields
    if payload then
      local size = #fields
      fields[size + 1], fields[size + 2] = string.format('%d:%s', number + count, queue.name), payload
      queue.used, count, bytes = queue.used + 1, count + 1, bytes + #payload
      payloads[count], sources[count] = #payload <= MAX_PAYLOAD and payload or '', queue.index
    else
      queue.chunk, queue.used = read_chunk(queue, wanted - count, front == 'left'), 0
      if queue.chunk.err then broken[#broken + 1] = queue.index end
      if not queue.chunk[1] or (not fields[1] and redis.call('SISMEMBER', paused, queue.name) == 1) then
        total_weight = total_weight - table.remove(open, position).weight
      end
    end
  end

  for _, queue in ipairs(queues) do
    local taken = #queue.fields / 2
    if taken > 0 then
      redis.call('HSET', held, unpack(queue.fields))
      redis.call('LTRIM', queue.key, front == 'left' and taken or 0, front == 'left' and -1 or -1 - taken)
    end
  end
  return {payloads, sources, broken, open[1] and 0 or 1}
end
