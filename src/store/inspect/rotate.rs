//! Changing many jobs of a list in linear time.
//!
//! Redis can cut a list cheaply only at its ends. So each call takes a chunk from the front, lets
//! the chosen jobs go, and pushes the others at the back. After one lap they are in their old
//! order, and between any two calls each of them is in the list, where any worker can take it.

use super::bounded::{Item, list_range};
use super::change::{Chosen, Planner, choose, fitting_one_call, report};
use super::job_key::JobKey;
use super::scan::{FIRST_CHUNK, next_chunk_size};
use crate::error::{Error, Result};
use crate::redis::Reply;
use crate::store::{Moves, Part, Store, lua};

static ROTATE: Part = Part {
    needs: &[],
    source: lua!("rotate.lua"),
};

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
    /// Cuts a chunk to what belongs to the lap. The landmark was job number `count` when the last
    /// call ended, so it shows how many jobs workers have taken since.
    fn trim(&mut self, chunk: &mut Vec<Item>, landmark: &Reply, count: usize) {
        let index = chunk
            .iter()
            .rposition(|item| *landmark != Reply::Nil && item.bytes == landmark.bytes());
        let taken = index.map_or(0, |index| count - 1 - index);
        self.left -= taken.min(self.left.saturating_sub(1));
        chunk.truncate(self.left);
        // A call tells only whether its final job was there, so the last job ends its chunk.
        if let Some(index) = chunk
            .iter()
            .rposition(|item| !self.has_met_last && self.is_last(item))
        {
            chunk.truncate(index + 1);
        }
    }

    fn is_last(&self, item: &Item) -> bool {
        item.bytes == self.last.bytes()
    }

    fn advance(&mut self, chunk: &[Item], found_its_end: bool, length: usize) {
        self.left -= chunk.len();
        self.has_met_last |= found_its_end && chunk.last().is_some_and(|item| self.is_last(item));
        if self.has_met_last && self.is_overtime {
            self.left = 0;
        } else if !self.has_met_last && !self.is_overtime && self.left == 0 {
            self.left = length;
            self.is_overtime = true;
        }
    }
}

impl Store {
    /// Moves that can use the steps of `rotate.lua`.
    pub(crate) fn list_moves(&self) -> Moves<'_> {
        let mut moves = self.moves();
        moves.using(&ROTATE);
        moves
    }

    /// The planner has already been told of the first `counted` jobs.
    pub(super) fn rotate(
        &self,
        key: &JobKey,
        from_left: bool,
        mut counted: usize,
        planner: &mut dyn Planner,
    ) -> Result<()> {
        let mut look = self.moves();
        look.look_ahead(key, !from_left, 1);
        let [length, last] = look.apply()?.into_parts();
        let mut lap = Lap {
            left: length.integer() as usize,
            last,
            has_met_last: false,
            is_overtime: false,
        };
        let mut count = FIRST_CHUNK;
        let mut landmark = Reply::Nil;
        let mut has_carried = false;
        let mut outcome = Ok(());
        loop {
            let mut chunk = self.read_list(&key.name, from_left, 0, count)?.items;
            lap.trim(&mut chunk, &landmark, count);
            // Once a job has been carried, only the rest of the lap restores the order.
            let is_changing = outcome.is_ok() && planner.room() > 0;
            if chunk.is_empty() || !(is_changing || has_carried) {
                return outcome;
            }
            let mut chosen = if is_changing {
                choose(key, &chunk, planner)
            } else {
                Vec::new()
            };
            let fitting = fitting_one_call(chosen.iter().map(|it| &it.plan));
            if let Some(first_too_many) = chosen.split_off(fitting).first() {
                chunk.truncate(first_too_many.index);
            }
            count = next_chunk_size(&chunk);
            let mut moves = self.list_moves();
            moves.rotate_chunk(key, from_left, &chunk, &chosen);
            moves.look_ahead(key, from_left, count);
            let mut results = moves.apply_each()?;
            landmark = results.pop().unwrap_or_default();
            let [lined_up, changes @ .., carried, length] = &results[..] else {
                return Err(Error::cannot(
                    "change the list",
                    &"Redis's reply is too short",
                ));
            };
            let changed = report(changes, chunk.len().saturating_sub(counted), planner);
            carried.clone().checked()?;

            let found_its_end = lined_up.clone().checked()? == Reply::Nil;
            lap.advance(&chunk, found_its_end, length.integer() as usize);
            has_carried |= changed.as_ref().ok() != Some(&chunk.len());
            counted = counted.saturating_sub(chunk.len());
            outcome = outcome.and(changed.map(drop));
        }
    }
}

impl Moves<'_> {
    /// Two moves: the list's length, and the job that ends the next `count` from one end.
    fn look_ahead(&mut self, key: &JobKey, from_left: bool, count: usize) -> &mut Self {
        let (index, _) = list_range(from_left, count - 1, 1);
        self.reply_to(&[&"LLEN", &key.name])
            .reply_to(&[&"LINDEX", &key.name, &index])
    }

    /// A move that lines the chunk up, one for each chosen job, and one that carries the rest round.
    fn rotate_chunk(
        &mut self,
        key: &JobKey,
        from_left: bool,
        chunk: &[Item],
        chosen: &[Chosen],
    ) -> &mut Self {
        // Lua hashes every byte that it is given. Where jids keep payloads distinct, the final one
        // shows where the chunk ends, and the others need be named only if they are to change.
        let Some((last, others)) = chunk.split_last() else {
            return self;
        };
        let is_distinct =
            self.keys.peer().has_jids() && others.iter().all(|it| it.bytes != last.bytes);
        let mut named = Vec::new();
        let mut numbers = Vec::new();
        let mut to_come = chosen.iter().peekable();
        for (index, item) in chunk.iter().enumerate() {
            let is_chosen = to_come.next_if(|chosen| chosen.index == index).is_some();
            if is_chosen || !is_distinct || index == others.len() {
                named.push(&item.bytes[..]);
            }
            if is_chosen {
                numbers.push(named.len());
            }
        }
        let side = if from_left { "left" } else { "right" };
        self.long_step(&[&"line_up", &key.name, &side, &chunk.len()], &named)
            .end();
        for (Chosen { index, plan }, number) in chosen.iter().zip(numbers) {
            self.step(&[&"lined_up", &number]).deliver(plan);
            self.step(&[&"drop", &number]);
            self.release(key, &chunk[*index], plan).end();
        }
        self.step(&[&"carry_round"]).forget_empty_second(key).end()
    }
}
