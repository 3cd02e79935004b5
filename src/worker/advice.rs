//! Warnings about a class's options that fail in silence otherwise. Each is given once.

use std::sync::Mutex;

use super::Shared;
use crate::job::{Options, Payload, field};
use crate::util::threads::lock;

/// A handler for `"*"` can meet any number of classes.
const MAX_WARNINGS: usize = 100;

#[derive(Default)]
pub(super) struct Advice {
    /// The class and subject of each warning so far.
    given: Mutex<Vec<(String, &'static str)>>,
}

impl Shared {
    pub(super) fn advise_on(&self, job: &Payload, options: &Options) {
        for missing in options.missing_paths(job.args()) {
            self.advise_once(job, missing.path, &missing);
        }
    }

    pub(super) fn advise_on_forward(&self, job: &Payload) {
        if job.has_a_mark() {
            let problem = "it is forwarded, but its lock, order, batch or status ends only if a stdq worker runs it there";
            self.advise_once(job, field::FORWARDS, &problem);
        }
    }

    pub(super) fn advise_once(
        &self,
        job: &Payload,
        subject: &'static str,
        problem: &dyn std::fmt::Display,
    ) {
        let class = job.class();
        let mut given = lock(&self.advice.given);
        if given.len() < MAX_WARNINGS
            && !given
                .iter()
                .any(|earlier| earlier.0 == class && earlier.1 == subject)
        {
            given.push((class.to_owned(), subject));
            self.log.warn(format_args!("a job of {class}: {problem}"));
        }
    }
}
