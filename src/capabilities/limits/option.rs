//! Limits on how many jobs run.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::job::check_queue_name;
use crate::util::named::named;

const MAX_LIMITS: usize = 8;

/// A limit on the jobs of a class, for [`Job::limit`](crate::Job::limit), or of a queue, for
/// [`Worker::queue_limit`](crate::Worker::queue_limit).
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
    pub(super) scope: Scope,
    pub(super) count: u32,
    pub(super) interval: Duration,
    pub(super) name: Option<&'static str>,
    pub(crate) by: Option<&'static str>,
}

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) enum Scope {
        Process as "per_process",
        Fleet as "concurrent",
        Rate as "rate",
    }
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

    /// The name that it shares, if arguments follow that in its keys.
    pub(crate) fn keyed_name(&self) -> Option<&'static str> {
        self.by.and(self.name)
    }

    pub(crate) fn lets_nothing_run(&self) -> bool {
        self.count == 0 || (self.scope == Scope::Rate && self.interval.is_zero())
    }
}

/// All the limits of a class or a queue. It is an array so that a `Job` can be a constant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LimitList {
    items: [Option<Limit>; MAX_LIMITS],
    /// With those that did not fit.
    length: usize,
}

impl LimitList {
    pub(crate) const EMPTY: Self = Self {
        items: [None; MAX_LIMITS],
        length: 0,
    };

    pub(crate) const fn add(&mut self, limit: Limit) {
        if self.length < MAX_LIMITS {
            self.items[self.length] = Some(limit);
        }
        self.length += 1;
    }

    /// These take the place of the limits of their kinds.
    #[cfg(feature = "cli-work")]
    pub(crate) fn overlaid(&self, others: &[Limit]) -> Self {
        let stays = |own: &&Limit| others.iter().all(|other| other.scope != own.scope);
        let mut list = Self::EMPTY;
        for limit in self.iter().filter(stays).chain(others) {
            list.add(*limit);
        }
        list.length += self.length.saturating_sub(MAX_LIMITS);
        list
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Limit> {
        self.items.iter().map_while(Option::as_ref)
    }

    /// `owner` is the class or queue that has them.
    pub(crate) fn check(&self, owner: &str) -> Result<()> {
        let problem = if self.length > MAX_LIMITS {
            "it can have at most 8 limits"
        } else if self.iter().any(Limit::lets_nothing_run) {
            "a limit must allow at least 1 job, and a rate needs an interval"
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem).within(&owner))
    }
}

/// The queues that have limits of their own.
#[derive(Clone, Debug, Default)]
pub(crate) struct QueueLimits(pub(super) Vec<(String, LimitList)>);

impl QueueLimits {
    pub(crate) fn of(&mut self, queue: &str) -> &mut LimitList {
        let known = self.0.iter().position(|(name, _)| name == queue);
        let position = known.unwrap_or_else(|| {
            self.0.push((queue.to_owned(), LimitList::EMPTY));
            self.0.len() - 1
        });
        &mut self.0[position].1
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn queues(&self) -> Vec<String> {
        self.0.iter().map(|(queue, _)| queue.clone()).collect()
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (queue, limits) in &self.0 {
            let owner = ["the limits of the queue ", queue].concat();
            check_queue_name(queue).map_err(|error| error.within(&owner))?;
            limits.check(&owner)?;
            let problem = if queue.contains(['*', '?', '[']) {
                "name one queue, not a pattern"
            } else if limits.iter().any(|it| it.by.or(it.name).is_some()) {
                "they count all its jobs together, so they take no \"by\" or \"name\""
            } else {
                continue;
            };
            return Err(Error::invalid(problem).within(&owner));
        }
        Ok(())
    }
}
