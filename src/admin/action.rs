//! What an operator can do to jobs, and what that means for each one.

use std::cell::Cell;

use super::secrecy::Secrecy;
use super::{Filter, Place, Record};
use crate::capabilities::order::inspect::{Rejoining, note_kill};
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::{self, Draft, Options, Payload, check_queue_name};
use crate::random;
use crate::store::Keys;
use crate::store::inspect::{Destination, Plan, Planner};

/// A change to jobs, for [`Admin::apply`](super::Admin::apply).
///
/// Deleting or killing a job releases its unique lock, ends it in its batch as a failure, and
/// tells a worker that holds it to stop. A payload that is no job can only be deleted or killed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Drops them for good.
    Delete,
    /// Enqueues scheduled, retrying or dead jobs now, and the extra attempt is free. Jobs that wait
    /// for a limit ask for room again. A killed job of an ordered key regains its place, and one
    /// that died by itself joins the back if its key has gone on.
    Retry,
    /// Sends them to the dead set.
    Kill,
    /// Gives them to the queue with this name. Scheduled and retrying jobs keep their time.
    Move(String),
}

/// How far a change has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The jobs that it has looked at.
    pub examined: u64,
    /// Those that it has changed.
    pub changed: u64,
    /// Whether it has passed over a job whose hidden arguments could not be searched.
    pub has_unsearched: bool,
}

impl Action {
    /// Whether it can be applied to a place.
    pub(crate) fn suits(&self, place: &Place) -> bool {
        self.objection(place).is_none()
    }

    /// Whether it can be applied to one job where it is.
    pub(crate) fn applies_to(&self, record: &Record) -> bool {
        let needs_a_job = matches!(self, Self::Retry | Self::Move(_));
        let is_possible = record.payload.is_some() || !needs_a_job;
        self.suits(record.place()) && is_possible && !record.runs_in_ruby && !record.is_stopping
    }

    fn objection(&self, place: &Place) -> Option<&'static str> {
        match (self, place) {
            (Self::Retry | Self::Move(_), Place::Ordered | Place::Order(_)) => {
                Some("that would break their order; they can be deleted or killed")
            }
            (Self::Retry, Place::Queue(_) | Place::Held | Place::Running) => {
                Some("only jobs in schedule, retry, dead or waiting can be retried")
            }
            (Self::Kill, Place::Dead) => Some("those jobs are dead already"),
            (Self::Kill, Place::Running) => Some("to kill a running job, name it among the held"),
            (Self::Move(_), Place::Dead | Place::Held | Place::Running | Place::Anywhere) => {
                Some("only jobs in a queue, schedule, retry or waiting can be moved")
            }
            (Self::Move(to), Place::Queue(from)) if to == from => {
                Some("those jobs are in that queue already")
            }
            _ => None,
        }
    }
}

/// One action under way.
pub(super) struct Change<'a> {
    pub action: &'a Action,
    pub filter: &'a Filter,
    pub keys: &'a Keys,
    pub secrecy: Secrecy,
    pub started: Moment,
    pub now: &'a dyn Fn() -> Moment,
    pub progress: Progress,
    pub has_unsearched: Cell<bool>,
    pub report: &'a mut dyn FnMut(Progress),
}

