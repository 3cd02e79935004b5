-- Slots under limits. A limit's id is its kind, a colon and its name.
--   stdq:slots:<id>   a sorted set of "<held hash>\n<held id>", scored inf; or of slots that end by
--                     themselves, scored by when: a rate's, and one reserved for another queue
--   stdq:limits       a sorted set of "<kind> <count> <name>", by when each is next reviewed
--   stdq:limits:paused     a sorted set of ids, by when each one's pause ends
--   stdq:limits:rates      a sorted set of the ids of rates, by when each one's last slot ends
--   stdq:limits:declared   a hash of each class's or queue's rules, as the last worker to start had them
--   stdq:limits:overrides  a hash of the counts that operators have set, by id. An id that ends in
--                          ":*" stands for all keys
-- None has a TTL, which would let a full Redis evict it. Reviews remove what has ended.
local SLOTS, LIMITS, PAUSED = OWN .. 'slots:', OWN .. 'limits', OWN .. 'limits:paused'
local RATES, DECLARED, OVERRIDES = LIMITS .. ':rates', LIMITS .. ':declared', LIMITS .. ':overrides'

-- What this script knows: how many of a limit's slots are used, and which limits it has listed.
local used, is_listed = {}, {}
-- Scores and members that are still to be added to LIMITS and to RATES.
local to_list, rate_ends = {}, {}

local function kind_of(limit)
  return limit:match('^[^:]*')
end

-- A rule is how this worker has a limit configured.
local function new_rule(kind, count, milliseconds, name, name_suffix, path)
  return {
    kind = kind,
    name = name .. name_suffix,
    has_keys = path ~= '',
    count = count,
    -- A rate's slot carries its interval, for the dashboard.
    suffix = kind == 'rate' and '\n' .. milliseconds or '',
    ends = kind == 'rate' and string.format('%.6f', now() + milliseconds / 1000) or 'inf',
    label = kind .. ' ' .. count .. ' ',
  }
end

-- An earlier release gave such a key a TTL. Where the ACL does not let that be taken away, it must
-- at least not end before `time`.
local function clear_ttl(key, time)
  local expires = call('PEXPIRETIME', key)
  if expires < 0 or redis.pcall('PERSIST', key) == 1 or expires > time * 1000 then return end
  call('PEXPIREAT', key, string.format('%d', time * 1000 + 1))
end

-- Most of the time, one call rules out both pauses and overrides.
local any_changes
local function has_changes()
  if any_changes == nil then any_changes = call('EXISTS', PAUSED, OVERRIDES) > 0 end
  return any_changes
end

local counts = {}
local function count_of(limit, rule)
  if not has_changes() then return rule.count end
  if counts[limit] == nil then
    local of_all = rule.kind .. ':' .. rule.name .. (rule.has_keys and ':*' or '')
    local found = tolerate(call, 'HMGET', OVERRIDES, limit, of_all) or {}
    counts[limit] = tonumber(found[1] or found[2] or nil) or false
  end
  return counts[limit] or rule.count
end

-- When a limit's pause ends, or nil if it has none. An override of zero, once read, is one with no end.
local function pause_end(limit)
  if counts[limit] == 0 then return math.huge end
  local time = has_changes() and tonumber(tolerate(call, 'ZSCORE', PAUSED, limit) or 0)
  if time and time > now() then return time end
end

function steps.pause_limit(limit, milliseconds)
  tolerate(function()
    local time = now() + milliseconds / 1000
    call('ZADD', PAUSED, 'GT', time, limit)
    clear_ttl(PAUSED, time)
  end)
end

local function free_slots_of(limit, rule)
  local count = count_of(limit, rule)
  if not used[limit] then
    if pause_end(limit) then
      used[limit] = math.huge
    elseif rule.kind == 'per_process' then
      used[limit] = call('ZLEXCOUNT', SLOTS .. limit, '[' .. worker.held .. '\n', '(' .. worker.held .. '\v')
    else
      used[limit] = call('ZCOUNT', SLOTS .. limit, '(' .. now_text(), 'inf')
    end
  end
  return math.max(0, count - used[limit])
end

-- When the first slot that ends by itself does so, or nil if there is none.
local function next_slot_end(limit)
  local first = call('ZRANGE', SLOTS .. limit, '(' .. now_text(), '(inf', 'BYSCORE', 'LIMIT', '0', '1', 'WITHSCORES')
  return first[2] and tonumber(first[2])
end

-- Removes some of a sorted set's members whose time is over, and returns how many.
local function drop_ended(key)
  local ended = math.min(call('ZCOUNT', key, '-inf', now_text()), 1000)
  if ended > 0 then call('ZREMRANGEBYRANK', key, 0, ended - 1) end
  return ended
end

-- Has it reviewed within a second.
local next_second
local function list_limit(limit, rule)
  if is_listed[limit] then return end
  is_listed[limit], next_second = true, next_second or string.format('%d', now() + 1)
  local at = #to_list
  to_list[at + 1], to_list[at + 2] = next_second, rule.label .. limit:sub(#rule.kind + 2)
end

local function add_scores(key, option, words)
  for first = 1, #words, 1000 do call('ZADD', key, option, unpack(words, first, math.min(first + 999, #words))) end
end

local function save_listed_limits()
  add_scores(RATES, 'GT', rate_ends)
  add_scores(LIMITS, 'LT', to_list)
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
    local at = #rate_ends
    rate_ends[at + 1], rate_ends[at + 2] = rule.ends, limit
    drop_ended(SLOTS .. limit)
    clear_ttl(SLOTS .. limit, rule.ends)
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
