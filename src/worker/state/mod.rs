//! What a worker knows, behind one mutex. Nothing here waits, reads a clock or calls Redis.
//!
//! Each part keeps its own fields. This file has the events that touch several of them.

mod acks;
mod buffers;
mod demand;
mod jobs;
mod link;
mod plan;
mod queues;
mod seats;
mod sleepers;
mod tallies;
mod throttle;

pub(super) use buffers::Buffers;
pub(super) use demand::PREFETCH_TIMEOUT;
pub(super) use jobs::Running;
pub(super) use plan::{Arrival, SyncPlan, SyncedBy};
#[cfg(all(feature = "process", feature = "cli-work"))]
pub(crate) use seats::Row;
pub(super) use tallies::Counted;

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Settings;
use super::held_job::{HeldJob, Unshared};
use crate::capabilities::Start;
use crate::handler::Reason;
use crate::job::Disposition;
use crate::store::{Ack, HeldId};
use crate::util::sort;
use acks::Acks;
use buffers::SpareBuffers;
use demand::Demand;
use jobs::Jobs;
use link::Link;
use queues::Queues;
use sleepers::Sleepers;
use tallies::Tallies;
use throttle::Throttle;

/// An ack waits less than two ticks for a sync.
pub(super) const TICK: Duration = Duration::from_millis(4);
/// How long jobs that found their runner full are left to other workers. Without that pause, the
/// sync that requeues them would fetch them again.
const LEFT_TO_OTHERS: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Mode {
    Working,
    Paused,
    Quiet,
    Stopping,
}

/// What a processor brings back from a job.
pub(super) struct Finished {
    pub ack: Ack,
    /// `None` if the run counts as neither a success nor a failure.
    pub counted: Option<Counted>,
}

pub(super) struct WorkerState {
    mode: Mode,
    pub jobs: Jobs,
    pub acks: Acks,
    pub demand: Demand,
    pub link: Link,
    pub queues: Queues,
    pub sleepers: Sleepers,
    pub tallies: Tallies,
    has_second_token: bool,
    throttle: Throttle,
    buffers: SpareBuffers,
    /// Orders to cancel that came while some jobs were away with a sync.
    late_cancels: Vec<String>,
    no_fetch_until: Option<Instant>,
}

