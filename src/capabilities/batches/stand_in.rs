//! A harness's batches.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::{BatchStatus, FIELD, Opening};
use crate::capabilities::stand_in::{Added, StandIn, World};
use crate::capabilities::{Acked, Fate};
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::Entry;
use crate::json::{Raw, Value};

const AFTER_SUCCESS: Duration = Duration::from_secs(86_400);

#[derive(Default)]
pub(crate) struct Batches(BTreeMap<String, OpenBatch>);

struct OpenBatch {
    opening: Opening,
    expires_at: Moment,
    /// Jids, and the ids of nested batches.
    pending: HashSet<String>,
    total: u64,
    failed: HashSet<String>,
    results: BTreeMap<String, Value>,
}

impl StandIn for Batches {
    fn check_push(&self, job: &Entry) -> Result<()> {
        self.check(job.payload.string(FIELD).as_deref())
    }

    fn pushed(&mut self, added: &mut Added, world: &mut World) {
        let job = &added.entry.payload;
        let Some(id) = job.string(FIELD) else { return };
        match &added.duplicate_of {
            None => self.join(&id, job.jid()),
            Some(original) if original.succeeded.is_none() => self.join(&id, &original.jid),
            Some(original) => {
                if let Some(batch) = self.0.get_mut(&*id)
                    && original.succeeded == Some(false)
                    && batch.failed.insert(original.jid.clone())
                {
                    batch.total += 1;
                }
            }
        }
        // A member that its admission finds to be a duplicate leaves its place to the original.
        if added.had_mark(FIELD)
            && added
                .duplicate_of
                .as_ref()
                .is_some_and(|it| it.jid != job.jid())
            && let Some(batch) = self.0.get_mut(&*id)
            && batch.pending.remove(job.jid())
        {
            batch.total -= 1;
            world.to_enqueue.extend(self.conclude(&id, world.now));
        }
    }

    fn acked(&mut self, ack: &Acked, world: &mut World) {
        if ack.fate.is_an_end() {
            let result = ack.result().map(|json| Raw::trusted(json).to_value());
            let succeeded = ack.fate == Fate::Succeeded;
            let callbacks = self.member_ended(ack.job.jid(), succeeded, result.as_ref(), world.now);
            world.to_enqueue.extend(callbacks);
        }
    }

    fn sweep(&mut self, now: Moment) {
        self.0.retain(|_, batch| batch.expires_at > now);
    }
}

/// What ends a member or a batch returns the callbacks that are then to be enqueued.
impl Batches {
    fn check(&self, id: Option<&str>) -> Result<()> {
        if id.is_some_and(|id| !self.0.contains_key(id)) {
            return Err(Error::invalid("its batch does not exist, or has expired"));
        }
        Ok(())
    }

    pub(crate) fn open(&mut self, opening: &Opening, now: Moment) -> Result<()> {
        self.check(opening.parent.as_deref())?;
        if let Some(parent) = &opening.parent {
            self.join(parent, &opening.id);
        }
        let batch = OpenBatch {
            opening: opening.clone(),
            expires_at: now + opening.ttl,
            pending: HashSet::new(),
            total: 0,
            failed: HashSet::new(),
            results: BTreeMap::new(),
        };
        self.0.insert(opening.id.clone(), batch);
        Ok(())
    }

    fn join(&mut self, id: &str, member: &str) {
        if let Some(batch) = self.0.get_mut(id)
            && batch.pending.insert(member.to_owned())
        {
            batch.total += 1;
        }
    }

    /// A unique job is a member of every batch in which it stands in for a duplicate.
    fn member_ended(
        &mut self,
        member: &str,
        succeeded: bool,
        result: Option<&Value>,
        now: Moment,
    ) -> Vec<Entry> {
        let mut changed = Vec::new();
        for (id, batch) in &mut self.0 {
            if batch.pending.remove(member) {
                batch.failed.extend((!succeeded).then(|| member.to_owned()));
                batch
                    .results
                    .extend(result.map(|result| (member.to_owned(), result.clone())));
                changed.push(id.clone());
            }
        }
        changed
            .iter()
            .flat_map(|id| self.conclude(id, now))
            .collect()
    }

    pub(crate) fn conclude(&mut self, id: &str, now: Moment) -> Vec<Entry> {
        let Some(batch) = self.0.get_mut(id).filter(|batch| batch.pending.is_empty()) else {
            return Vec::new();
        };
        let succeeded = batch.failed.is_empty();
        if succeeded {
            batch.expires_at = batch.expires_at.min(now + AFTER_SUCCESS);
        }
        let mut callbacks = Vec::from_iter(batch.opening.on_complete.take());
        callbacks.extend(batch.opening.on_success.take_if(|_| succeeded));
        if let Some(parent) = batch.opening.parent.take() {
            for callback in &callbacks {
                self.join(&parent, callback.payload.jid());
            }
            callbacks.extend(self.member_ended(id, succeeded, None, now));
        }
        callbacks
    }

    pub(crate) fn results(&self, id: &str) -> Vec<(String, Value)> {
        let batch = self.0.get(id).into_iter();
        batch.flat_map(|batch| batch.results.clone()).collect()
    }

    pub(crate) fn status(&self, id: &str) -> Option<BatchStatus> {
        let batch = self.0.get(id)?;
        Some(BatchStatus {
            id: id.to_owned(),
            description: batch.opening.description.clone(),
            total: batch.total,
            pending: batch.pending.len() as u64,
            failed: batch.failed.len() as u64,
        })
    }
}
