//! The slots that one job needs or has.

use std::sync::Arc;

use super::option::Scope;
use super::rules::Rule;
use crate::clock::milliseconds;
use crate::job::Payload;
use crate::redis::Word;
use crate::redis::resp::{Words, decimal};
use crate::store::HeldId;

#[derive(Clone, Debug, Default)]
pub(crate) struct Slots {
    /// `None` for the usual job, which has no limit.
    list: Option<Arc<Vec<Slot>>>,
    /// How many of them are its class's. The others are its queue's, which it has from its fetch.
    of_class: u8,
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
    pub(super) fn new(of_class: &[Rule], of_queue: &[Rule], job: &Payload) -> Self {
        let slot = |rule: &Rule| Slot {
            limit: rule.id_for(job),
            rate_milliseconds: (rule.limit.scope == Scope::Rate)
                .then(|| milliseconds(rule.limit.interval)),
        };
        let list = Vec::from_iter(of_class.iter().chain(of_queue).map(slot));
        Self {
            list: (!list.is_empty()).then(|| Arc::new(list)),
            of_class: of_class.len() as u8,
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

    pub(crate) fn any_of_queue(&self) -> bool {
        self.all().len() > self.of_class().len()
    }

    pub(super) fn of_class(&self) -> &[Slot] {
        &self.all()[..self.of_class.into()]
    }

    fn all(&self) -> &[Slot] {
        self.list.as_deref().map_or(&[], Vec::as_slice)
    }

    /// A rate's slot runs out by itself, once it is used.
    pub(super) fn to_free(&self) -> impl Iterator<Item = &Slot> {
        self.all().iter().filter(|slot| self.frees(slot))
    }

    pub(super) fn frees_any_of_queue(&self) -> bool {
        let of_queue = &self.all()[self.of_class.into()..];
        of_queue.iter().any(|slot| self.frees(slot))
    }

    fn frees(&self, slot: &Slot) -> bool {
        !self.are_used || slot.rate_milliseconds.is_none()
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
