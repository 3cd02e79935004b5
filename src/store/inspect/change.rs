//! Taking jobs out of their places. Each leaves in one move, which first checks that it is there.

use std::ops::ControlFlow;

use super::bounded::Item;
use super::job_key::{JobKey, KeyType};
use super::scan::{SEARCH_DEPTH, ScanOptions};
use super::{Flow, Place, Record};
use crate::capabilities::Fate;
use crate::error::Result;
use crate::job::{self, Entry, MAX_PAYLOAD, Payload};
use crate::redis::Reply;
use crate::store::{Keys, Moves, Store};

/// So few jobs, if they are near a list's front, are cut out where they are. Each costs a search,
/// and all are in memory at once.
const FEW: usize = 16;
const FEW_BYTES: usize = MAX_PAYLOAD;
/// A lock, a batch, an order and a status cost Redis many commands for each job.
const MAX_MARKED: usize = 100;

/// What becomes of one job.
pub(crate) struct Plan {
    pub to: Destination,
    /// The job, if a capability has to hear of its move.
    pub marked: Option<Payload>,
}

pub(crate) enum Destination {
    Nowhere,
    Queue {
        name: String,
        payload: String,
    },
    /// To the back of its ordered key, unless it is still that key's first job.
    Order {
        key: String,
        job: Entry,
    },
    /// To the schedule or the retry set.
    Later {
        place: job::Place,
        queue: String,
        payload: String,
    },
    Dead(String),
    /// To the dead set, for bytes that are no job.
    DeadLetter(Vec<u8>),
}

/// Chooses the jobs to change, and hears how it goes.
pub(crate) trait Planner {
    /// False rules a job out before it is parsed.
    fn may_want(&self, stored: &[u8]) -> bool;
    /// `None` leaves the job where it is.
    fn plan(&self, record: Record) -> Option<Plan>;
    /// How many more jobs it would change.
    fn room(&self) -> usize;
    fn advance(&mut self, examined: usize, changed: usize);
}

/// A job of a chunk that is to change.
pub(super) struct Chosen {
    pub index: usize,
    pub plan: Plan,
}

impl Store {
    pub(crate) fn change(&self, place: &Place, planner: &mut dyn Planner) -> Result<()> {
        let mut change = |key: &JobKey| {
            match key.kind {
                _ if matches!(key.place, Place::Order(_)) => self.change_in_place(key, planner)?,
                KeyType::List { front_is_left } => self.change_list(key, front_is_left, planner)?,
                KeyType::SortedSet | KeyType::Hash => self.change_members(key, planner)?,
            }
            if planner.room() == 0 {
                return Ok(Flow::Break(()));
            }
            Ok(Flow::Continue(()))
        };
        self.each_key(place, false, &mut change).map(drop)
    }

    /// Takes a queue off the list of queues, if it is empty.
    pub(crate) fn forget_queue(&self, name: &str) -> Result<()> {
        let mut moves = self.moves();
        moves.require_no_key(&self.keys.queue(name));
        moves.set_remove(&self.keys.queues(), name);
        moves.apply().map(drop)
    }

    fn change_members(&self, key: &JobKey, planner: &mut dyn Planner) -> Result<()> {
        let mut change = |items: &[Item]| {
            let chosen = choose(key, items, planner);
            let jobs = chosen.iter().map(|it| (&items[it.index], &it.plan));
            let changed = self.take_out_all(key, jobs, planner)?;
            planner.advance(items.len(), 0);
            if planner.room() == 0 {
                return Ok(ControlFlow::Break(()));
            }
            Ok(ControlFlow::Continue(changed))
        };
        self.scan(key, &mut ScanOptions::default(), &mut change)
            .map(drop)
    }

    /// For a list that must never go round, since its order is a promise. Each job costs a search.
    fn change_in_place(&self, key: &JobKey, planner: &mut dyn Planner) -> Result<()> {
        let take_out = |jobs: &[(Item, Plan)], examined, planner: &mut dyn Planner| {
            planner.advance(examined, 0);
            let jobs = jobs.iter().map(|(item, plan)| (item, plan));
            self.take_out_all(key, jobs, planner).map(drop)
        };
        // The scan finds its way by each chunk's last job, so that one goes with the next chunk.
        let mut last = None;
        let mut change = |items: &[Item]| {
            let mut jobs = Vec::from_iter(last.take_if(|_| !items.is_empty()));
            for Chosen { index, plan } in choose(key, items, planner) {
                let job = (items[index].clone(), plan);
                if index + 1 == items.len() {
                    last = Some(job);
                } else {
                    jobs.push(job);
                }
            }
            take_out(&jobs, items.len(), planner)?;
            if planner.room() == 0 {
                return Ok(ControlFlow::Break(()));
            }
            Ok(ControlFlow::Continue(0))
        };
        self.scan(key, &mut ScanOptions::default(), &mut change)
            .map(drop)?;
        take_out(last.as_slice(), 0, planner)
    }

