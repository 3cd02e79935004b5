//! When a worker syncs, what it asks for, and what it makes of the reply.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::buffers::Buffers;
use super::demand::Arrived;
use super::jobs::Claims;
use super::queues::Offer;
use super::seats::Section;
use super::{Mode, WorkerState};
use crate::capabilities::Start;
use crate::capabilities::limits::ClaimResult;
use crate::job::Disposition;
use crate::store::{Ack, Fetch, SyncReply};
use crate::worker::held_job::{HeldJob, Unshared};

/// All that one sync takes along.
pub(in crate::worker) struct SyncPlan {
    pub epoch: u64,
    pub buffers: Buffers,
    /// Running jobs whose start Redis has yet to hear of.
    pub started: Vec<Arc<HeldJob>>,
    pub claims: Claims,
    pub offer: Offer,
    pub fetch: Option<Fetch>,
    /// It claims or frees slots, or its queues have waiting jobs or limits.
    pub meets_limits: bool,
    pub payload_bytes: usize,
}

/// Only processors fetch from the queues, so that a worker with one thread keeps their order.
#[derive(Clone, Copy)]
pub(in crate::worker) enum SyncedBy {
    Processor,
    Supervisor,
}

/// A job that a sync brings.
pub(in crate::worker) enum Arrival {
    /// It waits for a thread, and then makes its claim if it has one.
    Ready(Unshared),
    /// It has its slots, and a thread was reserved for it.
    Granted(Unshared),
    /// It is not to run.
    Acked(Box<Ack>),
}

impl Arrival {
    pub(in crate::worker) fn acked(ack: Ack) -> Self {
        Self::Acked(Box::new(ack))
    }

    pub(in crate::worker) fn start_by(&mut self, time: Instant) {
        if let Self::Ready(job) | Self::Granted(job) = self {
            job.start_by = time;
        }
    }
}

impl WorkerState {
    /// Whether a processor should sync before it starts another job.
    pub(in crate::worker) fn needs_sync(&self) -> bool {
        if self.link.needs_reconcile() {
            return false;
        }
        // Tiny jobs run first, so that their acks and their successors' claims share one sync.
        let has_granted_on_the_way = self.jobs.is_claiming() && self.is_short_of_slots();
        if self.demand.jobs_are_tiny() && (self.jobs.has_granted() || has_granted_on_the_way) {
            return false;
        }
        let runs_first = self.demand.jobs_are_tiny() && self.jobs.can_start();
        let has_time_for_acks =
            !self.acks.is_empty() && !self.jobs.has_unstarted() && !self.demand.is_asking();
        (self.holds_up_a_job() && !runs_first) || has_time_for_acks || self.needs_jobs()
    }

    /// Then a second sync at once would only split the few slots between the two.
    fn is_short_of_slots(&self) -> bool {
        self.queues.any_waiting()
    }

    /// With tiny jobs, Redis can work on the claims of half the threads while the others run theirs.
    fn most_claims(&self) -> usize {
        if self.demand.jobs_are_tiny() && !self.is_short_of_slots() && self.has_second_token {
            return self.jobs.supply().threads.div_ceil(2);
        }
        usize::MAX
    }

    /// Whether a job cannot start before the next sync.
    pub(in crate::worker) fn holds_up_a_job(&self) -> bool {
        self.jobs.has_claims_to_make() || self.acks.frees_slots()
    }

    fn may_fetch(&self) -> bool {
        self.mode == Mode::Working && self.no_fetch_until.is_none()
    }

    fn needs_jobs(&self) -> bool {
        self.may_fetch()
            && self.queues.any_active()
            && match self.jobs.sections() {
                None => self.demand.runs_low(self.jobs.supply()),
                Some(sections) => sections.iter().any(|section| self.runs_low(section)),
            }
    }

    fn runs_low(&self, section: &Section) -> bool {
        self.queues.any_active_in(section) && self.demand.runs_low(self.jobs.supply_for(section))
    }

    /// The queues for one sync, and the section whose turn it is, if a runner leads the fetch.
    fn next_offer(&mut self) -> (Offer, Option<Section>) {
        let Some(sections) = self.jobs.sections() else {
            return (self.queues.offer(), None);
        };
        // One that lacks no job may still take the waiting job whose slot this sync frees.
        let has_seat = |section: &Section| self.jobs.supply_for(section).free_threads > 0;
        let low = sections.iter().position(|section| self.runs_low(section));
        let Some(index) = low.or_else(|| sections.iter().position(has_seat)) else {
            return (Offer::default(), None);
        };
        let section = sections[index].clone();
        self.jobs.had_its_turn(index);
        (self.queues.offer_for(&section), Some(section))
    }

