-- Telling the jobs that may need admission by their text alone. A job that is picked in error gets
-- this ending from the worker that reads it, and then passes.
local SCREENED, MAX_PAYLOAD = ',"stdq_screened":true}', 16 * 1024 * 1024
local find = string.find

-- Whether the member whose name ends at `at` may be inside another object than the payload itself.
local function may_be_nested(payload, at)
  if payload:sub(at + 1, at + 1) == '{' then at = find(payload, '}', at, true) or at end
  return find(payload, '}', at + 1, true) ~= #payload
end

--   screens   for each a class's name, a mark that its jobs must have, and 'strict' if none may slip
local function may_need_admission(payload, screens)
  -- A search costs most where its first letter is common.
  local is_picked = find(payload, 'q\"', 1, true) and find(payload, '"stdq"', 1, true)
  for i = 1, #screens, 3 do
    if not is_picked and find(payload, screens[i], 1, true) then
      local _, at = find(payload, screens[i + 1], 1, true)
      is_picked = not at or screens[i + 2] == 'strict' and may_be_nested(payload, at)
    end
  end
  return is_picked and payload:sub(-#SCREENED) ~= SCREENED and #payload <= MAX_PAYLOAD
end
