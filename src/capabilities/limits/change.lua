-- Changing limits while jobs wait for them.

-- The result is 1 if this has changed any rules, and 0 if not.
--   is_new   'true' if the worker has just started. Otherwise it only fills in what is missing
--   words    each class or queue, and its rules
function steps.declare_limits(is_new, words)
  local has_any, has_changed = call('EXISTS', DECLARED) == 1, 0
  for i = 1, #words, 2 do
    local owner, rules = words[i], words[i + 1]
    local declared = has_any and call('HGET', DECLARED, owner) or '[]'
    if declared ~= rules and (is_new == 'true' or declared == '[]') then
      if rules == '[]' then call('HDEL', DECLARED, owner) else call('HSET', DECLARED, owner, rules) end
      has_changed = 1
    end
  end
  return has_changed
end

function steps.wake_limit(limit)
  wake(limit)
end

function steps.wake_queue(name)
  notify_workers_of(name)
end

-- Has workers look now at a page of a queue's waitlists, if their limits' ids start with `prefix`.
--   after, last   the result for the page before, or at first 0 and inf
--   result        the last score in this page and the last of all, or nothing after the last page
function steps.wake_page(queue, prefix, after, last)
  local key, from = BY_QUEUE .. queue, '(' .. (after == '0' and now_text() or after)
  -- Those that workers put off again meanwhile may come later still.
  if last == 'inf' then last = call('ZRANGE', key, -1, -1, 'WITHSCORES')[2] or '0' end
  local page = call('ZRANGE', key, from, last, 'BYSCORE', 'LIMIT', 0, 1000, 'WITHSCORES')
  if not page[1] then return {} end
  local words = {}
  for _, name in ipairs(call('ZRANGE', key, from, page[#page], 'BYSCORE')) do
    if waitlist_named(name).limit:sub(1, #prefix) == prefix then
      local at = #words
      words[at + 1], words[at + 2] = now_text(), name
    end
  end
  add_scores(key, 'LT', words)
  return {page[#page], last}
end
