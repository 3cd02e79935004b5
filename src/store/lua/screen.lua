-- Telling the jobs that may need admission by their text alone. A job that is picked in error gets
-- this ending from the worker that reads it, and then passes.
local SCREENED, MAX_PAYLOAD = ',"stdq_screened":true}', 16 * 1024 * 1024
local find = string.find

-- Whether a payload lacks a mark. If `is_strict`, one that may be inside another member does not count.
local function lacks_mark(payload, mark, is_strict)
  local _, at = find(payload, mark, 1, true)
  if not at or not is_strict then return not at end
  local _, object_end = find(payload, '^%b{}', at + 1)
  return find(payload, '}', (object_end or at) + 1, true) ~= #payload
end

--   screens   for each a class's name, a mark that its jobs must have, and 'strict' if none may slip
local function may_need_admission(payload, screens)
  -- A search costs most where its first letter is common.
  local is_picked = find(payload, 'q\"', 1, true) and find(payload, '"stdq"', 1, true) and #payload <= MAX_PAYLOAD
  for i = 1, #screens, 3 do
    is_picked = is_picked or find(payload, screens[i], 1, true)
      and lacks_mark(payload, screens[i + 1], screens[i + 2] == 'strict') and #payload + #SCREENED <= MAX_PAYLOAD
  end
  return is_picked and payload:sub(-#SCREENED) ~= SCREENED
end
