//! Owns the worker's threads, replaces processors that die, and keeps the timers that busy ones cannot.

use std::mem;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::processor::Processor;
use super::run::Run;
use super::state::{PREFETCH_TIMEOUT, SyncedBy, TICK};
use super::task::PanicCount;
use super::{Mode, Shared, queues};
use crate::error::{Result, catching_panics};
use crate::handler::Event;
use crate::random::Backoff;
use crate::sys::signal::Guard;
use crate::util::threads::{Wakeup, lock, spawn};

/// How often a worker that runs until empty asks whether it is.
const EMPTY_CHECK: Duration = Duration::from_millis(25);

pub(super) enum Report {
    /// A timer is needed, or the mode has changed.
    Look,
    ProcessorEnded(usize),
}

/// What the other threads have told the supervisor. Each report wakes it.
#[derive(Default)]
pub(super) struct Reports {
    wakeup: Wakeup,
    ended_processors: Mutex<Vec<usize>>,
}

impl Reports {
    pub(super) fn add(&self, report: Report) {
        if let Report::ProcessorEnded(index) = report {
            lock(&self.ended_processors).push(index);
        }
        self.wakeup.wake();
    }

    pub(super) fn wait(&self, timeout: Duration) {
        self.wakeup.wait(timeout);
    }

    fn take_ended_processors(&self) -> Vec<usize> {
        mem::take(&mut lock(&self.ended_processors))
    }
}

/// `shutdown.rs` has the rest of its work.
pub(super) struct Supervisor {
    pub shared: Arc<Shared>,
    pub tasks: Vec<JoinHandle<()>>,
    pub signals: Option<Guard>,
    /// The quiet hooks have a thread of their own, so that a slow one holds up no ack.
    pub quiet_hooks: Option<JoinHandle<()>>,
    pub next_reconcile: Instant,
    reconcile_backoff: Backoff,
    /// The indexes of processors that have no thread.
    missing: Vec<usize>,
    /// As of the last turn.
    processors_wanted: usize,
    next_empty_check: Instant,
}

impl Supervisor {
    pub(super) fn new(
        shared: Arc<Shared>,
        tasks: Vec<JoinHandle<()>>,
        signals: Option<Guard>,
    ) -> Self {
        Self {
            quiet_hooks: None,
            next_reconcile: Instant::now(),
            reconcile_backoff: shared.backoff(),
            missing: (0..shared.settings.concurrency).rev().collect(),
            processors_wanted: shared.settings.concurrency,
            next_empty_check: Instant::now(),
            shared,
            tasks,
            signals,
        }
    }

    pub(super) fn run(mut self) {
        let shared = self.shared.clone();
        let mut panics = PanicCount::new("supervisor");
        while !panics.is_hopeless() {
            let pause = match panics.guard(&shared, &mut || Ok(self.turn())) {
                Ok(Some(pause)) => pause,
                Ok(None) => break,
                Err(error) => {
                    shared.outage_log.report(&shared.log, &error);
                    TICK
                }
            };
            shared.reports.wait(pause);
            self.missing.extend(shared.reports.take_ended_processors());
        }
        self.leave();
    }

    /// Like each of its steps, it returns how long it can be left alone. `None` ends the worker.
    fn turn(&mut self) -> Option<Duration> {
        self.fail_orphaned_jobs();
        let mode = self.shared.state().mode();
        if mode >= Mode::Quiet && self.quiet_hooks.is_none() {
            let shared = self.shared.clone();
            self.quiet_hooks = spawn("quiet", Box::new(move || shared.announce(Event::Quiet))).ok();
        }
        let timers = self.run_timers();
        let rest = match mode {
            Mode::Stopping => self.wind_down()?,
            _ => self.start_processors().min(self.stop_if_empty()),
        };
        Some(timers.min(rest))
    }

    /// Requeues stale jobs, reconciles, and sends acks that no processor has taken along.
    fn run_timers(&mut self) -> Duration {
        let shared = &*self.shared;
        let mut state = shared.state();
        let now = Instant::now();
        state.run_timers(now);
        if state.link.can_reconcile() && now >= self.next_reconcile {
            if now > self.next_reconcile + shared.settings.lease / 8 {
                self.reconcile_backoff.reset();
            }
            state = shared.reconcile(state);
            self.next_reconcile = Instant::now() + self.reconcile_backoff.next_pause();
        }
        let syncs =
            state.acks.since().is_some_and(|since| since + TICK <= now) && shared.can_sync(&state);
        if syncs {
            state = shared.sync(state, SyncedBy::Supervisor);
        }

        // Tiny jobs wake nobody, but one of them may have turned out to be long.
        let now = Instant::now();
        let has_waited = state
            .jobs
            .first_start_by()
            .is_some_and(|time| time + TICK <= now + PREFETCH_TIMEOUT);
        if state.jobs.can_start() && (syncs || has_waited) {
            shared.wake_all_processors();
        }
        let mut timer = state.next_timer(now);
        if state.link.needs_reconcile() && state.jobs.first_start_by().is_none() {
            timer = timer.max(Some(self.next_reconcile));
        }
        state.sleepers.supervisor_sleeps(Some(now));
        shared.call_for_help(&mut state, now);
        state.sleepers.supervisor_sleeps(timer);
        timer.map_or(Duration::MAX, |timer| timer - now)
    }

    fn start_processors(&mut self) -> Duration {
        let wanted = self.shared.state().processors_wanted();
        if wanted < mem::replace(&mut self.processors_wanted, wanted) {
            self.shared.wake_all_processors();
        }
        while let Some(place) = self.missing.iter().rposition(|&index| index < wanted) {
            let (shared, index) = (self.shared.clone(), self.missing[place]);
            if let Err(error) = spawn(
                "processor",
                Box::new(move || Processor { shared, index }.run()),
            ) {
                self.shared.outage_log.report(&self.shared.log, &error);
                return Duration::from_secs(1);
            }
            self.missing.remove(place);
        }
        Duration::MAX
    }

    fn fail_orphaned_jobs(&self) {
        let shared = &*self.shared;
        for &index in &self.missing {
            let Some(running) = shared.state().jobs.by_processor()[index].clone() else {
                continue;
            };
            shared.log.error(format_args!(
                "thread {index} died running {}",
                running.job.payload.class()
            ));
            let finished = Run::new(shared, &running.job).fail();
            shared.state().finish(index, finished, Instant::now());
        }
    }

    fn stop_if_empty(&mut self) -> Duration {
        let shared = &self.shared;
        if !shared.settings.until_empty {
            return Duration::MAX;
        }
        let state = shared.state();
        let seems_empty =
            state.is_clear() && !state.link.needs_reconcile() && !shared.room.has_put_off_jobs();
        drop(state);
        if seems_empty && Instant::now() >= self.next_empty_check {
            self.next_empty_check = Instant::now() + EMPTY_CHECK;
            match catching_panics("a call to Redis", || is_empty(shared)) {
                Ok(true) => shared.stop(None),
                Ok(false) => {}
                Err(error) => shared.outage_log.report(&shared.log, &error),
            }
        }
        TICK
    }
}

/// The last job may push to a new queue that a pattern matches, so the queues are listed again.
fn is_empty(shared: &Shared) -> Result<bool> {
    let store = shared.store();
    let served = || -> Result<_> {
        let existing = if shared.has_patterns() {
            store.queue_names()?
        } else {
            Vec::new()
        };
        Ok(queues::resolve(&shared.settings.queues, &existing))
    };
    let before = served()?;
    Ok(!store.has_work(&before, shared.settings.scheduler)? && served()? == before)
}
