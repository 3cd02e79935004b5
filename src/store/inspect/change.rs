//! Taking jobs out of their places. Each leaves in one move, which first checks that it is there.

use std::ops::ControlFlow;

use super::bounded::Item;
use super::job_key::{JobKey, KeyType};
use super::scan::{SEARCH_DEPTH, ScanOptions};
use super::{Flow, Place, Record};
use crate::capabilities::order::inspect::{Rejoining, Returns};
use crate::capabilities::{self, Acked, Fate};
use crate::error::Result;
use crate::job::{self, Effects, Failure, MAX_PAYLOAD, Payload};
use crate::redis::Reply;
use crate::store::{Keys, Moves, Store};

/// So few jobs, if they are near a list's front, are cut out where they are. Each costs a search,
/// and all are in memory at once.
const FEW: usize = 16;
const FEW_BYTES: usize = MAX_PAYLOAD;
/// A lock, a batch, an order and a status cost Redis many commands for each job.
pub(crate) const MAX_MARKED: usize = 100;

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
    /// Into the list of its ordered key.
    Order(Rejoining),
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
    /// Whether it would return every match among the dead to where it can run.
    fn revives_all(&self) -> bool;
    /// How many more jobs it would change.
    fn room(&self) -> usize;
    fn advance(&mut self, examined: usize, changed: usize);
}

/// A job of a chunk that is to change.
pub(crate) struct Chosen {
    pub index: usize,
    pub plan: Plan,
}

