-- A job that another client has pushed may be admitted only after its equal has ended. So a job that
-- leaves others in a counted queue leaves a *trace*, "<horizon>\n<jid>" under its lock's name, and an
-- equal job up to that horizon was there with it.
--
-- A queue's traces are in two hashes that take turns. Once the queue has passed every horizon in the
-- older one, that is emptied and takes the new traces. The queue's backlog says which is the `newer`,
-- and the `older_horizon`.
local function traces_of(queue, turn)
  return OWN .. 'traces:' .. turn .. ':' .. queue
end

-- For each of these locks of admitted jobs, the latest trace in their queue, if any.
local function read_traces(queue, locks)
  local newer = tonumber(call('HGET', BACKLOG .. queue, 'newer') or 0)
  local traces = call('HMGET', traces_of(queue, newer), unpack(locks))
  if call('EXISTS', traces_of(queue, 1 - newer)) == 0 then return traces end
  for i, trace in ipairs(call('HMGET', traces_of(queue, 1 - newer), unpack(locks))) do traces[i] = traces[i] or trace end
  return traces
end

local function earlier_equal(trace, position)
  local horizon, jid = trace:match('^(%d+)\n(.*)')
  if position <= tonumber(horizon) then return jid end
end

local function leave_traces(queue, locks, jids)
  local passed = count_passed(queue)
  if not passed then return end
  local newer, older_horizon = unpack(call('HMGET', BACKLOG .. queue, 'newer', 'older_horizon'))
  local horizon = set_horizon(queue, passed)
  newer = tonumber(newer or 0)
  if passed >= tonumber(older_horizon or 0) then
    newer = 1 - newer
    delete_with_deadlines({traces_of(queue, newer)})
    call('HSET', BACKLOG .. queue, 'newer', newer, 'older_horizon', horizon or string.format('%d', passed))
  end
  if not horizon then return end
  local words = {}
  for i = 1, #locks do words[2 * i - 1], words[2 * i] = locks[i], horizon .. '\n' .. jids[i] end
  call_over('HSET', traces_of(queue, newer), words)
  expire_at(traces_of(queue, newer), now() + 86400)
end
