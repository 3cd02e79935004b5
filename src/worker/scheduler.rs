//! Does what has become due in Redis: promotes scheduled jobs and retries, and reviews limits. The
//! watcher wakes it when their sets change.

use std::time::{Duration, Instant};

use super::{BackgroundTask, Shared};
use crate::error::Result;
use crate::store::{DueRules, NextDue};

/// Jobs that are due a moment apart share a turn.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
/// How long due jobs are left to the worker whose turn it is.
const WHILE_ANOTHER_PROMOTES: Duration = Duration::from_millis(500);
const BETWEEN_REVIEWS: Duration = Duration::from_millis(250);

/// Each field is the time before which that work is not done again, however often the loop is woken.
pub(super) struct Scheduler {
    promote: Instant,
    review: Instant,
    /// The worker's epoch when it last told Redis of its limits.
    declared_in: Option<u64>,
}

impl BackgroundTask for Scheduler {
    fn turn(&mut self, shared: &Shared) -> Result<Duration> {
        // Until the worker has reached Redis, its clock is this machine's, which may be wrong.
        if shared.state().link.needs_reconcile() {
            return Ok(Duration::MAX);
        }
        // Trouble with the one must not hold up the other.
        let promotion = self.promote(shared);
        let review = self.review_limits(shared);
        self.declare_limits(shared)?;
        Ok(promotion?.min(review?))
    }
}

impl Scheduler {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            promote: now,
            review: now,
            declared_in: None,
        }
    }

    fn promote(&mut self, shared: &Shared) -> Result<Duration> {
        if !shared.settings.scheduler {
            return Ok(Duration::MAX);
        }
        if let Some(pause) = self.promote.checked_duration_since(Instant::now()) {
            return Ok(pause);
        }
        let store = shared.store();
        let rules = DueRules {
            options_of: &|class| shared.registry.options(class),
            screen: &|due| shared.registry.executors().find_map(|it| it.screen(due)),
        };
        Ok(match store.promote(&shared.holder, &rules)? {
            NextDue::Taken => {
                self.promote = Instant::now() + WHILE_ANOTHER_PROMOTES;
                WHILE_ANOTHER_PROMOTES
            }
            NextDue::At(time) if time <= store.clock.now() => Duration::ZERO,
            NextDue::At(time) => SHORTEST_PAUSE.max(time - store.clock.now()),
            NextDue::Never => Duration::MAX,
        })
    }

    /// It does so in each epoch, since Redis may have lost its data.
    fn declare_limits(&mut self, shared: &Shared) -> Result<()> {
        let epoch = Some(shared.state().link.epoch());
        if self.declared_in != epoch {
            let is_new = self.declared_in.is_none();
            shared.store().declare_limits(&shared.shapes, is_new)?;
            self.declared_in = epoch;
        }
        Ok(())
    }

    fn review_limits(&mut self, shared: &Shared) -> Result<Duration> {
        if let Some(pause) = self.review.checked_duration_since(Instant::now()) {
            return Ok(pause);
        }
        let store = shared.store();
        self.review = Instant::now() + BETWEEN_REVIEWS;
        let Some(pause) = store.review_limits()? else {
            return Ok(Duration::MAX);
        };
        if pause.is_zero() {
            self.review = Instant::now();
        }
        Ok(pause)
    }
}
