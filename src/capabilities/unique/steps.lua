-- A lock is its owner's jid. After a newline may come "ended" or "failed", if the lock outlasts its
-- job, or the job's payload, if a later push is to replace it.
local function read_lock(lock)
  local value = call('GET', lock)
  local newline = value and value:find('\n', 1, true)
  if not newline then return value end
  return value:sub(1, newline - 1), value:sub(newline + 1)
end

local function read_live_lock(lock)
  local owner, rest = read_lock(lock)
  if owner and not has_expired(lock) then return owner, rest end
end

local function write_lock(lock, value, job, milliseconds)
  call('SET', lock, value)
  expire_at(lock, math.max(now(), tonumber(job.due) or 0) + milliseconds / 1000)
end

-- A job that another client has pushed may be admitted only after its equal has ended. So a job that
-- leaves others in a counted queue leaves a trace, "<horizon>\n<queue>\n<jid>", and an equal job up to
-- that horizon was there with it.
local TRACE, LOCK = OWN .. 'trace:', OWN .. 'unique:'

local function trace_of(lock)
  return TRACE .. lock:sub(#LOCK + 1)
end

local function earlier_equal(lock, job)
  local horizon, queue, jid = (call('GET', trace_of(lock)) or ''):match('^(%d+)\n([^\n]*)\n(.*)')
  if queue == job.queue and job.position <= tonumber(horizon) then return jid end
end

-- A job whose lock is taken becomes a duplicate. `original_has` says how the owner ended, if it has.
--   rows   a lock, its ttl, and 1 if the job must not be dropped for a trace
function steps.take_locks(rows)
  local new_owners, taken = {}, {}
  if added[1].old_payload then tolerate(keep_counting, added[1].queue) end
  for at = 1, #rows, 4 do
    local job, lock = added[rows[at]], rows[at + 1]
    if not had_mark(job, '"stdq_unique":') then
      local owner, rest = new_owners[lock], nil
      if not owner then owner, rest = read_live_lock(lock) end
      if not owner and job.position and rows[at + 3] == '0' then owner = tolerate(earlier_equal, lock, job) end
      if owner then
        job.duplicate_of, job.original_has, job.is_placed = owner, rest, true
      else
        new_owners[lock], taken[#taken + 1] = job.jid, at
      end
    end
  end
  once_placed[#once_placed + 1] = function()
    for _, at in ipairs(taken) do write_lock(rows[at + 1], added[rows[at]].jid, added[rows[at]], rows[at + 2]) end
  end
end

-- Deletes the locks that their jobs still own.
--   rows   a lock, a jid, the job's queue, and for how many seconds it leaves a trace there
function steps.release_locks(rows)
  local owned = {}
  each_job(rows, 4, function(lock, jid, queue, seconds)
    if read_lock(lock) ~= jid then return end
    owned[#owned + 1] = lock
    local horizon = seconds ~= '0' and horizon_of(queue)
    if horizon then
      local trace = trace_of(lock)
      call('SET', trace, horizon .. '\n' .. queue .. '\n' .. jid)
      expire_at(trace, now() + seconds)
    end
  end)
  delete_with_deadlines(owned)
end

--   rows   a lock, a jid, and "ended" or "failed"
function steps.outlast_jobs(rows)
  each_job(rows, 3, function(lock, jid, how)
    if read_lock(lock) == jid then call('SET', lock, jid .. '\n' .. how, 'KEEPTTL') end
  end)
end
