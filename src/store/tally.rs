//! Counts of finished jobs. They go to the keys that Sidekiq's and Resque's dashboards read, and
//! what those keys cannot hold goes to stdq's own.

use std::time::Duration;

use super::{Moves, Store};
use crate::error::Result;
use crate::job::{Payload, field};

/// The upper ends of Sidekiq's histogram buckets, in milliseconds. One more takes the rest.
pub(crate) const BUCKETS: [u32; 25] = [
    20, 30, 45, 65, 100, 150, 225, 335, 500, 750, 1100, 1700, 2500, 3800, 5750, 8500, 13_000,
    20_000, 30_000, 45_000, 65_000, 100_000, 150_000, 225_000, 335_000,
];
/// The same for the totals since the start. There are few, since each is a series in Prometheus.
pub(crate) const COARSE_BUCKETS: [u32; 10] = [
    5, 25, 100, 500, 1000, 5000, 30_000, 60_000, 300_000, 1_800_000,
];

const MINUTES_KEPT: Duration = Duration::from_secs(8 * 3600);
const TENS_OF_MINUTES_KEPT: Duration = Duration::from_secs(72 * 3600);
const DAYS_KEPT: Duration = Duration::from_secs(5 * 365 * 86_400);

/// A class costs Redis about 25 commands, so this many take it a millisecond or two.
pub(super) const CLASSES_PER_CALL: usize = 32;

/// A class's counts are in fields named `<class>|<kind>`.
pub(super) mod kind {
    pub(crate) const PROCESSED: &str = "p";
    pub(crate) const FAILED: &str = "f";
    pub(crate) const DIED: &str = "d";
    /// The time of the successes, in Sidekiq's whole milliseconds.
    pub(crate) const MILLISECONDS: &str = "ms";
    /// In a period, what those leave out. In the totals, the time of all attempts.
    pub(crate) const MICROSECONDS: &str = "us";
    /// Sidekiq times no failure, so those that stdq timed are counted apart.
    pub(crate) const TIMED_FAILURES: &str = "tf";
    pub(crate) const FAILURE_MICROSECONDS: &str = "fus";
    /// When the class was first counted.
    pub(crate) const SINCE: &str = "since";
    /// These two are followed by a bucket's index.
    pub(crate) const BUCKET: &str = "b";
    pub(crate) const FAILURE_BUCKET: &str = "fb";
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Succeeded,
    Failed,
    /// It failed, and has no attempt left.
    Died,
}

/// What one class has done since the last heartbeat.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub has_no_handler: bool,
    successes: Runs,
    failures: Runs,
    deaths: u64,
    coarse_histogram: [u32; COARSE_BUCKETS.len() + 1],
    /// The schedules whose jobs were among the successes. A name may be there twice, since they
    /// can be too many to search.
    schedules: Vec<String>,
}

#[derive(Clone, Default)]
struct Runs {
    count: u64,
    time: Duration,
    histogram: [u32; BUCKETS.len() + 1],
}

impl Tally {
    pub(crate) fn record(&mut self, job: &Payload, elapsed: Duration, ending: Ending) {
        let millis = elapsed.as_millis() as u64;
        let bucket = |ends: &[u32]| ends.iter().take_while(|&&end| millis >= end.into()).count();
        let runs = match ending {
            Ending::Succeeded => &mut self.successes,
            Ending::Failed | Ending::Died => &mut self.failures,
        };
        runs.count += 1;
        runs.time += elapsed;
        runs.histogram[bucket(&BUCKETS)] += 1;
        self.coarse_histogram[bucket(&COARSE_BUCKETS)] += 1;
        self.deaths += u64::from(ending == Ending::Died);
        if ending == Ending::Succeeded
            && let Some(schedule) = job.string(field::SCHEDULE)
            && self.schedules.last().is_none_or(|last| *last != schedule)
        {
            self.schedules.push(schedule.into_owned());
        }
    }

    fn processed(&self) -> u64 {
        self.successes.count + self.failures.count
    }
}

impl Store {
    /// Counts any number of classes, a few to a call. An error leaves the rest uncounted.
    pub(super) fn count_in_pieces(&self, worker: &str, tallies: &[(String, Tally)]) -> Result<()> {
        for piece in tallies.chunks(CLASSES_PER_CALL) {
            let mut moves = self.moves();
            moves.count(worker, piece);
            for result in moves.apply_each()? {
                if let Err(complaint) = result.checked() {
                    self.complain(complaint);
                }
            }
        }
        Ok(())
    }
}

