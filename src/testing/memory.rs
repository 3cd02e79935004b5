//! The little of Redis that a harness needs.

use std::any::Any;
use std::mem;

use crate::capabilities::stand_in::{self, Added, StandIn, World};
use crate::capabilities::{Acked, Started};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::Entry;

pub(super) struct Memory {
    pub world: World,
    pub dead: Vec<Entry>,
    stand_ins: Vec<Box<dyn StandIn>>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            world: World::default(),
            dead: Vec::new(),
            stand_ins: stand_in::all(),
        }
    }
}

impl Memory {
    pub(super) fn stand_in<T: StandIn>(&mut self) -> Option<&mut T> {
        let mut all = self.stand_ins.iter_mut();
        all.find_map(|each| (&mut **each as &mut dyn Any).downcast_mut())
    }

    pub(super) fn check_push(&self, job: &Entry) -> Result<()> {
        let mut all = self.stand_ins.iter();
        all.try_for_each(|each| each.check_push(job))
    }

    /// Returns the jid of the job that it duplicates.
    pub(super) fn push(&mut self, entry: Entry) -> Option<String> {
        let mut added = Added {
            entry,
            duplicate_of: None,
        };
        for each in &mut self.stand_ins {
            each.pushed(&mut added, &mut self.world);
        }
        if added.duplicate_of.is_none() {
            let jobs = &mut self.world.jobs;
            let is_for_the_front = |job: &Entry| job.payload.is_for_the_front();
            let place = match is_for_the_front(&added.entry) {
                true => jobs.iter().take_while(|job| is_for_the_front(job)).count(),
                false => jobs.len(),
            };
            jobs.insert(place, added.entry);
        }
        added.duplicate_of.map(|original| original.jid)
    }

    pub(super) fn holds_back(&self, jid: &str) -> bool {
        self.stand_ins.iter().any(|each| each.holds_back(jid))
    }

    pub(super) fn take_due(&mut self, now: Moment) -> Option<Entry> {
        let is_due = |entry: &Entry| {
            entry.at.is_none_or(|at| at <= now) && !self.holds_back(entry.payload.jid())
        };
        let position = self.world.jobs.iter().position(is_due)?;
        self.world.jobs.remove(position)
    }

    pub(super) fn started(&mut self, job: &Started) {
        for each in &mut self.stand_ins {
            each.started(job);
        }
    }

    /// `moved` is the job in its next place, if it has one.
    pub(super) fn ack(&mut self, ack: &Acked, moved: Option<Entry>, now: Moment) {
        self.world.now = now;
        match moved {
            Some(later) if later.at.is_some() => self.world.jobs.push_back(later),
            dead => self.dead.extend(dead),
        }
        for index in 0..self.stand_ins.len() {
            self.stand_ins[index].acked(ack, &mut self.world);
            for job in mem::take(&mut self.world.to_push) {
                self.push(job);
            }
        }
    }
}
