//! The steps that a sync has if it meets limits, in their order. `claim.lua` is their other half.

use std::sync::Arc;
use std::time::Duration;

use super::slots::SlotName;
use super::{LUA, Shapes, Slots};
use crate::capabilities::{self, Acked, Fate};
use crate::clock::{Moment, milliseconds};
use crate::job::Payload;
use crate::redis::Reply;
use crate::store::{Ack, Answer, Answers, HeldId, Moves, Packed, pack_ids};

pub(crate) struct Limits<'a> {
    pub shapes: &'a Shapes,
    /// How many of a queue's waitlists to look at.
    pub looks: usize,
}

/// A held job that asks for its slots.
pub(crate) struct Claim<'a> {
    pub id: &'a HeldId,
    pub job: &'a Payload,
    pub shape: &'a Arc<str>,
    pub slots: &'a Slots,
    /// Its place in their line, if it has to wait.
    pub rank: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ClaimResult {
    Granted,
    /// It now waits in Redis, since a limit had no room.
    Full,
    /// It now waits in Redis, behind others or for a thread.
    Waiting,
    /// It was no longer held.
    Gone,
    /// A key had the wrong type. It is still held.
    Failed,
}

/// The handle to the result of each of a sync's claims.
pub(crate) struct Claiming(Vec<(Answer<Reply>, Vec<usize>)>);

/// For each queue that has waiting jobs, its index, and how soon one may be able to run though no
/// slot is freed.
pub(crate) type Looks = Vec<(usize, Option<Duration>)>;

impl Moves<'_> {
    /// It comes before any slot is freed, or a waiting job could start under the pause.
    pub(crate) fn pause_limits(&mut self, acks: &[Ack]) -> &mut Self {
        let effects = acks.iter().filter_map(|ack| ack.effects.as_deref());
        for (limit, span) in effects.flat_map(|effects| &effects.pauses) {
            self.using(&LUA)
                .step(&[&"pause_limit", &limit.id(), &milliseconds(*span)]);
        }
        self
    }

    /// Frees the slots of acked jobs, whether or not those were still held.
    pub(crate) fn begin_limits(&mut self, limits: &Limits, acks: &[Ack]) -> &mut Self {
        let mut freed = Packed::new();
        for ack in acks {
            for slot in ack.slots.to_free() {
                freed.words(&[&slot.limit, &SlotName(&ack.id, slot)]);
            }
        }
        let (front, lists) = (self.keys.peer().front().name(), self.keys.queue(""));
        let shapes = &limits.shapes.text;
        self.using(&LUA)
            .step(&[&"begin_limits", shapes, &limits.looks, &front, &lists]);
        if limits.shapes.has_limited_queues() {
            let vacating = acks.iter().filter(|ack| ack.slots.frees_any_of_queue());
            let queues = Vec::from_iter(vacating.map(|ack| &ack.id.queue));
            self.long_step(&[&"limit_queues"], &queues);
        }
        self.bulk_step(&LUA, &[&"free_slots"], &freed)
    }

    /// A move for each group of one queue and shape, and one that tells who was left waiting.
    pub(crate) fn claim(&mut self, claims: &[Claim]) -> Claiming {
        let groups = claims.chunk_by(|a, b| a.shape == b.shape && a.id.queue == b.id.queue);
        let claiming = Claiming(groups.map(|group| self.claim_group(group)).collect());

        let marked = || claims.iter().filter(|claim| claim.job.marked);
        let waiting = (1..)
            .zip(marked())
            .map(|(number, claim)| Acked::new(number, claim.job, &claim.id.queue, Fate::Waiting));
        let waiting = Vec::from_iter(waiting);
        if !waiting.is_empty() {
            let ids = pack_ids(&mut marked().map(|claim| claim.id));
            self.bulk_step(&LUA, &[&"find_left_waiting"], &ids);
            for capability in capabilities::ALL {
                capability.acked(self, &waiting);
            }
            self.end();
        }
        claiming
    }

    /// It also returns the length of each run of jobs that need the same slots.
    fn claim_group(&mut self, group: &[Claim]) -> (Answer<Reply>, Vec<usize>) {
        let (mut words, mut lengths) = (Packed::new(), Vec::new());
        for run in group.chunk_by(|a, b| a.slots.of_class() == b.slots.of_class()) {
            lengths.push(run.len());
            words.row(run.len(), &[]);
            for slot in run[0].slots.of_class() {
                words.words(&[&slot.limit]);
            }
            for claim in run {
                words.words(&[claim.id]);
            }
            for claim in run {
                words.words(&[&claim.rank]);
            }
        }
        self.bulk_step(
            &LUA,
            &[&"claim", &group[0].id.queue, group[0].shape],
            &words,
        );
        (self.answer(|reply| reply), lengths)
    }

    pub(crate) fn end_limits(&mut self) -> Answer<Looks> {
        fn look((index, micros): (Reply, Reply)) -> (usize, Option<Duration>) {
            let wait = micros.integer().try_into().ok().map(Duration::from_micros);
            (index.integer() as usize, wait)
        }
        self.using(&LUA).step(&[&"end_limits"]);
        self.answer(|looks| looks.into_pairs().map(look).collect())
    }
}

impl Claiming {
    /// In the order of the claims.
    pub(crate) fn results(self, answers: &mut Answers) -> Vec<ClaimResult> {
        let mut results = Vec::new();
        for (answer, lengths) in self.0 {
            let mut runs = answers.take(answer).unwrap_or_default().into_items();
            for length in lengths {
                let (granted, others) = match runs.next() {
                    Some(Reply::Integer(granted)) => (granted, ClaimResult::Waiting),
                    Some(Reply::Array(full)) => {
                        (full.first().map_or(0, Reply::integer), ClaimResult::Full)
                    }
                    _ => (0, ClaimResult::Failed),
                };
                let end = results.len() + length;
                results.resize(results.len() + granted as usize, ClaimResult::Granted);
                results.resize(end, others);
            }
        }
        results
    }
}
