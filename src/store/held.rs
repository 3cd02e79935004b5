//! A worker's held jobs: how Redis names them, and what it says that the worker holds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{DeadLimits, Keys, Store};
use crate::error::Result;
use crate::redis::resp::{Words, decimal};
use crate::redis::{Reply, Word};
use crate::util::sort;

/// A worker, as Redis knows it.
pub(crate) struct Holder {
    pub identity: String,
    pub lease: Duration,
    /// The key of its held hash.
    pub held: String,
    pub(super) dead_limits: DeadLimits,
}

/// A field of the held hash. It names the queue, so a job can go back without being read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HeldId {
    pub number: u64,
    pub queue: Arc<str>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Queue {
    pub name: Arc<str>,
    /// 0 on every queue means strict order.
    pub weight: u32,
}

impl Holder {
    pub(crate) fn new(
        keys: &Keys,
        identity: String,
        lease: Duration,
        dead_limits: DeadLimits,
    ) -> Self {
        Self {
            held: keys.held(&identity),
            identity,
            lease,
            dead_limits,
        }
    }
}

impl HeldId {
    pub(crate) fn parse(field: &str) -> Option<Self> {
        let (number, queue) = field.split_once(':')?;
        Some(Self {
            number: number.parse().ok()?,
            queue: queue.into(),
        })
    }

    /// Reads the names of a held hash's fields, and puts the oldest first.
    pub(super) fn parse_all(fields: Reply) -> Vec<Self> {
        let mut ids: Vec<_> = fields
            .into_items()
            .filter_map(|field| Self::parse(field.text()))
            .collect();
        sort::ascending(&mut ids);
        ids
    }
}

impl Word for HeldId {
    fn add_to(&self, words: &mut dyn Words) {
        words.push(&[
            decimal(self.number, &mut [0; 20]),
            b":",
            self.queue.as_bytes(),
        ]);
    }
}

impl Store {
    /// Replaces a held job's payload. False if the job is no longer held.
    pub(crate) fn rewrite(&self, holder: &Holder, id: &HeldId, payload: &str) -> Result<bool> {
        let mut moves = self.moves();
        moves
            .require_held(&holder.held, id)
            .hash_set(&holder.held, &[(id, &payload)]);
        Ok(moves.apply_one()? == Reply::Nil)
    }

    /// Starts a new epoch, after which no earlier sync can still fetch or claim, and lists what the
    /// worker holds, oldest first.
    pub(crate) fn reconcile(&self, holder: &Holder, epoch: u64) -> Result<Vec<HeldId>> {
        let mut moves = self.moves();
        moves.raise(&self.keys.epochs(), &holder.identity, &epoch);
        moves.renew_lease(holder).show_as_current(&holder.identity);
        moves.read_hash_names(&holder.held);
        moves.read_time();
        let sent = Instant::now();
        let [fields, time] = moves.apply()?.into_parts();
        self.set_clock(time, sent);
        Ok(HeldId::parse_all(fields))
    }
}
