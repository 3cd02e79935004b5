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
    end
  end
  return #slots, freed
end

-- Reviews some limits whose time has come. A review frees the slots of jobs that were recovered or
-- deleted. The result is the milliseconds until the next review is due, if any is.
function steps.review_limits()
  local checks_left, next_second = 1000, math.floor(now()) + 1
  for _, member in ipairs(call('ZRANGE', LIMITS, '-inf', now_text(), 'BYSCORE', 'LIMIT', 0, 100)) do
    if checks_left <= 0 then break end
    local limit = member:gsub(' %d+ ', ':', 1)
    local next_review = tolerate(function()
      local checked, freed = free_lost_slots(limit)
      checks_left = checks_left - checked
      if freed then wake(limit) end
      if kind_of(limit) == 'concurrent' then drop_ended_slots(limit) end
      local has_reservation = kind_of(limit) == 'concurrent' and call('EXISTS', SLOTS .. limit) == 1
      if checked > 0 or has_reservation then return next_second end
      if call('EXISTS', BY_LIMIT .. limit) == 0 then return end
      local slot_end = kind_of(limit) == 'rate' and next_slot_end(limit) or math.huge
      return slot_end < math.huge and math.max(slot_end, next_second) or next_second
    end)
    if next_review then call('ZADD', LIMITS, next_review, member) else call('ZREM', LIMITS, member) end
  end
  local next_review = call('ZRANGE', LIMITS, 0, 0, 'WITHSCORES')[2]
  if not next_review then return false end
  return math.max(0, math.ceil((next_review - now()) * 1000))
end
