//! Deletes what has outlived its deadline or the dead set's limits, once a heartbeat has found any.

use std::mem;

use super::Shared;
use crate::clock::Seconds;
use crate::error::Result;
use crate::log::Count;
use crate::store::DeadLimits;

/// So that a long trim is heard of while it lasts.
const JOBS_PER_LINE: usize = 100_000;

#[derive(Default)]
pub(super) struct Upkeep {
    pub is_due: bool,
    /// Dead jobs that are deleted, and not logged yet.
    trimmed: usize,
}

impl Upkeep {
    /// Does a little, so that its thread can see to other work in between.
    pub(super) fn step(&mut self, shared: &Shared) -> Result<()> {
        self.is_due = false;
        let has_swept = shared.store().sweep();
        self.is_due = self.trim(shared)? | has_swept?;
        Ok(())
    }

    /// False once the dead set is within its limits.
    pub(super) fn trim(&mut self, shared: &Shared) -> Result<bool> {
        let trimmed = shared.store().trim_dead(shared.settings.dead_limits);
        self.trimmed += trimmed.clone().ok().flatten().unwrap_or(0);
        if self.trimmed >= JOBS_PER_LINE || !matches!(trimmed, Ok(Some(_))) {
            self.report(shared);
        }
        Ok(trimmed?.is_some())
    }

    pub(super) fn report(&mut self, shared: &Shared) {
        if self.trimmed == 0 {
            return;
        }
        let DeadLimits { jobs, age } = shared.settings.dead_limits;
        let cap = match jobs {
            u32::MAX => String::new(),
            jobs => format!("dead_max_jobs is {jobs}, and "),
        };
        shared.log.warn(format_args!(
            "deleted {} for good, since {cap}dead_max_age is {} s",
            Count(mem::take(&mut self.trimmed), "dead job"),
            Seconds(age),
        ));
    }
}
