-- The steps of stage.rs. While a batch has chunks left, its field "staged" counts their jobs, and a
-- member by this name keeps it from ending.
local STAGED, STAGING, CHUNKS_LEFT = OWN .. 'staged:', OWN .. 'staging', '(staged)'

function steps.stage(id, jobs)
  call('HSET', STAGED .. id, 'next', 0)
  call('HSET', BATCH .. id, 'staged', jobs)
  add_members(BATCH .. id, ':pending', {CHUNKS_LEFT})
end

function steps.require_next_chunk(id, number)
  if call('HGET', STAGED .. id, 'next') ~= number then return 0 end
end

-- Deletes a chunk once its jobs have been added, and lets the batch end after the last.
function steps.end_chunk(id, number, jobs)
  if not added.are_placed then return end
  call('HINCRBY', STAGED .. id, 'next', 1)
  call('HDEL', STAGED .. id, number)
  if call('EXISTS', BATCH .. id) == 1 then call('HINCRBY', BATCH .. id, 'staged', -jobs) end
  if call('HEXISTS', STAGED .. id, call('HGET', STAGED .. id, 'next')) == 1 then return end
  delete_with_deadlines({STAGED .. id})
  call('ZREM', STAGING, id)
  members_succeeded(BATCH .. id, {CHUNKS_LEFT})
end

-- The result is a batch whose producer has stopped, the number of its next chunk, and that chunk.
function steps.read_abandoned_chunk()
  local id = call('ZRANGE', STAGING, '-inf', now_text(), 'BYSCORE', 'LIMIT', 0, 1)[1]
  if not id then return end
  local number = call('HGET', STAGED .. id, 'next')
  if not number then
    call('ZREM', STAGING, id)
    return
  end
  -- Should this chunk fail, other batches get their turn.
  call('ZADD', STAGING, now() + 5, id)
  return {id, number, call('HGET', STAGED .. id, number)}
end
