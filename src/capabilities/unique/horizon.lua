-- Telling which of a queue's jobs were there at an earlier moment, with no clock. Each has a
-- *position*: how many have left the front since counting began, and its place from the front.
-- Only a queue from which a unique job was admitted is counted, in the hash BACKLOG .. queue:
--   passed    how many have left, which whoever takes jobs keeps up to date
--   horizon   the position of the job that was last at the latest such moment
--   digest    that job's, which shows whether anyone has moved jobs without counting them
local function digest_at(queue, index)
  local payload = call('LINDEX', NAMESPACE .. 'queue:' .. queue, index)
  -- Jobs without a jid may be equal, and so prove nothing.
  return payload and payload:find('"jid"', 1, true) and redis.sha1hex(payload)
end

-- It starts from the time, so that no position of an earlier count can come again.
local function keep_counting(queue)
  if call('HEXISTS', BACKLOG .. queue, 'passed') == 0 then
    call('HSET', BACKLOG .. queue, 'passed', string.format('%d', now() * 1e6))
  end
  expire_at(BACKLOG .. queue, now() + 30 * 86400)
end

-- How many jobs have left, or nil if the queue is not counted. If the count has gone wrong, every
-- job is put beyond the horizon.
local function count_passed(queue)
  local passed, horizon, digest = unpack(call('HMGET', BACKLOG .. queue, 'passed', 'horizon', 'digest'))
  local ahead = passed and horizon and horizon - passed or 0
  if ahead > 0 and digest_at(queue, -ahead) ~= digest then
    passed = horizon
    call('HSET', BACKLOG .. queue, 'passed', passed)
  end
  return passed and tonumber(passed)
end

-- The position of the queue's last job, as text, if it has one that can be told again.
local function set_horizon(queue, passed)
  local digest = digest_at(queue, 0)
  if not digest then return end
  local horizon = string.format('%d', passed + call('LLEN', NAMESPACE .. 'queue:' .. queue))
  call('HSET', BACKLOG .. queue, 'horizon', horizon, 'digest', digest)
  return horizon
end