impl WorkerState {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            mode: Mode::Working,
            jobs: Jobs::new(settings.concurrency),
            acks: Acks::default(),
            demand: Demand::new(settings.prefetch),
            link: Link::new(),
            queues: Queues::default(),
            sleepers: Sleepers::default(),
            tallies: Tallies::default(),
            has_second_token: settings.tokens > 1,
            throttle: Throttle::new(settings.concurrency),
            buffers: SpareBuffers::default(),
            late_cancels: Vec::new(),
            no_fetch_until: None,
        }
    }

    pub(super) fn mode(&self) -> Mode {
        self.mode
    }

    /// False if that changed nothing. Only a pause can be undone.
    pub(super) fn set_mode(&mut self, mode: Mode) -> bool {
        if self.mode == mode || (self.mode > Mode::Paused && mode < self.mode) {
            return false;
        }
        self.mode = mode;
        true
    }

    /// Gives a processor its next job.
    pub(super) fn start(&mut self, processor: usize, now: Instant) -> Option<Arc<HeldJob>> {
        self.requeue_stale(now);
        let job = self.jobs.start(processor, now)?;
        if job.start == Start::Soon {
            self.acks.add_start(now);
        }
        Some(job)
    }

    /// Does nothing if the job was requeued meanwhile, at a shutdown's deadline.
    pub(super) fn finish(&mut self, processor: usize, finished: Finished, now: Instant) {
        let Some(Running { job, since }) = self.jobs.finish(processor) else {
            return;
        };
        self.demand.job_took(now - since);
        if let Some(counted) = finished.counted {
            self.tallies.count(&job, counted);
        }
        let mut ack = finished.ack;
        let is_of_interest = job.has_a_mark || ack.effects.is_some();
        let payload = match Unshared::reclaim(job) {
            Ok(job) => self.buffers.recycle_job(job),
            Err(job) => job.payload.clone(),
        };
        if is_of_interest {
            ack.job = Some(payload);
        } else {
            self.buffers.recycle(payload.into_bytes());
        }
        self.acks.add(ack, now);
    }

    /// How many processors to have. Idle ones would hold the pids that jobs' processes lack.
    pub(super) fn processors_wanted(&self) -> usize {
        self.throttle.threads().max(1)
    }

    /// For a job, still counted as running, that the host had no room for. The result is how many
    /// jobs may now run at once, if the worker was at full speed before.
    pub(super) fn slow_down(&mut self, now: Instant) -> Option<usize> {
        let was_at_full_speed = self.throttle.next_raise().is_none();
        self.throttle
            .shortage(self.jobs.busy().saturating_sub(1), now);
        self.jobs.allow(self.throttle.threads());
        was_at_full_speed.then_some(self.throttle.threads().max(1))
    }

    /// Requeues the jobs that have not started, if one has waited too long or the worker is not working.
    pub(super) fn requeue_stale(&mut self, now: Instant) {
        if self.mode != Mode::Working {
            self.withdraw(&|_| true, &|| Disposition::Requeue, now);
        } else if self.jobs.first_start_by().is_some_and(|time| time < now) {
            self.demand.stalled();
            for job in self.jobs.withdraw_stale(now) {
                if self.jobs.is_fetched_in_vain(&job) {
                    self.no_fetch_until = Some(now + LEFT_TO_OTHERS);
                }
                self.acks.add(job.ack_unstarted(Disposition::Requeue), now);
            }
        }
    }

    /// The same, unless jobs are on their way that would overtake those that go back.
    fn requeue_stale_in_order(&mut self, now: Instant) {
        if self.mode != Mode::Working || !self.demand.is_asking() {
            self.requeue_stale(now);
        }
    }

    /// Tells the job with this jid or held id to leave, or drops it if it has not started.
    pub(super) fn cancel(&mut self, name: &str, now: Instant) {
        for job in self.jobs.running().filter(|job| job.is_called(name)) {
            job.tell(Reason::Cancel);
        }
        self.withdraw(&|job| job.is_called(name), &|| Disposition::Discarded, now);
        if self.jobs.is_claiming() {
            self.late_cancels.push(name.to_owned());
        }
    }

    /// Agrees with the ids, in order, that Redis holds for this worker.
    pub(super) fn reconcile(&mut self, held: Vec<HeldId>, now: Instant) {
        // A rate's slot that a job was handed before an outage may have run out since.
        let is_void = |job: &HeldJob| job.start_by < now || held.binary_search(&job.id).is_err();
        self.withdraw(&is_void, &|| Disposition::Requeue, now);
        let mut known: Vec<_> = self.jobs.ids().chain(self.acks.ids()).cloned().collect();
        sort::ascending(&mut known);
        for stray in held
            .into_iter()
            .filter(|id| known.binary_search(id).is_err())
        {
            self.acks.add(Ack::unread(stray, Disposition::Requeue), now);
        }
        self.link.reconciled();
        self.queues.wake_all();
    }

    /// Acts on the timers whose time has come.
    pub(super) fn run_timers(&mut self, now: Instant) {
        self.requeue_stale_in_order(now);
        self.queues.wake_waiting_if_due(now);
        self.buffers.free_if_due(now);
        self.no_fetch_until.take_if(|time| *time <= now);
        if self
            .acks
            .next_try()
            .is_some_and(|time| time <= now || self.mode == Mode::Stopping)
        {
            self.acks.try_again(now);
        }
        self.throttle.raise_if_due(now);
        self.jobs.reopen_seats_if_due(now);
        self.jobs.allow(self.throttle.threads());
    }

    /// When the supervisor should next look, if it has to.
    pub(super) fn next_timer(&self, now: Instant) -> Option<Instant> {
        let needs_ticks =
            self.jobs.has_unstarted() || self.acks.since().is_some() || self.link.needs_reconcile();
        if needs_ticks {
            // A busy worker asks this for every job. Of the other timers, only a limit's cannot
            // wait for the tick, so the rest are not even read.
            let tick = now + TICK;
            return Some(self.queues.next_look().map_or(tick, |look| look.min(tick)));
        }
        [
            self.queues.next_look(),
            self.throttle.next_raise(),
            self.buffers.kept_until(),
            self.acks.next_try(),
            self.no_fetch_until,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Whether the worker knows of no job that it holds.
    pub(super) fn is_clear(&self) -> bool {
        self.jobs.busy() == 0
            && !self.jobs.has_unstarted()
            && self.acks.is_empty()
            && self.acks.next_try().is_none()
            && self.link.is_idle()
    }

    fn withdraw(
        &mut self,
        unwanted: &dyn Fn(&HeldJob) -> bool,
        disposition: &dyn Fn() -> Disposition,
        now: Instant,
    ) {
        for job in self.jobs.withdraw(unwanted) {
            self.acks.add(job.ack_unstarted(disposition()), now);
        }
    }
}
