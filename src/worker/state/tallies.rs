//! What each class has done since the last heartbeat.

use std::mem;
use std::time::Duration;

use crate::store::{Ending, Tally};
use crate::worker::held_job::HeldJob;

/// A handler for `"*"` can meet any number of classes.
const MAX_CLASSES: usize = 1000;
/// Whoever pushes can make up classes, so a worker names only so many that it has no handler for.
const MAX_UNKNOWN: usize = 100;
const MAX_UNKNOWN_BYTES: usize = 200;
/// Stands for the classes beyond those bounds.
const OTHER: &str = "(other)";

/// A run that succeeded or failed.
pub(in crate::worker) struct Counted {
    pub elapsed: Duration,
    pub ending: Ending,
}

#[derive(Default)]
pub(in crate::worker) struct Tallies {
    by_class: Vec<(String, Tally)>,
    /// Kept for the worker's life.
    unknown: Vec<String>,
}

impl Tallies {
    pub(super) fn count(&mut self, job: &HeldJob, run: Counted) {
        let mut class = job.payload.class();
        let is_named = job.handler.is_some() || self.admits_unknown(class);
        if !is_named || self.by_class.len() >= MAX_CLASSES {
            class = OTHER;
        }
        let position = self.by_class.iter().position(|(name, _)| name == class);
        let position = position.unwrap_or_else(|| {
            self.by_class.push((class.to_owned(), Tally::default()));
            self.by_class.len() - 1
        });
        let tally = &mut self.by_class[position].1;
        tally.has_no_handler = job.handler.is_none();
        tally.record(&job.payload, run.elapsed, run.ending);
    }

    fn admits_unknown(&mut self, class: &str) -> bool {
        if self.unknown.iter().any(|known| known == class) {
            return true;
        }
        let fits = class.len() <= MAX_UNKNOWN_BYTES && self.unknown.len() < MAX_UNKNOWN;
        self.unknown.extend(fits.then(|| class.to_owned()));
        fits
    }

    pub(in crate::worker) fn take(&mut self) -> Vec<(String, Tally)> {
        mem::take(&mut self.by_class)
    }
}
