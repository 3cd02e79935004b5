//! Acks that Redis has yet to record.

use std::mem;
use std::time::{Duration, Instant};

use super::Buffers;
use crate::store::{Ack, HeldId, MAX_BYTES};

/// The most acks of each kind in one sync, and how many may need more than a job's deletion.
const MAX_ACKS: usize = 1000;
const MAX_COSTLY_ACKS: usize = 256;
const WHILE_REDIS_IS_FULL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(in crate::worker) struct Acks {
    /// The jobs that only have to be forgotten, as most are.
    done: Vec<HeldId>,
    pending: Vec<Ack>,
    /// When the first was added.
    since: Option<Instant>,
    /// When the first job started that Redis has yet to hear of.
    first_start: Option<Instant>,
    frees_slots: bool,
    /// Those that found Redis full, and when they are tried again.
    aside: Vec<Ack>,
    next_try: Option<Instant>,
}

impl Acks {
    pub(super) fn add(&mut self, ack: Ack, now: Instant) {
        let frees_slots = ack.slots.any_to_free();
        if ack.is_plain() && !frees_slots {
            return self.add_done(ack.id, now);
        }
        self.since.get_or_insert(now);
        self.frees_slots |= frees_slots;
        self.pending.push(ack);
    }

    pub(super) fn add_done(&mut self, id: HeldId, now: Instant) {
        self.since.get_or_insert(now);
        self.done.push(id);
    }

    pub(in crate::worker) fn put_aside(&mut self, acks: &mut Vec<Ack>, now: Instant) {
        if !acks.is_empty() {
            self.next_try.get_or_insert(now + WHILE_REDIS_IS_FULL);
            self.aside.append(acks);
        }
    }

    pub(super) fn next_try(&self) -> Option<Instant> {
        self.next_try
    }

    pub(super) fn try_again(&mut self, now: Instant) {
        self.next_try = None;
        for ack in mem::take(&mut self.aside) {
            self.add(ack, now);
        }
    }

    pub(super) fn add_start(&mut self, now: Instant) {
        self.first_start = Some(self.first_start.map_or(now, |first| first.min(now)));
    }

    pub(super) fn take_first_start(&mut self) -> Option<Instant> {
        self.first_start.take()
    }

    /// Moves as many as fit one sync, oldest first. If some return to the front of a queue, the
    /// newest go first instead, so that those keep their order unless their syncs overlap.
    pub(super) fn take(&mut self, buffers: &mut Buffers) {
        let count = self.done.len().min(MAX_ACKS);
        buffers.done.extend(self.done.drain(..count));
        let into = &mut buffers.acks;
        if self.pending.iter().any(Ack::goes_to_the_front) {
            let count = how_many_fit(self.pending.iter().rev());
            into.extend(self.pending.drain(self.pending.len() - count..));
        } else {
            let count = how_many_fit(self.pending.iter());
            into.extend(self.pending.drain(..count));
        }
        self.frees_slots &= !self.pending.is_empty();
        if self.is_empty() {
            self.since = None;
        }
    }

    pub(in crate::worker) fn is_empty(&self) -> bool {
        self.done.is_empty() && self.pending.is_empty()
    }

    /// Since when there has been something to tell Redis.
    pub(in crate::worker) fn since(&self) -> Option<Instant> {
        self.since.into_iter().chain(self.first_start).min()
    }

    /// Whether other jobs may be waiting for one of them.
    pub(super) fn frees_slots(&self) -> bool {
        self.frees_slots
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &HeldId> {
        let acks = self.pending.iter().chain(&self.aside);
        acks.map(|ack| &ack.id).chain(&self.done)
    }
}

fn how_many_fit<'a>(acks: impl Iterator<Item = &'a Ack>) -> usize {
    let mut count = 0;
    let mut costly = 0;
    let mut bytes = 0;
    for ack in acks {
        if count == MAX_ACKS || costly >= MAX_COSTLY_ACKS || bytes >= MAX_BYTES {
            break;
        }
        count += 1;
        costly += ack.cost();
        bytes += ack.bytes();
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Disposition;

    /// The numbers of the jobs in each sync.
    fn syncs(count: u64, disposition: fn() -> Disposition) -> Vec<Vec<u64>> {
        let mut acks = Acks::default();
        for number in 0..count {
            let id = HeldId {
                number,
                queue: "default".into(),
            };
            acks.add(Ack::unread(id, disposition()), Instant::now());
        }
        let mut syncs = Vec::new();
        while acks.since().is_some() {
            let mut taken = Buffers::default();
            acks.take(&mut taken);
            let ids = taken.acks.iter().map(|ack| &ack.id).chain(&taken.done);
            syncs.push(ids.map(|id| id.number).collect());
        }
        syncs
    }

    #[test]
    fn a_sync_takes_a_bounded_number_of_acks_oldest_first() {
        let succeeded = syncs(1200, || Disposition::Succeeded);
        assert_eq!(succeeded, [0..1000, 1000..1200].map(Vec::from_iter));
        let dead = syncs(300, || Disposition::DeadLetter);
        assert_eq!(dead, [0..256, 256..300].map(Vec::from_iter));
    }

    #[test]
    fn requeues_go_newest_first_and_within_a_bounded_number_of_bytes() {
        let small = syncs(1200, || Disposition::Requeue);
        assert_eq!(small, [200..1200, 0..200].map(Vec::from_iter));
        let large = syncs(2, || Disposition::RequeueAs("x".repeat(MAX_BYTES)));
        assert_eq!(large, [[1], [0]]);
    }
}
