//! Looking after limits between syncs, and returning waiting jobs to their queues.

use std::time::Duration;

use super::REVIEW;
use crate::capabilities::Fate;
use crate::error::Result;
use crate::job::Payload;
use crate::redis::Reply;
use crate::store::Store;

impl Store {
    /// Frees slots whose jobs are no longer held, for some limits. It returns how soon to go on.
    pub(crate) fn review_limits(&self) -> Result<Option<Duration>> {
        let mut moves = self.moves();
        let wait = moves.using(&REVIEW).step(&[&"review_limits"]).apply_one()?;
        Ok((wait != Reply::Nil).then(|| Duration::from_millis(wait.integer() as u64)))
    }

    /// Moves a line's jobs to the back of their queues, a few at a time and oldest first.
    pub(crate) fn requeue_line(&self, line: &str) -> Result<usize> {
        let mut kept = 0;
        let mut moved = 0;
        loop {
            let members = self.read_members(line, kept)?;
            if members.is_empty() {
                return Ok(moved);
            }
            let mut moves = self.moves();
            for member in &members {
                match member.splitn(3, '\n').collect::<Vec<_>>()[..] {
                    [queue, _, payload] => {
                        moves
                            .require_member(line, member.as_bytes())
                            .enqueue(queue, &[payload]);
                        moves.sorted_remove(line, member);
                        if let Ok(job) = Payload::parse(payload.into()) {
                            moves.job_moved(&job, queue, Fate::Queued);
                        }
                        moves.end();
                    }
                    _ => kept += 1,
                }
            }
            for result in moves.apply_each()? {
                match result.checked() {
                    Ok(result) => moved += usize::from(result == Reply::Nil),
                    // Its queue is not a list, so it goes on waiting.
                    Err(error) => {
                        self.complain(error);
                        kept += 1;
                    }
                }
            }
        }
    }
}
