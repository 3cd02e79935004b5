-- A lock is its owner's jid. After a newline may come "ended" or "failed", if the lock outlasts its
-- job, or the job's payload, if a later push is to replace it.
local function read_lock(lock)
  local value = call('GET', lock)
  local newline = value and value:find('\n', 1, true)
  if not newline then return value end
  return value:sub(1, newline - 1), value:sub(newline + 1)
end

local function write_lock(lock, value, job, milliseconds)
  call('SET', lock, value)
  expire_at(lock, math.max(now(), tonumber(job.due) or 0) + milliseconds / 1000)
end

-- A job whose lock is taken becomes a duplicate. `original_has` says how the owner ended, if it has.
--   rows   a lock, and its ttl
function steps.take_locks(rows)
  local new_owners = {}
  for at = 1, #rows, 3 do
    local job, lock = added[rows[at]], rows[at + 1]
    local owner, rest = new_owners[lock], nil
    if not owner then owner, rest = read_lock(lock) end
    if owner then
      job.duplicate_of, job.original_has, job.is_placed = owner, rest, true
    else
      new_owners[lock] = job.jid
      once_placed[#once_placed + 1] = function() write_lock(lock, job.jid, job, rows[at + 2]) end
    end
  end
end

-- Deletes the locks that their jobs still own.
--   rows   a lock, and a jid
function steps.release_locks(rows)
  local owned = {}
  each_job(rows, 2, function(lock, jid)
    if read_lock(lock) == jid then owned[#owned + 1] = lock end
  end)
  if owned[1] then call('DEL', unpack(owned)) end
end

--   rows   a lock, a jid, and "ended" or "failed"
function steps.outlast_jobs(rows)
  each_job(rows, 3, function(lock, jid, how)
    if read_lock(lock) == jid then call('SET', lock, jid .. '\n' .. how, 'KEEPTTL') end
  end)
end
