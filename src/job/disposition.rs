//! The step from a job's result to its next state.

use std::panic::catch_unwind;
use std::time::Duration;

use super::{
    Backoff, Decision, Draft, Failure, Format, Options, Payload, Retry, Verdict, check_queue_name,
    field,
};
use crate::capabilities;
use crate::clock::{Moment, millionths};
use crate::json::{Raw, Value};
use crate::random;

/// A job recovered this often may be what kills its workers.
const RECOVERIES_OF_A_SUSPECT: u32 = 2;
/// A suspect goes to the dead set once this many workers have died while running it.
const MAX_WORKER_CRASHES: u32 = 3;
/// After this many shortages in a row a job may be their cause, and waits 1 s, 2 s, 4 s and so on.
const SHORTAGES_WITHOUT_WAIT: u32 = 5;
/// Then it goes to the dead set.
const MAX_SHORTAGES: u32 = 15;
/// A job whose runner has died this often may be the cause, and gets a process to itself.
#[cfg(all(feature = "process", feature = "cli-work"))]
const RUNNER_CRASHES_OF_A_SUSPECT: u32 = 2;
/// At this many it goes to the dead set.
const MAX_RUNNER_CRASHES: u32 = 5;
/// More forwards than this for each attempt are a loop.
const MAX_FORWARDS: u32 = 10;

/// What becomes of a job that a worker holds.
#[derive(Debug, PartialEq)]
pub(crate) enum Disposition {
    Succeeded,
    Discarded,
    Expired,
    /// To the front of its queue, as it is.
    Requeue,
    /// To the front of its queue, with a new payload.
    RequeueAs(String),
    /// To the back of another queue, with a new payload.
    Forward {
        queue: &'static str,
        payload: String,
    },
    /// To the dead set, as it is.
    DeadLetter,
    /// To a new place, with a new payload.
    Moved(Place, String),
}

impl Disposition {
    /// Whether the job will not run again, so that its lock and its part in a batch are over.
    pub(crate) fn ends_the_job(&self) -> bool {
        !matches!(
            self,
            Self::Requeue
                | Self::RequeueAs(_)
                | Self::Forward { .. }
                | Self::Moved(Place::Schedule(_) | Place::Retry(_), _)
        )
    }

    /// Whether the job is anywhere in Redis afterwards.
    pub(crate) fn has_a_place(&self) -> bool {
        !matches!(self, Self::Succeeded | Self::Discarded | Self::Expired)
    }