impl Moves<'_> {
    /// For at most `CLASSES_PER_CALL`.
    pub(super) fn count(&mut self, worker: &str, tallies: &[(String, Tally)]) {
        let sum = |count: fn(&Tally) -> u64| tallies.iter().map(|(_, tally)| count(tally)).sum();
        self.count_in_total("processed", worker, sum(Tally::processed));
        self.count_in_total("failed", worker, sum(|tally| tally.failures.count));
        for (class, tally) in tallies {
            self.count_in_periods(class, tally);
            self.count_in_histograms(class, tally);
            // These counts never expire, so made-up classes get none of their own.
            let label = if tally.has_no_handler {
                "(no handler)"
            } else {
                class
            };
            self.count_since_the_start(label, tally);
        }
    }

    fn count_in_total(&mut self, name: &str, worker: &str, count: u64) {
        if count == 0 {
            return;
        }
        let keys = self.keys;
        let today = keys.daily_stat(name, self.now.date());
        self.increment(&keys.stat(name), count);
        self.increment(&today, count).expire(&today, DAYS_KEPT);
        if let Some(key) = keys.peer().worker_stat_key(keys, name, worker) {
            self.increment(&key, count);
        }
    }

    fn count_in_periods(&mut self, class: &str, tally: &Tally) {
        let Tally {
            successes,
            failures,
            ..
        } = tally;
        let micros = successes.time.as_micros() as u64;
        let sidekiqs = [
            (kind::PROCESSED, tally.processed()),
            (kind::FAILED, failures.count),
            (kind::MILLISECONDS, micros / 1000),
        ];
        let own = [
            (kind::MICROSECONDS, micros % 1000),
            (kind::TIMED_FAILURES, failures.count),
            (kind::FAILURE_MICROSECONDS, failures.time.as_micros() as u64),
        ];
        let [minute, ten_minutes] = super::Keys::periods(self.now);
        for (period, kept) in [(minute, MINUTES_KEPT), (ten_minutes, TENS_OF_MINUTES_KEPT)] {
            for (key, counts) in [
                (self.keys.metrics(&period), sidekiqs),
                (self.keys.times(&period), own),
            ] {
                self.add_counts(&key, class, &counts).expire(&key, kept);
            }
        }
    }

    /// Sidekiq's has only successes, and stops at 65,535 in a bucket.
    fn count_in_histograms(&mut self, class: &str, tally: &Tally) {
        let sidekiqs = self.keys.histogram(class, self.now);
        for (bucket, count) in filled(&tally.successes.histogram) {
            self.bit_field_increment(&sidekiqs, bucket, count);
        }
        self.expire(&sidekiqs, MINUTES_KEPT);

        let own = self.keys.full_histogram(class, self.now);
        self.add_buckets(&own, kind::BUCKET, &tally.successes.histogram);
        self.add_buckets(&own, kind::FAILURE_BUCKET, &tally.failures.histogram);
        self.expire(&own, MINUTES_KEPT);
    }

    /// It ends the move.
    fn count_since_the_start(&mut self, class: &str, tally: &Tally) {
        let key = self.keys.class_totals();
        let now = self.now.seconds();
        let time = tally.successes.time + tally.failures.time;
        let counts = [
            (kind::PROCESSED, tally.processed()),
            (kind::FAILED, tally.failures.count),
            (kind::DIED, tally.deaths),
            (kind::MICROSECONDS, time.as_micros() as u64),
        ];
        self.add_counts(&key, class, &counts);
        self.add_buckets(
            &key,
            &format!("{class}|{}", kind::BUCKET),
            &tally.coarse_histogram,
        );
        let successes = tally.schedules.iter().map(|name| (name as _, &now as _));
        self.hash_set(&self.keys.schedule_successes(), &Vec::from_iter(successes));
        let since = format!("{class}|{}", kind::SINCE);
        self.require_no_field(&key, &since)
            .hash_set(&key, &[(&since, &now)])
            .end();
    }

    fn add_counts(&mut self, hash: &str, class: &str, counts: &[(&str, u64)]) -> &mut Self {
        for &(kind, count) in counts.iter().filter(|(_, count)| *count > 0) {
            self.hash_increment(hash, &format!("{class}|{kind}"), count);
        }
        self
    }

    fn add_buckets(&mut self, hash: &str, prefix: &str, histogram: &[u32]) {
        for (bucket, count) in filled(histogram) {
            self.hash_increment(hash, &format!("{prefix}{bucket}"), count);
        }
    }
}

/// The index and the count of each bucket that has any.
fn filled(histogram: &[u32]) -> impl Iterator<Item = (usize, u64)> {
    let counts = histogram.iter().map(|&count| u64::from(count));
    counts.enumerate().filter(|(_, count)| *count > 0)
}
