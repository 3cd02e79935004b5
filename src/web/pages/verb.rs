//! What buttons say, and which of them suit a job.

use crate::admin::{Action, Place, Record};
use crate::util::named::named;

named! {
    #[derive(Clone, Copy, PartialEq)]
    pub(super) enum Verb {
        Retry as "Retry",
        /// `Retry`, for a job that has not failed.
        Run as "Run",
        Move as "Move",
        Kill as "Kill",
        Delete as "Delete",
        /// `Delete`, for a job that is running.
        Abort as "Abort",
        Pause as "Pause",
        Resume as "Resume",
        Quiet as "Quiet",
        Stop as "Stop",
        Release as "Release",
        Proceed as "Proceed",
        Set as "Set",
        Reset as "Reset",
        PushNow as "Push now",
        Add as "Add",
        Save as "Save",
    }
}

impl Verb {
    pub(super) fn tone(self) -> &'static str {
        match self {
            Self::Kill | Self::Delete | Self::Abort | Self::Stop | Self::Release => "bad",
            _ => "",
        }
    }

    /// What it does to jobs, if it is about jobs. `queue` is where `Move` takes them.
    pub(super) fn action(self, queue: &str) -> Option<Action> {
        match self {
            Self::Retry | Self::Run => Some(Action::Retry),
            Self::Move => Some(Action::Move(queue.to_owned())),
            Self::Kill => Some(Action::Kill),
            Self::Delete | Self::Abort => Some(Action::Delete),
            _ => None,
        }
    }

    /// Those that can be applied to the jobs in a place.
    pub(super) fn for_place(place: &Place) -> Vec<Self> {
        let mut verbs = match place {
            Place::Schedule => vec![Self::Run, Self::Move, Self::Kill, Self::Delete],
            Place::Running => vec![Self::Abort],
            Place::Waiting | Place::Limit(_) => vec![Self::Move, Self::Kill, Self::Delete],
            Place::Anywhere => vec![Self::Kill, Self::Delete],
            _ => vec![Self::Retry, Self::Move, Self::Kill, Self::Delete],
        };
        verbs.retain(|verb| verb.action("").is_some_and(|action| action.suits(place)));
        verbs
    }

    /// Those that can be applied to one job.
    pub(super) fn for_job(job: &Record) -> Vec<Self> {
        let mut verbs = Self::for_place(job.place());
        verbs.retain(|verb| verb.action("").is_some_and(|action| action.applies_to(job)));
        verbs
    }
}
