//! Memory that goes from sync to sync while there is work. Were it freed, musl's allocator would
//! unmap it and map it again every time.

use std::mem;
use std::time::{Duration, Instant};

use super::Arrival;
use crate::job::Payload;
use crate::store::{Ack, HeldId};
use crate::worker::held_job::Unshared;

/// Larger payloads' buffers are not kept.
const MAX_KEPT_BYTES: usize = 1024;
/// How long they are kept after the queues have run out, in case more jobs follow.
const KEPT_WHILE_IDLE: Duration = Duration::from_millis(200);

/// What one sync works in.
#[derive(Default)]
pub(in crate::worker) struct Buffers {
    pub done: Vec<HeldId>,
    pub acks: Vec<Ack>,
    /// For the payloads of the reply, and for their jobs.
    pub payloads: Vec<Vec<u8>>,
    pub jobs: Vec<Unshared>,
    pub arrivals: Vec<Arrival>,
}

impl Buffers {
    /// For acks that Redis has recorded. Those that have their jobs give up their buffers.
    pub(in crate::worker) fn clear_acks(&mut self) {
        for job in self.acks.drain(..).filter_map(|ack| ack.job) {
            keep(&mut self.payloads, job.into_bytes());
        }
    }
}

fn keep(payloads: &mut Vec<Vec<u8>>, payload: Vec<u8>) {
    if payload.capacity() <= MAX_KEPT_BYTES {
        payloads.push(payload);
    }
}

#[derive(Default)]
pub(super) struct SpareBuffers {
    sets: Vec<Buffers>,
    payloads: Vec<Vec<u8>>,
    jobs: Vec<Unshared>,
    kept_until: Option<Instant>,
}

impl SpareBuffers {
    pub(super) fn recycle(&mut self, payload: Vec<u8>) {
        keep(&mut self.payloads, payload);
    }

    /// Keeps a job's memory, and gives its payload.
    pub(super) fn recycle_job(&mut self, mut job: Unshared) -> Payload {
        let payload = mem::take(&mut job.payload);
        self.jobs.push(job);
        payload
    }

    pub(super) fn take(&mut self) -> Buffers {
        self.sets.pop().unwrap_or_default()
    }

    /// Readies a sync's buffers for this many jobs. It gets no more, or another sync would lack them.
    pub(super) fn provide(&mut self, buffers: &mut Buffers, jobs: usize) {
        let left = self.payloads.len().saturating_sub(jobs);
        buffers.payloads.extend(self.payloads.drain(left..));
        let left = self.jobs.len().saturating_sub(jobs);
        buffers.jobs.extend(self.jobs.drain(left..));
        buffers.arrivals.reserve_exact(jobs);
    }

    pub(super) fn give_back(&mut self, mut buffers: Buffers) {
        self.payloads.append(&mut buffers.payloads);
        self.jobs.append(&mut buffers.jobs);
        self.sets.push(buffers);
    }

    pub(super) fn jobs_arrived(&mut self) {
        self.kept_until = None;
    }

    pub(super) fn queues_ran_out(&mut self, now: Instant) {
        self.kept_until.get_or_insert(now + KEPT_WHILE_IDLE);
    }

    pub(super) fn kept_until(&self) -> Option<Instant> {
        self.kept_until
    }

    pub(super) fn free_if_due(&mut self, now: Instant) {
        if self.kept_until.is_some_and(|time| time <= now) {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_are_freed_once_no_job_has_come_for_a_while_however_often_the_worker_looks() {
        let mut spare = SpareBuffers::default();
        let start = Instant::now();
        spare.recycle(Vec::new());
        spare.queues_ran_out(start);
        spare.jobs_arrived();
        spare.free_if_due(start + KEPT_WHILE_IDLE);
        assert_eq!(spare.payloads.len(), 1);

        spare.queues_ran_out(start);
        spare.queues_ran_out(start + KEPT_WHILE_IDLE / 2);
        spare.free_if_due(start + KEPT_WHILE_IDLE);
        assert!(spare.payloads.is_empty());
    }
}
