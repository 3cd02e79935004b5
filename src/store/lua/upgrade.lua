-- A worker of version 0.2 admits no job. It also gives a batch's sets the batch's own TTL, and so
-- deletes them if it has none. While such a worker has a lease, a push therefore leaves nothing for
-- admission, and new batches get a TTL as well as a deadline.
-- Later workers tell themselves apart by being in this set.
local CURRENT, LEASES = OWN .. 'leases:current', OWN .. 'leases'

-- It also checks one other member, whom an older worker may have recovered.
function steps.show_as_current(identity)
  if not tolerate(call, 'SADD', CURRENT, identity) then return end
  local all = call('SMEMBERS', CURRENT)
  local other = all[math.floor(now() * 1000) % #all + 1]
  if not call('ZSCORE', LEASES, other) then call('SREM', CURRENT, other) end
end

local function older_workers_run()
  return call('ZCARD', LEASES) > call('SCARD', CURRENT)
end

function steps.expire_for_older_workers(key, milliseconds)
  if older_workers_run() then call('PEXPIRE', key, milliseconds) end
end

-- Gives some keys their deadlines as TTLs, and returns how many.
function steps.restore_ttls()
  local found = call('ZRANGE', DEADLINES, 0, 499, 'WITHSCORES')
  for i = 1, #found, 2 do call('PEXPIREAT', found[i], string.format('%d', found[i + 1] * 1000)) end
  if found[1] then call('ZREMRANGEBYRANK', DEADLINES, 0, #found / 2 - 1) end
  return #found / 2
end
