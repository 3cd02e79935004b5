//! What is known of a job that is kept.

use std::fmt;

use crate::capabilities::Fate;
use crate::clock::Moment;
use crate::job::Progress;
use crate::json::Value;
use crate::util::named::named;

/// Where a job stands, from [`Client::status`](crate::Client::status).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The job's id.
    pub jid: String,
    /// Its class.
    pub class: String,
    /// The queue that it was last in.
    pub queue: String,
    /// Where it is.
    pub state: State,
    /// How far its last run said that it had come.
    pub progress: Option<Progress>,
    /// What it gave [`Context::set_result`](crate::Context::set_result), once it has succeeded.
    pub result: Option<Value>,
    /// The class of its last error, unless it has succeeded since.
    pub error_class: Option<String>,
    /// That error's message.
    pub error_message: Option<String>,
}

named! {
    /// The stages of a job's life. It displays in lower case.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    #[non_exhaustive]
    pub enum State {
        /// It waits for a worker.
        Queued as "queued",
        /// It is delayed or has snoozed.
        Scheduled as "scheduled",
        /// It waits for room under a limit, or for the jobs before it in its order.
        Waiting as "waiting",
        /// A worker has started it.
        Running as "running",
        /// It has failed, and will be tried again.
        Retrying as "retrying",
        /// It has run to its end.
        Succeeded as "succeeded",
        /// It will not run again by itself: it is in the dead set, or was discarded, deleted or too late.
        Dead as "dead",
    }
}

impl Status {
    /// With no progress, result or error.
    pub(crate) fn new(jid: &str, class: &str, queue: &str, state: State) -> Self {
        Self {
            jid: jid.to_owned(),
            class: class.to_owned(),
            queue: queue.to_owned(),
            state,
            progress: None,
            result: None,
            error_class: None,
            error_message: None,
        }
    }
}

impl State {
    /// Whether it is `Succeeded` or `Dead`.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Dead)
    }

    /// With the time from which the job counts as queued, if it is not yet.
    pub(super) fn after(fate: Fate) -> (Self, Option<Moment>) {
        match fate {
            Fate::Queued => (Self::Queued, None),
            Fate::Waiting => (Self::Waiting, None),
            Fate::Scheduled(at) => (Self::Scheduled, Some(at)),
            Fate::Retrying(at) => (Self::Retrying, Some(at)),
            Fate::Succeeded => (Self::Succeeded, None),
            Fate::Died | Fate::Dropped | Fate::Expired => (Self::Dead, None),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
