//! Steering a worker that has started.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Mode, Shared};
use crate::error::{Error, Result};
use crate::log::Count;
use crate::util::threads::{lock, wait_for};

/// A running worker. Clones steer the same worker, and dropping them all leaves it running.
#[derive(Clone)]
#[must_use = "a worker that is never stopped leaves its jobs to be recovered"]
pub struct WorkerHandle(pub(crate) Arc<Shared>);

impl WorkerHandle {
    /// The name by which dashboards know it, as in [`Process::id`](crate::admin::Process::id).
    pub fn id(&self) -> &str {
        self.0.identity()
    }

    /// Whether Redis is answering it, for a health check.
    pub fn is_healthy(&self) -> bool {
        self.0.status().can_fetch && !lock(&self.0.ending).is_over
    }

    /// Has it take no jobs until [`resume`](Self::resume).
    pub fn pause(&self) {
        self.0.set_mode(Mode::Paused);
    }

    /// Ends a pause.
    pub fn resume(&self) {
        self.0.set_mode(Mode::Working);
    }

    /// Has it take no more jobs, for good. Running jobs go on.
    pub fn quiet(&self) {
        self.0.set_mode(Mode::Quiet);
    }

    /// Shuts it down: running jobs are asked to leave at their next checkpoint, and waited for.
    ///
    /// # Errors
    /// If jobs still run after the [shutdown timeout](crate::Worker::shutdown_timeout). The worker
    /// keeps them, and its lease, until their threads end; [`wait`](Self::wait) waits for that.
    /// Also as for `wait`.
    pub fn stop(&self) -> Result<()> {
        let shared = &self.0;
        shared.stop(Some(shared.settings.shutdown_timeout));
        let ending = wait_for(&shared.ended, lock(&shared.ending), Duration::MAX, &|e| {
            e.is_over || e.overdue > 0
        });
        match ending.is_over {
            true => ending.cause.clone().map_or(Ok(()), Err),
            false => Err(Error::other(format!(
                "{} still running",
                Count(ending.overdue, "job")
            ))),
        }
    }

    /// Waits until it has stopped.
    ///
    /// # Errors
    /// If it stopped because it could not go on, as when the process that jobs are forked from dies.
    pub fn wait(&self) -> Result<()> {
        let ending = wait_for(
            &self.0.ended,
            lock(&self.0.ending),
            Duration::MAX,
            &|ending| ending.is_over,
        );
        ending.cause.clone().map_or(Ok(()), Err)
    }
}

impl fmt::Debug for WorkerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WorkerHandle({})", self.id())
    }
}
