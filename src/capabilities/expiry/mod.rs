//! Expiry: a job that has not started by its deadline is dropped. Redis only counts those.

use super::{Acked, Capability, Fate};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Draft, Options, Payload, Request, field};
use crate::store::{Moves, keys};

/// Its deadline, or `false` if it has none whatever its class says, as after its start.
pub(crate) const FIELD: &str = "stdq_expires_at";

keys! {
    /// Counter of the jobs that expired.
    expired() = own "stat:expired";
}

pub(super) struct Expiry;

impl Capability for Expiry {
    fn field(&self) -> Option<&'static str> {
        Some(FIELD)
    }

    fn mark(&self, request: &mut Request, _: Moment, due: &mut Moment) -> Result<()> {
        if let Some(span) = request.expires_in {
            request.set_mark(FIELD, *due + span);
        }
        Ok(())
    }

    fn is_too_late(&self, job: &Payload, options: &Options, now: &dyn Fn() -> Moment) -> bool {
        deadline_of(job, options).is_some_and(|deadline| deadline < now())
    }

    fn once_started(&self, job: &Payload, options: &Options, draft: &mut Draft) -> bool {
        let may_expire = job
            .get(FIELD)
            .map_or(options.expires_in.is_some(), |it| it.text() != "false");
        if may_expire {
            draft.set(FIELD, &false);
        }
        may_expire
    }

    fn acked(&self, moves: &mut Moves, jobs: &[Acked]) {
        for ack in jobs.iter().filter(|ack| ack.fate == Fate::Expired) {
            moves.try_for_job(ack.number, &mut |moves| {
                moves.increment(&moves.keys.expired(), 1);
            });
        }
    }
}

/// A job without the mark needs no admission for it: its class's span counts from its own time.
fn deadline_of(job: &Payload, options: &Options) -> Option<Moment> {
    if job.has(FIELD) {
        // The first release leaves the mark in a job that it recovers, which may have started.
        return job.moment(FIELD).filter(|_| !job.has(field::RECOVERIES));
    }
    let span = options.expires_in.filter(|_| !job.has_started())?;
    Some(job.own_time()? + span)
}
