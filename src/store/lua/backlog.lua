-- Telling which of a queue's jobs were there at an earlier moment, with no clock. Each has a
-- *position*: how many have left the front since counting began, and its place from the front.
-- Only a queue from which a unique job was admitted is counted, in the hash stdq:backlog:<queue>:
--   passed    how many have left
--   horizon   the position of the job that was last at the latest such moment
--   digest    that job's, which shows whether anyone has moved jobs without counting them
local BACKLOG = OWN .. 'backlog:'

local function count_departures(queue, jobs)
  if tolerate(call, 'HEXISTS', BACKLOG .. queue, 'passed') == 1 then call('HINCRBY', BACKLOG .. queue, 'passed', jobs) end
end

function steps.count_return(queue)
  count_departures(queue, -1)
end
