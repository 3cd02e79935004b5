-- Every change that stdq makes in Redis is a move: a list of steps that runs in one script call.
-- A step is a plain Redis command or one of the functions in `steps`. A function that returns a
-- value ends its move with that result; 0 means that the move no longer applied.
local steps = {}

-- Redis's own time, in seconds.
local function now()
  local time = redis.call('TIME')
  return time[1] + time[2] / 1e6
end

-- Goes on only if the command finds something.
function steps.has(...)
  local found = redis.call(...)
  if not found or found == 0 then return 0 end
end

-- Goes on only if the command finds nothing. Otherwise the result is what it found.
function steps.lacks(...)
  local found = redis.call(...)
  if found and found ~= 0 then return found end
end

-- Goes on only if the command's reply is `expected`.
function steps.is(expected, ...)
  if redis.call(...) ~= expected then return 0 end
end

-- Goes on only if this raises a field of a hash. Epochs and cron ticks never go back.
function steps.raise(hash, field, number)
  if tonumber(redis.call('HGET', hash, field) or 0) >= tonumber(number) then return 0 end
  redis.call('HSET', hash, field, number)
end

-- Ends the move with the command's reply.
function steps.reply(...)
  return redis.call(...)
end

-- Deletes a unique lock if this job still owns it.
function steps.unlock(lock, jid)
  if redis.call('GET', lock) == jid then redis.call('DEL', lock) end
end
