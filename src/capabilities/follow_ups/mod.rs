//! Follow-ups: jobs that are pushed by the move that records another's end, and so exactly once.
//! They leave no mark in a payload, since a run asks for them.

#[cfg(feature = "testing")]
mod stand_in;

use super::{Acked, Capability, Fate};
use crate::error::{Error, Result};
use crate::job::{Effects, Entry, MAX_PAYLOAD};
use crate::store::Moves;

const MAX_FOLLOW_UPS: usize = 1000;

pub(super) struct FollowUps;

impl Capability for FollowUps {
    fn field(&self) -> Option<&'static str> {
        None
    }

    /// A job's follow-ups are added all or none, and its success depends on that. A death is
    /// recorded already, so it stands even if its alert cannot be pushed.
    fn acked(&self, moves: &mut Moves, jobs: &[Acked]) {
        for ack in jobs.iter().filter(|ack| !of(ack).is_empty()) {
            let mut push = |moves: &mut Moves| {
                moves.expect_places(of(ack)).add(of(ack));
            };
            if ack.fate == Fate::Succeeded {
                moves.for_job(ack.number, &mut push);
            } else {
                moves.try_for_job(ack.number, &mut push);
            }
        }
    }
}

impl Effects {
    pub(crate) fn add_follow_up(&mut self, job: Entry) -> Result<()> {
        let bytes = self.bytes() + job.payload.text().len();
        if self.follow_ups.len() == MAX_FOLLOW_UPS || bytes > MAX_PAYLOAD {
            return Err(Error::invalid(
                "a job can have at most 1,000 follow-ups, of 16 MiB in all",
            ));
        }
        self.follow_ups.push(job);
        Ok(())
    }
}

fn of<'a>(ack: &Acked<'a>) -> &'a [Entry] {
    ack.effects.map_or(&[], |effects| &effects.follow_ups)
}
