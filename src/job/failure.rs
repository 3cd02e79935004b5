//! How a handler says that a job did not succeed.

use std::any::{Any, type_name};
use std::borrow::Cow;
use std::error::Error;
use std::fmt::{self, Display, Write};
use std::iter::successors;
use std::time::Duration;

use super::Payload;
use crate::error::panic_message;

/// Sidekiq's limit, in characters.
const MAX_MESSAGE: usize = 10_000;

/// What a handler returns.
pub type JobResult = Result<(), Failure>;

/// Why a job did not succeed, and what should become of it.
///
/// Any error converts to a failure that is retried, so `?` works in a handler.
///
/// ```
/// use std::time::Duration;
/// use stdq::{Failure, JobResult};
///
/// fn deliver(status: &str) -> JobResult {
///     match status.parse::<u16>()? {
///         200 => Ok(()),
///         410 => Err(Failure::discard("the endpoint is gone")),
///         429 => Err(Failure::snooze(Duration::from_secs(60))),
///         other => Err(Failure::retry(format!("status {other}"))),
///     }
/// }
/// assert_eq!(deliver("500").unwrap_err().message(), "status 500");
/// ```
#[derive(Clone, Debug)]
pub struct Failure(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    verdict: Verdict,
    class: Cow<'static, str>,
    message: String,
    /// The job's new payload, where a runner has decided it.
    payload: Option<Box<Payload>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(all(feature = "process", feature = "cli-work")), allow(dead_code))]
pub(crate) enum Verdict {
    Retry,
    Discard,
    Kill,
    Snooze(Duration),
    /// The job's own code never began. It is retried like any failure, but never discarded.
    NeverRan,
    /// The host lacked descriptors, processes, threads or memory. No attempt is spent.
    Shortage,
    /// The job did not finish, through no fault of its own. It goes back as it is.
    PutBack,
    /// The same, after a wait. Unlike a snooze, it is not counted.
    Postpone(Duration),
    /// Its runner died, perhaps because of another job. No attempt is spent.
    RunnerCrash,
    /// Its runner has applied the rules for retries, and recorded the error in the payload.
    Decided(Decision),
    /// The job is for the workers of this queue.
    Forward(&'static str),
}

/// Where a runner wants a failed job to go.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(all(feature = "process", feature = "cli-work")), allow(dead_code))]
pub(crate) enum Decision {
    Retry(Duration),
    Dead,
    Discard,
}

/// A failure on its way through other error types. It is the source of [`Wrapper`], since those
/// types may hide an error's own type, but pass on its source.
#[derive(Debug)]
struct Carrier(Failure);

#[derive(Debug)]
struct Wrapper(Carrier);

impl Failure {
    pub(crate) fn new(verdict: Verdict, class: Cow<'static, str>, mut message: String) -> Self {
        message.truncate(
            message
                .char_indices()
                .nth(MAX_MESSAGE)
                .map_or(usize::MAX, |(end, _)| end),
        );
        Self(Box::new(Details {
            verdict,
            class,
            message,
            payload: None,
        }))
    }

    /// For an outcome that is no error.
    pub(crate) fn of_verdict(verdict: Verdict) -> Self {
        Self::new(verdict, "NotRun".into(), String::new())
    }

    #[cfg(all(feature = "process", feature = "cli-work"))]
    pub(crate) fn decided(decision: Decision, payload: Payload) -> Self {
        let class = payload.string("error_class").unwrap_or("Error".into());
        let message = payload.string("error_message").unwrap_or_default();
        let verdict = Verdict::Decided(decision);
        let mut failure = Self::new(verdict, class.into_owned().into(), message.into_owned());
        failure.0.payload = Some(Box::new(payload));
        failure
    }

    /// For a job that its runner would not run now. It goes to the back of a queue, as it is.
    #[cfg(all(feature = "process", feature = "cli-work"))]
    pub(crate) fn deferred(queue: &'static str, payload: Payload) -> Self {
        let mut failure = Self::of_verdict(Verdict::Forward(queue));
        failure.0.payload = Some(Box::new(payload));
        failure
    }

    /// An ordinary failure, under a class of stdq's choosing.
    pub(crate) fn of_class(class: &'static str, message: String) -> Self {
        Self::new(Verdict::Retry, class.into(), message)
    }

    /// For a job that has no handler, arguments that do not fit, or a program that cannot start.
    pub(crate) fn never_ran(class: &'static str, message: String) -> Self {
        Self::new(Verdict::NeverRan, class.into(), message)
    }

