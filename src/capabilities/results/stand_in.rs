//! The statuses of a harness's kept jobs.

use std::collections::HashMap;

use super::{State, Status, span_of};
use crate::capabilities::stand_in::{Added, StandIn, World};
use crate::capabilities::{Acked, Started};
use crate::clock::Moment;
use crate::job::Payload;
use crate::json::Raw;

#[derive(Default)]
pub(crate) struct Statuses {
    kept: HashMap<String, Kept>,
    /// For each job that its admission found to be a duplicate, the jid whose status it shows.
    originals: HashMap<String, String>,
}

struct Kept {
    status: Status,
    /// When a job that is to run later becomes due, or one that has ended is forgotten.
    until: Moment,
}

impl StandIn for Statuses {
    fn pushed(&mut self, added: &mut Added, _: &mut World) {
        let entry = &added.entry;
        if let Some((original, old)) = added.duplicate_of.as_ref().zip(added.old_payload.as_ref())
            && span_of(&entry.payload).is_some()
        {
            self.originals
                .insert(old.jid().to_owned(), original.jid.clone());
        }
        let jid = match &added.duplicate_of {
            Some(original) if original.is_replaced => &original.jid,
            Some(_) => return,
            None => entry.payload.jid(),
        };
        if span_of(&entry.payload).is_some() || self.kept.contains_key(jid) {
            let kept = Kept {
                status: Status::new(jid, entry.payload.class(), &entry.queue, State::Scheduled),
                until: entry.at.unwrap_or_default(),
            };
            self.kept.insert(jid.to_owned(), kept);
        }
    }

    fn started(&mut self, Started { id, job, progress }: &Started) {
        if let Some(Kept { status, .. }) = self.of(job, &id.queue) {
            status.state = State::Running;
            status.progress = progress.or(status.progress);
        }
    }

    fn acked(&mut self, ack: &Acked, world: &mut World) {
        let Some((kept, span)) = self.of(ack.job, ack.queue).zip(span_of(ack.job)) else {
            return;
        };
        let (state, due) = State::after(ack.fate);
        kept.until = due.unwrap_or(world.now + span);
        let status = &mut kept.status;
        status.state = state;
        status.result = ack.result().map(|json| Raw::trusted(json).to_value());
        let failure = ack.effects.and_then(|effects| effects.failure.as_ref());
        if failure.is_some() || state == State::Succeeded {
            status.error_class = failure.map(|failure| failure.class().to_owned());
            status.error_message = failure.map(|failure| failure.message().to_owned());
        }
    }
}

impl Statuses {
    pub(crate) fn get(&self, jid: &str, now: Moment) -> Option<Status> {
        let jid = self.originals.get(jid).map_or(jid, String::as_str);
        let kept = self.kept.get(jid)?;
        let mut status = kept.status.clone();
        match status.state {
            _ if kept.until > now => {}
            State::Succeeded | State::Dead => return None,
            State::Scheduled | State::Retrying => status.state = State::Queued,
            _ => {}
        }
        Some(status)
    }

    /// A job that the harness runs without a push has no status yet.
    fn of(&mut self, job: &Payload, queue: &str) -> Option<&mut Kept> {
        span_of(job)?;
        let kept = self
            .kept
            .entry(job.jid().to_owned())
            .or_insert_with(|| Kept {
                status: Status::new(job.jid(), job.class(), queue, State::Queued),
                until: Moment::default(),
            });
        kept.status.queue = queue.to_owned();
        Some(kept)
    }
}