impl Change<'_> {
    pub(super) fn check(&self, place: &Place) -> Result<()> {
        if let Action::Move(queue) = self.action {
            check_queue_name(queue)?;
        }
        let is_paged = self.filter.reversed || self.filter.skip > 0;
        let paged = is_paged.then_some("a change cannot skip jobs or go in reverse");
        self.action
            .objection(place)
            .or(paged)
            .map_or(Ok(()), |objection| Err(Error::invalid(objection)))
    }

    fn retried(&self, record: &Record, job: &Payload) -> Option<Destination> {
        // A job that was retried a moment ago, and has failed or waits again, has had its turn.
        let now = (self.now)();
        let place = record.place();
        let since = if matches!(place, Place::Limit(_)) {
            record.at()
        } else {
            record.failed_at()
        };
        if since.is_some_and(|at| (self.started..=now).contains(&at.into())) {
            return None;
        }
        let mut draft = job.edit();
        if let Some(count) = job
            .number::<i32>("retry_count")
            .filter(|_| matches!(place, Place::Retry | Place::Dead))
        {
            draft.set("retry_count", &count.saturating_sub(1));
        }
        let queue = queue_of(record)?;
        let peer = self.keys.peer();
        peer.address(&mut draft, &queue);
        if *place == Place::Dead
            && peer.has_jids()
            && let Some(job) = Rejoining::of(job, &mut draft, &queue)
        {
            return Some(Destination::Order(job));
        }
        let retried = Payload::parse_any_size(draft.finish().into()).ok()?;
        Some(Destination::Queue {
            name: queue,
            payload: peer.queued(&retried, &now.stamp()),
        })
    }

    /// Equal payloads would merge in one of Sidekiq's sorted sets, so there a job needs a jid.
    fn for_a_set<'a>(&self, job: &'a Payload) -> Draft<'a> {
        let mut draft = job.edit();
        if self.keys.peer().has_jids() && job.jid().is_empty() {
            draft.set("jid", &random::id());
        }
        draft
    }

    fn killed(&self, record: &Record, job: &Payload) -> Destination {
        let mut draft = self.for_a_set(job);
        draft.set(
            "queue",
            &record.queue().unwrap_or(Options::DEFAULT.queue.into()),
        );
        note_kill(job, record.place(), &mut draft);
        // Resque's page of failures needs an error to show.
        let needs_an_error = self.keys.peer().failure_list(self.keys).is_some();
        if needs_an_error && record.error_class().is_none() {
            draft
                .set("error_class", &"Killed")
                .set("error_message", &"an operator killed the job");
        }
        Destination::Dead(draft.finish())
    }

    fn moved(&self, record: &Record, job: &Payload, queue: &str) -> Option<Destination> {
        if record.queue().as_deref() == Some(queue) {
            return None;
        }
        let place = match record.place() {
            Place::Schedule => Some(job::Place::Schedule(record.at()?.into())),
            Place::Retry => Some(job::Place::Retry(record.at()?.into())),
            _ => None,
        };
        if let Some(place) = place {
            return Some(Destination::Later {
                place,
                queue: queue.to_owned(),
                payload: self.for_a_set(job).set("queue", &queue).finish(),
            });
        }
        let mut draft = job.edit();
        self.keys.peer().address(&mut draft, queue);
        Some(Destination::Queue {
            name: queue.to_owned(),
            payload: draft.finish(),
        })
    }
}

impl Planner for Change<'_> {
    fn may_want(&self, stored: &[u8]) -> bool {
        self.filter.may_match(stored)
    }

    fn plan(&self, mut record: Record) -> Option<Plan> {
        self.secrecy.apply(&mut record);
        let record = &record;
        if self.filter.cannot_search(record) {
            self.has_unsearched.set(true);
        }
        if !(self.action.applies_to(record) && self.filter.matches(record)) {
            return None;
        }
        let job = record.payload.as_ref();
        let to = match (self.action, job) {
            (Action::Delete, _) => Destination::Nowhere,
            (Action::Kill, None) => Destination::DeadLetter(record.stored.clone()),
            (Action::Kill, Some(job)) => self.killed(record, job),
            (Action::Retry, _) => self.retried(record, job?)?,
            (Action::Move(queue), _) => self.moved(record, job?, queue)?,
        };
        Some(Plan {
            to,
            marked: job.filter(|job| job.has_a_mark()).cloned(),
        })
    }

    fn revives_all(&self) -> bool {
        *self.action == Action::Retry && self.filter.limit.is_none()
    }

    fn room(&self) -> usize {
        self.filter
            .limit
            .unwrap_or(usize::MAX)
            .saturating_sub(self.progress.changed as usize)
    }

    fn advance(&mut self, examined: usize, changed: usize) {
        self.progress.examined += examined as u64;
        self.progress.changed += changed as u64;
        self.progress.has_unsearched = self.has_unsearched.get();
        (self.report)(self.progress);
    }
}

/// `None` if no queue can have that name.
fn queue_of(record: &Record) -> Option<String> {
    let queue = record.queue().unwrap_or(Options::DEFAULT.queue.into());
    check_queue_name(&queue).ok().map(|()| queue.into_owned())
}
