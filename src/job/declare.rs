//! Declaring a kind of job.

use std::fmt;
use std::time::Duration;

use super::{Args, Codec, Request, args};
use crate::capabilities::limits::{Limit, LimitList};
use crate::capabilities::order::Order;
use crate::capabilities::unique::Unique;
use crate::json::Raw;

/// A kind of job: its class, the type of its arguments, and its defaults.
///
/// It is a constant, so a producer needs no handler, and a job that Ruby runs is declared in the
/// same way.
///
/// ```
/// use std::time::Duration;
/// use stdq::Job;
///
/// const RESIZE: Job<(String, u32)> =
///     Job::new("ResizeJob").queue("images").retries(5).timeout(Duration::from_secs(30));
///
/// let request = RESIZE.with(("a.png".into(), 640)).delay(Duration::from_secs(60));
/// assert_eq!(request.args().to_string(), r#"["a.png",640]"#);
/// ```
pub struct Job<A> {
    pub(crate) class: &'static str,
    pub(crate) options: Options,
    pub(crate) codec: Codec<A>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub queue: &'static str,
    pub tags: &'static [&'static str],
    /// `None` leaves it to the format.
    pub retry: Option<Retry>,
    pub retry_for: Option<Duration>,
    pub retry_queue: Option<&'static str>,
    pub backoff: Backoff,
    pub dead: bool,
    /// The retry options that the config file sets, which beat those of the job's producer.
    pub overrides: &'static [&'static str],
    /// For a class of a Ruby app, the JSON of what it declares with `sidekiq_options stdq:`.
    pub declared: Option<&'static str>,
    pub timeout: Option<Duration>,
    pub expires_in: Option<Duration>,
    pub unique: Option<Unique>,
    pub limits: LimitList,
    pub order: Option<Order>,
    pub keep: Option<Duration>,
    pub max_snoozes: Option<u32>,
    pub hides_args: bool,
    pub isolate: bool,
    /// In bytes, for a job that runs in a process.
    #[cfg_attr(not(any(feature = "process", feature = "cli-work")), allow(dead_code))]
    pub memory_limit: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Retry {
    /// Sidekiq's `retry: false`: a failure leaves nothing behind.
    Discard,
    Times(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Backoff {
    /// The last wait repeats. With none, the waits are Sidekiq's.
    Listed(&'static [Duration]),
    Computed(fn(u32) -> Duration),
}

impl Options {
    pub(crate) const DEFAULT: Self = Self {
        queue: "default",
        tags: &[],
        retry: None,
        retry_for: None,
        retry_queue: None,
        backoff: Backoff::Listed(&[]),
        dead: true,
        overrides: &[],
        declared: None,
        timeout: None,
        expires_in: None,
        unique: None,
        limits: LimitList::EMPTY,
        order: None,
        keep: None,
        max_snoozes: None,
        hides_args: false,
        isolate: false,
        memory_limit: None,
    };

    /// Whether the class's jobs are to have the mark of a capability.
    pub(crate) fn has_capabilities(&self) -> bool {
        self.expires_in.is_some()
            || self.unique.is_some()
            || self.order.is_some()
            || self.keep.is_some()
    }

    /// The `by` paths that lead to nothing in these arguments.
    pub(crate) fn missing_paths(&self, list: Raw) -> impl Iterator<Item = MissingPath> {
        let limits = self
            .limits
            .iter()
            .map(|limit| (limit.by, "it counts with all others that lack it"));
        let unique = self
            .unique
            .map(|unique| (unique.by, "it is compared by all its arguments"));
        let order = self
            .order
            .map(|order| (order.by, "it is ordered with all others that lack it"));
        limits
            .chain(unique)
            .chain(order)
            .filter_map(move |(path, outcome)| {
                let path = path.filter(|path| args::at(list, path).is_none())?;
                Some(MissingPath { path, outcome })
            })
    }
}

/// It displays as a warning about the job.
pub(crate) struct MissingPath {
    pub path: &'static str,
    outcome: &'static str,
}

impl fmt::Display for MissingPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "its arguments have nothing at the path \"{}\", so {}",
            self.path, self.outcome
        )
    }
}

impl<A: Args> Job<A> {
    /// A job with this class name, on the queue `default`.
    pub const fn new(class: &'static str) -> Self {
        Self::with_codec(class, Codec::NATIVE)
    }
}

