//! What a job can have beyond a place in a queue. Each capability is a folder with its option, its
//! steps and their Lua, what operators see of it, and its stand-in for the harness.

pub(crate) mod batches;
pub(crate) mod expiry;
pub(crate) mod follow_ups;
pub(crate) mod limits;
pub(crate) mod order;
pub(crate) mod results;
#[cfg(feature = "testing")]
pub(crate) mod stand_in;
pub(crate) mod unique;

use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Disposition, Draft, Effects, Entry, Options, Payload, Place, Progress, Request};
use crate::store::{HeldId, Keys, Moves, Store};

/// Every hook is called in this order. A duplicate takes no place in an order. A job gives up its
/// lock before its follow-up asks for the same one. A batch ends last, since it must first have the
/// follow-ups that join it, and its callback may read the rest.
///
/// Limits are not here: they shape the fetch, so the sync calls them directly.
pub(crate) const ALL: [&dyn Capability; 6] = [
    &unique::UniqueJobs,
    &order::OrderedJobs,
    &follow_ups::FollowUps,
    &results::KeptJobs,
    &batches::Batches,
    &expiry::Expiry,
];

/// A hook that takes jobs gets all those of a move, and adds steps for the ones that concern it.
pub(crate) trait Capability {
    /// Its mark in a payload, such as `stdq_order`.
    fn field(&self) -> Option<&'static str>;

    /// Any other fields that it writes there.
    fn other_fields(&self) -> &'static [&'static str] {
        &[]
    }

    /// Turns a request's option into that mark. It may put off the time at which the job is `due`.
    fn mark(&self, _request: &mut Request, _now: Moment, _due: &mut Moment) -> Result<()> {
        Ok(())
    }

    /// When a job of a class with these options must get its mark, if its client gave it none.
    fn admission(&self, _options: &Options) -> Admission {
        Admission::Needless
    }

    /// Adds guards that refuse a push before any of it is written.
    fn check_push(&self, _moves: &mut Moves, _jobs: &mut dyn Iterator<Item = &Entry>) {}

    /// `store/lua/add.lua` says what its steps can do to the jobs, which are numbered from 1.
    fn pushed(&self, _moves: &mut Moves, _jobs: &[Entry]) {}

    /// Whether the job is to be dropped instead of started.
    fn is_too_late(&self, _job: &Payload, _options: &Options, _now: &dyn Fn() -> Moment) -> bool {
        false
    }

    fn start(&self, _job: &Payload) -> Start {
        Start::Unrecorded
    }

    /// The jobs are in the hash `held`, and are numbered from 1. It may hear of each several times.
    fn started(&self, _moves: &mut Moves, _held: &str, _jobs: &[Started]) {}

    /// Changes the next payload of a job that has started. False if there was nothing to change.
    fn once_started(&self, _job: &Payload, _options: &Options, _draft: &mut Draft) -> bool {
        false
    }

    /// `store/lua/jobs.lua` says which of the jobs its steps may touch.
    fn acked(&self, _moves: &mut Moves, _jobs: &[Acked]) {}

    /// A sorted set of times. Once one has come, a worker calls `keep_up`.
    fn upkeep_set(&self, _keys: &Keys) -> Option<String> {
        None
    }

    /// Does a call's worth of what is due there. False if nothing was.
    fn keep_up(&self, _store: &Store) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Admission {
    Needless,
    BeforeItRuns,
    /// Workers' fetches race, so whatever rests on the order of a queue must be settled first.
    BeforeItIsFetched,
}

/// When Redis must hear that a job starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Start {
    #[default]
    Unrecorded,
    /// With the next sync, unless the job has ended by then.
    Soon,
    /// Before it does.
    First,
}

pub(crate) struct Started<'a> {
    pub id: &'a HeldId,
    pub job: &'a Payload,
    pub progress: Option<Progress>,
}

/// A job that is leaving its place, by a worker's ack or by an operator's hand.
pub(crate) struct Acked<'a> {
    pub number: usize,
    pub job: &'a Payload,
    /// The queue that it goes to, or else came from.
    pub queue: &'a str,
    pub fate: Fate,
    pub effects: Option<&'a Effects>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Queued,
    /// For room under a limit.
    Waiting,
    Scheduled(Moment),
    Retrying(Moment),
    Succeeded,
    /// It goes to the dead set, from which an operator may retry it.
    Died,
    /// It is discarded or deleted.
    Dropped,
    /// It is dropped for being too late.
    Expired,
}

impl<'a> Acked<'a> {
    pub(crate) fn new(number: usize, job: &'a Payload, queue: &'a str, fate: Fate) -> Self {
        Self {
            number,
            job,
            queue,
            fate,
            effects: None,
        }
    }

    /// As JSON.
    fn result(&self) -> Option<&str> {
        self.effects?.result.as_deref()
    }
}

impl Fate {
    pub(crate) fn after(disposition: &Disposition) -> Self {
        match disposition {
            Disposition::Succeeded => Self::Succeeded,
            Disposition::Discarded => Self::Dropped,
            Disposition::Expired => Self::Expired,
            Disposition::DeadLetter => Self::Died,
            Disposition::Moved(place, _) => Self::in_place(*place),
            Disposition::Requeue | Disposition::RequeueAs(_) | Disposition::Forward { .. } => {
                Self::Queued
            }
        }
    }

    pub(crate) fn in_place(place: Place) -> Self {
        match place {
            Place::Schedule(at) => Self::Scheduled(at),
            Place::Retry(at) => Self::Retrying(at),
            Place::Dead => Self::Died,
        }
    }

    fn is_an_end(self) -> bool {
        matches!(
            self,
            Self::Succeeded | Self::Died | Self::Dropped | Self::Expired
        )
    }
}

/// Whether a field of a payload is the mark of a capability.
pub(crate) fn is_mark(name: &str) -> bool {
    ALL.iter().any(|each| each.field() == Some(name))
}

/// Whether a field of a payload is any that a capability writes.
pub(crate) fn knows(name: &str) -> bool {
    is_mark(name) || ALL.iter().any(|each| each.other_fields().contains(&name))
}

/// The marks that the jobs of a class must get by admission, at this stage or an earlier one.
pub(crate) fn marks_needed(
    options: &Options,
    stage: Admission,
) -> impl Iterator<Item = &'static str> {
    let needed = ALL
        .into_iter()
        .filter(move |each| each.admission(options) >= stage);
    needed.filter_map(|each| each.field())
}

pub(crate) fn start_of(job: &Payload) -> Start {
    if !job.marked {
        return Start::Unrecorded;
    }
    let starts = ALL.iter().map(|each| each.start(job));
    starts.max().unwrap_or_default()
}

pub(crate) fn is_too_late(job: &Payload, options: &Options, now: &dyn Fn() -> Moment) -> bool {
    (job.marked || options.has_capabilities())
        && ALL.iter().any(|each| each.is_too_late(job, options, now))
}

/// False if no capability had anything to change.
pub(crate) fn once_started(job: &Payload, options: &Options, draft: &mut Draft) -> bool {
    let mut has_changed = false;
    for each in ALL {
        has_changed |= each.once_started(job, options, draft);
    }
    has_changed
}
