-- Looking after limits between syncs.

-- Frees some slots of jobs that are no longer held, and returns how many slots it checked and
-- whether it freed any. A large set is checked a page each second.
local function free_lost_slots(limit)
  local pages = math.ceil(call('ZCOUNT', SLOTS .. limit, 'inf', 'inf') / 500)
  if pages == 0 then return 0, false end
  local skip, freed = math.floor(now()) % pages * 500, false
  local slots = call('ZRANGE', SLOTS .. limit, 'inf', 'inf', 'BYSCORE', 'LIMIT', skip, 500)
  for _, slot in ipairs(slots) do
    if call('HEXISTS', slot:match('^(.*)\n(.*)')) == 0 then
      call('ZREM', SLOTS .. limit, slot)
      freed = true
      if limit:find(':queue/', 1, true) then notify_workers_of(slot:match('\n%d*:(.*)')) end
    end
  end
  return #slots, freed
end

-- Frees the slots of jobs that were recovered or deleted. It returns when to do so again, if ever.
local checks_left = 1000
local function review(limit)
  local checked, freed = free_lost_slots(limit)
  checks_left = checks_left - checked
  if freed then wake(limit) end
  local has_reservation = false
  if kind_of(limit) == 'concurrent' then
    drop_ended(SLOTS .. limit)
    has_reservation = call('EXISTS', SLOTS .. limit) == 1
  end
  if checked > 0 or has_reservation then return math.floor(now()) + 1 end
  -- It stays listed for operators to see. Taking a slot brings the next review forward.
  if call('EXISTS', BY_LIMIT .. limit) == 1 then return now() + LONGEST_REST end
end

-- Returns when the rate's last slot ends, unless it now has none.
local function forget_ended_slots(limit)
  checks_left = checks_left - drop_ended(SLOTS .. limit)
  return call('ZRANGE', SLOTS .. limit, -1, -1, 'WITHSCORES')[2]
end

-- Works on some of an index's members that are due. `work` returns when each is due again, if ever.
local function work_off(index, work)
  for _, member in ipairs(call('ZRANGE', index, '-inf', now_text(), 'BYSCORE', 'LIMIT', 0, 100)) do
    if checks_left <= 0 then break end
    local again = tolerate(work, member)
    if again then call('ZADD', index, again, member) else call('ZREM', index, member) end
  end
end

local function first_time_in(index)
  return tonumber(call('ZRANGE', index, 0, 0, 'WITHSCORES')[2] or math.huge)
end

-- Reviews some limits whose time has come, and removes the pauses and the rates' slots that have ended.
-- The result is the milliseconds until there is more to do, if there ever is.
function steps.review_limits()
  if call('EXISTS', LIMITS, RATES, PAUSED) == 0 then return false end
  work_off(LIMITS, function(member) return review((member:gsub(' %d+ ', ':', 1))) end)
  tolerate(work_off, RATES, forget_ended_slots)
  tolerate(drop_ended, PAUSED)
  local time = first_time_in(LIMITS)
  for _, index in ipairs({RATES, PAUSED}) do
    -- These are in no hurry, so many share a call.
    time = math.min(time, math.ceil(tolerate(first_time_in, index) or math.huge))
  end
  return time < math.huge and math.max(0, math.ceil((time - now()) * 1000))
end
