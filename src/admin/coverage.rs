//! Which workers serve which queues.

use std::collections::HashSet;

use super::{Process, QueueStatus};
use crate::worker::{is_pattern, serves};

/// The queues that have jobs and no worker that would take them. A paused one is meant to wait.
pub(crate) fn unserved<'a>(queues: &'a [QueueStatus], workers: &[Process]) -> Vec<&'a QueueStatus> {
    let coverage = Coverage::of(workers);
    let is_unserved = |queue: &&QueueStatus| {
        queue.size + queue.waiting > 0 && !queue.paused && !coverage.has(&queue.name)
    };
    queues.iter().filter(is_unserved).collect()
}

/// The queues that active workers serve.
pub(crate) struct Coverage<'a> {
    named: HashSet<&'a str>,
    /// The distinct lists that have patterns, of which even a large fleet has few.
    with_patterns: HashSet<&'a [String]>,
}

impl<'a> Coverage<'a> {
    pub(crate) fn of(workers: &'a [Process]) -> Self {
        let active = workers.iter().filter(|worker| worker.is_active());
        let (with_patterns, plain): (HashSet<_>, HashSet<_>) = active
            .map(|worker| &worker.queues[..])
            .partition(|given| given.iter().any(|name| is_pattern(name)));
        let named = plain.into_iter().flatten().map(String::as_str).collect();
        Self {
            named,
            with_patterns,
        }
    }

    pub(crate) fn has(&self, queue: &str) -> bool {
        self.named.contains(queue) || self.with_patterns.iter().any(|given| serves(given, queue))
    }
}

/// Ruby's workers that take from a queue whether or not stdq has paused it.
#[cfg(feature = "web")]
pub(crate) fn ignoring_pause<'a>(queue: &str, workers: &'a [Process]) -> Vec<&'a Process> {
    let ignores = |it: &&Process| !it.is_stdq() && it.is_active() && serves(&it.queues, queue);
    workers.iter().filter(ignores).collect()
}
