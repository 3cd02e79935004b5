//! Takes back the jobs of workers whose leases have run out. Each heartbeat tells it of the first
//! lease to end, so it makes no call of its own while all workers live. It also does the upkeep that
//! a heartbeat finds.

use std::time::{Duration, Instant};

use super::upkeep::Upkeep;
use super::{BackgroundTask, Shared};
use crate::clock::Moment;
use crate::error::Result;
use crate::log::Count;
use crate::store::Pulse;
use crate::util::threads::lock;

/// A new worker cannot know whether Redis was just away. Live workers reconnect within this time.
const GRACE_AT_START: Duration = Duration::from_secs(8);
const BETWEEN_RECOVERIES: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Recovery {
    /// Both are `None` until the first heartbeat.
    grace_ends: Option<Instant>,
    last_pulse: Option<Moment>,
    next_look: Option<Instant>,
    upkeep: Upkeep,
}

impl BackgroundTask for Recovery {
    fn turn(&mut self, shared: &Shared) -> Result<Duration> {
        let mut pulse = lock(&shared.pulse).take();
        if pulse.is_none() && self.next_look.is_some_and(|time| time <= Instant::now()) {
            pulse = Some(shared.store().read_pulse()?);
        }
        if let Some(pulse) = pulse {
            self.upkeep.is_due |= pulse.needs_upkeep;
            self.next_look = self.look(shared, &pulse)?;
        }
        if self.upkeep.is_due {
            self.upkeep.step(shared)?;
            return Ok(Duration::ZERO);
        }
        Ok(self
            .next_look
            .map_or(Duration::MAX, |time| time - Instant::now()))
    }
}

impl Recovery {
    /// Recovers one lapsed worker if there is one, and returns when to look again.
    fn look(&mut self, shared: &Shared, pulse: &Pulse) -> Result<Option<Instant>> {
        let grace_ends = self.extend_grace(shared.settings.lease, pulse.now);
        let Some((worker, ends)) = &pulse.first_lease else {
            return Ok(None);
        };
        // A lease of zero was ended on purpose, and needs no grace.
        let has_grace = Instant::now() < grace_ends && *ends != Moment::default();
        if *ends > pulse.now || has_grace {
            let remaining = (*ends - pulse.now).min(shared.settings.lease);
            return Ok(Some(grace_ends.max(Instant::now() + remaining)));
        }
        // If this fails, other lapsed workers must still get their turn.
        self.next_look = Some(Instant::now());
        let jobs = shared.store().recover(worker)?;
        if jobs > 0 {
            let jobs = Count(jobs, "job");
            shared.log.warn(format_args!(
                "recovered {jobs} from {worker}, whose lease ran out"
            ));
        }
        Ok(Some(Instant::now() + BETWEEN_RECOVERIES))
    }

    /// A gap in Redis's time is an outage or a jump of its clock. Live workers get a lease to renew.
    fn extend_grace(&mut self, lease: Duration, redis_time: Moment) -> Instant {
        let now = Instant::now();
        if self
            .last_pulse
            .is_some_and(|last| redis_time - last > lease / 2)
        {
            self.grace_ends = Some(now + lease);
        }
        self.last_pulse = Some(redis_time);
        *self
            .grace_ends
            .get_or_insert(now + lease.min(GRACE_AT_START))
    }
}
