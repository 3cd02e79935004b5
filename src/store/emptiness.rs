//! What a worker that runs until its queues are empty has to ask.

use super::{Queue, Store};
use crate::error::Result;
use crate::redis::Reply;

impl Store {
    pub(crate) fn queue_names(&self) -> Result<Vec<String>> {
        self.read_set(&self.keys.queues())
    }

    /// Whether a job of these queues is queued, held or waiting, or with `due` whether any is due.
    pub(crate) fn has_work(&self, queues: &[Queue], due: bool) -> Result<bool> {
        let mut look = self.moves();
        if due {
            for set in self.keys.peer().due_sets(&self.keys) {
                look.require_none_due(&set);
            }
        }
        look.require_no_work(queues);
        Ok(look.apply_one()? != Reply::Nil)
    }
}
