//! The job that a worker pushes for each one that dies.

use crate::error::catching_panics;
use crate::handler::Context;
use crate::job::{Death, Entry, Failure, Job};
use crate::log::LogLevel;

#[derive(Clone, Copy, Debug)]
pub(crate) struct DeathAlert {
    job: Job<Death>,
    /// A pointer, so that a program which sets no alert links none of the code that encodes a push.
    prepare: fn(&Job<Death>, &Context, &Failure) -> Option<Entry>,
}

impl DeathAlert {
    pub(crate) fn new(job: Job<Death>) -> Self {
        Self { job, prepare }
    }

    /// What to push for the job that has died. An alert's own death raises none, which would be a loop.
    pub(super) fn for_death(&self, cx: &Context, failure: &Failure) -> Option<Entry> {
        if self.job.class() == cx.class() {
            return None;
        }
        (self.prepare)(&self.job, cx, failure)
    }
}

fn prepare(alert: &Job<Death>, cx: &Context, failure: &Failure) -> Option<Entry> {
    let death = Death::of(cx.payload, cx.queue(), failure, cx.hides_args());
    let prepared = catching_panics("a push middleware", || {
        cx.client().prepare(alert.with(death))
    });
    prepared.unwrap_or_else(|error| {
        cx.say(
            LogLevel::Error,
            None,
            format_args!("its death raises no alert: {error}"),
        );
        None
    })
}
