//! The sync: the one call in which a worker acks, claims and fetches.

use std::sync::Arc;
use std::time::Duration;

use super::ack::Recording;
use super::fetch::{Fetch, FetchReply, Screen};
use super::{Ack, Answer, Answers, HeldId, Holder, Moves, Queue, Store, Unrecorded};
use crate::capabilities::Started;
use crate::capabilities::limits::{Claim, ClaimResult, Claiming, Limits, Looks, Slots};
use crate::clock::Moment;
use crate::error::{Error, ErrorKind, Result};
use crate::job::Payload;
use crate::redis::{Connection, Reply};

pub(crate) struct SyncRequest<'a> {
    pub epoch: u64,
    /// Jobs that only have to be forgotten.
    pub done: &'a [HeldId],
    pub acks: &'a [Ack],
    /// Jobs that have started since the last sync, and whose start Redis is to hear of.
    pub started: &'a [Started<'a>],
    pub claims: &'a [(&'a JobClaim, &'a Payload)],
    /// How many jobs the worker can start at once, and so may be given slots for.
    pub starts: usize,
    /// `None` if it claims nothing, frees nothing, and knows of no waiting job.
    pub limits: Option<Limits<'a>>,
    /// How large it expects a payload to be.
    pub payload_bytes: usize,
    /// Those that may have jobs for it, in its order.
    pub queues: &'a [Queue],
    pub screens: &'a [Screen],
    pub fetch: Option<Fetch>,
    /// Whether an ack that adds to Redis is to wait while that is full.
    pub minds_memory: bool,
}

/// What Redis must grant or record before a held job starts.
pub(crate) struct JobClaim {
    pub id: HeldId,
    /// That of the limits whose slots it needs. `None` if it needs none, or has them.
    pub shape: Option<Arc<str>>,
    pub slots: Slots,
    /// Its place in their line, if it has to wait.
    pub rank: Moment,
    /// Whether its start is to be recorded, once it has its slots.
    pub is_recorded: bool,
    /// The payload to hold from then on, if that is another.
    pub rewritten: Option<String>,
}

#[derive(Default)]
pub(crate) struct SyncReply {
    /// Acks that are still to be recorded, by index.
    pub unrecorded: Vec<(usize, Unrecorded)>,
    /// One for each claim.
    pub claims: Vec<ClaimResult>,
    pub fetched: FetchReply,
    /// The queues that have waiting jobs.
    pub waiting: Vec<Arc<str>>,
    /// How soon a waiting job may be able to run, though no slot is freed.
    pub next_look: Option<Duration>,
    /// The worker's epoch is gone, so another worker has recovered its jobs.
    pub evicted: bool,
}

/// To the results of a sync's moves.
struct Handles {
    recording: Recording,
    evicted: Answer<bool>,
    claiming: Claiming,
    gone: Option<Answer<Vec<usize>>>,
    fetched: Option<Answer<Reply>>,
    looks: Option<Answer<Looks>>,
}

impl Store {
    pub(crate) fn sync(
        &self,
        connection: &mut Connection,
        holder: &Holder,
        request: &SyncRequest,
    ) -> Result<SyncReply> {
        let needs_room = request.minds_memory && request.acks.iter().any(Ack::grows);
        let mut moves = self.moves_by(holder);
        if needs_room {
            moves.refuse_when_full();
        }
        let mut handles = moves.sync(holder, request, &|_| true);
        let mut answers = moves.send(connection);
        let is_full = needs_room && answers.as_ref().is_err_and(is_out_of_memory);
        if is_full {
            moves = self.moves_by(holder);
            handles = moves.sync(holder, request, &|ack| !ack.grows());
            answers = moves.send(connection);
        }
        drop(moves);
        let mut reply = self.read_sync(request, handles, answers?)?;
        let waiting = (0..request.acks.len()).filter(|&at| is_full && request.acks[at].grows());
        reply
            .unrecorded
            .extend(waiting.map(|index| (index, Unrecorded::Full)));
        Ok(reply)
    }

    #[inline(never)]
    fn read_sync(
        &self,
        request: &SyncRequest,
        handles: Handles,
        mut answers: Answers,
    ) -> Result<SyncReply> {
        let mut reply = SyncReply {
            unrecorded: handles.recording.unrecorded(&mut answers)?,
            evicted: answers.take(handles.evicted)?,
            ..SyncReply::default()
        };
        if !reply.evicted {
            let claimed = handles.claiming.results(&mut answers);
            reply.claims = self.read_claims(request, claimed, handles.gone, &mut answers);
            if let Some(fetched) = handles.fetched {
                reply.fetched = FetchReply::read(answers.take(fetched)?, request.queues);
                reply.waiting.extend(reply.fetched.stopped_at.clone());
            }
            match handles.looks.map(|looks| answers.take(looks)) {
                Some(Ok(looks)) => reply.read_looks(request, looks),
                Some(Err(error)) => self.complain(error),
                None => {}
            }
        }
        answers
            .other_errors()
            .for_each(|error| self.complain(error));
        Ok(reply)
    }

