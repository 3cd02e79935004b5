//! What a running job asks its ack to write: a result, follow-ups, and pauses of its limits.

use std::time::Duration;

use super::Context;
use crate::error::{Error, Result};
use crate::job::{Effects, Entry, MAX_RESULT, Progress, Request};
use crate::json::{ToJson, to_text};
use crate::util::threads::lock;

impl Context<'_> {
    /// Gives the job a result, which its [status](crate::Client::status) has if it is
    /// [kept](crate::Job::keep), and its batch's [results](crate::Client::batch_results) if it is a
    /// member. It is stored with the job's success, and not at all if this attempt fails.
    ///
    /// # Errors
    /// If its JSON is over 256 KiB.
    pub fn set_result(&self, result: impl ToJson) -> Result<()> {
        let json = to_text(&result);
        if json.len() > MAX_RESULT {
            return Err(Error::invalid("the result is over the limit of 256 KiB"));
        }
        self.change_effects(|effects| effects.result = Some(json));
        Ok(())
    }

    /// For a result that cannot be stored. The job's status, if it has one, says why.
    #[cfg(all(feature = "process", feature = "cli-work"))]
    pub(crate) fn drop_result(&self, cause: &Error) {
        self.say(
            crate::log::LogLevel::Warn,
            None,
            format_args!("{cause}, and is dropped"),
        );
        let note = crate::job::Failure::of_class("ResultTooLarge", cause.to_string());
        self.change_effects(|effects| effects.failure = Some(note));
    }

    /// Says how far the job has come. A [kept](crate::Job::keep) job's status shows it within a
    /// second. It makes no call, so it can be called at every step.
    pub fn progress(&self, done: u64, total: u64) {
        self.host.progress(Progress { done, total });
    }

    /// Pushes a job by the same move that records this one's success: exactly once, and not if this
    /// attempt fails. A request that was made from a class's name gets that class's options.
    ///
    /// ```
    /// use stdq::{Handlers, Job, testing::Harness};
    ///
    /// const CHARGE: Job<u64> = Job::new("ChargeJob");
    /// const SHIP: Job<u64> = Job::new("ShipJob");
    ///
    /// let handlers = Handlers::new(()).on(&CHARGE, |_, cx, order| Ok(cx.then(SHIP.with(order))?));
    /// let harness = Harness::new(handlers)?;
    /// harness.run(CHARGE.with(7))?;
    /// assert_eq!(harness.enqueued()[0].class(), "ShipJob");
    /// # Ok::<(), stdq::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the request is wrong, or the attempt would have over 1,000 follow-ups or 16 MiB of them.
    pub fn then(&self, request: Request) -> Result<()> {
        let options = self.host.options_of(request.class());
        match self.client().prepare(request.or_defaults(&options))? {
            Some(entry) => self.add_follow_up(entry),
            None => Ok(()),
        }
    }

    /// Has no job start under this job's limits for `span`, counted from the end of this attempt.
    /// If some of its limits count [by](crate::Limit::by) an argument, only those are paused, and
    /// only for this job's key.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use stdq::{Context, Failure, JobResult};
    /// fn too_many_requests(cx: &Context, retry_after: Duration) -> JobResult {
    ///     cx.pause_limit(retry_after);
    ///     Err(Failure::snooze(retry_after))
    /// }
    /// ```
    pub fn pause_limit(&self, span: Duration) {
        let pauses = self.options.limits.pauses(self.payload, span);
        self.change_effects(|effects| effects.pauses = pauses);
    }

    pub(crate) fn add_follow_up(&self, entry: Entry) -> Result<()> {
        self.change_effects(|effects| effects.add_follow_up(entry))
    }

    /// `None` for the usual job, which has asked for nothing.
    pub(crate) fn take_effects(&self) -> Option<Box<Effects>> {
        lock(&self.notes).effects.take()
    }

    fn change_effects<T>(&self, change: impl FnOnce(&mut Effects) -> T) -> T {
        change(lock(&self.notes).effects.get_or_insert_default())
    }
}
