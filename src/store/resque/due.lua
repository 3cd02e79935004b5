-- As `read_due`, for resque-scheduler, whose sorted set names one list for each second. The result
-- also has that name. It is 0 while resque-scheduler's own `lock` is taken.
function steps.read_due_second(set, time, prefix, lock, ...)
  local second, first = unpack(call('ZRANGE', set, 0, 0, 'WITHSCORES'))
  if not first or tonumber(first) > tonumber(time) then return {first or false} end
  if call('EXISTS', lock) == 1 then return 0 end
  return take_turn(...) or {first, read_some(function(skip, count)
    return call('LRANGE', prefix .. second, skip, skip + count - 1)
  end), second}
end
