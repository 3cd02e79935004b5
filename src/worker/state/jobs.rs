//! Where each held job stands, up to the end of its run.
//!
//! ```text
//! from a queue ─► ready ─────────────────────────────────────────► running
//!                   └─► to claim ─► claiming, with a sync ─► granted ─┘
//!                          ▲                                    ▲
//! handed its slots ────────┴─ if its start must be recorded     │
//!        └──────────────────────────────────────────────────────┘
//! ```
//!
//! A job that must claim is given a thread first, so that it can start as soon as it has its slots.
//! A runner's job gets its seat along with its thread, and others pass it while none is free.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use super::demand::Supply;
use super::seats::{Seats, Section, covers};
use crate::handler::Seat;
use crate::store::{HeldId, MAX_BYTES};
use crate::worker::held_job::{HeldJob, Unshared};

/// The most claims that one sync makes, and the most jobs that it gets slots for.
pub(super) const MAX_CLAIMS: usize = 128;

#[derive(Clone)]
pub(in crate::worker) struct Running {
    pub job: Arc<HeldJob>,
    pub since: Instant,
}

/// The jobs that one sync claims for.
#[derive(Default)]
pub(in crate::worker) struct Claims {
    pub jobs: Vec<Unshared>,
    /// How many jobs Redis may give slots to, whether these or waiting ones.
    pub starts: usize,
    /// The threads reserved for that, and for jobs that only have their start recorded.
    threads: usize,
    /// Those among them that no job of its own has.
    idle_threads: usize,
    seats: Vec<Seat>,
}

pub(in crate::worker) struct Jobs {
    ready: VecDeque<Unshared>,
    ready_bytes: usize,
    to_claim: VecDeque<Unshared>,
    /// Threads reserved by syncs under way.
    reserved_threads: usize,
    reserved_idle_threads: usize,
    granted: VecDeque<Unshared>,
    /// By processor.
    running: Vec<Option<Running>>,
    busy: usize,
    /// How many jobs may run at once.
    allowed: usize,
    seats: Seats,
}

impl Jobs {
    pub(super) fn new(threads: usize) -> Self {
        Self {
            ready: VecDeque::new(),
            ready_bytes: 0,
            to_claim: VecDeque::new(),
            reserved_threads: 0,
            reserved_idle_threads: 0,
            granted: VecDeque::new(),
            running: vec![None; threads],
            busy: 0,
            allowed: threads,
            seats: Seats::default(),
        }
    }

    pub(super) fn allow(&mut self, threads: usize) {
        self.allowed = threads;
        self.give_threads_to_claims();
    }

    #[cfg(any(test, all(feature = "process", feature = "cli-work")))]
    pub(in crate::worker) fn offer_seats(
        &mut self,
        runner: u32,
        process: u32,
        rows: Vec<super::seats::Row>,
    ) {
        self.seats.offer(runner, process, rows);
        self.give_threads_to_claims();
    }

    #[cfg(all(feature = "process", feature = "cli-work"))]
    pub(in crate::worker) fn fetch_for(&mut self, runner: u32) {
        self.seats.leader = Some(runner);
    }

    pub(super) fn reopen_seats_if_due(&mut self, now: Instant) {
        self.seats.reopen_if_due(now);
    }

    pub(super) fn sections(&self) -> Option<&[Section]> {
        self.seats.sections()
    }

    pub(super) fn had_its_turn(&mut self, section: usize) {
        self.seats.had_its_turn(section);
    }

    pub(super) fn add_ready(&mut self, job: Unshared) {
        self.seats.expect(&job);
        self.ready_bytes += job.bytes();
        self.ready.push_back(job);
    }

    /// A job that was handed its slots may still need its start recorded.
    pub(super) fn add_granted(&mut self, job: Unshared) {
        self.seats.expect(&job);
        self.seats.take(&job);
        match job.claim {
            Some(_) if job.lacks_seat().is_none() => self.to_claim.push_back(job),
            _ => self.granted.push_back(job),
        }
    }

