//! Changing many jobs of a list in linear time.
//!
//! Redis can cut a list cheaply only at its ends. So each call takes a chunk from the front, lets
//! the chosen jobs go, and pushes the others at the back. After one lap they are in their old
//! order, and between any two calls each of them is in the list, where any worker can take it.

use super::change::{Decider, Plans, plans, report};
use super::scan::{FIRST_CHUNK, Item, chunk_size, list_items, list_range};
use super::shelf::Shelf;
use crate::error::Result;
use crate::redis::Reply;
use crate::store::{Moves, Store};

/// Knows when the list has gone round once. Counting is not enough, since workers put jobs back at
/// the front. Nor is waiting for the job that was last, which may have equals, or be taken.
struct Lap {
    left: usize,
    last: Reply,
    has_met_last: bool,
    /// The count ran out before the last job came, and was set to the list's length once more.
    is_overtime: bool,
}

impl Lap {
    /// Cuts a chunk to what belongs to the lap. A call tells only whether its final job was there,
    /// so the last job ends its chunk.
    fn trim(&self, chunk: &mut Vec<Item>) {
        chunk.truncate(self.left);
        if let Some(index) = chunk.iter().rposition(|item| !self.has_met_last && self.is_last(item)) {
            chunk.truncate(index + 1);
        }
    }

    fn is_last(&self, item: &Item) -> bool {
        item.bytes == self.last.bytes()
    }

    fn advance(&mut self, chunk: &[Item], found_its_end: bool, length: usize) {
        self.left -= chunk.len();
        self.has_met_last |= found_its_end && chunk.last().is_some_and(|item| self.is_last(item));
        match (self.has_met_last, self.is_overtime) {
            (true, true) => self.left = 0,
            (false, false) if self.left == 0 => (self.left, self.is_overtime) = (length, true),
            _ => {}
        }
    }
}

impl Store {
    /// The decider has already been told of the first `counted` jobs.
    pub(super) fn rotate(
        &self,
        shelf: &Shelf,
        from_left: bool,
        mut counted: usize,
        decider: &mut dyn Decider,
    ) -> Result<()> {
        let mut look = self.moves();
        look.step(&[&"reply", &"LINDEX", &shelf.key, &list_range(!from_left, 0, 1).0]).end();
        let [last, length, mut front] = look.read_front(shelf, from_left, FIRST_CHUNK).apply()?.into_parts();
        let mut lap = Lap { left: length.integer() as usize, last, has_met_last: false, is_overtime: false };
        let (mut has_carried, mut outcome) = (false, Ok(()));
        loop {
            let mut chunk = list_items(front.checked()?, from_left);
            let count = chunk_size(&chunk);
            lap.trim(&mut chunk);
            // Once a job has been carried, only the rest of the lap restores the order.
            let is_changing = outcome.is_ok() && decider.room() > 0;
            if chunk.is_empty() || !(is_changing || has_carried) {
                return outcome;
            }
            let plans = if is_changing { plans(shelf, &chunk, decider) } else { Plans::new() };
            let mut moves = self.sifting_moves();
            moves.sift(shelf, from_left, &chunk, &plans).read_front(shelf, from_left, count);
            let mut results = moves.apply_each()?.into_iter();
            let lined_up = results.next().unwrap_or_default().checked()?;
            let changes: Vec<_> = results.by_ref().take(plans.len()).collect();
            let changed = report(&changes, chunk.len().saturating_sub(counted), decider);
            let [carried, length, next] = Reply::Array(results.collect()).into_parts();
            carried.checked()?;

            lap.advance(&chunk, lined_up == Reply::Nil, length.integer() as usize);
            has_carried |= changed.as_ref().ok() != Some(&chunk.len());
            (front, counted, outcome) =
                (next, counted.saturating_sub(chunk.len()), outcome.and(changed.map(drop)));
        }
    }
}

impl Moves<'_> {
    /// Two moves: the length, and a chunk. Reading in the same call leaves workers no moment in
    /// which to take jobs uncounted.
    fn read_front(&mut self, shelf: &Shelf, from_left: bool, count: usize) -> &mut Self {
        let (first, last) = list_range(from_left, 0, count);
        self.step(&[&"reply", &"LLEN", &shelf.key]).end();
        self.step(&[&"reply", &"LRANGE", &shelf.key, &first, &last])
    }

    /// A move that lines the chunk up, one for each plan, and one that carries the rest round.
    fn sift(&mut self, shelf: &Shelf, from_left: bool, chunk: &[Item], plans: &Plans) -> &mut Self {
        let payloads: Vec<_> = chunk.iter().map(|item| &item.bytes).collect();
        self.long_step(&[&"line_up", &shelf.key, &if from_left { "left" } else { "right" }], &payloads).end();
        for (index, plan) in plans {
            self.step(&[&"lined_up", &(index + 1)]).deliver(plan).step(&[&"drop", &(index + 1)]);
            self.release(shelf, &chunk[*index], plan).end();
        }
        self.step(&[&"carry_round"]).tidy_shelf(shelf).end()
    }
}
