//! Recording what became of held jobs.

use super::jobs::{JOBS, pack_ids};
use super::{Answer, Answers, Groups, HeldId, Holder, Moves};
use crate::capabilities::limits::Slots;
use crate::capabilities::{self, Acked, Fate};
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::{Disposition, Effects, Payload, Place};
use crate::redis::Reply;

/// What became of a held job. Recording it twice is harmless.
#[derive(Debug)]
pub(crate) struct Ack {
    pub id: HeldId,
    pub disposition: Disposition,
    /// The job as it was fetched. `None` for the usual one, which no capability needs to hear of.
    pub job: Option<Payload>,
    /// Those that it gives back.
    pub slots: Slots,
    pub effects: Option<Box<Effects>>,
}

/// Why a sync did not record an ack.
pub(crate) enum Unrecorded {
    /// The script had moved as many bytes as it may.
    NoRoom,
    /// Redis has reached its `maxmemory`, and the ack would add to that.
    Full,
    Refused(Error),
}

impl Ack {
    /// For a job that was never read, so that nothing is known of what it holds.
    pub(crate) fn unread(id: HeldId, disposition: Disposition) -> Self {
        Self {
            id,
            disposition,
            job: None,
            slots: Slots::default(),
            effects: None,
        }
    }

    /// Whether the job only has to be forgotten.
    pub(crate) fn is_plain(&self) -> bool {
        self.job.is_none()
            && matches!(
                self.disposition,
                Disposition::Succeeded | Disposition::Discarded
            )
    }

    pub(crate) fn goes_to_the_front(&self) -> bool {
        matches!(
            self.disposition,
            Disposition::Requeue | Disposition::RequeueAs(_)
        )
    }

    /// Whether Redis would hold more afterwards than the job itself, give or take some fields.
    pub(crate) fn grows(&self) -> bool {
        let (Some(effects), Some(job)) = (&self.effects, &self.job) else {
            return false;
        };
        self.disposition == Disposition::Succeeded
            && (effects.jobs() > 1 || effects.bytes() > job.text().len() + 1024)
    }

    /// How many bytes of payload it carries to Redis.
    pub(crate) fn bytes(&self) -> usize {
        self.disposition.payload().map_or(0, str::len)
            + self.effects.as_deref().map_or(0, Effects::bytes)
    }

    /// For about how many jobs Redis has more to do than to forget them.
    /// A requeue counts for none, since those that do not share a sync can change their order.
    pub(crate) fn cost(&self) -> usize {
        if self.disposition == Disposition::Requeue {
            return 0;
        }
        let added = self.effects.as_deref().map_or(0, Effects::jobs);
        added + usize::from(!self.is_plain() || self.slots.any_to_free())
    }

    fn for_capabilities(&self, number: usize) -> Option<Acked<'_>> {
        let queue = match &self.disposition {
            Disposition::Forward { queue, .. } => queue,
            _ => &*self.id.queue,
        };
        let fate = Fate::after(&self.disposition);
        Some(Acked {
            effects: self.effects.as_deref(),
            ..Acked::new(number, self.job.as_ref()?, queue, fate)
        })
    }
}

/// The acks of one sync that can fail, and the handle to those that did.
pub(super) struct Recording {
    /// Each one's index among all the sync's acks.
    indexes: Vec<usize>,
    left_over: Answer<Reply>,
}

impl Recording {
    pub(super) fn unrecorded(self, answers: &mut Answers) -> Result<Vec<(usize, Unrecorded)>> {
        let read = |pair: Reply| {
            let [number, why] = pair.into_parts();
            let index = self.indexes.get(number.integer() as usize - 1)?;
            let why = why.checked().err();
            Some((*index, why.map_or(Unrecorded::NoRoom, Unrecorded::Refused)))
        };
        let left_over = answers.take(self.left_over)?;
        Ok(left_over.into_items().filter_map(read).collect())
    }
}

impl Moves<'_> {
    /// Finds which jobs are still held, writes their new places, gives each capability its jobs,
    /// and lets go of them last. Their slots are no part of it, since those go free in any case.
    pub(super) fn ack(
        &mut self,
        holder: &Holder,
        done: &[HeldId],
        acks: &[Ack],
        is_recorded: &dyn Fn(&Ack) -> bool,
    ) -> Recording {
        let held = &holder.held;
        let is_other = |ack: &Ack| !ack.is_plain() && is_recorded(ack);
        let indexes = Vec::from_iter((0..acks.len()).filter(|&index| is_other(&acks[index])));
        let others = Vec::from_iter((1..).zip(indexes.iter().map(|&index| &acks[index])));
        if !others.is_empty() {
            let ids = pack_ids(&mut others.iter().map(|(_, ack)| &ack.id));
            self.find_held(held, &ids).place_all(held, &others).end();
            let jobs = others
                .iter()
                .filter_map(|(number, ack)| ack.for_capabilities(*number));
            let jobs = Vec::from_iter(jobs);
            // Each has a move of its own, so that no fault of one keeps a job from leaving.
            for capability in capabilities::ALL {
                capability.acked(self, &jobs);
                self.end();
            }
        }
        let plain = acks.iter().filter(|ack| ack.is_plain());
        self.hash_delete(held, done)
            .hash_delete(held, &Vec::from_iter(plain.map(|ack| &ack.id)));
        if !others.is_empty() {
            self.using(&JOBS).step(&[&"drop_held", held]);
        }
        Recording {
            indexes,
            left_over: self.answer(|reply| reply),
        }
    }

    fn place_all(&mut self, held: &str, acks: &[(usize, &Ack)]) -> &mut Self {
        // The last goes first, so that jobs which return to the front keep their order.
        for (number, ack) in acks.iter().rev() {
            if ack.goes_to_the_front() {
                self.for_job(*number, &mut |moves| {
                    moves.place_one(held, ack);
                    moves.count_return(&ack.id.queue);
                });
            }
        }
        let mut by_set = Groups::default();
        for (number, ack) in acks {
            if let Disposition::Moved(place, payload) = &ack.disposition
                && let Some((set, score)) = self.sorted_place(*place)
            {
                let row = by_set.rows(&set).row(*number, &[&score]);
                self.add_payload(row, payload.as_bytes());
            } else if ack.disposition.has_a_place() && !ack.goes_to_the_front() {
                self.for_job(*number, &mut |moves| moves.place_one(held, ack));
            }
        }
        self.grouped_steps(&JOBS, "add_jobs_to_set", &by_set);
        self
    }

    /// The sorted set that is all there is to a place, and a job's score in it.
    fn sorted_place(&self, place: Place) -> Option<(String, Moment)> {
        match place {
            _ if !self.keys.peer().has_retry_set() => None,
            Place::Schedule(at) => Some((self.keys.schedule(), at)),
            Place::Retry(at) => Some((self.keys.retry(), at)),
            Place::Dead => None,
        }
    }

    fn place_one(&mut self, held: &str, ack: &Ack) {
        let id = &ack.id;
        match &ack.disposition {
            Disposition::Succeeded | Disposition::Discarded | Disposition::Expired => self,
            Disposition::Requeue => self.require_bytes_left().requeue_held(held, id),
            Disposition::DeadLetter => self.require_bytes_left().bury_held(held, id),
            Disposition::RequeueAs(payload) => self.enqueue_first(&id.queue, payload.as_bytes()),
            Disposition::Forward { queue, payload } => self.enqueue(queue, &[payload]),
            Disposition::Moved(place, payload) => self.place(*place, payload),
        };
    }
}
