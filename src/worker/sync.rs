//! The sync: one call that acks, claims and fetches for all of a worker's threads.
//!
//! Any processor may sync, and a page of stack that it has touched stays resident. So the steps with
//! large frames are `#[inline(never)]`, and take turns on the stack instead of adding up.

use std::mem;
use std::time::{Duration, Instant};

use super::admission::ReadAhead;
use super::intake::Intake;
use super::shared::State;
use super::state::{Buffers, PREFETCH_TIMEOUT, SyncPlan, SyncedBy, WorkerState};
use super::{Mode, Shared};
use crate::capabilities::limits::Limits;
use crate::error::{ErrorKind, Result, catching_panics};
use crate::job::Disposition;
use crate::store::{Ack, SyncReply, SyncRequest, Token, Unrecorded};

/// How many more of a queue's waitlists a sync reads at once than the worker has threads.
const EXTRA_LOOKS: usize = 16;
const MAX_LOOKS: usize = 128;

impl Shared {
    /// With no token free, a request is left for a sync under way, whose thread looks again after it.
    pub(super) fn can_sync(&self, state: &WorkerState) -> bool {
        !state.link.needs_reconcile()
            && !state.link.is_requeueing()
            && (state.link.is_idle() || self.store().has_free_token())
    }

    /// The state is unlocked while this waits for a token or for Redis.
    pub(super) fn sync<'a>(&'a self, mut state: State<'a>, by: SyncedBy) -> State<'a> {
        state.link.sync_opened();
        let token = match self.store().try_token() {
            Some(token) => Ok(token),
            None => {
                drop(state);
                let token = self.store().token();
                state = self.state();
                token
            }
        };
        let now = Instant::now();
        let mut plan = state.plan_sync(by, now);
        let requeues = plan.buffers.acks.iter().any(Ack::goes_to_the_front);
        if requeues {
            state.link.requeue_opened();
        }
        let is_stopping = state.mode() == Mode::Stopping;
        self.call_for_help(&mut state, now);
        drop(state);

        let mut exchange = Exchange::new(now, self.admitter.round());
        let outcome = token.and_then(|token| {
            catching_panics("a call to Redis", || {
                self.call(token, &mut plan, &mut exchange, is_stopping)?;
                self.read_reply(&mut plan, &mut exchange);
                Ok(())
            })
        });
        self.outage_log.note(&self.log, outcome.as_ref().err());
        self.read_store_news();

        let mut state = self.state();
        let now = Instant::now();
        let wanted = plan.fetch.map_or(0, |fetch| fetch.wanted);
        state.demand.answered(wanted, exchange.fetched);
        state.acks.put_aside(&mut exchange.waiting_for_room, now);
        match outcome {
            Ok(()) if exchange.reply.evicted => self.note_eviction(&mut state),
            Ok(()) => self.learn(&mut state, &plan, &exchange, now),
            Err(_) => state.link.lose_track(),
        }
        if requeues {
            state.link.requeue_closed();
        }
        state.end_sync(&mut plan, now);
        state.link.sync_closed();
        if let Some(jobs) = exchange.read_ahead {
            self.call_for_help(&mut state, now);
            drop(state);
            self.prepare_to_admit(jobs);
            state = self.state();
        }
        state
    }

    /// Finds out what this worker holds, after a sync whose effect is unknown.
    pub(super) fn reconcile<'a>(&'a self, mut state: State<'a>) -> State<'a> {
        let epoch = state.link.next_epoch();
        let is_first = !state.link.has_reconciled();
        drop(state);
        let held = catching_panics("a call to Redis", || {
            if is_first {
                self.unless_refused(self.store().upgrade().map(drop))?;
                self.unless_refused(self.learn_screens())?;
            }
            self.store().reconcile(&self.holder, epoch)
        });
        self.outage_log.note(&self.log, held.as_ref().err());
        self.read_store_news();
        let mut state = self.state();
        if let Ok(held) = held {
            state.reconcile(held, Instant::now());
            self.wakeups.wake_all();
        }
        state
    }

