//! Reading a key in chunks while others change it.
//!
//! Indexes shift as jobs come and go, so each chunk starts with the last item of the one before,
//! its anchor. If the anchor is not there, the scan finds it again before it goes on.

use std::cmp::Ordering;
use std::mem;
use std::ops::{ControlFlow, Range};

use super::bounded::{Chunk, Item, MAX_ITEMS};
use super::job_key::{JobKey, KeyType};
use super::{Flow, Place, Record};
use crate::error::Result;
use crate::redis::Reply;
use crate::store::Store;
use crate::util::sort;

/// Most scans want only the first few jobs, so chunks start small.
pub(crate) const FIRST_CHUNK: usize = 4;
pub(crate) const CHUNK_BYTES: usize = 256 * 1024;
/// Redis can search twice this far into a list in a few milliseconds.
pub(super) const SEARCH_DEPTH: usize = 100_000;

#[derive(Default)]
pub(crate) struct ScanOptions {
    pub reversed: bool,
    /// Items still to pass over, unread.
    pub skip: usize,
}

/// Takes new items, and either ends the scan or says how many of them it removed.
type Visitor<'a> = &'a mut dyn FnMut(&[Item]) -> Result<ControlFlow<(), usize>>;

impl Store {
    /// Shows the visitor each job until it returns false.
    pub(crate) fn records(
        &self,
        place: &Place,
        options: ScanOptions,
        visit: &mut dyn FnMut(Record) -> bool,
    ) -> Result<()> {
        if *place == Place::Running {
            let mut running = self.running()?;
            if options.reversed {
                running.reverse();
            }
            running.into_iter().skip(options.skip).all(visit);
            return Ok(());
        }
        self.each_item(std::slice::from_ref(place), options, &mut |key, item| {
            Ok(visit(key.record(item)))
        })
    }

