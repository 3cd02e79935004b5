//! Batches: a group of jobs, whose end enqueues its callbacks. `steps.lua` is the other half of each
//! hook, and describes the keys.

#[cfg(feature = "admin")]
mod inspect;
mod open;
mod option;
mod read;
mod stage;
#[cfg(feature = "testing")]
pub(crate) mod stand_in;

pub use option::{Batch, BatchStatus};

pub(crate) use option::Opening;

use super::{Acked, Capability, Fate, unique};
use crate::error::Result;
use crate::job::Entry;
use crate::store::{ADD, Groups, JOBS, Keys, Moves, Packed, Part, Store, keys, lua};

/// The id of the batch that it is a member of.
pub(crate) const FIELD: &str = "stdq_batch";

/// The class of a job that opens a batch under its own jid.
pub(crate) const CLASS: &str = "Stdq::Batch";

static LUA: Part = Part {
    needs: &[&JOBS, &ADD],
    source: lua!("steps.lua"),
};

keys! {
    /// Sorted set of the ids of batches, by when each expires.
    batches() = own "batches";
    /// Hash of a batch's counts and callbacks.
    batch(id) = own "batch:";
}

pub(super) struct Batches;

impl Capability for Batches {
    fn field(&self) -> Option<&'static str> {
        Some(FIELD)
    }

    fn check_push(&self, moves: &mut Moves, jobs: &mut dyn Iterator<Item = &Entry>) {
        let mut ids = Vec::from_iter(jobs.filter_map(|job| job.payload.string(FIELD)));
        ids.dedup();
        for id in ids {
            let batch = moves.keys.batch(&id);
            moves.require_live(&batch).expect_set(&(batch + ":pending"));
        }
    }

    fn pushed(&self, moves: &mut Moves, jobs: &[Entry]) {
        let mut rows = Packed::new();
        for (number, job) in (1..).zip(jobs) {
            if let Some(id) = job.payload.string(FIELD) {
                rows.row(number, &[&&*id]);
            }
        }
        moves.bulk_step(&LUA, &[&"join_batches"], &rows);
    }

    /// A unique job may stand in for duplicates, in batches that its payload does not name.
    fn acked(&self, moves: &mut Moves, jobs: &[Acked]) {
        let (mut stand_ins, mut members) = (Groups::default(), Packed::new());
        for ack in jobs.iter().filter(|ack| ack.fate.is_an_end()) {
            let (jid, result) = (ack.job.jid(), ack.result().unwrap_or_default());
            let how = match ack.fate {
                Fate::Succeeded => "well",
                _ => "badly",
            };
            if ack.job.has(unique::FIELD) {
                stand_ins.rows(how).row(ack.number, &[&jid, &result]);
            }
            // The batch that it has opened is now the member by that name.
            let has_opened = ack.fate == Fate::Succeeded && ack.job.class() == CLASS;
            if let Some(id) = ack.job.string(FIELD).filter(|_| !has_opened) {
                members.row(ack.number, &[&&*id, &jid, &how, &result]);
            }
        }
        moves.grouped_steps(&LUA, "end_stand_ins", &stand_ins);
        moves.bulk_step(&LUA, &[&"end_members"], &members);
    }

    fn upkeep_set(&self, keys: &Keys) -> Option<String> {
        Some(keys.staging())
    }

    fn keep_up(&self, store: &Store) -> Result<bool> {
        store.add_abandoned_chunk()
    }
}
