//! How many jobs to ask for, from how long jobs and round trips take.

use std::time::Duration;

use super::jobs::MAX_CLAIMS;
use crate::store::MAX_BYTES;
use crate::worker::held_job::HeldJob;

/// A fetched job that has not started by then goes back to its queue.
pub(in crate::worker) const PREFETCH_TIMEOUT: Duration = Duration::from_millis(100);
/// The most jobs that one sync takes: a quarter of the largest prefetch.
const MAX_FETCH: usize = 250;
const FIRST_FETCH: usize = 2;
/// The prefetch covers this many round trips.
const ROUND_TRIPS_AHEAD: u64 = 8;
/// With this many jobs ahead, a Redis that is close by seldom waits for the worker. Each costs about
/// 600 bytes, and more of them gain little.
const NEARBY_PREFETCH: usize = 480;
/// Waking a thread takes longer than running a job that is shorter than this.
const TINY_JOB: Duration = Duration::from_micros(10);

/// What the worker has to run, and to run it on.
#[derive(Clone, Copy)]
pub(super) struct Supply {
    pub threads: usize,
    pub free_threads: usize,
    pub ready: usize,
    pub ready_bytes: usize,
}

/// What one sync has brought.
#[derive(Default)]
pub(super) struct Arrived {
    ready: usize,
    /// Among the ready.
    to_claim: usize,
    largest_payload: usize,
}

impl Arrived {
    pub(super) fn count_ready(&mut self, job: &HeldJob) {
        self.ready += 1;
        self.to_claim += usize::from(job.claim.is_some());
        self.count_size(job);
    }

    pub(super) fn count_size(&mut self, job: &HeldJob) {
        self.largest_payload = self.largest_payload.max(job.bytes());
    }
}

pub(in crate::worker) struct Demand {
    max_prefetch: usize,
    /// Moving averages, in nanoseconds.
    job: u64,
    round_trip: u64,
    /// The shortest round trip of late, in nanoseconds.
    latency: u64,
    /// The most to ask for next. It starts low after the queues were empty, so that workers that
    /// wake together share a burst.
    ramp: usize,
    /// What syncs under way have asked for, and what all earlier ones have brought.
    asked: usize,
    fetched: u64,
    /// Among the last arrivals, how many jobs there were to each that needed a claim.
    jobs_per_claim: usize,
    lookahead: usize,
    /// The size of the largest of them.
    payload_bytes: usize,
    /// The last fetch stopped at a waiting job. No prefetched job should get a thread before it.
    stopped_at_waiting: bool,
}

impl Demand {
    pub(super) fn new(max_prefetch: usize) -> Self {
        Self {
            max_prefetch,
            job: nanos(PREFETCH_TIMEOUT),
            round_trip: 0,
            latency: nanos(PREFETCH_TIMEOUT),
            ramp: FIRST_FETCH,
            asked: 0,
            fetched: 0,
            jobs_per_claim: usize::MAX,
            lookahead: 0,
            payload_bytes: MAX_BYTES,
            stopped_at_waiting: false,
        }
    }

    /// Whether a thread lacks a job, or a quarter of the prefetch is used up.
    pub(super) fn runs_low(&self, supply: Supply) -> bool {
        // Just after the queues were empty, one sync at a time will do.
        let may_ask = self.asked == 0 || self.ramp > FIRST_FETCH;
        may_ask && self.shortfall(supply, self.prefetch(supply) * 3 / 4) > 0
    }

    /// With quarters, each of three tokens has a sync under way while the worker runs the jobs of a
    /// fourth. Redis answers the syncs that it finds waiting all at once, so with thirds it would idle.
    pub(super) fn wanted(&self, supply: Supply) -> usize {
        let a_quarter = self.most_ahead().max(NEARBY_PREFETCH) / 4;
        self.shortfall(supply, self.prefetch(supply))
            .min(self.ramp)
            .min(a_quarter)
    }

    /// The result is how many jobs were asked for before.
    pub(super) fn ask(&mut self, wanted: usize) -> u64 {
        let draws = self.fetched + self.asked as u64;
        self.asked += wanted;
        draws
    }

    pub(in crate::worker) fn answered(&mut self, wanted: usize, fetched: usize) {
        self.asked -= wanted;
        self.fetched += fetched as u64;
    }

    pub(super) fn arrived(&mut self, arrived: &Arrived) {
        if arrived.largest_payload > 0 {
            self.payload_bytes = arrived.largest_payload;
        }
        if let Some(jobs_per_claim) = arrived.ready.checked_div(arrived.to_claim) {
            self.jobs_per_claim = jobs_per_claim;
        } else if arrived.ready > 0 {
            self.jobs_per_claim = usize::MAX;
            self.lookahead = 0;
        }
    }

    /// While claims find no room, the worker works through its queues ever faster, to reach the jobs
    /// behind that can run.
    pub(super) fn claims_found_no_room(&mut self, count: usize) {
        self.lookahead = (2 * count).min(MAX_CLAIMS);
    }

