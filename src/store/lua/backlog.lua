-- Counting the jobs that leave the front of a queue, for a capability that has asked for that by
-- making the field "passed" in the queue's hash.
local BACKLOG = OWN .. 'backlog:'

local function count_departures(queue, jobs)
  if tolerate(call, 'HEXISTS', BACKLOG .. queue, 'passed') == 1 then call('HINCRBY', BACKLOG .. queue, 'passed', jobs) end
end

function steps.count_return(queue)
  count_departures(queue, -1)
end
