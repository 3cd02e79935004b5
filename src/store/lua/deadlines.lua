-- A full Redis may evict any key that has a TTL, so no key whose loss would change an outcome has
-- one. Such a key is in a sorted set by its deadline instead. From then on it counts as gone, and
-- workers delete it.
local DEADLINES, new_deadlines = OWN .. 'deadlines', {}

local function expire_at(key, time)
  new_deadlines[key] = time
end

local function deadline_of(key)
  return new_deadlines[key] or tonumber(tolerate(call, 'ZSCORE', DEADLINES, key) or nil)
end

local function has_expired(key)
  local deadline = deadline_of(key)
  return deadline and deadline <= now()
end

local function is_live(key)
  return call('EXISTS', key) == 1 and not has_expired(key)
end

function steps.require_live(key)
  if not is_live(key) then return 0 end
end

function steps.expire_in(key, milliseconds)
  expire_at(key, now() + milliseconds / 1000)
end

-- At most 1,000 keys.
local function delete_with_deadlines(keys)
  if not keys[1] then return end
  -- Redis frees a large key in the background if it is unlinked.
  call(is_allowed('UNLINK', keys[1]) and 'UNLINK' or 'DEL', unpack(keys))
  call('ZREM', DEADLINES, unpack(keys))
end

-- Deletes some keys whose deadlines have passed, and returns how many.
local function sweep(most)
  local due = call('ZRANGE', DEADLINES, '-inf', now_text(), 'BYSCORE', 'LIMIT', 0, most)
  for i = #due, 1, -1 do
    if new_deadlines[due[i]] then table.remove(due, i) end
  end
  delete_with_deadlines(due)
  return #due
end

-- The deadlines are saved last, so that one command serves for many keys.
function at_the_end()
  local words, count, texts = {}, 0, {}
  for key, time in pairs(new_deadlines) do
    texts[time] = texts[time] or string.format('%.3f', time)
    words[count + 1], words[count + 2], count = texts[time], key, count + 2
  end
  call_over('ZADD', DEADLINES, words)
end
