-- What Redis would otherwise keep for ever. The dead set may have `most` jobs, none of which died
-- before `oldest`.

-- The result is 1 if the dead set is past its limits, or one of the sorted sets has a member that
-- is due.
function steps.find_upkeep(dead, most, oldest, ...)
  for _, set in ipairs({DEADLINES, ...}) do
    if (tolerate(call, 'ZCOUNT', set, '-inf', now_text()) or 0) > 0 then return 1 end
  end
  local size = tonumber(redis.pcall('ZCARD', dead)) or 0
  if size > tonumber(most) or size > 0 and call('ZCOUNT', dead, '-inf', oldest) > 0 then return 1 end
end

function steps.sweep(most)
  return sweep(most)
end

-- The result is the first few dead jobs that are past the limits.
function steps.read_trimmable(dead, most, oldest)
  local count, jobs = math.max(call('ZCARD', dead) - most, call('ZCOUNT', dead, '-inf', oldest)), {}
  while #jobs < math.min(count, 100) and has_bytes_left() do
    jobs[#jobs + 1] = count_bytes(call('ZRANGE', dead, #jobs, #jobs)[1])
  end
  return jobs
end

-- Goes on only if this dead job is still past them, and then deletes it.
function steps.trim(dead, most, oldest, job)
  local died_at = tonumber(call('ZSCORE', dead, job) or nil)
  if not died_at or died_at > tonumber(oldest) and call('ZCARD', dead) <= tonumber(most) then return 0 end
  call('ZREM', dead, job)
end
