//! Looking at and changing queues, jobs and workers, whether stdq or Ruby runs them.
//!
//! ```no_run
//! use stdq::admin::{Action, Admin, Filter, Place};
//!
//! let admin = Admin::new(stdq::Client::from_env()?);
//! for queue in admin.stats()?.queues {
//!     println!("{} has {} jobs", queue.name, queue.size);
//! }
//!
//! let timeouts = Filter::new().class("MailJob").text("timed out");
//! let retried = admin.apply(&Action::Retry, &Place::Dead, &timeouts)?;
//! println!("retried {retried} jobs");
//! # Ok::<(), stdq::Error>(())
//! ```

mod action;
#[cfg(feature = "cli")]
pub(crate) mod coverage;
mod failures;
mod filter;
mod jobs;
mod limits;
mod orders;
mod secrecy;

use std::sync::Arc;
use std::time::Duration;

pub use action::{Action, Progress};
pub use failures::FailureGroup;
pub use filter::Filter;
#[cfg(all(feature = "cli", feature = "cron"))]
pub(crate) use secrecy::Secrecy;

pub use crate::capabilities::limits::{LimitOverride, LimitStatus};
pub use crate::capabilities::order::OrderStatus;
pub use crate::capabilities::unique::LockStatus;
pub use crate::store::inspect::{
    Bucket, ClassTimes, Period, Place, Process, QueueStatus, Record, Runner, Stats,
};

use crate::capabilities::batches::BatchStatus;
use crate::client::Client;
#[cfg(feature = "cli")]
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::{Format, check_queue_name};
use crate::store::Store;
use crate::store::inspect::MASK;

/// An operator's view of one Redis. Clones are cheap, and share the client's connections.
///
/// Every method fails if Redis cannot be asked. One that needs what Resque lacks fails with
/// [`Invalid`](crate::ErrorKind::Invalid), and says so.
#[derive(Clone, Debug)]
pub struct Admin {
    pub(crate) client: Client,
    /// The classes that a config file hides, beside those that workers have published.
    pub(crate) hidden_classes: Arc<[String]>,
    shows_hidden_args: bool,
}

/// What [`Admin::recover`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// The jobs that went back to their queues.
    pub recovered: u64,
    /// Those of workers that do not respond, but whose leases have yet to end.
    pub still_held: u64,
}

impl Admin {
    /// For the client's Redis, format and namespace.
    pub fn new(client: Client) -> Self {
        Self {
            client,
            hidden_classes: Arc::new([]),
            shows_hidden_args: false,
        }
    }

    /// Whose keys and payloads it reads.
    pub fn format(&self) -> Format {
        self.client.format()
    }

    /// The totals, and each queue's size and latency.
    pub fn stats(&self) -> Result<Stats> {
        self.store().stats()
    }

    /// Each queue, by name.
    pub fn queues(&self) -> Result<Vec<QueueStatus>> {
        self.store().queues()
    }

    /// The workers and their running jobs, as of each one's last heartbeat.
    pub fn processes(&self) -> Result<Vec<Process>> {
        let secrecy = self.secrecy()?;
        let mut processes = self.store().processes()?;
        for job in processes.iter_mut().flat_map(|it| &mut it.running) {
            secrecy.apply(job);
        }
        Ok(processes)
    }

    /// The counts of the last days, at most five years of them, ending with today's. With Resque
    /// only stdq's workers keep them.
    pub fn history(&self, days: u32) -> Result<Vec<Period>> {
        self.store().history(days)
    }

    /// The counts of one class or of all, ending now: by the minute for a span of up to 8 hours,
    /// and by ten minutes for up to 3 days. stdq's workers keep them, and so do Sidekiq 8's.
    pub fn series(&self, class: Option<&str>, span: Duration) -> Result<Vec<Period>> {
        self.store().series(class, span)
    }

    /// The same counts added up for each class, by name.
    pub fn classes(&self, span: Duration) -> Result<Vec<ClassTimes>> {
        self.store().classes(span)
    }

    /// How long a class's attempts took, over a span of up to 8 hours.
    pub fn histogram(&self, class: &str, span: Duration) -> Result<Vec<Bucket>> {
        self.store().histogram(class, span)
    }

    /// The limits under which jobs run or wait, by id.
    pub fn limits(&self) -> Result<Vec<LimitStatus>> {
        let mut limits = self.store().limits()?;
        self.mask_limits(&mut limits).map(|()| limits)
    }

