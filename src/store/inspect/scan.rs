//! Reading a key in chunks while others change it.
//!
//! Indexes shift as jobs come and go, so each chunk starts with the last item of the one before.
//! If that item is not there, the scan steps back until it finds it.

use super::shelf::{Shape, Shelf};
use super::{Place, Record};
use crate::error::Result;
use crate::redis::Reply;
use crate::store::Store;

/// Sizes are unknown before the first read, so it is small.
pub(super) const FIRST_CHUNK: usize = 4;
const CHUNK_ITEMS: usize = 500;
const CHUNK_BYTES: usize = 256 * 1024;

#[derive(Clone)]
pub(super) struct Item {
    pub bytes: Vec<u8>,
    /// Its score in a sorted set, or its field in a hash.
    pub label: String,
}

/// How to go through a place.
#[derive(Default)]
pub(crate) struct Route {
    pub reversed: bool,
    /// Items still to pass over, unread.
    pub skip: usize,
}

/// Takes new items, and says how many of them it removed, or `None` to end the scan.
type Visitor<'a> = &'a mut dyn FnMut(&[Item]) -> Result<Option<usize>>;

impl Store {
    /// Shows the visitor each job until it returns false.
    pub(crate) fn records(
        &self,
        place: &Place,
        mut route: Route,
        visit: &mut dyn FnMut(Record) -> bool,
    ) -> Result<()> {
        if *place == Place::Running {
            let mut running: Vec<_> = self.processes()?.into_iter().flat_map(|it| it.running).collect();
            if route.reversed {
                running.reverse();
            }
            running.into_iter().skip(route.skip).all(visit);
            return Ok(());
        }
        let mut show = |shelf: &Shelf, items: &[Item]| items.iter().all(|item| visit(shelf.record(item)));
        let reversed = route.reversed;
        let mut read =
            |shelf: &Shelf| self.scan(shelf, &mut route, &mut |items| Ok(show(shelf, items).then_some(0)));
        self.shelves(place, reversed, &mut read).map(drop)
    }

    /// It ends with what was last at the start, however fast others add. False if the visitor
    /// ended it.
    pub(super) fn scan(&self, shelf: &Shelf, route: &mut Route, visit: Visitor) -> Result<bool> {
        let length = self.length(shelf)?;
        let mut start = route.skip.min(length);
        route.skip -= start;
        if start == length {
            return Ok(true);
        }
        if shelf.shape == Shape::Hash {
            let fields = self.call(&[&"HGETALL", &shelf.key])?.into_pairs().skip(start);
            let items: Vec<_> = fields.map(|(field, payload)| Item::new(payload, &field)).collect();
            return Ok(visit(&items)?.is_some());
        }
        let (is_set, reversed) = (shelf.shape == Shape::SortedSet, route.reversed);
        let end = if is_set { self.read(shelf, !reversed, 0, 1)?.pop() } else { None };
        let (mut left, mut count, mut anchor) = (length - start, FIRST_CHUNK, None::<Item>);
        while is_set || left > 0 {
            let chunk = self.read(shelf, reversed, start, count)?;
            let seen = match &anchor {
                None => 0,
                Some(anchor) if is_set => chunk.partition_point(|item| item.is_by(anchor, reversed)),
                Some(anchor) => {
                    chunk.iter().position(|item| item.bytes == anchor.bytes).map_or(0, |at| at + 1)
                }
            };
            if seen == 0 && anchor.is_some() && start > 0 {
                start = start.saturating_sub(count / 2);
                count = count.max(chunk_size(&chunk));
                continue;
            }
            let wanted = match &end {
                Some(end) => chunk.partition_point(|item| item.is_by(end, reversed)),
                None => chunk.len().min(seen + left),
            };
            let fresh = chunk.get(seen..wanted).unwrap_or_default();
            let Some(removed) = visit(fresh)? else { return Ok(false) };
            if wanted < count {
                break;
            }
            (start, left) = ((start + count - 1).saturating_sub(removed), left.saturating_sub(fresh.len()));
            (anchor, count) = (fresh.last().cloned().or(anchor), chunk_size(&chunk));
        }
        Ok(true)
    }

    pub(super) fn length(&self, shelf: &Shelf) -> Result<usize> {
        let command = match shelf.shape {
            Shape::List { .. } => "LLEN",
            Shape::SortedSet => "ZCARD",
            Shape::Hash => "HLEN",
        };
        let length = self.call(&[&command, &shelf.key]);
        Ok(length.map_err(|error| error.within(&format_args!("cannot read {}", shelf.key)))?.integer()
            as usize)
    }

    pub(super) fn read(
        &self,
        shelf: &Shelf,
        reversed: bool,
        start: usize,
        count: usize,
    ) -> Result<Vec<Item>> {
        let Shape::List { front_is_left } = shelf.shape else {
            let command = if reversed { "ZREVRANGE" } else { "ZRANGE" };
            let members = self.call(&[&command, &shelf.key, &start, &(start + count - 1), &"WITHSCORES"])?;
            return Ok(members.into_pairs().map(|(member, score)| Item::new(member, &score)).collect());
        };
        let from_left = front_is_left != reversed;
        let (first, last) = list_range(from_left, start, count);
        Ok(list_items(self.call(&[&"LRANGE", &shelf.key, &first, &last])?, from_left))
    }
}

impl Item {
    fn new(bytes: Reply, label: &Reply) -> Self {
        Self { bytes: bytes.into_bytes(), label: label.text().to_owned() }
    }

    /// Whether a scan of a sorted set has met this by the time it has met `other`.
    fn is_by(&self, other: &Self, reversed: bool) -> bool {
        let [own, others] = [self, other].map(|item| (item.label.parse().unwrap_or(0.0f64), &item.bytes));
        if reversed { own >= others } else { own <= others }
    }
}

/// How many items to read after these.
pub(super) fn chunk_size(last: &[Item]) -> usize {
    let bytes: usize = last.iter().map(|item| item.bytes.len()).sum();
    (CHUNK_BYTES * last.len() / bytes.max(1)).min(last.len() * 4).clamp(2, CHUNK_ITEMS)
}

/// `LRANGE`'s indexes for items counted from one end.
pub(super) fn list_range(from_left: bool, start: usize, count: usize) -> (i64, i64) {
    let (first, last) = (start as i64, (start + count) as i64 - 1);
    if from_left { (first, last) } else { (-1 - last, -1 - first) }
}

pub(super) fn list_items(range: Reply, from_left: bool) -> Vec<Item> {
    let mut items: Vec<_> = range.into_items().map(|bytes| Item::new(bytes, &Reply::Nil)).collect();
    if !from_left {
        items.reverse();
    }
    items
}
