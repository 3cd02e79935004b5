//! How a harness answers its client's methods.

use std::sync::Mutex;

use super::memory::Memory;
use crate::capabilities::batches::stand_in::Batches;
use crate::capabilities::batches::{BatchStatus, Opening};
use crate::capabilities::results::stand_in::Statuses;
use crate::capabilities::results::{State, Status};
use crate::client::StandIn;
use crate::clock::Moment;
use crate::error::Result;
use crate::job::Entry;
use crate::json::Value;
use crate::util::threads::lock;

impl StandIn for Mutex<Memory> {
    fn push(
        &self,
        entries: &[Entry],
        batch: Option<&Opening>,
        now: Moment,
    ) -> Result<Vec<Option<String>>> {
        let mut memory = lock(self);
        memory.world.now = now;
        if let Some((batch, batches)) = batch.zip(memory.stand_in::<Batches>()) {
            batches.open(batch, now)?;
        }
        entries.iter().try_for_each(|job| memory.check_push(job))?;
        let duplicates = entries.iter().map(|job| memory.push(job.clone())).collect();
        if let Some((batch, batches)) = batch.zip(memory.stand_in::<Batches>()) {
            let callbacks = batches.conclude(&batch.id, now);
            memory.world.to_enqueue.extend(callbacks);
        }
        memory.enqueue_all();
        Ok(duplicates)
    }

    fn batch(&self, id: &str) -> Option<BatchStatus> {
        lock(self).stand_in::<Batches>()?.status(id)
    }

    fn batch_results(&self, id: &str) -> Vec<(String, Value)> {
        let mut memory = lock(self);
        let batches = memory.stand_in::<Batches>();
        batches.map_or(Vec::new(), |batches| batches.results(id))
    }

    fn status(&self, jid: &str, now: Moment) -> Option<Status> {
        let mut memory = lock(self);
        let mut status = memory.stand_in::<Statuses>()?.get(jid, now)?;
        if status.state == State::Queued && memory.holds_back(jid) {
            status.state = State::Waiting;
        }
        Some(status)
    }
}