    #[inline(never)]
    pub(in crate::worker) fn plan_sync(&mut self, by: SyncedBy, now: Instant) -> SyncPlan {
        self.requeue_stale_in_order(now);
        let mut buffers = self.buffers.take();
        let frees_slots = self.acks.frees_slots();
        self.acks.take(&mut buffers);
        // Acks that do not fit one sync must not pile up behind new jobs. Another sync may have
        // begun to requeue while this one waited for its token.
        let takes_jobs = self.may_fetch() && self.acks.is_empty() && !self.link.is_requeueing();
        let (offer, section) = if takes_jobs {
            self.next_offer()
        } else {
            (Offer::default(), None)
        };
        let mut claims = self
            .jobs
            .take_claims(self.most_claims(), self.demand.lookahead());
        let meets_limits = frees_slots
            || claims.jobs.iter().any(|job| job.needs_slots())
            || self.queues.any_waiting()
            || self.queues.any_limited;

        let mut fetch = None;
        if !offer.queues.is_empty() {
            let supply = section.map_or(self.jobs.supply(), |it| self.jobs.supply_for(&it));
            let wanted = match by {
                SyncedBy::Processor => self.demand.wanted(supply),
                SyncedBy::Supervisor => 0,
            };
            if meets_limits {
                self.jobs.reserve_idle_threads(&mut claims, supply);
            }
            if wanted > 0 || claims.starts > 0 || frees_slots {
                let most = wanted + claims.starts;
                self.buffers.provide(&mut buffers, most);
                fetch = Some(Fetch {
                    wanted,
                    first_number: self.link.take_numbers(most),
                    draws: self.demand.ask(wanted),
                });
            }
        }
        SyncPlan {
            epoch: self.link.epoch(),
            buffers,
            started: self.take_starts(),
            claims,
            offer,
            fetch,
            meets_limits,
            payload_bytes: self.demand.payload_bytes(),
        }
    }

    fn take_starts(&mut self) -> Vec<Arc<HeldJob>> {
        let Some(first) = self.acks.take_first_start() else {
            return Vec::new();
        };
        let running = self.jobs.by_processor().iter().flatten();
        let new = running.filter(|it| it.job.start == Start::Soon && it.since >= first);
        new.map(|it| it.job.clone()).collect()
    }

    /// Notes what a reply says of Redis and the queues. The result is the queues that are newly
    /// found not to be lists.
    pub(in crate::worker) fn learn(
        &mut self,
        plan: &SyncPlan,
        reply: &SyncReply,
        round_trip: Duration,
        now: Instant,
    ) -> Vec<Arc<str>> {
        let mut newly_broken = Vec::new();
        if plan.fetch.is_some() {
            let fetched = &reply.fetched;
            newly_broken = self
                .queues
                .fetched(&plan.offer, &fetched.empty, &fetched.broken);
            let ran_out = fetched.empty.len() == plan.offer.queues.len();
            self.demand
                .fetch_took(round_trip, ran_out, fetched.stopped_at.is_some());
        }
        self.queues
            .have_waiting(&reply.waiting, reply.next_look.map(|wait| now + wait));
        self.queues.wake_waiting_if_due(now);
        if !reply.claims.is_empty() {
            let full = reply
                .claims
                .iter()
                .filter(|result| **result == ClaimResult::Full);
            self.demand.claims_found_no_room(full.count());
        }
        newly_broken
    }

