//! The keys that make up each place.

use super::scan::{Item, Route};
use super::{Place, Record};
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::Format;
use crate::store::{HeldId, Store};

/// One key that holds jobs.
pub(crate) struct Shelf {
    pub(super) key: String,
    pub(super) shape: Shape,
    pub(super) place: Place,
    /// The worker whose held hash it is, or the second whose list it is in resque-scheduler.
    pub(super) owner: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    List { front_is_left: bool },
    SortedSet,
    Hash,
}

/// Resque appends to all its lists.
const RESQUE_LIST: Shape = Shape::List { front_is_left: true };

/// Takes a shelf, and says whether to go on.
type Visitor<'a> = &'a mut dyn FnMut(&Shelf) -> Result<bool>;

impl Shelf {
    fn new(key: String, shape: Shape, place: Place) -> Self {
        Self { key, shape, place, owner: String::new() }
    }

    pub(super) fn is_resque_delay(&self) -> bool {
        self.place == Place::Schedule && self.shape == RESQUE_LIST
    }

    pub(super) fn record(&self, item: &Item) -> Record {
        let record = |stored| Record::new(self.place.clone(), stored);
        match (&self.place, self.shape) {
            (Place::Queue(_), _) => record(&item.bytes),
            (Place::Dead, RESQUE_LIST) => Record::from_failure(&item.bytes),
            (Place::Schedule, RESQUE_LIST) => {
                Record { at: Moment::from_score(&self.owner), ..record(&item.bytes) }
            }
            (Place::Held, _) => {
                let queue = HeldId::parse(&item.label).map(|id| id.queue.to_string());
                Record { queue, worker: Some(self.owner.clone()), ..record(&item.bytes) }
            }
            (Place::Limit(_), _) => {
                let mut lines = item.bytes.splitn(3, |&byte| byte == b'\n');
                let queue = lines.next().map(|name| String::from_utf8_lossy(name).into_owned());
                Record { queue, ..record(lines.nth(1).unwrap_or_default()) }
            }
            _ => Record { at: Moment::from_score(&item.label), ..record(&item.bytes) },
        }
    }
}

impl Store {
    /// Visits the keys of a place in order. False if the visitor ended it.
    pub(super) fn shelves(&self, place: &Place, reversed: bool, visit: Visitor) -> Result<bool> {
        let (keys, is_resque) = (&self.keys, self.keys.format == Format::Resque);
        let set = |key| Shelf::new(key, Shape::SortedSet, place.clone());
        let limit = |id: &String| Shelf::new(keys.waiting(id), Shape::SortedSet, Place::Limit(id.clone()));
        let held =
            |owner: String| Shelf { key: keys.held(&owner), shape: Shape::Hash, place: Place::Held, owner };
        let mut shelves = match place {
            Place::Anywhere => return self.every_shelf(reversed, visit),
            Place::Schedule if is_resque => return self.delayed_shelves(reversed, visit),
            Place::Retry if is_resque => {
                return Err(Error::invalid("Resque has no retry set; its retries wait in the schedule"));
            }
            Place::Dead if is_resque => {
                vec![set(keys.dead()), Shelf::new(keys.failed(), RESQUE_LIST, Place::Dead)]
            }
            Place::Queue(name) => {
                vec![Shelf::new(keys.queue(name), Shape::List { front_is_left: is_resque }, place.clone())]
            }
            Place::Schedule => vec![set(keys.schedule())],
            Place::Retry => vec![set(keys.retry())],
            Place::Dead => vec![set(keys.dead())],
            Place::Limit(id) => vec![limit(id)],
            Place::Waiting => self.limits()?.iter().map(|status| limit(&status.id)).collect(),
            Place::Held => self.holders()?.into_iter().map(held).collect(),
            Place::Running => Vec::new(),
        };
        if reversed {
            shelves.reverse();
        }
        for shelf in shelves {
            if !visit(&shelf)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn holders(&self) -> Result<Vec<String>> {
        Ok(super::sorted(self.reads().one(&[&"ZRANGE", &self.keys.leases(), &0, &-1])?.into_texts()))
    }

    /// In the order that jobs travel, so that a job that moves on meanwhile is still met.
    fn every_shelf(&self, reversed: bool, visit: Visitor) -> Result<bool> {
        let mut places = vec![Place::Schedule];
        places.extend((self.keys.format == Format::Sidekiq).then_some(Place::Retry));
        let queues = self.queues()?.into_iter().filter(|queue| !queue.broken);
        places.extend(queues.map(|queue| Place::Queue(queue.name)));
        places.extend([Place::Held, Place::Waiting, Place::Dead]);
        if reversed {
            places.reverse();
        }
        places.iter().try_fold(true, |goes_on, place| Ok(goes_on && self.shelves(place, reversed, visit)?))
    }

    pub(super) fn delayed_shelves(&self, reversed: bool, visit: Visitor) -> Result<bool> {
        let seconds = Shelf::new(self.keys.delayed_seconds(), Shape::SortedSet, Place::Schedule);
        self.scan(&seconds, &mut Route { reversed, skip: 0 }, &mut |items| {
            for item in items {
                let owner = String::from_utf8_lossy(&item.bytes).into_owned();
                let key = self.keys.delayed(&owner);
                if !visit(&Shelf { key, shape: RESQUE_LIST, place: Place::Schedule, owner })? {
                    return Ok(None);
                }
            }
            Ok(Some(0))
        })
    }
}
