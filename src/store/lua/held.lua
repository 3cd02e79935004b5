-- Taking jobs out of a worker's held hash, unread.

-- Goes on only if the worker's lease has run out.
function steps.require_lapsed(leases, worker)
  if tonumber(call('ZSCORE', leases, worker) or math.huge) > now() then return 0 end
end

-- Goes on only if the script may still move payloads. Otherwise the result is 1: try again.
function steps.require_bytes_left()
  if not has_bytes_left() then return 1 end
end

-- Moves a held job, as it is, by a command that takes it as its last word.
function steps.move_held(held, id, ...)
  local payload = call('HGET', held, id)
  if not payload then return 0 end
  local command = {...}
  command[#command + 1] = count_bytes(payload)
  call(unpack(command))
  call('HDEL', held, id)
end

-- The result is the payload and its digest for the first few of these ids, or two nils for an id
-- that is not held.
function steps.read_held(held, ...)
  local found = {}
  for _, id in ipairs({...}) do
    if not has_bytes_left() then break end
    local payload = call('HGET', held, id)
    found[#found + 1] = payload and count_bytes(payload)
    found[#found + 1] = payload and redis.sha1hex(payload)
  end
  return found
end

-- Goes on only if the job is held, and its payload is still the one that was read.
function steps.require_unchanged(held, id, digest)
  local payload = call('HGET', held, id)
  if not payload or redis.sha1hex(payload) ~= digest then return 0 end
end
