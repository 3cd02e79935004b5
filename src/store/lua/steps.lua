-- Every change that stdq makes in Redis is a move: a list of steps that runs in one script call.
-- A step is a plain Redis command or one of the functions in `steps`. A function that returns a
-- value ends its move with that result; 0 means that the move no longer applied.
-- Rust sends each function by its name, and script.rs says how files make up a script.
local steps = {}

-- Which jobs the steps may touch, as jobs.lua explains; and what is to run after the last move.
local is_in, at_the_end

-- How stdq's own keys start. KEYS[1] is this and "layout".
local OWN = KEYS[1]:sub(1, -1 - #'layout')

-- Redis's time as the script first asks for it: in seconds, and as text.
local seconds, seconds_text
local function now()
  if not seconds then
    local time = redis.call('TIME')
    seconds_text = time[1] .. '.' .. ('00000' .. time[2]):sub(-6)
    seconds = tonumber(seconds_text)
  end
  return seconds
end

local function now_text()
  now()
  return seconds_text
end

-- Redis's errors do not name the key, so the last one used is remembered.
local last_key
local function call(...)
  local _
  _, last_key = ...
  return redis.call(...)
end

local function describe(problem)
  local text = type(problem) == 'table' and problem.err or tostring(problem)
  if not text:find('WRONGTYPE', 1, true) then return text end
  return 'WRONGTYPE the key ' .. last_key .. ' holds the wrong kind of value'
end

-- Runs something that jobs can do without. If it fails, the result is nil and the worker logs why.
local complaints = {}
local function tolerate(work, ...)
  local succeeded, result = pcall(work, ...)
  if succeeded then return result end
  if #complaints < 8 then complaints[#complaints + 1] = describe(result) end
end

-- Whether the ACL allows a command. Asking first leaves no denial in the server's log.
local function is_allowed(...)
  local is_known, answer = pcall(redis.acl_check_cmd, ...)
  return not is_known or answer
end

-- An empty list with room for so many items. One that has to grow is copied again and again.
local NOTHING = {}
local function list_for(count)
  return {unpack(NOTHING, 1, math.min(count, 4000))}
end

-- A payload in a row is an index in ARGV, unless the call had too many arguments for that.
local function payload_of(word)
  return ARGV[word] or word
end

-- Applies a command to a list of any length. Lua's `unpack` fails at 8,000 values.
local function call_over(command, key, words)
  last_key = key
  for first = 1, #words, 1000 do redis.call(command, key, unpack(words, first, math.min(first + 999, #words))) end
end

local function run_steps(list)
  for i = 1, #list do
    local words = list[i]
    local step = steps[words[1]]
    if step then
      local result = step(unpack(words, 2))
      if result ~= nil then return result end
    else
      last_key = words[2]
      redis.call(unpack(words))
    end
  end
end

-- Among these steps, one that would end the move only skips the others.
function steps.optional(list)
  run_steps(list)
end

-- A script moves no further payload once it has moved this many bytes.
local MAX_BYTES, bytes_moved = 256 * 1024, 0

local function count_bytes(payload)
  bytes_moved = bytes_moved + #payload
  return payload
end

local function has_bytes_left()
  return bytes_moved < MAX_BYTES
end

-- How many payloads to read at once. Redis cannot tell their sizes beforehand, so this starts at
-- one unless the worker knows better, and grows only while they are small.
local first_chunk = 1
local function chunk_size(read_so_far)
  local fitting = math.floor((MAX_BYTES - bytes_moved) / (bytes_moved / (read_so_far + 1) + 1))
  return math.max(1, math.min(first_chunk + 3 * read_so_far, 64, fitting))
end

-- Goes on only if the command finds something.
function steps.has(...)
  local found = call(...)
  if not found or found == 0 then return 0 end
end

-- Goes on only if the command finds nothing. Otherwise the result is what it found.
function steps.lacks(...)
  local found = call(...)
  if found and found ~= 0 then return found end
end

-- Goes on only if the command's reply is `expected`.
function steps.is(expected, ...)
  if call(...) ~= expected then return 0 end
end

-- Goes on only if this raises a field of a hash. Epochs and cron ticks never go back.
function steps.raise(hash, field, number)
  if tonumber(call('HGET', hash, field) or 0) >= tonumber(number) then return 0 end
  call('HSET', hash, field, number)
end

-- Ends the move with the command's reply.
function steps.reply(...)
  return call(...)
end

-- Goes on whether or not the command works.
function steps.try(...)
  tolerate(call, ...)
end

function steps.renew_lease(leases, worker, milliseconds)
  call('ZADD', leases, now() + milliseconds / 1000, worker)
end
