//! What a run leaves for its ack to write, beside the job's new place.

use std::time::Duration;

use super::{Disposition, Entry, Failure, Payload};
use crate::capabilities::limits::AppliedLimit;
use crate::json::Value;

/// The most bytes of JSON in a job's result.
pub(crate) const MAX_RESULT: usize = 256 * 1024;

#[derive(Debug, Default)]
pub(crate) struct Effects {
    /// JSON.
    pub result: Option<String>,
    /// Jobs to push by the same move.
    pub follow_ups: Vec<Entry>,
    /// Limits under which no job is to start for a while.
    pub pauses: Vec<(AppliedLimit, Duration)>,
    /// These two are for the job's status.
    pub progress: Option<Progress>,
    pub failure: Option<Failure>,
}

/// From [`Context::progress`](crate::Context::progress).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// How many steps are done.
    pub done: u64,
    /// How many there are.
    pub total: u64,
}

impl Effects {
    /// A result and follow-ups exist exactly when the success does.
    pub(crate) fn keep_those_of(&mut self, disposition: &Disposition) {
        if *disposition != Disposition::Succeeded {
            self.result = None;
            self.follow_ups.clear();
        }
    }

    /// How many jobs they add.
    pub(crate) fn jobs(&self) -> usize {
        self.follow_ups.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        let follow_ups: usize = self
            .follow_ups
            .iter()
            .map(|entry| entry.payload.text().len())
            .sum();
        follow_ups + self.result.as_ref().map_or(0, String::len)
    }
}

crate::json_struct! {
    /// The argument of the job that [`Worker::on_death`](crate::Worker::on_death) pushes.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Death {
        /// The dead job's class.
        pub class: String,
        /// Its id.
        pub jid: String,
        /// The queue that it came from.
        pub queue: String,
        /// Its arguments, or `null` if they are hidden or over 256 KiB.
        pub args: Value,
        /// The class of the error that killed it.
        pub error_class: String,
        /// That error's message.
        pub error_message: String,
    }
}

impl Death {
    pub(crate) fn of(job: &Payload, queue: &str, failure: &Failure, hides_args: bool) -> Self {
        let has_args = !hides_args && job.args().text().len() <= MAX_RESULT;
        Self {
            class: job.class().to_owned(),
            jid: job.jid().to_owned(),
            queue: queue.to_owned(),
            args: if has_args {
                job.args().to_value()
            } else {
                Value::Null
            },
            error_class: failure.class().to_owned(),
            error_message: failure.message().to_owned(),
        }
    }
}
