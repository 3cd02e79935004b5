//! A thread that runs one job after another: claim, run, ack.

use std::sync::{Arc, PoisonError};
use std::time::Instant;

use super::held_job::HeldJob;
use super::run::Run;
use super::shared::State;
use super::state::{Finished, SyncedBy};
use super::supervisor::Report;
use super::{Mode, Shared};

pub(super) struct Processor {
    pub shared: Arc<Shared>,
    pub index: usize,
}

impl Processor {
    pub(super) fn run(self) {
        let mut state = self.shared.state();
        let mut now = Instant::now();
        while let Some(job) = self.claim(state, now) {
            let finished = Run::new(&self.shared, &job).process();
            drop(job);
            now = Instant::now();
            state = self.ack(finished, now);
        }
    }

    /// Leaves the ack for the next sync. The state stays locked for the next claim.
    fn ack(&self, finished: Finished, now: Instant) -> State<'_> {
        let mut state = self.shared.state();
        state.finish(self.index, finished, now);
        state
    }

    /// Waits for a job that has all that it needs to start, and syncs whenever the worker needs
    /// that. `None` once the worker is stopping, or has slowed down to fewer processors.
    fn claim<'a>(&'a self, mut state: State<'a>, mut now: Instant) -> Option<Arc<HeldJob>> {
        let shared = &*self.shared;
        while state.mode() != Mode::Stopping {
            if self.index >= state.processors_wanted() {
                shared.call_for_help(&mut state, now);
                break;
            }
            if shared.should_sync(&state) {
                state = shared.sync(state, SyncedBy::Processor);
                now = Instant::now();
            }
            let job = state.start(self.index, now);
            if job.is_none() && shared.should_sync(&state) {
                continue;
            }
            if job.is_some() && state.demand.jobs_are_tiny() && state.holds_up_a_job() {
                // This thread will be back for that sync before another could wake.
                shared.set_timer(&mut state, now);
            } else {
                shared.call_for_help(&mut state, now);
            }
            if job.is_some() {
                return job;
            }
            state.sleepers.processor_sleeps(self.index);
            state = shared.work[self.index]
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
            state.sleepers.processor_woke(self.index);
            now = Instant::now();
        }
        None
    }
}

/// However the thread ends, the supervisor hears of it.
impl Drop for Processor {
    fn drop(&mut self) {
        self.shared.report(Report::ProcessorEnded(self.index));
    }
}
