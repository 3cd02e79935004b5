-- What these steps use of store/lua:
--   added[number]           a job that is being added: its jid, and when it is `due` or ''
--   added.from              the queue in which they wait, if they are being admitted and not pushed
--   had_mark(job, name)     whether such a job took its lock when it was pushed
--   once_placed             functions that run after the jobs were written, but for those that are `is_placed`
--   is_in[number]           whether a job that is being acked is still held; `each_job` calls back for those
--   column(rows, n, i)      the i-th word of each row, where a row is a number and n words
--   get_all, set_all        MGET, which can be told to tolerate a key of the wrong type, and MSET
--   call, call_over         a Redis command; the second takes a list of any length
--   expire_at, has_expired  a key's deadline, since a full Redis would evict a key that had a TTL
--   tolerate(f, ...)        runs f, and only logs its error

-- A lock is its owner's jid. After a newline may come "ended" or "failed", if the lock outlasts its
-- job, or the job's payload, if a later push is to replace it.
local function parse_lock(value)
  local newline = value and value:find('\n', 1, true)
  if not newline then return value end
  return value:sub(1, newline - 1), value:sub(newline + 1)
end

local function parse_live_lock(lock, value)
  if value and not has_expired(lock) then return parse_lock(value) end
end

local function expire_lock(lock, job, milliseconds)
  expire_at(lock, (job.due == '' and now() or math.max(now(), job.due)) + milliseconds / 1000)
end

-- A job whose lock is taken becomes a duplicate. `original_has` says how the owner ended, if it has.
--   rows   a lock, its ttl, and 1 if the job must not be dropped for a trace
function steps.take_locks(rows)
  local locks, traces, new_owners, taken = column(rows, 3, 1), {}, {}, {}
  local passed = added.from and tolerate(count_passed, added.from)
  if passed then traces = tolerate(read_traces, added.from, locks) or {} end
  if added.from then tolerate(keep_counting, added.from) end
  for i, value in ipairs(get_all(locks)) do
    local job, lock = added[rows[4 * i - 3]], locks[i]
    if not had_mark(job, 'stdq_unique') then
      local owner, rest = new_owners[lock], nil
      if not owner then owner, rest = parse_live_lock(lock, value) end
      -- The place of a job for the front says nothing of when it came.
      if not owner and traces[i] and rows[4 * i] == '0' and not is_for_the_front(job.payload) then
        owner = earlier_equal(traces[i], passed + job.place)
      end
      if owner then
        job.duplicate_of, job.original_has, job.is_placed = owner, rest, true
      else
        new_owners[lock], taken[#taken + 1], taken[#taken + 2] = job.jid, lock, job.jid
        expire_lock(lock, job, rows[4 * i - 1])
      end
    end
  end
  once_placed[#once_placed + 1] = function() set_all(taken) end
end

-- Deletes the locks that their jobs still own.
--   queue   that in which the jobs leave traces, or ''
--   rows    a lock and a jid
function steps.release_locks(queue, rows)
  local locks, owned, jids, count = column(rows, 2, 1), list_for(#rows / 3), list_for(#rows / 3), 0
  local values = get_all(locks, true)
  for i = 1, #locks do
    local jid = rows[3 * i]
    if is_in[rows[3 * i - 2]] and (values[i] == jid or parse_lock(values[i]) == jid) then
      count = count + 1
      owned[count], jids[count] = locks[i], jid
    end
  end
  delete_with_deadlines(owned)
  if queue ~= '' and count > 0 then tolerate(leave_traces, queue, owned, jids) end
end

--   rows   a lock, a jid, and "ended" or "failed"
function steps.outlast_jobs(rows)
  each_job(rows, 3, function(lock, jid, how)
    if parse_lock(call('GET', lock)) == jid then call('SET', lock, jid .. '\n' .. how, 'KEEPTTL') end
  end)
end
