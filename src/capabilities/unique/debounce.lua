-- While a lock's owner is still scheduled, an equal job replaces it, and takes over its jid.
--   rows   a lock, its ttl, and the job's payload without a jid
function steps.debounce(rows)
  local latest = {}
  for at = 1, #rows, 4 do
    local job, lock = added[rows[at]], rows[at + 1]
    local owner, pending = read_lock(lock)
    local earlier = latest[lock]
    if earlier then
      owner, pending, earlier.is_placed = earlier.duplicate_of or earlier.jid, earlier.payload, true
    elseif not (pending and call('ZSCORE', SCHEDULE, pending)) then
      owner = nil
    end
    if owner then
      local own_fields = ',"jid":' .. cjson.encode(owner) .. keep_of(owner, pending, rows[at + 3], job)
      job.payload, job.duplicate_of = rows[at + 3]:sub(1, -2) .. own_fields .. '}', owner
    end
    job.is_replaceable, latest[lock] = true, job
    once_placed[#once_placed + 1] = function()
      if owner and pending ~= latest[lock].payload then call('ZREM', SCHEDULE, pending) end
      write_lock(lock, (owner or job.jid) .. '\n' .. job.payload, job, rows[at + 2])
    end
  end
end
