//! A job that this worker holds.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::capabilities::limits::Slots;
use crate::capabilities::{self, Start, Started};
use crate::handler::{Reason, Remark, Seat, SeatNeed};
use crate::job::{Disposition, Options, Payload, Progress};
use crate::store::{Ack, HeldId, JobClaim};
use crate::util::threads::lock;

pub(super) struct HeldJob {
    pub id: HeldId,
    pub payload: Payload,
    /// Its place among the registry's handlers, if it has one.
    pub handler: Option<usize>,
    /// Whether a capability has to hear of its ack.
    pub has_a_mark: bool,
    pub start: Start,
    pub slots: Slots,
    /// What Redis must still grant or record before it starts.
    pub claim: Option<Box<JobClaim>>,
    pub seat_need: Option<SeatNeed>,
    pub seat: Option<Seat>,
    pub fetched_at: Instant,
    /// After this it must not start: another worker could run it sooner, or the lease may be over.
    pub start_by: Instant,
    /// One bit for each `Reason` that it has been given.
    told: AtomicU8,
    /// The same for each `Remark` of its runner's.
    remarks: AtomicU8,
    /// Whether its handler leaves by itself when a shutdown's time is up.
    pub heeds_deadline: AtomicBool,
    has_saved_cursor: AtomicBool,
    progress: Mutex<Option<Progress>>,
}

/// A job that is not running, so that no other thread sees it and it can be changed. It stays in one
/// allocation up to its ack, and a later job then gets that.
pub(super) struct Unshared(Arc<HeldJob>);

impl Unshared {
    pub(super) fn new(job: HeldJob, spare: Option<Self>) -> Self {
        let Some(mut spare) = spare else {
            return Self(Arc::new(job));
        };
        *spare = job;
        spare
    }

    pub(super) fn start(self) -> Arc<HeldJob> {
        self.0
    }

    /// Takes back a job that has run, unless another thread is still looking at it.
    pub(super) fn reclaim(mut job: Arc<HeldJob>) -> Result<Self, Arc<HeldJob>> {
        match Arc::get_mut(&mut job) {
            Some(_) => Ok(Self(job)),
            None => Err(job),
        }
    }
}

impl Deref for Unshared {
    type Target = HeldJob;

    fn deref(&self) -> &HeldJob {
        &self.0
    }
}

impl DerefMut for Unshared {
    fn deref_mut(&mut self) -> &mut HeldJob {
        Arc::get_mut(&mut self.0).expect("a job is shared only while it runs")
    }
}

impl HeldJob {
    pub(super) fn new(id: HeldId, payload: Payload, fetched_at: Instant) -> Self {
        Self {
            id,
            has_a_mark: payload.has_a_mark(),
            start: capabilities::start_of(&payload),
            payload,
            handler: None,
            slots: Slots::default(),
            claim: None,
            seat_need: None,
            seat: None,
            fetched_at,
            start_by: fetched_at,
            told: AtomicU8::new(0),
            remarks: AtomicU8::new(0),
            heeds_deadline: AtomicBool::new(false),
            has_saved_cursor: AtomicBool::new(false),
            progress: Mutex::default(),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.payload.text().len()
    }

    pub(super) fn needs_slots(&self) -> bool {
        self.claim
            .as_ref()
            .is_some_and(|claim| claim.shape.is_some())
    }

    /// A build without runners can leave out all that follows from this.
    pub(super) fn lacks_seat(&self) -> Option<SeatNeed> {
        let may_lack =
            cfg!(any(test, all(feature = "process", feature = "cli-work"))) && self.seat.is_none();
        self.seat_need.filter(|_| may_lack)
    }

    pub(super) fn remark(&self, remark: Remark) {
        self.remarks.fetch_or(1 << remark as u8, Relaxed);
    }

    pub(super) fn has_remark(&self, remark: Remark) -> bool {
        self.remarks.load(Relaxed) & 1 << remark as u8 != 0
    }

    /// Whether `name` is its jid or its held id.
    pub(super) fn is_called(&self, name: &str) -> bool {
        self.payload.jid() == name || HeldId::parse(name).as_ref() == Some(&self.id)
    }

    pub(super) fn tell(&self, reason: Reason) {
        self.told.fetch_or(1 << reason as u8, Relaxed);
    }

    pub(super) fn was_told(&self, reason: Reason) -> bool {
        self.told.load(Relaxed) & 1 << reason as u8 != 0
    }

    pub(super) fn cursor_saved(&self) {
        self.has_saved_cursor.store(true, Relaxed);
    }

    pub(super) fn set_progress(&self, progress: Progress) {
        if self.has_a_mark {
            *lock(&self.progress) = Some(progress);
        }
    }

    pub(super) fn progress(&self) -> Option<Progress> {
        *lock(&self.progress)
    }

    pub(super) fn started(&self) -> Started<'_> {
        Started {
            id: &self.id,
            job: &self.payload,
            progress: self.progress(),
        }
    }

    pub(super) fn ack_unstarted(&self, disposition: Disposition) -> Ack {
        let is_of_interest = self.has_a_mark || disposition == Disposition::Expired;
        Ack {
            job: is_of_interest.then(|| self.payload.clone()),
            slots: self.slots.clone(),
            ..Ack::unread(self.id.clone(), disposition)
        }
    }

    /// The ack gets its job from `WorkerState::finish`, which need not copy it.
    pub(super) fn ack(&self, mut disposition: Disposition, options: &Options) -> Ack {
        if self.has_remark(Remark::NeverStarted) {
            return self.ack_unstarted(disposition);
        }
        // Saving a cursor has written that it started already.
        if disposition == Disposition::Requeue && !self.has_saved_cursor.load(Relaxed) {
            let mut draft = self.payload.edit();
            if capabilities::once_started(&self.payload, options, &mut draft) {
                disposition = Disposition::RequeueAs(draft.finish());
            }
        }
        Ack {
            slots: self.slots.used(),
            ..Ack::unread(self.id.clone(), disposition)
        }
    }
}

#[cfg(test)]
impl HeldJob {
    pub(super) fn plain(number: u64, start_by: Instant) -> Unshared {
        let text = format!(r#"{{"class":"A","jid":"j{number}"}}"#);
        let id = HeldId {
            number,
            queue: "default".into(),
        };
        let job = Self::new(id, Payload::parse(text.into()).unwrap(), start_by);
        Unshared::new(job, None)
    }

    pub(super) fn limited(number: u64, start_by: Instant) -> Unshared {
        let mut job = Self::plain(number, start_by);
        job.claim = Some(Box::new(JobClaim {
            id: job.id.clone(),
            shape: Some("shape".into()),
            rank: Default::default(),
            slots: Slots::default(),
            is_recorded: false,
            rewritten: None,
        }));
        job
    }
}
