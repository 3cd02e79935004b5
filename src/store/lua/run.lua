-- Runs the moves.
--   KEYS[1]  the layout's version
--   ARGV[1]  in MessagePack, a list of moves, each a list of steps, each a list of words
--   ...      payloads, which steps name by their indexes here
--   result   the complaints; then for each move what ended it, nil if it ran to its end, or its error
local is_readable, layout = pcall(call, 'GET', KEYS[1])
if not is_readable then return redis.error_reply(describe(layout)) end
if layout and layout ~= '1' then
  return redis.error_reply('LAYOUT its data has layout ' .. layout
    .. ', from a newer stdq, and this one reads layout 1; upgrade stdq')
end

local is_precondition = false

-- Unless this move runs to its end, no later move runs.
function steps.precondition()
  is_precondition = true
end

-- Redis rolls nothing back, so one move's error must not keep the others from running.
local results = {complaints}
for _, move in ipairs(cmsgpack.unpack(ARGV[1])) do
  local ran, result = pcall(run_steps, move)
  if not ran then result = {err = describe(result)} end
  results[#results + 1] = result or false
  if is_precondition and result then break end
  is_precondition = false
end
if at_the_end then tolerate(at_the_end) end
return results
