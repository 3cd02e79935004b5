-- Telling the jobs that may need admission by their text alone. A job that is picked in error gets
-- this ending from the worker that reads it, and then passes.
local SCREENED, MAX_PAYLOAD = ',"stdq_screened":true}', 16 * 1024 * 1024
local find = string.find

--   screens   pairs of a class's name and a mark that its jobs must have
local function may_need_admission(payload, screens)
  -- A search costs most where its first letter is common.
  local is_picked = find(payload, 'q\"', 1, true) and find(payload, '"stdq"', 1, true)
  for i = 1, #screens, 2 do
    is_picked = is_picked or find(payload, screens[i], 1, true) and not find(payload, screens[i + 1], 1, true)
  end
  return is_picked and payload:sub(-#SCREENED) ~= SCREENED and #payload <= MAX_PAYLOAD
end