    /// One page of the batches, starting with those that expire last.
    pub fn batches(&self, skip: usize, limit: usize) -> Result<Vec<BatchStatus>> {
        self.refuse_resque("batches")?.batches(skip, limit)
    }

    /// Shows `visit` each unique lock, in no order, until it returns false. It takes time in
    /// proportion to all the keys in the database.
    pub fn locks(&self, mut visit: impl FnMut(LockStatus) -> bool) -> Result<()> {
        let secrecy = self.secrecy()?;
        self.refuse_resque("unique jobs")?.locks(&mut |mut lock| {
            lock.name = secrecy.key(&lock.name);
            visit(lock)
        })
    }

    /// Releases a unique lock and leaves its job alone. False if there was no such lock.
    pub fn unlock(&self, name: &str) -> Result<bool> {
        self.unlock_from(name, None)
    }

    /// The same, but with an `owner` only while the job with that jid has the lock.
    pub(crate) fn unlock_from(&self, name: &str, owner: Option<&str>) -> Result<bool> {
        let store = self.refuse_resque("unique jobs")?;
        let mut real_name = None;
        if name.contains(MASK) {
            let secrecy = self.secrecy()?;
            store.locks(&mut |lock| {
                real_name = Some(lock.name).filter(|real| secrecy.key(real) == name);
                real_name.is_none()
            })?;
        }
        store.break_lock(real_name.as_deref().unwrap_or(name), owner)
    }

    /// Has stdq's workers take nothing from a queue. False if it was paused already.
    pub fn pause(&self, queue: &str) -> Result<bool> {
        check_queue_name(queue).and_then(|()| self.store().set_paused(queue, true))
    }

    /// Ends a pause. False if there was none.
    pub fn resume(&self, queue: &str) -> Result<bool> {
        self.store().set_paused(queue, false)
    }

    /// Tells a worker to take no more jobs, as TSTP does.
    pub fn quiet(&self, process: &Process) -> Result<()> {
        self.signal(process, "TSTP")
    }

    /// Tells a worker to shut down, as TERM does.
    pub fn stop(&self, process: &Process) -> Result<()> {
        self.signal(process, "TERM")
    }

    /// Returns the jobs of workers whose leases have ended to their queues, as any worker would.
    pub fn recover(&self) -> Result<Recovery> {
        Ok(Recovery {
            recovered: self.store().recover_lapsed()? as u64,
            still_held: self.store().count_orphans(&self.processes()?)?,
        })
    }

    /// Returns every job that waits in stdq's own keys to its queue, where Ruby's workers can take
    /// it, and says how many there were. First stop stdq's workers, and [recover](Self::recover)
    /// all that they held. It also leaves it to Redis to expire locks, batches and statuses.
    /// An ordered key whose first job is scheduled, retrying or dead stays as it is.
    pub fn requeue_waiting(&self) -> Result<u64> {
        // A key's first job may wait for a limit, and must stay ahead of the others.
        let limited = self.store().requeue_all_waiting()? as u64;
        let ordered = self.store().release_all_ordered()?;
        self.store().restore_ttls()?;
        Ok(limited + ordered)
    }

    /// Where failed jobs wait for their next attempt.
    pub(crate) fn retries(&self) -> &'static Place {
        if self.store().keys.peer().has_retry_set() {
            &Place::Retry
        } else {
            &Place::Schedule
        }
    }

    /// Whether the format has jids, and so batches and unique jobs.
    pub(crate) fn has_jids(&self) -> bool {
        self.store().keys.peer().has_jids()
    }

    /// By Redis's clock, once anything has read it.
    #[cfg(feature = "cli")]
    pub(crate) fn now(&self) -> Moment {
        self.store().clock.now()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn read_clock(&self) -> Result<Moment> {
        self.store().read_clock()
    }

    fn signal(&self, process: &Process, order: &str) -> Result<()> {
        let Process {
            id,
            host,
            pid,
            runtime,
            ..
        } = process;
        if *runtime == "resque" {
            let problem = format!(
                "Resque's workers take no orders through Redis; signal pid {pid} on {host}"
            );
            return Err(Error::invalid(problem));
        }
        self.store().signal(id, order)
    }

    pub(crate) fn refuse_resque(&self, what: &str) -> Result<&Store> {
        if !self.has_jids() {
            return Err(Error::invalid(format!("Resque's format has no {what}")));
        }
        Ok(self.store())
    }

    pub(crate) fn store(&self) -> &Store {
        self.client.store()
    }
}