    /// Takes back all that is left in a plan: acks still to be recorded, jobs whose claims got no
    /// answer, and arrivals.
    #[inline(never)]
    pub(in crate::worker) fn end_sync(&mut self, plan: &mut SyncPlan, now: Instant) {
        for ack in plan.buffers.acks.drain(..) {
            self.acks.add(ack, now);
        }
        for id in plan.buffers.done.drain(..) {
            self.acks.add_done(id, now);
        }
        for job in plan.claims.jobs.drain(..) {
            self.acks.add(job.ack_unstarted(Disposition::Requeue), now);
        }
        if !plan.buffers.arrivals.is_empty() {
            self.buffers.jobs_arrived();
        }
        let mut arrived = Arrived::default();
        for arrival in plan.buffers.arrivals.drain(..) {
            match arrival {
                Arrival::Ready(job) => {
                    arrived.count_ready(&job);
                    self.jobs.add_ready(job);
                }
                Arrival::Granted(job) => {
                    arrived.count_size(&job);
                    self.jobs.add_granted(job);
                }
                Arrival::Acked(ack) => self.acks.add(*ack, now),
            }
        }
        self.jobs.claims_returned(&plan.claims);
        self.demand.arrived(&arrived);
        for name in mem::take(&mut self.late_cancels) {
            self.cancel(&name, now);
        }

        self.buffers.give_back(mem::take(&mut plan.buffers));
        if !self.queues.any_active() && !self.jobs.has_granted() {
            self.buffers.queues_ran_out(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{HeldId, Queue};
    use crate::worker::Settings;

    fn state(concurrency: usize, now: Instant) -> WorkerState {
        let mut state = WorkerState::new(&Settings {
            concurrency,
            ..Settings::default()
        });
        state.queues.serve(vec![Queue {
            name: "default".into(),
            weight: 0,
        }]);
        state.reconcile(Vec::new(), now);
        state
    }

    fn acked(state: &mut WorkerState, now: Instant) -> Vec<(u64, Disposition)> {
        let Buffers { acks, done, .. } = state.plan_sync(SyncedBy::Processor, now).buffers;
        let done = done.iter().map(|id| (id.number, Disposition::Discarded));
        let acks = acks.into_iter().map(|ack| (ack.id.number, ack.disposition));
        done.chain(acks).collect()
    }

    #[test]
    fn jobs_whose_claims_got_no_answer_are_requeued() {
        let now = Instant::now();
        let mut state = state(2, now);
        let mut plan = state.plan_sync(SyncedBy::Processor, now);
        plan.buffers
            .arrivals
            .push(Arrival::Ready(HeldJob::limited(7, now)));
        state.end_sync(&mut plan, now);
        assert!(state.needs_sync());

        let mut plan = state.plan_sync(SyncedBy::Processor, now);
        assert_eq!((plan.claims.jobs.len(), plan.claims.starts), (1, 2));
        state.end_sync(&mut plan, now);
        assert_eq!(acked(&mut state, now), [(7, Disposition::Requeue)]);
    }

    #[test]
    fn a_job_that_has_a_thread_waits_for_its_claim_however_slow_redis_is() {
        let now = Instant::now();
        let mut state = state(1, now);
        let mut plan = state.plan_sync(SyncedBy::Processor, now);
        plan.buffers
            .arrivals
            .extend([7, 8].map(|number| Arrival::Ready(HeldJob::limited(number, now))));
        state.demand.answered(1, 2);
        state.end_sync(&mut plan, now);

        let plan = state.plan_sync(SyncedBy::Processor, now + Duration::from_secs(1));
        assert_eq!(plan.claims.jobs[0].id.number, 7);
        assert_eq!(plan.buffers.acks[0].id.number, 8);
    }

    #[test]
    fn a_cancel_reaches_a_job_that_was_away_claiming() {
        let now = Instant::now();
        let mut state = state(1, now);
        let mut plan = state.plan_sync(SyncedBy::Processor, now);
        plan.buffers
            .arrivals
            .push(Arrival::Ready(HeldJob::limited(7, now)));
        state.end_sync(&mut plan, now);

        let mut plan = state.plan_sync(SyncedBy::Processor, now);
        state.cancel("j7", now);
        plan.claims.jobs.clear();
        plan.buffers
            .arrivals
            .push(Arrival::Granted(HeldJob::plain(7, now)));
        state.end_sync(&mut plan, now);
        assert_eq!(acked(&mut state, now), [(7, Disposition::Discarded)]);
    }

    #[test]
    fn a_reconcile_requeues_only_the_jobs_that_the_worker_does_not_know() {
        let now = Instant::now();
        let mut state = state(1, now);
        state.jobs.add_ready(HeldJob::plain(1, now));
        let held = [1, 2].map(|number| HeldId {
            number,
            queue: "default".into(),
        });
        state.reconcile(held.into(), now);
        assert_eq!(acked(&mut state, now), [(2, Disposition::Requeue)]);
        assert!(state.start(0, now).is_some());
    }

    #[test]
    fn no_fetch_overtakes_jobs_that_another_sync_is_requeueing() {
        let now = Instant::now();
        let mut state = state(1, now);
        state.link.requeue_opened();
        assert_eq!(state.plan_sync(SyncedBy::Processor, now).fetch, None);
    }

    #[test]
    fn a_worker_that_is_not_working_asks_for_nothing() {
        let now = Instant::now();
        let mut state = state(4, now);
        assert!(state.needs_sync());
        state.set_mode(Mode::Paused);
        assert!(!state.needs_sync());
        assert_eq!(state.plan_sync(SyncedBy::Processor, now).fetch, None);
    }
}