    /// Shows the visitor each job of these places as it is stored, until it returns false.
    pub(crate) fn each_item(
        &self,
        places: &[Place],
        mut options: ScanOptions,
        visit: &mut dyn FnMut(&JobKey, &Item) -> Result<bool>,
    ) -> Result<()> {
        let reversed = options.reversed;
        let mut read = |key: &JobKey| {
            self.scan(key, &mut options, &mut |items| {
                for item in items {
                    if !visit(key, item)? {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                Ok(ControlFlow::Continue(0))
            })
        };
        for place in places {
            if self.each_key(place, reversed, &mut read)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// How many jobs a place has, without reading them.
    pub(crate) fn count(&self, place: &Place) -> Result<usize> {
        if *place == Place::Running {
            return Ok(self.running()?.len());
        }
        let mut reads = self.reads();
        let mut total = 0;
        let mut add = |key: &JobKey| {
            reads.add(&[&key.kind.length_command(), &key.name]);
            if reads.is_full() {
                total += reads.send()?.sum();
            }
            Ok(Flow::Continue(()))
        };
        self.each_key(place, false, &mut add).map(drop)?;
        Ok((total + reads.send()?.sum()) as usize)
    }

    /// It comes to an end however fast others add.
    pub(super) fn scan(
        &self,
        key: &JobKey,
        options: &mut ScanOptions,
        visit: Visitor,
    ) -> Result<Flow> {
        let length = self
            .call(&[&key.kind.length_command(), &key.name])
            .map_err(|error| error.within(&format_args!("cannot read {}", key.name)))?
            .integer() as usize;
        let start = options.skip.min(length);
        options.skip -= start;
        match key.kind {
            _ if start == length => Ok(Flow::Continue(())),
            KeyType::List { front_is_left } => {
                let range = start..length;
                self.scan_list(&key.name, front_is_left, options.reversed, range, visit)
            }
            KeyType::SortedSet => self.scan_sorted_set(&key.name, options.reversed, start, visit),
            KeyType::Hash => self.scan_held(&key.name, options.reversed, start, visit),
        }
    }

    /// In the order that the worker took them, which is that of the numbers that start the fields.
    fn scan_held(&self, key: &str, reversed: bool, start: usize, visit: Visitor) -> Result<Flow> {
        let mut fields = self.call(&[&"HKEYS", &key])?.into_texts();
        sort::by_key(&mut fields, |field| {
            field.split(':').next()?.parse::<u64>().ok()
        });
        if reversed {
            fields.reverse();
        }
        let mut rest = fields.get(start..).unwrap_or_default();
        while !rest.is_empty() {
            let chunk = self.read_hash(key, rest)?;
            if visit(&chunk.items)?.is_break() {
                return Ok(Flow::Break(()));
            }
            rest = &rest[chunk.span..];
        }
        Ok(Flow::Continue(()))
    }

    fn scan_sorted_set(
        &self,
        key: &str,
        reversed: bool,
        mut start: usize,
        visit: Visitor,
    ) -> Result<Flow> {
        let Some(end) = self.read_sorted_set(key, !reversed, 0, 1)?.items.pop() else {
            return Ok(Flow::Continue(()));
        };
        let mut count = FIRST_CHUNK;
        let mut anchor = None::<Item>;
        loop {
            let Chunk { items, span } = self.read_sorted_set(key, reversed, start, count)?;
            let up_to = |last: &Item| {
                items.partition_point(|item| {
                    let order = set_order(item, last);
                    if reversed {
                        order.is_ge()
                    } else {
                        order.is_le()
                    }
                })
            };
            let seen = anchor.as_ref().map(up_to);
            if seen == Some(0) && start > 0 {
                start = start.saturating_sub(count / 2);
                continue;
            }
            let wanted = up_to(&end);
            let fresh = items.get(seen.unwrap_or(0)..wanted).unwrap_or_default();
            let ControlFlow::Continue(removed) = visit(fresh)? else {
                return Ok(Flow::Break(()));
            };
            if wanted < span {
                return Ok(Flow::Continue(()));
            }
            start = (start + span - 1).saturating_sub(removed);
            anchor = fresh.last().cloned().or(anchor);
            count = next_chunk_size(&items);
        }
    }

    fn scan_list(
        &self,
        key: &str,
        front_is_left: bool,
        reversed: bool,
        range: Range<usize>,
        visit: Visitor,
    ) -> Result<Flow> {
        let from_left = front_is_left != reversed;
        let mut start = range.start;
        let mut left = range.len();
        let mut may_repeat = range.end;
        let mut count = FIRST_CHUNK;
        let mut anchor = None::<Item>;
        let mut misses = 0;
        // Among large jobs, a chunk that starts before the anchor might never reach it.
        let mut is_among_large_jobs = false;
        while left > 0 {
            let Chunk { mut items, span } = self.read_list(key, from_left, start, count)?;
            is_among_large_jobs |= span < count;
            let mut seen = 0;
            if let Some(Item { bytes, .. }) = &anchor {
                let Some(index) = items.iter().position(|item| item.bytes == *bytes) else {
                    // Mostly workers have moved it a little forward. If not, Redis looks for it.
                    misses += 1;
                    let margin = count / 2;
                    count = count.max(next_chunk_size(&items));
                    if misses % 2 == 1 || start >= SEARCH_DEPTH {
                        start = start.saturating_sub(margin);
                        continue;
                    }
                    match self.search(key, from_left, bytes)? {
                        Some(index) if is_among_large_jobs => start = index,
                        Some(index) => start = index.saturating_sub(margin),
                        // Workers have taken it, and with it all that was still to come.
                        None if reversed => break,
                        // The scan starts over, and if the item was deleted it meets old ones first.
                        None => {
                            left = left.max(mem::take(&mut may_repeat));
                            start = 0;
                            anchor = None;
                        }
                    }
                    continue;
                };
                seen = index + 1;
            }
            let fresh = &items[seen..items.len().min(seen + left)];
            if visit(fresh)?.is_break() {
                return Ok(Flow::Break(()));
            }
            if items.len() < span {
                break;
            }
            left -= fresh.len();
            start += span - 1;
            misses = 0;
            is_among_large_jobs = false;
            count = next_chunk_size(&items);
            anchor = items.pop();
        }
        Ok(Flow::Continue(()))
    }

    /// An item's distance from one end of a list.
    fn search(&self, key: &str, from_left: bool, bytes: &[u8]) -> Result<Option<usize>> {
        let rank = if from_left { 1 } else { -1 };
        let depth = 2 * SEARCH_DEPTH;
        let mut reads = self.reads();
        reads.add(&[&"LPOS", &key, &bytes, &"RANK", &rank, &"MAXLEN", &depth]);
        reads.add(&[&"LLEN", &key]);
        let mut replies = reads.send()?;
        let Reply::Integer(index) = replies.next() else {
            return Ok(None);
        };
        let from_right = (replies.next().integer() - 1 - index).max(0);
        Ok(Some(if from_left { index } else { from_right } as usize))
    }
}

/// As Redis orders a sorted set: by score, and then by bytes.
fn set_order(a: &Item, b: &Item) -> Ordering {
    let score = |item: &Item| item.label.parse::<f64>().unwrap_or_default();
    let by_score = score(a).partial_cmp(&score(b)).unwrap_or(Ordering::Equal);
    by_score.then_with(|| a.bytes.cmp(&b.bytes))
}

/// How many items to read after these.
pub(crate) fn next_chunk_size(last: &[Item]) -> usize {
    let bytes: usize = last.iter().map(|item| item.bytes.len()).sum();
    (CHUNK_BYTES * last.len() / bytes.max(1))
        .min(last.len() * 4)
        .clamp(2, MAX_ITEMS)
}