    /// The job's new payload, if it gets one.
    pub(crate) fn payload(&self) -> Option<&str> {
        match self {
            Self::RequeueAs(payload) | Self::Forward { payload, .. } | Self::Moved(_, payload) => {
                Some(payload)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Schedule(Moment),
    Retry(Moment),
    Dead,
}

/// One run of a job, with all that its disposition depends on.
pub(crate) struct Attempt<'a> {
    pub payload: &'a Payload,
    pub queue: &'a str,
    pub options: &'a Options,
    pub format: Format,
    /// The cursor, if this run saved one.
    pub cursor: Option<&'a Value>,
    pub now: Moment,
}

impl Attempt<'_> {
    pub(crate) fn disposition_after(&self, failure: &Failure) -> Disposition {
        let mut draft = failure.new_payload().unwrap_or(self.payload).edit();
        if let Some(cursor) = self.cursor {
            draft.set(field::CURSOR, cursor);
        }
        let shortages = self.payload.number::<u32>(field::SHORTAGES).unwrap_or(0);
        if failure.verdict() == Verdict::Shortage && shortages < MAX_SHORTAGES {
            return self.after_shortage(draft, shortages + 1);
        }
        if let Verdict::Postpone(span) = failure.verdict() {
            draft.set("queue", &self.queue);
            return Disposition::Moved(Place::Schedule(self.now + span), draft.finish());
        }
        capabilities::once_started(self.payload, self.options, &mut draft);
        let crashes = self.payload.runner_crashes().saturating_add(1);
        if failure.verdict() == Verdict::RunnerCrash && crashes < MAX_RUNNER_CRASHES {
            draft.set(field::RUNNER_CRASHES, &crashes);
            return Disposition::RequeueAs(draft.finish());
        }
        // Its worker lives, so it is no suspect.
        draft.remove(&[
            field::FORWARDS,
            field::RECOVERIES,
            field::RUNNER_CRASHES,
            field::SHORTAGES,
            field::STARTED_BY,
            field::WORKER_CRASHES,
        ]);
        let place = match failure.verdict() {
            Verdict::PutBack | Verdict::Postpone(_) | Verdict::Forward(_) => {
                return Disposition::Requeue;
            }
            Verdict::Discard | Verdict::Decided(Decision::Discard) => None,
            Verdict::Decided(Decision::Dead) => Some(Place::Dead),
            Verdict::Decided(Decision::Retry(wait)) => {
                let custom = self.custom_backoff(self.payload.attempt() - 1);
                Some(Place::Retry(self.now + custom.unwrap_or(wait)))
            }
            Verdict::Snooze(span) => {
                draft.set("queue", &self.queue);
                draft.set(field::SNOOZES, &self.payload.snoozes().saturating_add(1));
                Some(Place::Schedule(self.now + span))
            }
            Verdict::Kill | Verdict::Shortage | Verdict::RunnerCrash => {
                self.record(failure, &mut draft);
                Some(Place::Dead)
            }
            Verdict::Retry => self.place_after_failure(self.record(failure, &mut draft)),
            Verdict::NeverRan => {
                let retries = self.record(failure, &mut draft);
                self.place_after_failure(retries).or(Some(Place::Dead))
            }
        };
        match place {
            Some(place) => Disposition::Moved(place, draft.finish()),
            None => Disposition::Discarded,
        }
    }

    fn after_shortage(&self, mut draft: Draft, shortages: u32) -> Disposition {
        draft.set(field::SHORTAGES, &shortages);
        if shortages <= SHORTAGES_WITHOUT_WAIT {
            return Disposition::RequeueAs(draft.finish());
        }
        let wait = Duration::from_secs(1 << (shortages - SHORTAGES_WITHOUT_WAIT - 1));
        draft.set("queue", &self.queue);
        Disposition::Moved(Place::Schedule(self.now + wait), draft.finish())
    }

    /// Writes the fields that Sidekiq writes, and returns the number of retries so far.
    fn record(&self, failure: &Failure, draft: &mut Draft) -> u32 {
        let retry_queue = self
            .own_option("retry_queue")
            .and_then(Raw::as_str)
            .filter(|name| check_queue_name(name).is_ok());
        let queue = retry_queue
            .as_deref()
            .or(self.options.retry_queue)
            .unwrap_or(self.queue);
        draft.set("queue", &queue);
        draft
            .set("error_message", &failure.message())
            .set("error_class", &failure.class());
        // A backtrace from an earlier failure in Ruby would be taken for this one's.
        draft.remove(&["error_backtrace"]);
        let retries = self.payload.attempt() - 1;
        if self.payload.moment("failed_at").is_none() {
            draft.set("failed_at", &self.now);
        }
        if retries > 0 {
            draft.set("retried_at", &self.now);
        }
        draft.set("retry_count", &retries);
        retries
    }

    fn own_option(&self, name: &str) -> Option<Raw<'_>> {
        self.payload.retry_option(name, self.options)
    }