    /// `claimed` has a result for each claim that needed slots.
    fn read_claims(
        &self,
        request: &SyncRequest,
        claimed: Vec<ClaimResult>,
        gone: Option<Answer<Vec<usize>>>,
        answers: &mut Answers,
    ) -> Vec<ClaimResult> {
        let gone = gone.map_or(Ok(Vec::new()), |gone| answers.take(gone));
        let gone = gone.map_err(|error| self.complain(error));
        let (mut claimed, mut number) = (claimed.into_iter(), 0);
        let result = |(claim, _): &(&JobClaim, _)| {
            let slots = claim.shape.as_ref().and_then(|_| claimed.next());
            let result = slots.unwrap_or(ClaimResult::Granted);
            number += usize::from(claim.is_recorded);
            match &gone {
                _ if result != ClaimResult::Granted || !claim.is_recorded => result,
                Ok(gone) if gone.contains(&number) => ClaimResult::Gone,
                Ok(_) => result,
                Err(()) => ClaimResult::Failed,
            }
        };
        request.claims.iter().map(result).collect()
    }
}

fn is_out_of_memory(error: &Error) -> bool {
    error.kind() == ErrorKind::Refused && error.to_string().contains(": OOM ")
}

impl SyncRequest<'_> {
    fn slots_to_claim(&self) -> Vec<Claim<'_>> {
        let claims = self.claims.iter().filter_map(|(claim, job)| {
            Some(Claim {
                id: &claim.id,
                job,
                shape: claim.shape.as_ref()?,
                slots: &claim.slots,
                rank: claim.rank,
            })
        });
        claims.collect()
    }
}

impl Moves<'_> {
    /// Like `read_sync`, it has left the stack before the reply is parsed; `worker/sync.rs` says why.
    #[inline(never)]
    fn sync(
        &mut self,
        holder: &Holder,
        request: &SyncRequest,
        is_recorded: &dyn Fn(&Ack) -> bool,
    ) -> Handles {
        self.pause_limits(request.acks);
        let recording = self.ack(holder, request.done, request.acks, is_recorded);
        self.record_starts(&holder.held, request.started).end();
        Handles {
            recording,
            evicted: self.open_sync(holder, request),
            claiming: self.claim(&request.slots_to_claim()),
            gone: self.record_claims(holder, request),
            fetched: request.fetch.map(|fetch| self.fetch(fetch)),
            looks: request.limits.as_ref().map(|_| self.end_limits()),
        }
    }

    /// Checks that the worker may still take jobs, and frees the acked jobs' slots. The answer is
    /// true if it may not, and then no later move runs.
    fn open_sync(&mut self, holder: &Holder, request: &SyncRequest) -> Answer<bool> {
        self.precondition();
        if request.fetch.is_some() || !request.claims.is_empty() {
            self.require_epoch(holder, request.epoch)
                .renew_lease(holder);
        }
        self.begin_sync(holder, request);
        if let Some(limits) = &request.limits {
            self.begin_limits(limits, request.acks);
        }
        self.answer(|reply| reply != Reply::Nil)
    }

    /// Records the starts that cannot wait. A job that got no slots is no longer held, and so is
    /// among those that the answer numbers as gone.
    fn record_claims(
        &mut self,
        holder: &Holder,
        request: &SyncRequest,
    ) -> Option<Answer<Vec<usize>>> {
        let recorded = || request.claims.iter().filter(|(claim, _)| claim.is_recorded);
        recorded().next()?;
        let started = recorded().map(|(claim, job)| Started {
            id: &claim.id,
            job,
            progress: None,
        });
        self.record_starts(&holder.held, &Vec::from_iter(started));
        for (number, (claim, _)) in (1..).zip(recorded()) {
            if let Some(payload) = &claim.rewritten {
                self.for_job(number, &mut |moves| {
                    moves.hash_set(&holder.held, &[(&claim.id, payload)]);
                });
            }
        }
        Some(self.read_gone())
    }
}

impl SyncReply {
    fn read_looks(&mut self, request: &SyncRequest, looks: Looks) {
        for (index, wait) in looks {
            let queue = request.queues.get(index);
            self.waiting.extend(queue.map(|queue| queue.name.clone()));
            self.next_look = self.next_look.into_iter().chain(wait).min();
        }
    }
}
