//! What a trial finds.

use std::time::Duration;

use super::load::Load;

/// One worker's figures. All but `featured` are taken under the plain load.
#[derive(Default)]
pub(super) struct Figures {
    pub throughput: Throughput,
    pub pickup: Duration,
    pub first_job: Duration,
    pub idle: Memory,
    pub peak: Memory,
    pub connections: u64,
    /// The most that all its processes had at once.
    pub threads: u64,
    pub featured: Vec<(Load, Throughput)>,
}

/// What one load took, in all.
#[derive(Clone, Copy, Default)]
pub(super) struct Throughput {
    pub jobs: u64,
    pub elapsed: Duration,
    pub cpu: Duration,
    pub redis_cpu: Duration,
    pub script_calls: u64,
}

impl Throughput {
    pub(super) fn jobs_per_second(&self) -> u64 {
        per_second(self.jobs, self.elapsed)
    }

    pub(super) fn nanos_per_job(&self, total: Duration) -> u64 {
        total.as_nanos() as u64 / self.jobs.max(1)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Memory {
    pub rss_kib: u64,
    pub pss_kib: u64,
}

impl Memory {
    pub(super) fn highest(self, other: Self) -> Self {
        Self {
            rss_kib: self.rss_kib.max(other.rss_kib),
            pss_kib: self.pss_kib.max(other.pss_kib),
        }
    }
}

pub(super) fn per_second(count: u64, span: Duration) -> u64 {
    count * 1_000_000 / (span.as_micros() as u64).max(1)
}