    /// Marks an ordinary failure as one for which the job must not be discarded.
    #[cfg(feature = "process")]
    pub(crate) fn before_the_job_ran(mut self) -> Self {
        if self.0.verdict == Verdict::Retry {
            self.0.verdict = Verdict::NeverRan;
        }
        self
    }

    /// For a job that the host had no room for.
    #[cfg(feature = "process")]
    pub(crate) fn shortage(message: String) -> Self {
        Self::new(Verdict::Shortage, "HostShortage".into(), message)
    }

    pub(crate) fn from_panic(panic: &(dyn Any + Send)) -> Self {
        Self::of_class("Panic", panic_message(panic).to_owned())
    }

    /// Retries the job with backoff, as any error does.
    pub fn retry(reason: impl Display) -> Self {
        Self::of_class("Error", reason.to_string())
    }

    /// Drops the job for good.
    pub fn discard(reason: impl Display) -> Self {
        Self::new(Verdict::Discard, "Discarded".into(), reason.to_string())
    }

    /// Sends the job to the dead set now.
    pub fn kill(reason: impl Display) -> Self {
        Self::new(Verdict::Kill, "Killed".into(), reason.to_string())
    }

    /// Runs the job again after `span`, spending no attempt.
    pub fn snooze(span: Duration) -> Self {
        Self::new(Verdict::Snooze(span), "Snoozed".into(), String::new())
    }

    /// Sets the class under which dashboards show and group it.
    ///
    /// ```
    /// let failure = stdq::Failure::retry("status 503").with_class("UpstreamDown");
    /// assert_eq!(failure.to_string(), "UpstreamDown: status 503");
    /// ```
    #[must_use]
    pub fn with_class(mut self, class: impl Into<Cow<'static, str>>) -> Self {
        self.0.class = class.into();
        self
    }

    /// Makes it an ordinary error, for code that returns `anyhow::Error` or a type of its own. Any
    /// error that has it among its causes converts back to a failure with the same class and effect.
    ///
    /// ```
    /// use std::error::Error;
    /// use stdq::Failure;
    ///
    /// fn look_up() -> Result<(), Box<dyn Error + Send + Sync>> {
    ///     Err(Failure::discard("the order is gone").into_error())?
    /// }
    /// let failure = Failure::from(look_up().unwrap_err());
    /// assert_eq!(failure.to_string(), "Discarded: the order is gone");
    /// ```
    pub fn into_error(self) -> impl Error + Send + Sync + 'static {
        Wrapper(Carrier(self))
    }

    pub(crate) fn verdict(&self) -> Verdict {
        self.0.verdict
    }

    pub(crate) fn new_payload(&self) -> Option<&Payload> {
        self.0.payload.as_deref()
    }

    /// What dashboards show as the error's class: its Rust type, or a word such as `Panic`.
    pub fn class(&self) -> &str {
        &self.0.class
    }

    /// The error and its causes, cut at 10,000 characters.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    fn from_error(type_name: &'static str, error: &dyn Error) -> Self {
        let mut message = error.to_string();
        for cause in successors(error.source(), |&cause| cause.source()).take(16) {
            if let Some(Carrier(failure)) = cause.downcast_ref() {
                let mut found = Self::new(failure.0.verdict, failure.0.class.clone(), message);
                found.0.payload.clone_from(&failure.0.payload);
                return found;
            }
            let _ = write!(message, ": {cause}");
        }
        // A string or a box says nothing about the error.
        let is_telling = !type_name.starts_with("alloc::") && !type_name.starts_with('&');
        Self::of_class(if is_telling { type_name } else { "Error" }, message)
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::from_error(type_name::<E>(), &*error.into())
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.class, self.0.message)
    }
}

impl Display for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(Carrier(failure)) = self;
        f.write_str(&failure.0.message)
    }
}

impl Error for Wrapper {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

impl Display for Carrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.class())
    }
}

impl Error for Carrier {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_keeps_its_effect_inside_other_errors() {
        let span = Duration::from_secs(9);
        let snooze = Failure::snooze(span).with_class("Throttled");
        // It shows its payload's text and source as its own, but hides its type.
        let hidden = std::io::Error::other(snooze.into_error());
        let failure = Failure::from(hidden);
        assert_eq!(failure.0.verdict, Verdict::Snooze(span));
        assert_eq!(failure.class(), "Throttled");
    }
}
