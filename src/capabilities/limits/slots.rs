//! The slots that one job needs or has.

use std::sync::Arc;

use super::AppliedLimit;
use super::option::Scope;
use crate::clock::milliseconds;
use crate::redis::Word;
use crate::redis::resp::{Words, decimal};
use crate::store::HeldId;

#[derive(Clone, Debug, Default)]
pub(crate) struct Slots {
    /// `None` for the usual job, which has no limit.
    list: Option<Arc<Vec<Slot>>>,
    are_used: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Slot {
    /// The limit's id.
    pub limit: String,
    /// For a rate, its interval.
    rate_milliseconds: Option<u64>,
}

/// What a job is called among one limit's slots, after its worker's name.
pub(super) struct SlotName<'a>(pub &'a HeldId, pub &'a Slot);

impl Slots {
    pub(super) fn new(limits: impl Iterator<Item = AppliedLimit>) -> Self {
        let slot = |limit: AppliedLimit| Slot {
            limit: limit.id(),
            rate_milliseconds: (limit.scope == Scope::Rate).then(|| milliseconds(limit.interval)),
        };
        let list = Vec::from_iter(limits.map(slot));
        Self {
            list: (!list.is_empty()).then(|| Arc::new(list)),
            are_used: false,
        }
    }

    /// Those of a job that has started.
    pub(crate) fn used(&self) -> Self {
        Self {
            are_used: true,
            ..self.clone()
        }
    }

    /// Whether other jobs may be waiting for its ack.
    pub(crate) fn any_to_free(&self) -> bool {
        self.to_free().next().is_some()
    }

    pub(super) fn all(&self) -> &[Slot] {
        self.list.as_deref().map_or(&[], Vec::as_slice)
    }

    /// A rate's slot runs out by itself, once it is used.
    pub(super) fn to_free(&self) -> impl Iterator<Item = &Slot> {
        let is_freed = |slot: &&Slot| !self.are_used || slot.rate_milliseconds.is_none();
        self.all().iter().filter(is_freed)
    }
}

impl Word for SlotName<'_> {
    fn add_to(&self, words: &mut dyn Words) {
        let Self(id, slot) = self;
        match slot.rate_milliseconds {
            None => id.add_to(words),
            Some(interval) => words.push(&[
                decimal(id.number, &mut [0; 20]),
                b":",
                id.queue.as_bytes(),
                b"\n",
                decimal(interval, &mut [0; 20]),
            ]),
        }
    }
}