    /// Takes the jobs that have a thread. Up to `lookahead` more, which are expected to find no
    /// room, go along without one.
    pub(super) fn take_claims(&mut self, most: usize, lookahead: usize) -> Claims {
        let mut claims = Claims::default();
        let mut bytes = 0;
        while claims.jobs.len() < most.min(MAX_CLAIMS) && bytes < MAX_BYTES {
            let looks_ahead = claims.threads > 0 && claims.jobs.len() < claims.threads + lookahead;
            if let Some(job) = self.to_claim.pop_front() {
                claims.threads += 1;
                claims.starts += usize::from(job.needs_slots());
                claims.seats.extend(job.seat);
                claims.jobs.push(job);
            } else if looks_ahead && self.ready.front().is_some_and(|job| job.needs_slots()) {
                claims.jobs.extend(self.take_ready(0));
            } else {
                break;
            }
            bytes += claims.jobs.last().map_or(0, |job| job.bytes());
        }
        self.reserved_threads += claims.threads;
        claims
    }

    /// Offers the threads that have nothing to do to jobs that wait in Redis.
    pub(super) fn reserve_idle_threads(&mut self, claims: &mut Claims, supply: Supply) {
        let idle = supply
            .free_threads
            .saturating_sub(supply.ready)
            .min(MAX_CLAIMS - claims.starts);
        claims.starts += idle;
        claims.threads += idle;
        claims.idle_threads += idle;
        self.reserved_threads += idle;
        self.reserved_idle_threads += idle;
    }

    pub(super) fn claims_returned(&mut self, claims: &Claims) {
        self.reserved_threads -= claims.threads;
        self.reserved_idle_threads -= claims.idle_threads;
        for seat in &claims.seats {
            self.seats.free(Some(*seat));
        }
        self.give_threads_to_claims();
    }

    pub(super) fn start(&mut self, processor: usize, now: Instant) -> Option<Arc<HeldJob>> {
        let mut job = match self.next_granted() {
            Some(index) => self.granted.remove(index)?,
            None => self.take_ready(self.next_ready()?)?,
        };
        self.seats.seat(&mut job);
        let job = job.start();
        self.running[processor] = Some(Running {
            job: job.clone(),
            since: now,
        });
        self.busy += 1;
        self.give_threads_to_claims();
        Some(job)
    }

    pub(super) fn finish(&mut self, processor: usize) -> Option<Running> {
        let running = self.running[processor].take()?;
        self.busy -= 1;
        self.seats.free(running.job.seat);
        self.give_threads_to_claims();
        Some(running)
    }

    /// Takes out jobs that have not started, in the order in which they would have.
    pub(super) fn withdraw(&mut self, unwanted: &dyn Fn(&HeldJob) -> bool) -> Vec<Unshared> {
        let mut withdrawn = Vec::new();
        for stage in [&mut self.granted, &mut self.to_claim, &mut self.ready] {
            for job in mem::take(stage) {
                if unwanted(&job) {
                    self.seats.free(job.seat);
                    withdrawn.push(job);
                } else {
                    stage.push_back(job);
                }
            }
        }
        self.ready_bytes = self.ready.iter().map(|job| job.bytes()).sum();
        self.give_threads_to_claims();
        withdrawn
    }

    /// Takes out all granted jobs if the first is stale, and likewise all ready ones.
    pub(super) fn withdraw_stale(&mut self, now: Instant) -> Vec<Unshared> {
        let mut withdrawn = Vec::new();
        for stage in [&mut self.granted, &mut self.ready] {
            if stage.front().is_some_and(|job| job.start_by < now) {
                withdrawn.extend(stage.drain(..));
            }
        }
        for job in &withdrawn {
            self.seats.free(job.seat);
        }
        self.ready_bytes = self.ready.iter().map(|job| job.bytes()).sum();
        self.give_threads_to_claims();
        withdrawn
    }

    /// Whether the job's runner is full, and the worker would fetch the job for a free thread all the same.
    pub(super) fn is_fetched_in_vain(&self, job: &HeldJob) -> bool {
        self.sections().is_none() && !self.seats.has_room_for(job)
    }

    pub(in crate::worker) fn can_start(&self) -> bool {
        self.has_granted() || self.next_ready().is_some()
    }

    pub(super) fn has_granted(&self) -> bool {
        self.next_granted().is_some()
    }

    pub(super) fn has_claims_to_make(&self) -> bool {
        !self.to_claim.is_empty()
    }

    pub(super) fn is_claiming(&self) -> bool {
        self.reserved_threads > 0
    }

    pub(in crate::worker) fn has_unstarted(&self) -> bool {
        !self.granted.is_empty() || self.has_claims_to_make() || !self.ready.is_empty()
    }

    /// The earliest time by which a job has to start. One that has a thread and waits only for its
    /// claim has none, since no other worker would start it sooner.
    pub(in crate::worker) fn first_start_by(&self) -> Option<Instant> {
        let firsts = [self.granted.front(), self.ready.front()];
        firsts.into_iter().flatten().map(|job| job.start_by).min()
    }

