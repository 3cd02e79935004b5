//! Taking jobs out from behind a key's first.
//!
//! It goes from the back, so that workers who go on meanwhile run no job ahead of one that was
//! killed. They only move the list towards its front, so the walk may repeat a job but skips none.

use std::collections::VecDeque;
use std::time::Duration;

use super::OPERATE;
use crate::capabilities::{self, order};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::Payload;
use crate::store::Store;
use crate::store::inspect::change::{Chosen, choose, count_done, fitting_one_call, report};
use crate::store::inspect::scan::{CHUNK_BYTES, FIRST_CHUNK, next_chunk_size};
use crate::store::inspect::{Item, JobKey, MAX_ITEMS, Plan, Planner};

struct Leaving {
    /// In the list, when it was read.
    index: usize,
    item: Item,
    plan: Plan,
}

impl Store {
    pub(crate) fn change_behind(&self, list: &JobKey, planner: &mut dyn Planner) -> Result<()> {
        let started = self.clock.now();
        let mut end = self.end_of_wanted(list, planner)?;
        let mut count = FIRST_CHUNK;
        let mut leaving = VecDeque::new();
        let mut bytes = 0;
        while end > 0 && planner.room() > 0 {
            let start = end.saturating_sub(count);
            let chunk = self.read_list(&list.name, true, start, end - start)?;
            if chunk.span < end - start {
                count = chunk.span;
                continue;
            }
            for Chosen { index, mut plan } in choose(list, &chunk.items, planner).into_iter().rev()
            {
                let item = chunk.items[index].clone();
                plan.marked = plan.marked.filter(has_another_mark);
                bytes += item.bytes.len();
                let index = start + index;
                leaving.push_back(Leaving { index, item, plan });
            }
            planner.advance(chunk.items.len(), 0);
            (end, count) = (start, next_chunk_size(&chunk.items));
            // Each call costs a pass over part of the list, so it waits until it has enough to do.
            if end == 0 || leaving.len() >= MAX_ITEMS || bytes >= CHUNK_BYTES {
                self.take_out_behind(list, &mut leaving, started, planner)?;
                bytes = 0;
            }
        }
        Ok(())
    }

    /// The index after the last job that the planner has room for.
    fn end_of_wanted(&self, list: &JobKey, planner: &dyn Planner) -> Result<usize> {
        let length = self.call(&[&"LLEN", &list.name])?.integer() as usize;
        let mut room = planner.room();
        let (mut start, mut count) = (0, FIRST_CHUNK);
        while room < length && start < length {
            let chunk = self.read_list(&list.name, true, start, count)?;
            let chosen = choose(list, &chunk.items, planner);
            if let Some(last) = chosen.get(room.saturating_sub(1)) {
                return Ok(start + last.index + 1);
            }
            room -= chosen.len();
            (start, count) = (start + chunk.span, next_chunk_size(&chunk.items));
        }
        Ok(length)
    }

    fn take_out_behind(
        &self,
        list: &JobKey,
        leaving: &mut VecDeque<Leaving>,
        started: Moment,
        planner: &mut dyn Planner,
    ) -> Result<()> {
        while !leaving.is_empty() && planner.room() > 0 {
            let count = fitting_one_call(leaving.iter().map(|it| &it.plan)).min(planner.room());
            let mut moves = self.moves();
            moves.using(&OPERATE).precondition();
            moves.step(&[&"expect_holes", &list.name]).end();
            for Leaving { index, item, plan } in leaving.iter().take(count) {
                // So that the dead set lists them in their order.
                moves.now = started + Duration::from_micros(*index as u64);
                moves.step(&[&"find_behind", &list.name, index, &&item.bytes[..]]);
                moves.deliver(plan).step(&[&"leave_hole", &list.name]);
                moves.release(list, item, plan).end();
            }
            moves.step(&[&"close_holes", &list.name]);
            let mut results = moves.apply_each()?;
            results.remove(0).checked()?;
            results.pop().unwrap_or_default().checked()?;
            report(&results, 0, planner)?;
            leaving.drain(..count_done(&results));
        }
        leaving.clear();
        Ok(())
    }
}

/// A job that is not its key's first leaves without its order having to hear of it.
fn has_another_mark(job: &Payload) -> bool {
    let mut marks = capabilities::ALL.iter().filter_map(|each| each.field());
    marks.any(|mark| mark != order::FIELD && job.has(mark))
}
