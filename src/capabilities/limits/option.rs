//! Limits on how many jobs run.

use std::fmt;
use std::time::Duration;

use crate::clock::milliseconds;
use crate::job::{Payload, args};

/// A limit on the jobs of a class, for [`Job::limit`](crate::Job::limit).
///
/// A job that finds no room waits in Redis. It holds no thread and spends no attempt.
///
/// ```
/// use std::time::Duration;
/// use stdq::{Job, Limit};
///
/// // Five calls a second to each host, and never more than three at once in one worker.
/// const WEBHOOK: Job<(String, String)> = Job::new("WebhookJob")
///     .limit(Limit::rate(5, Duration::from_secs(1)).by("0"))
///     .limit(Limit::per_process(3));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub(crate) scope: Scope,
    count: u32,
    interval: Duration,
    name: Option<&'static str>,
    pub(crate) by: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Process,
    Fleet,
    Rate,
}

impl Limit {
    /// At most `count` at once in each worker process.
    pub const fn per_process(count: u32) -> Self {
        Self {
            scope: Scope::Process,
            ..Self::concurrent(count)
        }
    }

    /// At most `count` at once across all workers.
    pub const fn concurrent(count: u32) -> Self {
        Self {
            scope: Scope::Fleet,
            count,
            interval: Duration::ZERO,
            name: None,
            by: None,
        }
    }

    /// At most `count` starts in any `interval`, across all workers.
    pub const fn rate(count: u32, interval: Duration) -> Self {
        Self {
            scope: Scope::Rate,
            interval,
            ..Self::concurrent(count)
        }
    }

    /// Counts apart for each value of an argument. The path `"0"` is the first argument, and
    /// `"0.account"` or just `"account"` is its member. Jobs that lack it count together.
    #[must_use]
    pub const fn by(mut self, path: &'static str) -> Self {
        self.by = Some(path);
        self
    }

    /// Counts under this name instead of the class's, so that several classes share the limit.
    #[must_use]
    pub const fn name(mut self, name: &'static str) -> Self {
        self.name = Some(name);
        self
    }

    pub(crate) fn lets_nothing_run(&self) -> bool {
        self.count == 0 || (self.scope == Scope::Rate && self.interval.is_zero())
    }

    /// All that says which slots a job needs, and so all but the count and the interval.
    pub(crate) fn shape(&self) -> String {
        [
            self.scope.name(),
            self.name.unwrap_or(""),
            self.by.unwrap_or(""),
        ]
        .join(":")
    }

    /// The kind, the count and the interval in milliseconds, as the scripts take them.
    pub(crate) fn rule(&self) -> (&'static str, u32, u64) {
        (self.scope.name(), self.count, milliseconds(self.interval))
    }

    pub(crate) fn applied_to(&self, job: &Payload) -> AppliedLimit {
        let mut name = self.name.unwrap_or(job.class()).to_owned();
        if let Some(value) = self.by.and_then(|path| args::at(job.args(), path)) {
            name.extend([":", &value.as_word()]);
        }
        AppliedLimit {
            scope: self.scope,
            count: self.count,
            interval: self.interval,
            name,
        }
    }
}

/// A limit as it applies to one job. It displays as `rate 5 WebhookJob:example.org`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AppliedLimit {
    pub scope: Scope,
    pub count: u32,
    /// Not part of the displayed form: only taking a slot needs it.
    pub interval: Duration,
    pub name: String,
}

impl Scope {
    pub(crate) fn name(self) -> &'static str {
        ["per_process", "concurrent", "rate"][self as usize]
    }
}

impl AppliedLimit {
    /// What its keys are named by.
    pub(crate) fn id(&self) -> String {
        [self.scope.name(), ":", &self.name].concat()
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut words = text.splitn(3, ' ');
        let scope = words.next()?;
        let scope = [Scope::Process, Scope::Fleet, Scope::Rate]
            .into_iter()
            .find(|s| s.name() == scope)?;
        let count = words.next()?.parse().ok()?;
        Some(Self {
            scope,
            count,
            interval: Duration::ZERO,
            name: words.next()?.to_owned(),
        })
    }
}

impl fmt::Display for AppliedLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.scope.name(), self.count, self.name)
    }
}