    /// What Redis refuses stays where it is, and must not keep the worker from its other jobs.
    fn unless_refused(&self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Refused => self.store().complain(error),
            outcome => outcome?,
        }
        Ok(())
    }

    #[inline(never)]
    fn call(
        &self,
        mut token: Token,
        plan: &mut SyncPlan,
        exchange: &mut Exchange,
        is_stopping: bool,
    ) -> Result<()> {
        let claims: Vec<_> = plan
            .claims
            .jobs
            .iter()
            .filter_map(|job| Some((job.claim.as_deref()?, &job.payload)))
            .collect();
        let started = Vec::from_iter(plan.started.iter().map(|job| job.started()));
        let screens = self.admitter.screens();
        let request = SyncRequest {
            epoch: plan.epoch,
            done: &plan.buffers.done,
            acks: &plan.buffers.acks,
            started: &started,
            claims: &claims,
            starts: plan.claims.starts,
            limits: plan.meets_limits.then(|| Limits {
                shapes: &self.shapes,
                looks: MAX_LOOKS.min(self.settings.concurrency + EXTRA_LOOKS),
            }),
            payload_bytes: plan.payload_bytes,
            queues: &plan.offer.queues,
            screens: &screens,
            fetch: plan.fetch,
            // At a shutdown, what has waited is written after all, or its jobs would run again.
            minds_memory: !is_stopping,
        };
        let connection = self.store().connection(&mut token)?;
        exchange.sent = Instant::now();
        mem::swap(&mut connection.spare, &mut plan.buffers.payloads);
        let reply = self.store().sync(connection, &self.holder, &request);
        mem::swap(&mut connection.spare, &mut plan.buffers.payloads);
        exchange.reply = reply?;
        exchange.round_trip = exchange.sent.elapsed();
        Ok(())
    }

    /// Takes in the jobs, and leaves in the plan only what is still to be dealt with.
    #[inline(never)]
    fn read_reply(&self, plan: &mut SyncPlan, exchange: &mut Exchange) {
        let (reply, sent) = (&mut exchange.reply, exchange.sent);
        let arrivals = &mut plan.buffers.arrivals;
        let mut intake = Intake {
            fetched_at: sent + exchange.round_trip,
            put_off: self.room.classes_to_put_off(),
            returning: Vec::new(),
            spare_jobs: &mut plan.buffers.jobs,
        };
        for job in reply.fetched.take_jobs(plan.fetch, &plan.offer.queues) {
            arrivals.push(self.take_in(job, &mut intake));
        }
        // Jobs that go back for admission must come before those at which the fetch stopped.
        let to_admit = reply.fetched.to_admit.as_ref();
        let to_admit = to_admit.filter(|queue| !intake.returning.contains(queue));
        exchange.read_ahead = to_admit.and_then(|queue| self.admit(queue, exchange.round));
        exchange.fetched = arrivals.len();
        if !reply.evicted {
            for (job, result) in plan.claims.jobs.drain(..).zip(&reply.claims) {
                arrivals.extend(self.after_claim(job, *result));
            }
        }
        // The timeout starts only now, or a job that is slow to read would go back for ever.
        let start_by = (sent + self.holder.lease).min(Instant::now() + PREFETCH_TIMEOUT);
        for arrival in arrivals {
            arrival.start_by(start_by);
        }
        let needed_room = plan.buffers.acks.iter().any(Ack::grows);
        exchange.waiting_for_room = self.keep_unrecorded(&mut plan.buffers, &reply.unrecorded);
        if needed_room {
            self.note_room(&exchange.waiting_for_room);
        }
    }

    /// A job whose new place is unfit goes to the dead set. If that is unfit too, it stays held
    /// until the worker ends. The result is the acks that found Redis full.
    #[inline(never)]
    fn keep_unrecorded(
        &self,
        buffers: &mut Buffers,
        unrecorded: &[(usize, Unrecorded)],
    ) -> Vec<Ack> {
        let mut waiting_for_room = Vec::new();
        buffers.done.clear();
        if unrecorded.is_empty() {
            buffers.clear_acks();
            return waiting_for_room;
        }
        let acks = &mut buffers.acks;
        for (index, mut ack) in mem::take(acks).into_iter().enumerate() {
            match unrecorded.iter().find(|(at, _)| *at == index) {
                None => {}
                Some((_, Unrecorded::NoRoom)) => acks.push(ack),
                Some((_, Unrecorded::Full)) => waiting_for_room.push(ack),
                Some((_, Unrecorded::Refused(error)))
                    if ack.disposition == Disposition::DeadLetter =>
                {
                    let queue = &ack.id.queue;
                    self.log.error(format_args!(
                        "a job from {queue} stays held, since the dead set cannot take it: {error}"
                    ));
                }
                Some((_, Unrecorded::Refused(error))) => {
                    let queue = &ack.id.queue;
                    self.log.error(format_args!("cannot ack a job from {queue}; if it is still held, it goes to the dead set: {error}"));
                    ack.disposition = Disposition::DeadLetter;
                    ack.effects = None;
                    acks.push(ack);
                }
            }
        }
        waiting_for_room
    }

    #[inline(never)]
    fn learn(&self, state: &mut WorkerState, plan: &SyncPlan, exchange: &Exchange, now: Instant) {
        for queue in state.learn(plan, &exchange.reply, exchange.round_trip, now) {
            let key = self.store().keys.queue(&queue);
            self.log.error(format_args!(
                "cannot serve the queue {queue}: its key {key} is not a list"
            ));
        }
        if state.queues.needs_arming() {
            self.wakeups.watcher.wake();
        }
    }

    fn note_eviction(&self, state: &mut WorkerState) {
        if !state.link.needs_reconcile() {
            self.log.warn(format_args!(
                "the worker lost its lease; its jobs may run again"
            ));
        }
        state.link.lose_track();
    }
}

/// What has come of one call.
struct Exchange {
    /// The admitter's, from before the call.
    round: u64,
    sent: Instant,
    reply: SyncReply,
    round_trip: Duration,
    fetched: usize,
    read_ahead: Option<ReadAhead>,
    waiting_for_room: Vec<Ack>,
}

impl Exchange {
    fn new(now: Instant, round: u64) -> Self {
        Self {
            round,
            sent: now,
            reply: SyncReply::default(),
            round_trip: Duration::ZERO,
            fetched: 0,
            read_ahead: None,
            waiting_for_room: Vec::new(),
        }
    }
}
