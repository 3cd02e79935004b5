-- Taking jobs out of the middle of a key's list, and putting them back. Between two calls the list is
-- whole and in order, since a worker may release its next job at any moment.

-- A call starts no further search of a list once its searches have passed this many jobs. A step
-- that is put off for that reason ends its move with 1.
local MAX_SEARCHED, searched = 100000, 0

-- Redis can remove many items in one pass only if they are equal, so each job first becomes a hole.
local HOLE, holes, lowest, highest = '', 0, math.huge, 0
-- How far workers have moved the list since Rust read it, and where the last job was found.
local shift, found_at = 0, nil

-- A hole that could not be made or closed would spoil the list.
function steps.expect_holes(list)
  if not (redis.acl_check_cmd('LSET', list, 0, HOLE) and redis.acl_check_cmd('LREM', list, 1, HOLE)) then
    error({err = 'NOPERM this user needs LSET and LREM to change the jobs of an ordered key'})
  end
end

-- Goes on only if the entry that Rust read at this index is still in the list.
function steps.find_behind(list, index, entry)
  found_at = index - shift
  if found_at >= 0 and call('LINDEX', list, found_at) == entry then return end
  if searched > MAX_SEARCHED then return 1 end
  searched = searched + index
  found_at = call('LPOS', list, entry, 'MAXLEN', index + 1000)
  if not found_at then return 0 end
  shift = index - found_at
end

function steps.leave_hole(list)
  call('LSET', list, found_at, HOLE)
  holes, lowest, highest = holes + 1, math.min(lowest, found_at), math.max(highest, found_at)
end

function steps.close_holes(list)
  if holes == 0 then return end
  local is_nearer_the_front = highest < call('LLEN', list) - lowest
  call('LREM', list, is_nearer_the_front and holes or -holes, HOLE)
end

-- The end of its queue from which a first job was last found, as LPOS and LREM name it.
local side

-- Goes on only if a key's first job is still in its queue. One that was just released is at the back,
-- so the search widens from both ends. What is put off here must hold back the steps after it.
local searched_in_queues = 0
function steps.find_first(queue, payload)
  if searched_in_queues > MAX_SEARCHED then searched = math.huge end
  if searched > MAX_SEARCHED then return 1 end
  local length, depth = call('LLEN', queue), 250
  repeat
    depth = 4 * depth
    for _, rank in ipairs({1, -1}) do
      side, searched_in_queues = rank, searched_in_queues + math.min(depth, length)
      if call('LPOS', queue, payload, 'RANK', rank, 'MAXLEN', depth) then return end
    end
  until 2 * depth >= length
  return 0
end

function steps.remove_first(queue, payload)
  call('LREM', queue, side, payload)
end

-- It is 0 for a job whose producer gave it none.
local function turn_at(list, index)
  return tonumber(call('LINDEX', list, index):sub(-40):match('"stdq_turn":(%d+)}$') or 0)
end

-- How many jobs at the front of a list go before another.
local function count_before(list, length, goes_before)
  if length == 0 or not goes_before(turn_at(list, 0)) then return 0 end
  if goes_before(turn_at(list, -1)) then return length end
  local low, high = 1, length - 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    if goes_before(turn_at(list, middle)) then low = middle + 1 else high = middle end
  end
  return low
end

-- Puts a job in its key's list. If the key has no other first job, `vacant` takes the place of one.
--   entry   without the payload's closing brace
--   turn    the job's, or '' for a new one at the back
function steps.rejoin_order(key, jid, entry, turn, vacant)
  if searched > MAX_SEARCHED then return 1 end
  local list, first = BEHIND .. key, call('HGET', FIRSTS, key)
  local length = call('LLEN', list)
  local index = length
  turn = tonumber(turn)
  if not turn then
    turn = math.max(now() * 1e6, length > 0 and turn_at(list, -1) + 1 or 0)
  elseif first == jid then
    index = count_before(list, length, function(other) return 0 < other and other < turn end)
  else
    index = count_before(list, length, function(other) return other <= turn end)
  end
  entry = entry .. string.format(',"stdq_turn":%d}', turn)
  if index == length then
    call('RPUSH', list, entry)
  else
    searched = searched + index
    call('LINSERT', list, 'BEFORE', call('LINDEX', list, index), entry)
  end
  if not first or first == jid then
    call('HSET', FIRSTS, key, vacant)
    call('SREM', STOPPED, key)
  end
end
