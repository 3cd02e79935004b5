-- Batches. A batch is a hash, with the sets "<batch>:pending" of members that have not ended and
-- "<batch>:failed" of those that ended badly. A member is a jid, or the id of a nested batch.
-- `index` is the sorted set of batches' ids, scored by when each expires.
local function add(batch, set, ...)
  local added = redis.call('SADD', batch .. set, ...)
  redis.call('PEXPIREAT', batch .. set, redis.call('PEXPIRETIME', batch))
  return added
end

-- Adds members, unless the batch has expired.
function steps.join(batch, ...)
  if redis.call('EXISTS', batch) == 0 then return end
  redis.call('HINCRBY', batch, 'total', add(batch, ':pending', ...))
end

-- Enqueues a callback and forgets it, which is what makes it happen once. If its queue is not a
-- list, it goes to the schedule, and the scheduler deals with it.
local function call_back(batch, event, parent)
  local fields = {event, event .. ':queue', event .. ':jid'}
  local payload, queue, jid = unpack(redis.call('HMGET', batch, unpack(fields)))
  if not payload then return end
  local prefix, queues, schedule = unpack(redis.call('HMGET', batch, 'queue_prefix', 'queues', 'schedule'))
  redis.call('SADD', queues, queue)
  if not tonumber(redis.pcall('LPUSH', prefix .. queue, payload)) then redis.call('ZADD', schedule, now(), payload) end
  redis.call('HDEL', batch, unpack(fields))
  if parent then steps.join(parent, jid) end
end

-- Calls back if every member has ended, and then ends the batch in its parent.
function steps.conclude(index, batch)
  if redis.call('EXISTS', batch .. ':pending') == 1 then return end
  local id, parent = unpack(redis.call('HMGET', batch, 'id', 'parent'))
  if not id then return end
  local succeeded = redis.call('EXISTS', batch .. ':failed') == 0
  call_back(batch, 'complete', parent)
  if succeeded then
    call_back(batch, 'success', parent)
    redis.call('EXPIRE', batch, 86400, 'LT')
    redis.call('ZADD', index, 'XX', 'LT', now() + 86400, id)
  end
  if parent then return steps.member_ended(index, parent, id, succeeded and 'well' or 'badly') end
end

-- A member that ended badly can still end well, if someone retries it.
function steps.member_ended(index, batch, member, how)
  local changed = redis.call('SREM', batch .. ':pending', member)
  if how == 'well' then
    changed = changed + redis.call('SREM', batch .. ':failed', member)
  elseif changed == 1 then
    add(batch, ':failed', member)
  end
  if changed > 0 then return steps.conclude(index, batch) end
end
