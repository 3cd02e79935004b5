//! Expiry: a job that has not started by its deadline is dropped. Redis only counts those.

use super::{Acked, Capability, Fate};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Draft, Options, Payload, Request, field};
use crate::store::{Moves, keys};

/// Its deadline.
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

    /// A job that was recovered from a dead worker may have started.
    fn is_too_late(&self, job: &Payload, _: &Options, now: &dyn Fn() -> Moment) -> bool {
        job.moment(FIELD).is_some_and(|deadline| deadline < now()) && !job.has(field::RECOVERIES)
    }

    fn once_started(&self, job: &Payload, _: &Options, draft: &mut Draft) -> bool {
        draft.remove(&[FIELD]);
        job.has(FIELD)
    }

    fn acked(&self, moves: &mut Moves, jobs: &[Acked]) {
        for ack in jobs.iter().filter(|ack| ack.fate == Fate::Expired) {
            moves.try_for_job(ack.number, &mut |moves| {
                moves.increment(&moves.keys.expired(), 1);
            });
        }
    }
}
