//! The supervisor's last work: waiting for running jobs, requeueing the rest, and signing off.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Shared;
use super::state::{Finished, SyncedBy, TICK};
use super::supervisor::Supervisor;
use super::upkeep::Upkeep;
use crate::error::{Error, catching_panics};
use crate::handler::{Event, Reason};
use crate::job::Disposition;
use crate::log::Count;
use crate::util::threads::lock;

/// How far a shutdown has come.
#[derive(Default)]
pub(super) struct Ending {
    /// When the wait for running jobs is over, if it has a limit.
    pub deadline: Option<Instant>,
    /// How many jobs still ran after that.
    pub overdue: usize,
    pub is_over: bool,
    /// Why it stopped, if nobody asked it to.
    pub cause: Option<Error>,
}

impl Supervisor {
    /// `None` when there is nothing more to wait for.
    pub(super) fn wind_down(&self) -> Option<Duration> {
        let shared = &self.shared;
        let state = shared.state();
        // A reconcile that Redis cannot answer now is left to recovery.
        let reconciles_now = state.link.needs_reconcile()
            && !shared.outage_log.is_outage()
            && Instant::now() >= self.next_reconcile;
        if state.is_clear() && !reconciles_now {
            return None;
        }
        let busy = state.jobs.busy();
        let is_process = |handler: usize| shared.registry.handlers[handler].runs_in_a_process();
        let ends_at_the_deadline = state
            .jobs
            .running()
            .any(|job| job.heeds_deadline.load(Relaxed) || job.handler.is_some_and(is_process));
        drop(state);

        let deadline = lock(&shared.ending).deadline;
        let Some(late) =
            deadline.and_then(|deadline| Instant::now().checked_duration_since(deadline))
        else {
            return Some(TICK * 4);
        };
        shared.tell_running(Reason::Deadline);
        if ends_at_the_deadline && late < shared.settings.kill_wait {
            return Some(TICK);
        }
        if busy > 0 && !shared.settings.owns_process {
            lock(&shared.ending).overdue = busy;
            shared.ended.notify_all();
            return Some(Duration::MAX);
        }
        self.requeue_everything();
        None
    }

    /// The last try at leaving nothing held.
    fn requeue_everything(&self) {
        let shared = &self.shared;
        let mut state = shared.state();
        if state.jobs.busy() > 0 {
            let jobs = Count(state.jobs.busy(), "job");
            shared.log.warn(format_args!(
                "putting back {jobs} that did not finish in time"
            ));
        }
        for index in 0..shared.settings.concurrency {
            if let Some(running) = &state.jobs.by_processor()[index] {
                let ack = running
                    .job
                    .ack(Disposition::Requeue, shared.options(&running.job));
                state.finish(index, Finished { ack, counted: None }, Instant::now());
            }
        }
        while !state.link.is_idle() {
            drop(state);
            shared.reports.wait(TICK);
            state = shared.state();
        }
        state.requeue_stale(Instant::now());
        while !state.acks.is_empty() {
            state = shared.sync(state, SyncedBy::Supervisor);
            if state.link.needs_reconcile() {
                break;
            }
        }
    }

    pub(super) fn leave(self) {
        let shared = &self.shared;
        shared.wakeups.close_all();
        let mut has_signed_off = false;
        if !shared.outage_log.is_outage() {
            for task in self.tasks {
                let _ = task.join();
            }
            trim_the_dead(shared);
            let tallies = shared.state().tallies.take();
            has_signed_off = catching_panics("a call to Redis", || {
                shared.store().retire(&shared.holder, &tallies)
            })
            .is_ok();
        }
        shared.read_store_news();
        if !has_signed_off || !shared.state().is_clear() {
            shared.log.warn(format_args!(
                "could not sign off; other workers will recover any jobs left held"
            ));
        }
        shared.store().close();
        match self.quiet_hooks {
            Some(hooks) => drop(hooks.join()),
            None => shared.announce(Event::Quiet),
        }
        shared.announce(Event::Shutdown);
        shared.log.info(format_args!("stopped"));
        shared.log.flush();
        drop(self.signals);
        lock(&shared.ending).is_over = true;
        shared.ended.notify_all();
    }
}

/// The last jobs may have died since the last heartbeat. A long trim is left to the next worker.
fn trim_the_dead(shared: &Shared) {
    let (mut upkeep, start) = (Upkeep::default(), Instant::now());
    while start.elapsed() < Duration::from_secs(1)
        && catching_panics("a call to Redis", || upkeep.trim(shared)).unwrap_or(false)
    {}
    upkeep.report(shared);
}
