//! Reading a job that a sync has brought, and working out what it needs before it can start.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Shared;
use super::held_job::{HeldJob, Unshared};
use super::room::PUT_OFF_FOR;
use super::run::Run;
use super::state::Arrival;
use crate::capabilities::Start;
use crate::capabilities::limits::ClaimResult;
use crate::clock::Moment;
use crate::job::{Disposition, Options, Payload, Place};
use crate::store::{Ack, Fetched, HeldId, JobClaim};

/// How long a job is put off when a key of its limit has the wrong type.
const AFTER_A_FAILED_CLAIM: Duration = Duration::from_secs(5);
const UNTIL_AN_UPGRADE: Duration = Duration::from_secs(60);

/// What the jobs of one fetch share.
pub(super) struct Intake<'a> {
    pub fetched_at: Instant,
    /// The classes whose jobs wait for room in Redis.
    pub put_off: Vec<String>,
    /// The queues to which a job returns for admission. Those behind it must not overtake it.
    pub returning: Vec<Arc<str>>,
    pub spare_jobs: &'a mut Vec<Unshared>,
}

impl Shared {
    #[inline(never)]
    pub(super) fn take_in(&self, fetched: Fetched, intake: &mut Intake) -> Arrival {
        let payload = match self.read(&fetched.id, fetched.payload) {
            Ok(payload) => payload,
            Err(disposition) => return Arrival::acked(Ack::unread(fetched.id, disposition)),
        };
        let mut job = HeldJob::new(fetched.id, payload, intake.fetched_at);
        job.handler = self.registry.position(job.payload.class());
        let shape = self.shapes.of(job.handler, &job.payload);
        let options = self.options(&job);
        job.slots = self.shapes.slots_for(shape, &job.id.queue, &job.payload);
        if let Some(disposition) = self.turn_away(&job, options, intake) {
            return Arrival::acked(job.ack_unstarted(disposition));
        }
        self.advise_on(&job.payload, options);
        job.seat_need = job
            .handler
            .and_then(|index| self.registry.handlers[index].executor())
            .and_then(|executor| executor.expect(&job.payload));

        let has_slots = fetched.line.is_some();
        if fetched
            .line
            .is_some_and(|line| !shape.waits_in(&line, &job.slots))
        {
            // It was handed the slots of limits that are not its own here, so it claims anew.
            return Arrival::acked(job.ack_unstarted(Disposition::Requeue));
        }
        let needs_slots = !has_slots && !shape.is_unlimited();
        job.claim = self.claim_for(&job, needs_slots.then(|| shape.name.clone()));
        if job.claim.is_some()
            && let Some(expired) = Run::new(self, &job).ack_if_expired()
        {
            return Arrival::acked(expired);
        }
        let job = Unshared::new(job, intake.spare_jobs.pop());
        if has_slots || job.slots.any_of_queue() {
            Arrival::Granted(job)
        } else {
            Arrival::Ready(job)
        }
    }

    /// `None` if the job now waits in Redis.
    #[inline(never)]
    pub(super) fn after_claim(&self, mut job: Unshared, result: ClaimResult) -> Option<Arrival> {
        match result {
            ClaimResult::Granted => {
                job.claim = None;
                Some(Arrival::Granted(job))
            }
            ClaimResult::Full | ClaimResult::Waiting | ClaimResult::Gone => None,
            ClaimResult::Failed => {
                let later = self.put_off(&job, AFTER_A_FAILED_CLAIM);
                Some(Arrival::acked(job.ack_unstarted(later)))
            }
        }
    }

    /// What becomes of a job that cannot run here and now. It spends no attempt.
    fn turn_away(
        &self,
        job: &HeldJob,
        options: &Options,
        intake: &mut Intake,
    ) -> Option<Disposition> {
        let (payload, queue) = (&job.payload, &job.id.queue);
        if let Some(name) = payload.unknown_field() {
            let problem =
                format!("it is put off, since only a later stdq knows its field {name:.60}");
            self.advise_once(payload, "stdq_", &problem);
            return Some(self.put_off(job, UNTIL_AN_UPGRADE));
        }
        if payload.needs_admission(options) {
            if let Err(cause) = self.client.format().check_carries("the member \"stdq\"") {
                let dead = payload.refused(queue, &cause, self.store().clock.now());
                let text = |dead: Payload| Disposition::Moved(Place::Dead, dead.text().to_owned());
                return Some(dead.map_or(Disposition::DeadLetter, text));
            }
            for mark in payload.missing_marks(options) {
                self.admitter.screen(queue, payload.class(), mark);
            }
            if !intake.returning.contains(queue) {
                intake.returning.push(queue.clone());
            }
            return Some(Disposition::RequeueAs(payload.for_admission()));
        }
        if intake.returning.contains(queue) {
            return Some(Disposition::Requeue);
        }
        let has_to_wait = intake.put_off.iter().any(|class| class == payload.class());
        has_to_wait.then(|| self.put_off(job, PUT_OFF_FOR))
    }

    fn put_off(&self, job: &HeldJob, span: Duration) -> Disposition {
        let payload = job.payload.edit().set("queue", &&*job.id.queue).finish();
        Disposition::Moved(Place::Schedule(self.store().clock.now() + span), payload)
    }

    /// The error is what becomes of something that is no job.
    fn read(&self, id: &HeldId, bytes: Vec<u8>) -> Result<Payload, Disposition> {
        let was_withheld = bytes.is_empty();
        let wrapped = self.store().keys.wrap_for_the_dead(&bytes);
        let error = match Payload::parse(bytes) {
            Ok(payload) => return Ok(payload.identified()),
            Err(error) => error,
        };
        let why: &dyn Display = if was_withheld {
            &"it is empty, or over 16 MiB"
        } else {
            &error
        };
        let queue = &id.queue;
        self.log.warn(format_args!(
            "a payload in {queue} goes to the dead set as it is: {why}"
        ));
        Err(wrapped.map_or(Disposition::DeadLetter, |wrapped| {
            Disposition::Moved(Place::Dead, wrapped)
        }))
    }

    /// `None` for the usual job, whose start Redis need not hear of.
    fn claim_for(&self, job: &HeldJob, shape: Option<Arc<str>>) -> Option<Box<JobClaim>> {
        let is_suspect = job.payload.is_suspect();
        let is_recorded = is_suspect || job.start == Start::First;
        if shape.is_none() && !is_recorded {
            return None;
        }
        Some(Box::new(JobClaim {
            id: job.id.clone(),
            rank: self.rank(job),
            shape,
            slots: job.slots.clone(),
            is_recorded,
            rewritten: is_suspect.then(|| Run::new(self, job).held_draft().finish()),
        }))
    }

    /// Waiting jobs go by age. Resque's do not say theirs, so they count from their arrival.
    fn rank(&self, job: &HeldJob) -> Moment {
        if job.payload.is_for_the_front() && !job.payload.has_started() {
            return Moment::default();
        }
        let enqueued_at = job.payload.moment("enqueued_at");
        enqueued_at.unwrap_or_else(|| self.store().clock.now())
    }
}