impl<A> Job<A> {
    /// The same for a job whose one argument has a [codec](crate::codec) of its own, such as serde's.
    pub const fn with_codec(class: &'static str, codec: Codec<A>) -> Self {
        Self {
            class,
            options: Options::DEFAULT,
            codec,
        }
    }

    /// The class name.
    pub const fn class(&self) -> &'static str {
        self.class
    }

    /// The queue that it is pushed to.
    #[must_use]
    pub const fn queue(mut self, name: &'static str) -> Self {
        self.options.queue = name;
        self
    }

    /// Labels that dashboards show.
    #[must_use]
    pub const fn tags(mut self, tags: &'static [&'static str]) -> Self {
        self.options.tags = tags;
        self
    }

    /// How often it is retried before it goes to the dead set: 25 unless set, or 0 with Resque.
    #[must_use]
    pub const fn retries(mut self, count: u32) -> Self {
        self.options.retry = Some(Retry::Times(count));
        self
    }

    /// Discards it at its first failure, like Sidekiq's `retry: false`.
    #[must_use]
    pub const fn no_retry(mut self) -> Self {
        self.options.retry = Some(Retry::Discard);
        self
    }

    /// Retries it for this long after its first failure, however many tries that makes.
    #[must_use]
    pub const fn retry_for(mut self, span: Duration) -> Self {
        self.options.retry_for = Some(span);
        self
    }

    /// The queue that its retries go to.
    #[must_use]
    pub const fn retry_queue(mut self, name: &'static str) -> Self {
        self.options.retry_queue = Some(name);
        self
    }

    /// The exact wait before each retry, given the number of retries so far.
    #[must_use]
    pub const fn backoff(mut self, wait: fn(u32) -> Duration) -> Self {
        self.options.backoff = Backoff::Computed(wait);
        self
    }

    /// With `false`, it is discarded when its retries run out instead of going to the dead set.
    #[must_use]
    pub const fn dead(mut self, keep: bool) -> Self {
        self.options.dead = keep;
        self
    }

    /// How long one attempt may take. A thread leaves at its next
    /// [checkpoint](crate::Context::checkpoint); a process is killed.
    #[must_use]
    pub const fn timeout(mut self, span: Duration) -> Self {
        self.options.timeout = Some(span);
        self
    }

    /// Drops it if it has not started this long after it became due.
    #[must_use]
    pub const fn expires_in(mut self, span: Duration) -> Self {
        self.options.expires_in = Some(span);
        self
    }

    /// Refuses to push it while an equal job is under way.
    #[must_use]
    pub const fn unique(mut self, unique: Unique) -> Self {
        self.options.unique = Some(unique);
        self
    }

    /// Makes it wait for room under a limit. It can have up to 8, and all of them apply.
    #[must_use]
    pub const fn limit(mut self, limit: Limit) -> Self {
        self.options.limits.add(limit);
        self
    }

    /// Runs the jobs that have the same value at this path one at a time, in the order of their
    /// pushes. It is short for `ordered(Order::by(path))`.
    #[must_use]
    pub const fn ordered_by(self, path: &'static str) -> Self {
        self.ordered(Order::by(path))
    }

    /// Runs the jobs of each key one at a time, in the order of their pushes.
    #[must_use]
    pub const fn ordered(mut self, order: Order) -> Self {
        self.options.order = Some(order);
        self
    }

    /// Gives it a [status](crate::Client::status), which stays with its result for this long after
    /// its end.
    #[must_use]
    pub const fn keep(mut self, span: Duration) -> Self {
        self.options.keep = Some(span);
        self
    }

    /// A snooze beyond this many is an ordinary failure.
    #[must_use]
    pub const fn max_snoozes(mut self, count: u32) -> Self {
        self.options.max_snoozes = Some(count);
        self
    }

    /// Leaves its arguments out of stdq's logs, listings and dashboard. They are still in Redis.
    #[must_use]
    pub const fn hide_args(mut self) -> Self {
        self.options.hides_args = true;
        self
    }

    /// One job of this kind, ready to push.
    pub fn with(&self, args: A) -> Request {
        let request = match (self.codec.write)(&args) {
            Ok(list) => Request::from_parts(self.class.into(), list),
            Err(cause) => Request::unwritable(self.class, &cause),
        };
        request.defaults(&self.options)
    }
}

impl<A> Clone for Job<A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A> Copy for Job<A> {}

impl<A> fmt::Debug for Job<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("class", &self.class)
            .field("options", &self.options)
            .finish()
    }
}