    /// The payload's own rules come first, then the handler's, then the format's.
    fn place_after_failure(&self, retries: u32) -> Option<Place> {
        let is_false = |name| {
            self.own_option(name)
                .is_some_and(|raw| raw.text() == "false")
        };
        // Ruby may write either with a fraction.
        let number = |name| {
            Some(Duration::from_micros(
                millionths(self.own_option(name)?.text())?.max(0) as u64,
            ))
        };
        let count = number("retry")
            .map(|count| Retry::Times(count.as_secs().try_into().unwrap_or(u32::MAX)));
        let allowed = match is_false("retry")
            .then_some(Retry::Discard)
            .or(count)
            .or(self.options.retry)
        {
            Some(Retry::Discard) => return None,
            Some(Retry::Times(count)) => count,
            None if self.format == Format::Resque => 0,
            None => 25,
        };
        let may_retry = match number("retry_for").or(self.options.retry_for) {
            Some(span) => self.now <= self.payload.moment("failed_at").unwrap_or(self.now) + span,
            None => retries < allowed,
        };
        if may_retry {
            Some(Place::Retry(self.now + self.backoff(retries)))
        } else {
            (self.options.dead && !is_false("dead")).then_some(Place::Dead)
        }
    }

    fn custom_backoff(&self, retries: u32) -> Option<Duration> {
        match self.options.backoff {
            Backoff::Listed(waits) => waits.get(retries as usize).or(waits.last()).copied(),
            Backoff::Computed(wait) => catch_unwind(|| wait(retries)).ok(),
        }
    }

    fn backoff(&self, retries: u32) -> Duration {
        self.custom_backoff(retries).unwrap_or_else(|| {
            let count = u64::from(retries.min(1000));
            Duration::from_secs(count.pow(4) + 15 + random::number() % (10 * (count + 1)))
        })
    }
}

impl Payload {
    /// The payload after `worker` died holding it. A crash spends no retry, but it is counted. The
    /// job counts as started, since it may have.
    pub(crate) fn recovered_from(&self, worker: &str) -> String {
        let one_more = |name| self.number::<u32>(name).unwrap_or(0).saturating_add(1);
        let mut draft = self.edit();
        draft
            .set(field::RECOVERIES, &one_more(field::RECOVERIES))
            .remove(&[field::STARTED_BY]);
        capabilities::once_started(self, &Options::DEFAULT, &mut draft);
        if self.string(field::STARTED_BY).as_deref() == Some(worker) {
            draft.set(field::WORKER_CRASHES, &one_more(field::WORKER_CRASHES));
        }
        draft.finish()
    }

    pub(crate) fn snoozes(&self) -> u32 {
        self.number(field::SNOOZES).unwrap_or(0)
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.marked && self.number(field::RECOVERIES) >= Some(RECOVERIES_OF_A_SUSPECT)
    }

    fn runner_crashes(&self) -> u32 {
        self.number(field::RUNNER_CRASHES).unwrap_or(0)
    }

    #[cfg(all(feature = "process", feature = "cli-work"))]
    pub(crate) fn may_crash_its_runner(&self) -> bool {
        self.runner_crashes() >= RUNNER_CRASHES_OF_A_SUSPECT
    }

    /// The move to another queue, or the failure of a job that goes round in circles.
    pub(crate) fn forwarded_to(&self, queue: &'static str) -> Result<Disposition, Failure> {
        let forwards = self.number::<u32>(field::FORWARDS).unwrap_or(0);
        if forwards >= MAX_FORWARDS.saturating_mul(self.attempt()) {
            let message = format!("forwarded {forwards} times, and no worker runs it");
            return Err(Failure::kill(message).with_class("ForwardLoop"));
        }
        let mut draft = self.edit();
        if self.get("queue").is_some() {
            draft.set("queue", &queue);
        }
        let payload = draft.set(field::FORWARDS, &(forwards + 1)).finish();
        Ok(Disposition::Forward { queue, payload })
    }

    /// The failure that stands in for running a job that kills its workers.
    pub(crate) fn crash_failure(&self) -> Option<Failure> {
        let crashes = self
            .number::<u32>(field::WORKER_CRASHES)
            .filter(|&crashes| crashes >= MAX_WORKER_CRASHES)?;
        let message = format!("{crashes} workers died while running this job");
        Some(Failure::new(Verdict::Kill, "WorkerCrash".into(), message))
    }
}
