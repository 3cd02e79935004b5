//! The keys that make up each place.

use std::ops::ControlFlow;

use super::bounded::Item;
use super::scan::ScanOptions;
use super::{Flow, Place, Record};
use crate::capabilities::limits::lines::{Line, rank_as_time};
use crate::capabilities::order::inspect::Behind;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::store::peer::Side;

/// One key that holds jobs.
#[derive(Clone)]
pub(crate) struct JobKey {
    pub name: String,
    pub kind: KeyType,
    pub place: Place,
    /// The worker whose held hash it is, or the second whose list it is in resque-scheduler.
    pub owner: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum KeyType {
    List { front_is_left: bool },
    SortedSet,
    Hash,
}

/// All of Resque's lists are such, and so is an ordered key's.
const FROM_THE_LEFT: KeyType = KeyType::List {
    front_is_left: true,
};

type Visitor<'a> = &'a mut dyn FnMut(&JobKey) -> Result<Flow>;

impl KeyType {
    pub(super) fn length_command(self) -> &'static str {
        match self {
            Self::List { .. } => "LLEN",
            Self::SortedSet => "ZCARD",
            Self::Hash => "HLEN",
        }
    }
}

impl JobKey {
    fn new(place: &Place, kind: KeyType, name: String) -> Self {
        Self {
            name,
            kind,
            place: place.clone(),
            owner: String::new(),
        }
    }

    fn owned_by(self, owner: String) -> Self {
        Self { owner, ..self }
    }

    pub(super) fn is_resque_delay(&self) -> bool {
        self.place == Place::Schedule && self.kind == FROM_THE_LEFT
    }

    pub(crate) fn record(&self, item: &Item) -> Record {
        let whole = || Record::new(self.place.clone(), &item.bytes);
        match self.place {
            Place::Queue(_) => whole(),
            Place::Dead if self.kind == FROM_THE_LEFT => Record::from_failure(&item.bytes),
            Place::Limit(_) => {
                // A waiting job comes after two lines, of which the first is its queue.
                let mut lines = item.bytes.splitn(3, |&byte| byte == b'\n');
                let queue = lines.next().unwrap_or_default();
                Record {
                    queue: Some(String::from_utf8_lossy(queue).into_owned()),
                    at: rank_as_time(&item.label),
                    ..Record::new(self.place.clone(), lines.last().unwrap_or(queue))
                }
            }
            Place::Order(_) => {
                let Behind { queue, payload, .. } = Behind::parse(&item.bytes);
                Record {
                    queue: Some(queue),
                    ..Record::new(self.place.clone(), payload)
                }
            }
            Place::Held => Record {
                queue: item.label.split_once(':').map(|(_, queue)| queue.into()),
                worker: Some(self.owner.clone()),
                held_as: Some(item.label.clone()),
                ..whole()
            },
            _ if self.is_resque_delay() => Record {
                at: Moment::from_score(&self.owner),
                ..whole()
            },
            _ => Record {
                at: Moment::from_score(&item.label),
                ..whole()
            },
        }
    }
}

impl Store {
    /// Visits the keys of a place in order.
    pub(super) fn each_key(&self, place: &Place, reversed: bool, visit: Visitor) -> Result<Flow> {
        match place {
            Place::Schedule if !self.keys.peer().has_retry_set() => {
                self.each_delayed_key(reversed, visit)
            }
            Place::Anywhere => in_order(self.every_place()?, reversed, &mut |place| {
                self.each_key(place, reversed, visit)
            }),
            _ => in_order(self.keys_of(place)?, reversed, visit),
        }
    }

    fn keys_of(&self, place: &Place) -> Result<Vec<JobKey>> {
        let keys = &self.keys;
        let peer = keys.peer();
        let sorted_set = |name| JobKey::new(place, KeyType::SortedSet, name);
        let line =
            |line: Line| JobKey::new(&Place::Limit(line.limit), KeyType::SortedSet, line.key);
        let order =
            |key: &str| JobKey::new(&Place::Order(key.into()), FROM_THE_LEFT, keys.order(key));
        Ok(match place {
            Place::Retry if !peer.has_retry_set() => {
                return Err(Error::invalid(
                    "Resque has no retry set; its retries wait in the schedule",
                ));
            }
            Place::Queue(name) => {
                let front_is_left = peer.front() == Side::Left;
                let list = KeyType::List { front_is_left };
                vec![JobKey::new(place, list, keys.queue(name))]
            }
            Place::Schedule => vec![sorted_set(keys.schedule())],
            Place::Retry => vec![sorted_set(keys.retry())],
            Place::Dead => {
                let failures = peer
                    .failure_list(keys)
                    .map(|list| JobKey::new(place, FROM_THE_LEFT, list));
                [sorted_set(keys.dead())]
                    .into_iter()
                    .chain(failures)
                    .collect()
            }
            Place::Waiting => self.lines()?.into_iter().map(line).collect(),
            Place::Limit(id) => self.lines_of(id)?.into_iter().map(line).collect(),
            Place::Ordered => {
                let filled = self.orders()?.into_iter().filter(|it| it.waiting > 0);
                filled.map(|it| order(&it.key)).collect()
            }
            Place::Order(key) => vec![order(key)],
            Place::Held => {
                let held = |worker: String| {
                    JobKey::new(place, KeyType::Hash, keys.held(&worker)).owned_by(worker)
                };
                self.leases()?.into_keys().map(held).collect()
            }
            Place::Anywhere | Place::Running => Vec::new(),
        })
    }

    /// In the order that jobs travel, so that a job that moves on meanwhile is still met. Those behind
    /// an ordered key's first come last, so that a listing that is pushed again keeps their order.
    pub(super) fn every_place(&self) -> Result<Vec<Place>> {
        let mut places = vec![Place::Schedule];
        if self.keys.peer().has_retry_set() {
            places.push(Place::Retry);
        }
        places.extend(self.queue_places()?);
        places.extend([Place::Held, Place::Waiting, Place::Dead, Place::Ordered]);
        Ok(places)
    }

    pub(crate) fn queue_places(&self) -> Result<Vec<Place>> {
        let queues = self.queues_with(&[])?.into_iter();
        let lists = queues.filter(|queue| !queue.broken);
        Ok(lists.map(|queue| Place::Queue(queue.name)).collect())
    }

    fn each_delayed_key(&self, reversed: bool, visit: Visitor) -> Result<Flow> {
        let place = &Place::Schedule;
        let seconds = JobKey::new(place, KeyType::SortedSet, self.keys.delayed_seconds());
        self.scan(
            &seconds,
            &mut ScanOptions { reversed, skip: 0 },
            &mut |items| {
                for item in items {
                    let second = String::from_utf8_lossy(&item.bytes).into_owned();
                    let list = JobKey::new(place, FROM_THE_LEFT, self.keys.delayed(&second));
                    if visit(&list.owned_by(second))?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                Ok(ControlFlow::Continue(0))
            },
        )
    }
}

fn in_order<T>(
    mut all: Vec<T>,
    reversed: bool,
    visit: &mut dyn FnMut(&T) -> Result<Flow>,
) -> Result<Flow> {
    if reversed {
        all.reverse();
    }
    for one in &all {
        if visit(one)?.is_break() {
            return Ok(Flow::Break(()));
        }
    }
    Ok(Flow::Continue(()))
}
