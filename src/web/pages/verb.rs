//! What buttons say, and which of them suit a job.

use crate::admin::{Action, Place, Record};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Retry,
    /// `Retry`, for a job that has not failed.
    Run,
    Move,
    Kill,
    Delete,
    /// `Delete`, for a job that is running.
    Abort,
    Pause,
    Resume,
    Quiet,
    Stop,
    Release,
    Proceed,
    Set,
    Reset,
    PushNow,
    #[cfg(feature = "cron")]
    Add,
    #[cfg(feature = "cron")]
    Save,
}

impl Verb {
    pub(super) fn with_label(label: &str) -> Option<Self> {
        use Verb::*;
        let all = [
            Retry,
            Run,
            Move,
            Kill,
            Delete,
            Abort,
            Pause,
            Resume,
            Quiet,
            Stop,
            Release,
            Proceed,
            Set,
            Reset,
            PushNow,
            #[cfg(feature = "cron")]
            Add,
            #[cfg(feature = "cron")]
            Save,
        ];
        all.into_iter().find(|verb| verb.label() == label)
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Retry => "Retry",
            Self::Run => "Run",
            Self::Move => "Move",
            Self::Kill => "Kill",
            Self::Delete => "Delete",
            Self::Abort => "Abort",
            Self::Pause => "Pause",
            Self::Resume => "Resume",
            Self::Quiet => "Quiet",
            Self::Stop => "Stop",
            Self::Release => "Release",
            Self::Proceed => "Proceed",
            Self::Set => "Set",
            Self::Reset => "Reset",
            Self::PushNow => "Push now",
            #[cfg(feature = "cron")]
            Self::Add => "Add",
            #[cfg(feature = "cron")]
            Self::Save => "Save",
        }
    }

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