    pub(in crate::worker) fn busy(&self) -> usize {
        self.busy
    }

    /// What each processor is running.
    pub(in crate::worker) fn by_processor(&self) -> &[Option<Running>] {
        &self.running
    }

    pub(in crate::worker) fn running(&self) -> impl Iterator<Item = &HeldJob> {
        self.running.iter().flatten().map(|running| &*running.job)
    }

    /// Those of all jobs but the ones that are away with a sync.
    pub(super) fn ids(&self) -> impl Iterator<Item = &HeldId> {
        let unstarted = self.granted.iter().chain(&self.to_claim).chain(&self.ready);
        let running = self.running().map(|job| &job.id);
        running.chain(unstarted.map(|job| &job.id))
    }

    pub(super) fn supply(&self) -> Supply {
        Supply {
            threads: self.allowed,
            free_threads: self.free_threads(),
            ready: self.ready.len(),
            ready_bytes: self.ready_bytes,
        }
    }

    /// The same, as far as one section of the leading runner goes.
    pub(super) fn supply_for(&self, section: &Section) -> Supply {
        let (seats, free) = self.seats.count(section);
        let is_own = |job: &&Unshared| job.seat.is_none() && covers(section, &job.id.queue);
        let waiting = self.ready.iter().chain(&self.granted);
        let free = free.saturating_sub(self.reserved_idle_threads);
        // Jobs that are fetched ahead by several threads could change places.
        let is_serial = seats == 1 && !section.is_empty();
        Supply {
            threads: if is_serial {
                0
            } else {
                seats.min(self.allowed)
            },
            free_threads: free.min(self.free_threads()),
            ready: waiting.filter(is_own).count(),
            ready_bytes: self.ready_bytes,
        }
    }

    fn free_threads(&self) -> usize {
        let taken = self.busy + self.granted.len() + self.to_claim.len() + self.reserved_threads;
        self.allowed.saturating_sub(taken)
    }

    fn next_granted(&self) -> Option<usize> {
        first_that(&self.granted, |job| job.lacks_seat().is_none())
    }

    /// The first ready job that has a thread and a seat to go to.
    fn next_ready(&self) -> Option<usize> {
        if self.free_threads() == 0 {
            return None;
        }
        first_that(&self.ready, |job| self.seats.has_room_for(job))
    }

    /// After this, the next ready job needs no claim, and no granted job lacks a seat that is free.
    fn give_threads_to_claims(&mut self) {
        let can_be_seated =
            |seats: &Seats, job: &HeldJob| job.lacks_seat().is_some() && seats.has_room_for(job);
        while let Some(index) = first_that(&self.granted, |job| can_be_seated(&self.seats, job)) {
            self.seats.seat(&mut self.granted[index]);
            if self.granted[index].claim.is_some() {
                self.to_claim.extend(self.granted.remove(index));
            }
        }
        while let Some(index) = self
            .next_ready()
            .filter(|at| self.ready[*at].claim.is_some())
            && let Some(mut job) = self.take_ready(index)
        {
            self.seats.seat(&mut job);
            self.to_claim.push_back(job);
        }
    }

    fn take_ready(&mut self, index: usize) -> Option<Unshared> {
        let job = match index {
            0 => self.ready.pop_front()?,
            _ => self.ready.remove(index)?,
        };
        self.ready_bytes -= job.bytes();
        Some(job)
    }
}