    /// One slow job among tiny ones has more likely been preempted than been slow, so it counts for little.
    pub(super) fn job_took(&mut self, span: Duration) {
        let most = (self.job * 8 + 16_000).min(nanos(PREFETCH_TIMEOUT) * 10);
        self.job = blend(self.job, nanos(span).min(most));
    }

    pub(super) fn fetch_took(&mut self, span: Duration, ran_out: bool, stopped_at_waiting: bool) {
        let span = nanos(span.min(PREFETCH_TIMEOUT / 4));
        self.round_trip = blend(self.round_trip, span);
        // It creeps up, in case Redis has moved further away.
        self.latency = span.min(self.latency + 1);
        self.ramp = if ran_out {
            FIRST_FETCH
        } else {
            MAX_FETCH.min(self.ramp * 2)
        };
        self.stopped_at_waiting = stopped_at_waiting;
    }

    /// A job went stale, so the running ones are long, whatever came before them.
    pub(super) fn stalled(&mut self) {
        self.job = nanos(PREFETCH_TIMEOUT) * 10;
        self.lookahead = 0;
    }

    pub(super) fn is_asking(&self) -> bool {
        self.asked > 0
    }

    pub(super) fn payload_bytes(&self) -> usize {
        self.payload_bytes
    }

    pub(super) fn lookahead(&self) -> usize {
        self.lookahead
    }

    pub(in crate::worker) fn fetched(&self) -> u64 {
        self.fetched
    }

    pub(in crate::worker) fn jobs_are_tiny(&self) -> bool {
        self.job < nanos(TINY_JOB)
    }

    /// How many jobs to have ready beyond one for each free thread.
    fn prefetch(&self, supply: Supply) -> usize {
        if self.stopped_at_waiting || supply.ready_bytes >= MAX_BYTES {
            return 0;
        }
        // A sync claims for no more jobs than there are threads.
        let two_syncs_of_claims = self.jobs_per_claim.saturating_mul(2 * supply.threads);
        let usual = self.soon_finished(supply.threads).min(two_syncs_of_claims);
        usual.max(self.lookahead).min(self.most_ahead())
    }

    /// What the threads get through in a few round trips, and safely within the prefetch timeout.
    /// Jobs too long for that get no prefetch, and so spread evenly over workers.
    fn soon_finished(&self, threads: usize) -> usize {
        let timeout = nanos(PREFETCH_TIMEOUT);
        if self.job > timeout / 2 {
            return 0;
        }
        let span = (ROUND_TRIPS_AHEAD * self.round_trip).min(timeout / 4);
        (span * threads as u64 / self.job.max(1)) as usize
    }

    /// It takes about one job for each microsecond on the wire to keep a distant Redis busy.
    fn most_ahead(&self) -> usize {
        let on_the_wire = (self.latency / 1000) as usize;
        on_the_wire.max(NEARBY_PREFETCH).min(self.max_prefetch)
    }

    fn shortfall(&self, supply: Supply, prefetch: usize) -> usize {
        (supply.free_threads + prefetch).saturating_sub(supply.ready + self.asked)
    }
}

fn nanos(span: Duration) -> u64 {
    span.as_nanos() as u64
}

fn blend(average: u64, sample: u64) -> u64 {
    (average * 7 + sample) / 8
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL_BUSY: Supply = Supply {
        threads: 25,
        free_threads: 0,
        ready: 0,
        ready_bytes: 0,
    };

    fn after(job: Duration, round_trip: Duration) -> Demand {
        let mut demand = Demand::new(1000);
        for _ in 0..200 {
            demand.job_took(job);
            demand.fetch_took(round_trip, false, false);
        }
        demand
    }

    #[test]
    fn long_jobs_are_fetched_only_for_free_threads() {
        let demand = after(Duration::from_secs(1), Duration::from_millis(1));
        assert!(!demand.runs_low(ALL_BUSY));
        assert_eq!(
            demand.wanted(Supply {
                free_threads: 3,
                ..ALL_BUSY
            }),
            3
        );
    }

    #[test]
    fn the_prefetch_of_tiny_jobs_follows_the_round_trip_within_its_bytes() {
        let tiny = Duration::from_micros(1);
        assert_eq!(
            after(tiny, Duration::from_micros(100)).prefetch(ALL_BUSY),
            480
        );
        let distant = after(tiny, Duration::from_millis(2));
        assert_eq!(distant.prefetch(ALL_BUSY), 1000);
        assert_eq!(
            distant.prefetch(Supply {
                ready_bytes: MAX_BYTES,
                ..ALL_BUSY
            }),
            0
        );
    }

    #[test]
    fn a_worker_starts_small_after_empty_queues() {
        let mut demand = after(Duration::from_micros(1), Duration::from_micros(100));
        demand.fetch_took(Duration::from_micros(100), true, false);
        assert_eq!(demand.wanted(ALL_BUSY), 2);
        demand.ask(2);
        assert!(!demand.runs_low(ALL_BUSY));
    }

    #[test]
    fn nothing_is_prefetched_past_a_waiting_job_that_lacks_a_thread() {
        let mut demand = after(Duration::from_micros(1), Duration::from_micros(100));
        demand.fetch_took(Duration::from_micros(100), false, true);
        assert!(!demand.runs_low(ALL_BUSY));
    }
}