    /// Looks first, since a list with few jobs to change, or none, need not go round.
    fn change_list(&self, key: &JobKey, from_left: bool, planner: &mut dyn Planner) -> Result<()> {
        let mut found = Vec::new();
        let mut found_bytes = 0;
        let mut depth = 0;
        let mut is_few = true;
        let mut look = |items: &[Item]| {
            for Chosen { index, plan } in choose(key, items, planner) {
                is_few &= found.len() < FEW && found_bytes < FEW_BYTES;
                is_few &= depth + index < SEARCH_DEPTH;
                found_bytes += items[index].bytes.len();
                found.push((items[index].clone(), plan));
            }
            depth += items.len();
            planner.advance(items.len(), 0);
            if is_few && found.len() < planner.room() {
                return Ok(ControlFlow::Continue(0));
            }
            Ok(ControlFlow::Break(()))
        };
        self.scan(key, &mut ScanOptions::default(), &mut look)
            .map(drop)?;
        if !is_few {
            drop(found);
            return self.rotate(key, from_left, depth, planner);
        }
        for (item, plan) in found.iter().take(planner.room()) {
            let results = self.list_moves().take_out(key, item, plan).apply_each()?;
            report(&results, 0, planner)?;
        }
        Ok(())
    }

    /// As many as the planner has room for, in calls that stay short. It returns how many changed.
    fn take_out_all<'a>(
        &self,
        key: &JobKey,
        jobs: impl Iterator<Item = (&'a Item, &'a Plan)>,
        planner: &mut dyn Planner,
    ) -> Result<usize> {
        let jobs: Vec<_> = jobs.take(planner.room()).collect();
        let mut rest = &jobs[..];
        let mut changed = 0;
        while !rest.is_empty() {
            let (now, later) = rest.split_at(fitting_one_call(rest.iter().map(|(_, plan)| *plan)));
            let mut moves = self.list_moves();
            for (item, plan) in now {
                moves.take_out(key, item, plan).end();
            }
            changed += report(&moves.apply_each()?, 0, planner)?;
            rest = later;
        }
        Ok(changed)
    }
}

/// How many of a chunk's plans one call can carry out.
pub(super) fn fitting_one_call<'a>(plans: impl Iterator<Item = &'a Plan>) -> usize {
    let mut marked = 0;
    let fits = |plan: &&Plan| {
        marked += usize::from(plan.marked.is_some());
        marked <= MAX_MARKED
    };
    plans.take_while(fits).count()
}

pub(super) fn choose(key: &JobKey, items: &[Item], planner: &dyn Planner) -> Vec<Chosen> {
    items
        .iter()
        .enumerate()
        .filter(|(_, item)| planner.may_want(&item.bytes))
        .filter_map(|(index, item)| {
            let plan = planner.plan(key.record(item))?;
            Some(Chosen { index, plan })
        })
        .take(planner.room())
        .collect()
}

/// Counts the moves that ran to their end, and only then fails on those that Redis refused.
pub(super) fn report(
    results: &[Reply],
    examined: usize,
    planner: &mut dyn Planner,
) -> Result<usize> {
    let changed = results
        .iter()
        .filter(|result| **result == Reply::Nil)
        .count();
    planner.advance(examined, changed);
    for result in results {
        result.clone().checked()?;
    }
    Ok(changed)
}

impl Moves<'_> {
    fn take_out(&mut self, key: &JobKey, item: &Item, plan: &Plan) -> &mut Self {
        let Item { bytes, label } = item;
        match key.kind {
            KeyType::List { front_is_left } => {
                let direction = if front_is_left { 1 } else { -1 };
                self.require_in_list(&key.name, bytes, direction);
                self.deliver(plan);
                self.list_remove(&key.name, bytes, direction);
            }
            KeyType::SortedSet => {
                self.require_member(&key.name, bytes);
                self.deliver(plan);
                self.sorted_remove(&key.name, bytes);
            }
            KeyType::Hash => {
                // Not by its bytes, which change whenever it saves a cursor.
                self.require_held(&key.name, label);
                self.deliver(plan);
                self.hash_delete(&key.name, &[label]);
                // Nor by its jid, which the worker may be running anew by the time it reads this.
                self.signal(&key.owner, &format!("CANCEL {label}"));
            }
        }
        self.release(key, item, plan).forget_empty_second(key)
    }

    pub(super) fn deliver(&mut self, plan: &Plan) -> &mut Self {
        match &plan.to {
            Destination::Nowhere => self,
            Destination::Queue { name, payload } => self.enqueue(name, &[payload]),
            Destination::Order { key, job } => self.rejoin_order(key, job),
            Destination::Later { place, payload, .. } => self.place(*place, payload),
            Destination::Dead(payload) => self.place(job::Place::Dead, payload),
            Destination::DeadLetter(bytes) => self.bury(bytes),
        }
    }

    /// Ends what pointed at a job that has left.
    pub(super) fn release(&mut self, key: &JobKey, item: &Item, plan: &Plan) -> &mut Self {
        if key.is_resque_delay() {
            let timestamps = self.keys.timestamps(&String::from_utf8_lossy(&item.bytes));
            self.set_remove(&timestamps, &Keys::delayed_member(&key.owner));
        }
        let Some(job) = &plan.marked else {
            return self;
        };
        match &plan.to {
            Destination::Nowhere => self.job_moved(job, "", Fate::Dropped),
            Destination::Dead(_) | Destination::DeadLetter(_) => {
                self.job_moved(job, "", Fate::Died)
            }
            Destination::Queue { name, .. } => self.job_moved(job, name, Fate::Queued),
            Destination::Order { .. } => self,
            Destination::Later { place, queue, .. } => {
                self.job_moved(job, queue, Fate::in_place(*place))
            }
        }
    }

    /// Forgets a second of resque-scheduler's that has no more jobs.
    pub(super) fn forget_empty_second(&mut self, key: &JobKey) -> &mut Self {
        if key.is_resque_delay() {
            self.forget_if_empty(&key.name, &self.keys.delayed_seconds(), &key.owner);
        }
        self
    }
}
