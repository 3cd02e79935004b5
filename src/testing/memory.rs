//! The little of Redis that a harness needs.

use std::any::Any;
use std::mem;
use std::sync::Weak;

use crate::capabilities::stand_in::{self, Added, StandIn, World};
use crate::capabilities::{Acked, Fate, Started};
use crate::clock::Moment;
use crate::error::Result;
use crate::handler::Registry;
use crate::job::{Entry, Payload};
use crate::util::sort;

pub(super) struct Memory {
    pub world: World,
    pub dead: Vec<Entry>,
    stand_ins: Vec<Box<dyn StandIn>>,
    /// It is weak because the handlers' state may hold the client.
    registry: Weak<Registry>,
}

impl Memory {
    pub(super) fn new(registry: Weak<Registry>) -> Self {
        Self {
            world: World::default(),
            dead: Vec::new(),
            stand_ins: stand_in::all(),
            registry,
        }
    }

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
        let added = self.add(entry, None);
        if added.duplicate_of.is_none() {
            self.world.to_enqueue.push_back(added.entry);
        }
        self.enqueue_all();
        added.duplicate_of.map(|original| original.jid)
    }

    fn add(&mut self, entry: Entry, old_payload: Option<Payload>) -> Added {
        let mut added = Added {
            entry,
            old_payload,
            duplicate_of: None,
        };
        for each in &mut self.stand_ins {
            each.pushed(&mut added, &mut self.world);
        }
        added
    }

    /// A job is admitted as it enters its queue, as an idle worker would do.
    pub(super) fn enqueue_all(&mut self) {
        while let Some(job) = self.world.to_enqueue.pop_front() {
            let is_queued = job.at.is_none() && !self.holds_back(job.payload.jid());
            if !is_queued {
                self.world.jobs.push_back(job);
            } else if let Some(job) = self.admit(job) {
                self.enqueue(job);
            }
        }
    }

    fn enqueue(&mut self, job: Entry) {
        let jobs = &mut self.world.jobs;
        let is_for_the_front = |job: &Entry| job.payload.is_for_the_front();
        let place = match is_for_the_front(&job) {
            true => jobs.iter().take_while(|job| is_for_the_front(job)).count(),
            false => jobs.len(),
        };
        jobs.insert(place, job);
    }

    /// `None` if it is a duplicate, or has died of wrong options.
    fn admit(&mut self, job: Entry) -> Option<Entry> {
        let registry = self.registry.upgrade();
        let options = registry.as_ref().map(|it| it.options(job.payload.class()));
        let Some(options) = options.filter(|it| job.payload.needs_admission(it)) else {
            return Some(job);
        };
        let (old, now) = (job.payload.identified(), self.world.now);
        let admitted = old.admitted(&job.queue, options, now);
        match admitted.and_then(|new| self.check_push(&new).map(|()| new)) {
            Ok(new) => {
                let added = self.add(new, Some(old));
                added.duplicate_of.is_none().then_some(added.entry)
            }
            Err(cause) => {
                let dead = old.refused(&job.queue, &cause, now).unwrap_or(old);
                let ack = Acked::new(1, &dead, &job.queue, Fate::Died);
                self.ack(&ack, Some(Entry::new(dead.clone(), job.queue.clone())), now);
                None
            }
        }
    }

    /// Forgets what has expired, and moves the jobs that have become due to the ends of their
    /// queues, the earliest first.
    pub(super) fn catch_up(&mut self, now: Moment) {
        self.world.now = now;
        for each in &mut self.stand_ins {
            each.sweep(now);
        }
        let is_due =
            |job: &Entry| job.at.is_some_and(|at| at <= now) && !self.holds_back(job.payload.jid());
        let mut due = Vec::new();
        for (index, job) in self.world.jobs.iter().enumerate().rev() {
            due.extend(is_due(job).then_some(index));
        }
        let due = due.into_iter().filter_map(|at| self.world.jobs.remove(at));
        let mut due = Vec::from_iter(due);
        due.reverse();
        sort::by(&mut due, |a, b| a.at.cmp(&b.at));
        for mut job in due {
            let stamp = job.at.take().unwrap_or(now).stamp();
            let stamped = Payload::parse(job.payload.text_with("enqueued_at", &stamp).into());
            job.payload = stamped.unwrap_or(job.payload);
            self.world.to_enqueue.push_back(job);
        }
        self.enqueue_all();
    }

    pub(super) fn holds_back(&self, jid: &str) -> bool {
        self.stand_ins.iter().any(|each| each.holds_back(jid))
    }

    pub(super) fn take_next(&mut self) -> Option<Entry> {
        let is_queued = |job: &Entry| job.at.is_none() && !self.holds_back(job.payload.jid());
        let position = self.world.jobs.iter().position(is_queued)?;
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
            self.enqueue_all();
        }
    }
}
