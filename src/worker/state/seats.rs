//! Which runners have room for which jobs.
//!
//! Each of a runner's processes offers *rows* of seats, and a row takes the jobs of some queues,
//! as a Sidekiq capsule does. A job gets its seat before it claims or starts, so it never waits
//! for its program once it counts as started.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::handler::{Seat, SeatNeed};
use crate::store::Queue;
use crate::worker::held_job::{HeldJob, Unshared};
use crate::worker::queues::matches;

/// How long a process is still kept clear after a job that needs it alone has gone back to its queue.
const KEPT_CLEAR: Duration = Duration::from_secs(1);

/// The queues that a row takes, with their order and weights. With none, it takes them all.
pub(crate) type Section = Arc<[Queue]>;

#[derive(Clone, PartialEq)]
pub(crate) struct Row {
    pub number: u32,
    pub section: Section,
    pub seats: usize,
}

struct Process {
    id: u32,
    runner: u32,
    rows: Vec<Row>,
    /// The row of each seat that is taken.
    taken: Vec<u32>,
    is_taken_alone: bool,
    /// It takes no other job until then, so that one can have it alone.
    kept_clear_until: Option<Instant>,
}

#[derive(Default)]
pub(in crate::worker) struct Seats {
    processes: Vec<Process>,
    /// The runner for whose free seats alone the worker fetches.
    pub(super) leader: Option<u32>,
    /// The leader's sections, in the order of their turns to be fetched for.
    sections: Vec<Section>,
}

impl Seats {
    /// Replaces a process's rows. Its jobs keep the seats that they have.
    #[cfg(any(test, all(feature = "process", feature = "cli-work")))]
    pub(super) fn offer(&mut self, runner: u32, id: u32, rows: Vec<Row>) {
        match self.find(id) {
            Some(process) => process.rows = rows,
            None => self.processes.push(Process {
                id,
                runner,
                rows,
                taken: Vec::new(),
                is_taken_alone: false,
                kept_clear_until: None,
            }),
        }
        self.processes
            .retain(|process| !process.rows.is_empty() || !process.taken.is_empty());
        self.list_sections();
    }

    /// Equal sections come to share one allocation, so that they compare at once.
    #[cfg(any(test, all(feature = "process", feature = "cli-work")))]
    fn list_sections(&mut self) {
        let leads = |process: &&mut Process| Some(process.runner) == self.leader;
        let rows = self.processes.iter_mut().filter(leads);
        for row in rows.flat_map(|process| &mut process.rows) {
            match self.sections.iter().find(|known| **known == row.section) {
                Some(known) => row.section = known.clone(),
                None => self.sections.push(row.section.clone()),
            }
        }
        let rows = || self.processes.iter().flat_map(|process| &process.rows);
        self.sections
            .retain(|section| rows().any(|row| Arc::ptr_eq(&row.section, section)));
    }

    /// Whether the job has all that it needs of a runner, or could have it now.
    pub(super) fn has_room_for(&self, job: &HeldJob) -> bool {
        job.lacks_seat()
            .is_none_or(|need| self.free_seat(need, &job.id.queue).is_some())
    }

    /// Gives the job a seat, if it lacks one and one is free.
    pub(super) fn seat(&mut self, job: &mut Unshared) {
        if let Some(need) = job.lacks_seat() {
            job.seat = self.free_seat(need, &job.id.queue);
            self.take(job);
        }
    }

    /// Counts the job's seat, if it has one, as taken.
    pub(super) fn take(&mut self, job: &HeldJob) {
        if let (Some(seat), Some(need)) = (job.seat, job.seat_need)
            && let Some(process) = self.find(seat.process)
        {
            process.taken.push(seat.row);
            process.is_taken_alone |= need.is_alone;
            process.kept_clear_until.take_if(|_| need.is_alone);
        }
    }

    pub(super) fn free(&mut self, seat: Option<Seat>) {
        if let Some(seat) = seat
            && let Some(process) = self.find(seat.process)
            && let Some(index) = process.taken.iter().position(|row| *row == seat.row)
        {
            process.taken.swap_remove(index);
            process.is_taken_alone &= !process.taken.is_empty();
        }
    }

    /// Begins to empty a process, if the job needs one to itself.
    pub(super) fn expect(&mut self, job: &HeldJob) {
        let Some(need) = job.lacks_seat().filter(|need| need.is_alone) else {
            return;
        };
        let could_run_it = |process: &&mut Process| {
            let mut rows = process.rows.iter();
            process.runner == need.runner && rows.any(|row| covers(&row.section, &job.id.queue))
        };
        let candidates = self.processes.iter_mut().filter(could_run_it);
        let soonest = |it: &&mut Process| (it.kept_clear_until.is_none(), it.taken.len());
        if let Some(process) = candidates.min_by_key(soonest) {
            process.kept_clear_until = Some(job.start_by + KEPT_CLEAR);
        }
    }

    pub(super) fn reopen_if_due(&mut self, now: Instant) {
        for process in &mut self.processes {
            process.kept_clear_until.take_if(|time| *time <= now);
        }
    }

    /// `None` if the worker fetches for its threads, whatever seats there are.
    pub(super) fn sections(&self) -> Option<&[Section]> {
        let is_led = cfg!(any(test, all(feature = "process", feature = "cli-work")))
            && self.leader.is_some();
        is_led.then_some(&self.sections)
    }

    pub(super) fn had_its_turn(&mut self, section: usize) {
        self.sections[section..].rotate_left(1);
    }

    /// How many seats a section has, and how many of them are free.
    pub(super) fn count(&self, section: &Section) -> (usize, usize) {
        let (mut all, mut free) = (0, 0);
        for process in self.processes.iter().filter(|it| !it.is_taken_alone) {
            for row in &process.rows {
                if Arc::ptr_eq(&row.section, section) {
                    all += row.seats;
                    free += process.free_in(row);
                }
            }
        }
        (all, free)
    }

    /// It is in the least busy process.
    fn free_seat(&self, need: SeatNeed, queue: &str) -> Option<Seat> {
        let is_open = |process: &&Process| match need.is_alone {
            true => process.taken.is_empty(),
            false => !process.is_taken_alone && process.kept_clear_until.is_none(),
        };
        let own = self.processes.iter().filter(|it| it.runner == need.runner);
        let seats = own.filter(is_open).filter_map(|process| {
            let fits = |row: &&Row| process.free_in(row) > 0 && covers(&row.section, queue);
            Some((process, process.rows.iter().find(fits)?))
        });
        let (process, row) = seats.min_by_key(|(process, _)| process.taken.len())?;
        Some(Seat {
            process: process.id,
            row: row.number,
        })
    }

    fn find(&mut self, id: u32) -> Option<&mut Process> {
        self.processes.iter_mut().find(|process| process.id == id)
    }
}

impl Process {
    fn free_in(&self, row: &Row) -> usize {
        let taken = self.taken.iter().filter(|taken| **taken == row.number);
        row.seats.saturating_sub(taken.count())
    }
}

pub(super) fn covers(section: &[Queue], queue: &str) -> bool {
    let is_named = |given: &Queue| *given.name == *queue || matches(&given.name, queue);
    section.is_empty() || section.iter().any(is_named)
}
