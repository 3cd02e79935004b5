-- Slots under limits. A limit's id is its kind, a colon and its name.
--   stdq:slots:<id>   a sorted set of "<held hash>\n<held id>", scored inf; or of slots that end by
--                     themselves, scored by when: a rate's, and one reserved for another queue
--   stdq:limits       a sorted set of "<kind> <count> <name>", by when each is next reviewed
--   stdq:limits:paused   a sorted set of ids, by when each one's pause ends
local SLOTS, LIMITS, PAUSED = OWN .. 'slots:', OWN .. 'limits', OWN .. 'limits:paused'

-- What this script knows: how many of a limit's slots are used, and which limits it has listed.
local used, is_listed, newly_listed = {}, {}, {}

local function kind_of(limit)
  return limit:match('^[^:]*')
end

-- A rule is how this worker has a limit configured.
local function new_rule(kind, count, milliseconds)
  return {
    kind = kind,
    count = count,
    milliseconds = milliseconds,
    -- A rate's slot carries its interval, for the dashboard.
    suffix = kind == 'rate' and '\n' .. milliseconds or '',
    ends = kind == 'rate' and string.format('%.6f', now() + milliseconds / 1000) or 'inf',
    label = kind .. ' ' .. count .. ' ',
  }
end

-- Others may need the key for longer, such as a class that shares a rate with a longer interval.
local function expire_no_sooner(key, milliseconds)
  if call('PEXPIRETIME', key) < now() * 1000 + milliseconds then call('PEXPIRE', key, milliseconds) end
end

local has_pauses
-- When a limit's pause ends, or nil if it has none.
local function pause_end(limit)
  if has_pauses == nil then has_pauses = (tolerate(call, 'ZCARD', PAUSED) or 0) > 0 end
  local time = has_pauses and tonumber(call('ZSCORE', PAUSED, limit) or 0)
  if time and time > now() then return time end
end

function steps.pause_limit(limit, milliseconds)
  tolerate(function()
    local time = now() + milliseconds / 1000
    call('ZREMRANGEBYSCORE', PAUSED, '-inf', now_text())
    call('ZADD', PAUSED, 'GT', time, limit)
    expire_no_sooner(PAUSED, milliseconds + 1)
  end)
end

local function free_slots_of(limit, rule)
  if not used[limit] then
    if pause_end(limit) then
      used[limit] = math.huge
    elseif rule.kind == 'per_process' then
      used[limit] = call('ZLEXCOUNT', SLOTS .. limit, '[' .. worker.held .. '\n', '(' .. worker.held .. '\v')
    else
      used[limit] = call('ZCOUNT', SLOTS .. limit, '(' .. now_text(), 'inf')
    end
  end
  return math.max(0, rule.count - used[limit])
end

-- When the first slot that ends by itself does so, or else inf.
local function next_slot_end(limit)
  local first = call('ZRANGE', SLOTS .. limit, '(' .. now_text(), 'inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
  return tonumber(first[2] or math.huge)
end

local function drop_ended_slots(limit)
  local ended = math.min(call('ZCOUNT', SLOTS .. limit, '-inf', now_text()), 1000)
  if ended > 0 then call('ZREMRANGEBYRANK', SLOTS .. limit, 0, ended - 1) end
end

local function list_limit(limit, rule)
  if is_listed[limit] then return end
  is_listed[limit] = true
  newly_listed[#newly_listed + 1] = rule.label .. limit:sub(#rule.kind + 2)
end

local function save_listed_limits()
  local words, review = {}, string.format('%d', now() + 1)
  for i, member in ipairs(newly_listed) do
    words[#words + 1] = review
    words[#words + 1] = member
    if #words == 1000 or i == #newly_listed then
      call('ZADD', LIMITS, 'NX', unpack(words))
      words = {}
    end
  end
end

-- Takes a slot for each of `count` ids, from `first` on. The limit must have that many free.
local slot_words, is_trimmed = {}, {}
local function take_slots_of(limit, rule, ids, first, count)
  for i = 1, count do
    slot_words[2 * i - 1], slot_words[2 * i] = rule.ends, worker.held .. '\n' .. ids[first + i - 1] .. rule.suffix
  end
  call('ZADD', SLOTS .. limit, unpack(slot_words, 1, 2 * count))
  used[limit] = used[limit] + count
  list_limit(limit, rule)
  if rule.kind == 'rate' and is_trimmed[limit] ~= rule then
    is_trimmed[limit] = rule
    drop_ended_slots(limit)
    expire_no_sooner(SLOTS .. limit, rule.milliseconds + 1000)
  end
end

-- Reserves a slot for a moment, so that a worker of another queue can come for it.
local function reserve_slot(limit, waitlist)
  call('ZADD', SLOTS .. limit, now() + 0.1, 'reserved\n' .. waitlist)
  used[limit] = nil
end

local function end_reservation(limit, waitlist)
  if call('ZREM', SLOTS .. limit, 'reserved\n' .. waitlist) == 1 then used[limit] = nil end
end
