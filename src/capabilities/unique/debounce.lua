-- While a lock's owner is still scheduled, an equal job replaces it, and takes over its jid.
--   latest   for each lock, the last job of this step that asked for it
local function debounce(job, lock, milliseconds, without_jid, latest)
  local owner, pending = parse_live_lock(lock, call('GET', lock))
  local earlier = latest[lock]
  local pending_due = not earlier and pending and call('ZSCORE', SCHEDULE, pending)
  if earlier then
    owner, pending, earlier.is_placed = earlier.duplicate_of or earlier.jid, earlier.payload, true
  elseif not pending_due then
    owner = nil
  elseif added.from and tonumber(pending_due) > (tonumber(job.due) or 0) then
    -- It waited in its queue while a later job was pushed, whose arguments must not be lost.
    return
  end
  if owner then
    local own_fields = ',"jid":' .. cjson.encode(owner) .. keep_of(owner, pending, without_jid, job)
    job.payload, job.duplicate_of = without_jid:sub(1, -2) .. own_fields .. '}', owner
  end
  job.is_replaceable, latest[lock] = true, job
  once_placed[#once_placed + 1] = function()
    if owner and pending ~= latest[lock].payload then call('ZREM', SCHEDULE, pending) end
    call('SET', lock, (owner or job.jid) .. '\n' .. job.payload)
    expire_lock(lock, job, milliseconds)
  end
end

--   rows   a lock, its ttl, and the job's payload without a jid
function steps.debounce(rows)
  local latest = {}
  for at = 1, #rows, 4 do
    local job = added[rows[at]]
    if not had_mark(job, 'stdq_unique') then debounce(job, rows[at + 1], rows[at + 2], rows[at + 3], latest) end
  end
end