impl Store {
    pub(crate) fn change(&self, place: &Place, planner: &mut dyn Planner) -> Result<()> {
        let mut change = |key: &JobKey| {
            match key.kind {
                _ if matches!(key.place, Place::Order(_)) => self.change_behind(key, planner)?,
                KeyType::List { front_is_left } => self.change_list(key, front_is_left, planner)?,
                KeyType::SortedSet | KeyType::Hash => {
                    // Jobs that had yet to join their keys must not get there before these.
                    if key.place == Place::Dead && planner.revives_all() {
                        self.rejoin_all(key, planner)?;
                    }
                    self.change_members(key, planner)?;
                }
            }
            if planner.room() == 0 {
                return Ok(Flow::Break(()));
            }
            Ok(Flow::Continue(()))
        };
        let mut places = vec![place.clone()];
        if *place == Place::Anywhere {
            // Taking out a key's first job would release the next, so those behind it go first.
            places = self.every_place()?;
            places.rotate_right(1);
        }
        for place in &places {
            if self.each_key(place, false, &mut change)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Takes a queue off the list of queues, if it is empty.
    pub(crate) fn forget_queue(&self, name: &str) -> Result<()> {
        let mut moves = self.moves();
        moves.require_no_key(&self.keys.queue(name));
        moves.set_remove(&self.keys.queues(), name);
        moves.apply().map(drop)
    }

    fn change_members(&self, key: &JobKey, planner: &mut dyn Planner) -> Result<()> {
        let mut returns = Returns::default();
        let mut change = |items: &[Item]| {
            let mut jobs = Vec::new();
            for Chosen { index, plan } in plans(key, items, planner) {
                let has_room = jobs.len() + returns.wanted < planner.room();
                match &plan.to {
                    Destination::Order(job) => returns.add(job, &items[index], has_room),
                    _ if has_room => jobs.push((&items[index], plan)),
                    _ => {}
                }
            }
            let changed = self.take_out_all(key, &jobs, planner)?;
            planner.advance(items.len(), 0);
            if planner.room() == 0 {
                return Ok(ControlFlow::Break(()));
            }
            Ok(ControlFlow::Continue(changed))
        };
        self.scan(key, &mut ScanOptions::default(), &mut change)
            .map(drop)?;
        self.rejoin_orders(key, returns, planner)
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

    /// In calls that stay short. It returns how many changed.
    fn take_out_all(
        &self,
        key: &JobKey,
        mut rest: &[(&Item, Plan)],
        planner: &mut dyn Planner,
    ) -> Result<usize> {
        let mut changed = 0;
        while !rest.is_empty() {
            let (now, later) = rest.split_at(fitting_one_call(rest.iter().map(|(_, plan)| plan)));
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
pub(crate) fn fitting_one_call<'a>(plans: impl Iterator<Item = &'a Plan>) -> usize {
    let mut marked = 0;
    let fits = |plan: &&Plan| {
        marked += usize::from(plan.marked.is_some());
        marked <= MAX_MARKED
    };
    plans.take_while(fits).count()
}

pub(crate) fn choose(key: &JobKey, items: &[Item], planner: &dyn Planner) -> Vec<Chosen> {
    plans(key, items, planner).take(planner.room()).collect()
}

fn plans(key: &JobKey, items: &[Item], planner: &dyn Planner) -> impl Iterator<Item = Chosen> {
    items
        .iter()
        .enumerate()
        .filter(|(_, item)| planner.may_want(&item.bytes))
        .filter_map(|(index, item)| {
            let plan = planner.plan(key.record(item))?;
            Some(Chosen { index, plan })
        })
}

/// How many moves came before the first that ended with 1, which asks to be sent again.
pub(crate) fn count_done(results: &[Reply]) -> usize {
    let is_done = |result: &&Reply| **result != Reply::Integer(1);
    results.iter().take_while(is_done).count()
}

/// Counts the moves that ran to their end, and only then fails on those that Redis refused.
pub(crate) fn report(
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
    pub(crate) fn take_out(&mut self, key: &JobKey, item: &Item, plan: &Plan) -> &mut Self {
        let Item { bytes, label } = item;
        match key.kind {
            KeyType::List { front_is_left } => {
                let (list, way) = (&key.name, if front_is_left { 1 } else { -1 });
                let depth = 2 * SEARCH_DEPTH;
                self.step(&[&"finds", list, bytes, &"RANK", &way, &"MAXLEN", &depth]);
                self.deliver(plan);
                self.step(&[&"LREM", list, &way, bytes]);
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
                self.cancel(&key.owner, label, &key.record(item).id());
            }
        }
        self.release(key, item, plan).forget_empty_second(key)
    }

    pub(crate) fn deliver(&mut self, plan: &Plan) -> &mut Self {
        match &plan.to {
            Destination::Nowhere => self,
            Destination::Queue { name, payload } => self.enqueue(name, &[payload]),
            Destination::Order(job) => self.rejoin_order(job),
            Destination::Later { place, payload, .. } => self.place(*place, payload),
            Destination::Dead(payload) => self.place(job::Place::Dead, payload),
            Destination::DeadLetter(bytes) => self.bury(bytes),
        }
    }

    /// Ends what pointed at a job that has left.
    pub(crate) fn release(&mut self, key: &JobKey, item: &Item, plan: &Plan) -> &mut Self {
        if key.is_resque_delay() {
            let timestamps = self.keys.timestamps(&String::from_utf8_lossy(&item.bytes));
            self.set_remove(&timestamps, &Keys::delayed_member(&key.owner));
        }
        let Some(job) = &plan.marked else {
            return self;
        };
        match &plan.to {
            Destination::Nowhere => self.job_deleted(job),
            Destination::Dead(_) | Destination::DeadLetter(_) => {
                self.job_moved(job, "", Fate::Died)
            }
            Destination::Queue { name, .. } => self.job_moved(job, name, Fate::Queued),
            Destination::Order(next) => self.job_moved(job, &next.queue, Fate::Queued),
            Destination::Later { place, queue, .. } => {
                self.job_moved(job, queue, Fate::in_place(*place))
            }
        }
    }

    fn job_deleted(&mut self, job: &Payload) -> &mut Self {
        let why = Failure::of_class(Record::DELETED, "an operator deleted the job".into());
        let effects = Effects {
            failure: Some(why),
            ..Effects::default()
        };
        let deleted = [Acked {
            effects: Some(&effects),
            ..Acked::new(1, job, "", Fate::Dropped)
        }];
        self.find_one();
        for capability in capabilities::ALL {
            capability.acked(self, &deleted);
        }
        self
    }

    /// Forgets a second of resque-scheduler's that has no more jobs.
    pub(super) fn forget_empty_second(&mut self, key: &JobKey) -> &mut Self {
        if key.is_resque_delay() {
            let seconds = self.keys.delayed_seconds();
            self.step(&[&"forget_if_empty", &key.name, &seconds, &key.owner]);
        }
        self
    }
}
