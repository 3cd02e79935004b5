-- Steps that take many jobs at once, and name each by its number from 1. A job is *in* from the step
-- that finds it until one has to leave it as it is.
is_in = {}
local left_over, held_ids = {}, {}

-- For the one job of a move whose guard has passed.
function steps.find_one()
  is_in = {true}
end

function steps.find_held(held, ids)
  local found, redis_call = list_for(#ids), redis.call
  is_in, left_over, held_ids, last_key = found, {}, ids, held
  for number = 1, #ids do found[number] = redis_call('HEXISTS', held, ids[number]) == 1 end
end

-- `why` is an error, or 1 if the script has moved as many bytes as it may.
local function leave(number, why)
  is_in[number], left_over[#left_over + 1] = false, {number, why}
end

-- Calls `work` with the `width` words of each row whose job is in. An error spoils only that row.
local function each_job(rows, width, work)
  for at = 1, #rows, width + 1 do
    if is_in[rows[at]] then tolerate(work, unpack(rows, at + 1, at + width)) end
  end
end

-- Runs steps for one job if it is in, and leaves it if they fail or end with 1.
function steps.for_job(number, list)
  number = tonumber(number)
  if not is_in[number] then return end
  local ran, result = pcall(run_steps, list)
  if not ran then leave(number, {err = describe(result)}) elseif result == 1 then leave(number, 1) end
end

-- The same for steps that the job can do without.
function steps.try_for_job(number, list)
  if is_in[tonumber(number)] then tolerate(run_steps, list) end
end

--   rows   a score and a payload
function steps.add_jobs_to_set(set, rows)
  local words, count = list_for(#rows), 0
  for at = 1, #rows, 3 do
    if is_in[rows[at]] then words[count + 1], words[count + 2], count = rows[at + 1], payload_of(rows[at + 2]), count + 2 end
  end
  local added, problem = pcall(call_over, 'ZADD', set, words)
  if added then return end
  for at = 1, #rows, 3 do
    if is_in[rows[at]] then leave(rows[at], {err = describe(problem)}) end
  end
end

-- Ends the move with the numbers of the jobs that are not in.
function steps.read_gone()
  local gone = {}
  for number, is_there in ipairs(is_in) do
    if not is_there then gone[#gone + 1] = number end
  end
  return gone
end

-- Lets go of the jobs that the last `find_held` found and that are still in, so no step between the two
-- may be another. The result is the number of each that was left, and why.
function steps.drop_held(held)
  for number = #held_ids, 1, -1 do
    if not is_in[number] then table.remove(held_ids, number) end
  end
  call_over('HDEL', held, held_ids)
  return left_over
end
