//! Returning every waiting job to its queue, for an operator who is leaving stdq.

use crate::error::Result;
use crate::redis::Reply;
use crate::store::Store;

impl Store {
    /// Returns every job that waits for a limit to its queue, and says how many there were.
    pub(crate) fn requeue_all_waiting(&self) -> Result<usize> {
        let mut moved = self.upgrade()?;
        let keys = &self.keys;
        for queue in self.read_set(&keys.waiting_queues())? {
            let waitlists = keys.waitlists_of_queue(&queue);
            self.drain_index(&waitlists, &mut |waitlist| {
                let lines = keys.waitlist(waitlist);
                self.drain_index(&lines, &mut |line| {
                    moved += self.requeue_line(&keys.line(line))?;
                    Ok(keys.line(line))
                })?;
                let limit = waitlist.splitn(3, '\n').last().unwrap_or_default();
                let mut moves = self.moves();
                moves
                    .require_no_key(&lines)
                    .set_remove(&keys.waitlists_of_limit(limit), waitlist)
                    .apply()?;
                Ok(lines)
            })?;
            self.moves()
                .require_no_key(&waitlists)
                .set_remove(&keys.waiting_queues(), &queue)
                .apply()?;
        }
        Ok(moved)
    }

    /// Has `empty` work on each member of a sorted set. The member goes if the key that `empty`
    /// returns is gone.
    fn drain_index(
        &self,
        index: &str,
        empty: &mut dyn FnMut(&str) -> Result<String>,
    ) -> Result<()> {
        let mut kept = 0;
        loop {
            let members = self.read_members(index, kept)?;
            if members.is_empty() {
                return Ok(());
            }
            for member in &members {
                let key = empty(member)?;
                let removal = self
                    .moves()
                    .require_no_key(&key)
                    .sorted_remove(index, member)
                    .apply_one()?;
                kept += usize::from(removal != Reply::Nil);
            }
        }
    }
}