/// It is asked several times for each job, and mostly the first will do, which spares an iterator.
#[inline(always)]
fn first_that(jobs: &VecDeque<Unshared>, fits: impl Fn(&HeldJob) -> bool) -> Option<usize> {
    if fits(jobs.front()?) {
        return Some(0);
    }
    jobs.iter().position(|job| fits(job))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::handler::SeatNeed;
    use crate::worker::state::seats::Row;

    /// Each `L` is a limited job, and any other letter a plain one. They are numbered from 0.
    fn holding(threads: usize, kinds: &str) -> Jobs {
        let mut jobs = Jobs::new(threads);
        for (number, kind) in (0..).zip(kinds.chars()) {
            let make = if kind == 'L' {
                HeldJob::limited
            } else {
                HeldJob::plain
            };
            jobs.add_ready(make(number, Instant::now()));
        }
        jobs.claims_returned(&Claims::default());
        jobs
    }

    fn start(jobs: &mut Jobs, processor: usize) -> Option<u64> {
        jobs.start(processor, Instant::now())
            .map(|job| job.id.number)
    }

    #[test]
    fn only_jobs_that_have_a_thread_claim() {
        let mut jobs = holding(3, "pLLL");
        assert_eq!(start(&mut jobs, 0), Some(0));
        let claims = jobs.take_claims(MAX_CLAIMS, 0);
        assert_eq!((claims.jobs.len(), claims.starts), (2, 2));
        assert!(jobs.take_claims(MAX_CLAIMS, 0).jobs.is_empty());
    }

    #[test]
    fn a_plain_job_does_not_take_a_thread_that_is_reserved_for_a_claim() {
        let mut jobs = holding(2, "Lpp");
        let claims = jobs.take_claims(MAX_CLAIMS, 0);
        assert_eq!(start(&mut jobs, 0), Some(1));
        assert_eq!(start(&mut jobs, 1), None);
        jobs.claims_returned(&claims);
        assert_eq!(start(&mut jobs, 1), Some(2));
    }

    #[test]
    fn a_granted_job_starts_before_ready_ones() {
        let mut jobs = holding(2, "pp");
        jobs.add_granted(HeldJob::plain(9, Instant::now()));
        assert_eq!(start(&mut jobs, 0), Some(9));
    }

    #[test]
    fn looking_ahead_adds_claims_but_no_starts_and_stops_at_a_plain_job() {
        let claims = holding(1, "LLLpL").take_claims(MAX_CLAIMS, 10);
        assert_eq!((claims.jobs.len(), claims.starts), (3, 1));
        assert_eq!(holding(1, "LLLLL").take_claims(MAX_CLAIMS, 1).jobs.len(), 2);
    }

    #[test]
    fn a_stale_ready_job_takes_no_granted_one_back_with_it() {
        let mut jobs = holding(1, "p");
        let later = Instant::now() + std::time::Duration::from_secs(1);
        jobs.add_granted(HeldJob::plain(9, later));
        assert_eq!(jobs.withdraw_stale(later).len(), 1);
        assert_eq!(start(&mut jobs, 0), Some(9));
    }

    /// Gives the jobs with these numbers to a runner that has one process, with this many seats.
    fn with_runner(mut jobs: Jobs, seats: usize, numbers: &[u64], alone: &[u64]) -> Jobs {
        for mut job in jobs.withdraw(&|_| true) {
            job.seat_need = numbers.contains(&job.id.number).then_some(SeatNeed {
                runner: 1,
                is_alone: alone.contains(&job.id.number),
                is_logged: false,
            });
            jobs.add_ready(job);
        }
        let row = Row {
            number: 0,
            section: Section::default(),
            seats,
        };
        jobs.offer_seats(1, 7, vec![row]);
        jobs
    }

    #[test]
    fn a_job_without_a_seat_neither_claims_nor_starts_and_others_pass_it() {
        let mut jobs = with_runner(holding(5, "pLpp"), 1, &[0, 1, 2], &[]);
        assert_eq!(
            [0, 1, 2].map(|at| start(&mut jobs, at)),
            [Some(0), Some(3), None]
        );
        assert!(!jobs.has_claims_to_make());
        jobs.finish(0);
        let claims = jobs.take_claims(MAX_CLAIMS, 0);
        assert_eq!((claims.jobs.len(), start(&mut jobs, 0)), (1, None));
        jobs.claims_returned(&claims);
        assert_eq!(start(&mut jobs, 0), Some(2));
    }

    #[test]
    fn a_job_that_needs_its_process_alone_has_it_emptied_and_keeps_it() {
        let mut jobs = with_runner(holding(5, "p"), 3, &[0], &[]);
        assert_eq!(start(&mut jobs, 0), Some(0));
        for number in [1, 2] {
            jobs.add_ready(HeldJob::plain(number, Instant::now()));
        }
        let mut jobs = with_runner(jobs, 3, &[1, 2], &[1]);
        assert_eq!(start(&mut jobs, 1), None);
        jobs.finish(0);
        assert_eq!([0, 1].map(|at| start(&mut jobs, at)), [Some(1), None]);
        jobs.finish(0);
        assert_eq!(start(&mut jobs, 0), Some(2));
    }

    #[test]
    fn withdrawn_jobs_keep_their_order() {
        let withdrawn = holding(1, "LpL").withdraw(&|_| true);
        assert_eq!(
            Vec::from_iter(withdrawn.iter().map(|job| job.id.number)),
            [0, 1, 2]
        );
    }
}
