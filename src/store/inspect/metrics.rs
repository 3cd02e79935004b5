//! Counts over time, from the keys that `tally.rs` and Sidekiq write.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::redis::Reply;
use crate::store::tally::{BUCKETS, kind};
use crate::store::{Keys, Store};
use crate::util::sort;

const MINUTE: u64 = 60;
const HOUR: u64 = 3600;
const DAY: u64 = 86_400;

/// The attempts that ended in one day, ten minutes or minute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Period {
    /// When it began. Days are those of UTC.
    pub start: SystemTime,
    /// How long it is.
    pub length: Duration,
    /// All the attempts.
    pub processed: u64,
    /// Those that failed.
    pub failed: u64,
    /// The mean time that a success took. Days do not record it.
    pub mean: Option<Duration>,
}

/// One class's recent attempts.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClassTimes {
    /// The class.
    pub class: String,
    /// All the attempts.
    pub processed: u64,
    /// Those that failed.
    pub failed: u64,
    /// The time that all the successes took together.
    pub time: Duration,
    /// The same for the failures in stdq's workers. Sidekiq does not time its own.
    pub failure_time: Duration,
    timed_failures: u64,
}

/// One bar of a histogram of run times.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bucket {
    /// Its upper end. The last has none.
    pub below: Option<Duration>,
    /// How many successes took that long.
    pub count: u64,
    /// How many failures did, in stdq's workers.
    pub failed: u64,
}

impl ClassTimes {
    /// The mean time that a success took, if there was one.
    pub fn mean(&self) -> Option<Duration> {
        mean(self.time, self.processed.saturating_sub(self.failed))
    }

    /// The mean time that a failure took, if one was timed.
    pub fn failure_mean(&self) -> Option<Duration> {
        mean(self.failure_time, self.timed_failures)
    }

    fn add(&mut self, kind: &str, count: u64) {
        match kind {
            kind::PROCESSED => self.processed += count,
            kind::FAILED => self.failed += count,
            kind::MILLISECONDS => self.time += Duration::from_millis(count),
            kind::MICROSECONDS => self.time += Duration::from_micros(count),
            kind::TIMED_FAILURES => self.timed_failures += count,
            kind::FAILURE_MICROSECONDS => self.failure_time += Duration::from_micros(count),
            _ => {}
        }
    }
}

fn mean(time: Duration, count: u64) -> Option<Duration> {
    let nanos = time.as_nanos().checked_div(count.into())?;
    Some(Duration::from_nanos(nanos as u64))
}

/// Takes a class, a kind of count, and the count.
type CountVisitor<'a> = &'a mut dyn FnMut(&str, &str, u64);

impl Store {
    pub(crate) fn history(&self, days: u32) -> Result<Vec<Period>> {
        let starts = self.starts(
            Duration::from_secs(u64::from(days) * DAY),
            DAY,
            5 * 365 * DAY,
            "five years",
        )?;
        let mut reads = self.reads();
        for date in starts.iter().map(|start| start.date()) {
            reads.add(&[&"GET", &self.keys.daily_stat("processed", date)]);
            reads.add(&[&"GET", &self.keys.daily_stat("failed", date)]);
        }
        let mut replies = reads.send()?;
        let period = |start: Moment| Period {
            start: start.into(),
            length: Duration::from_secs(DAY),
            processed: replies.count(),
            failed: replies.count(),
            mean: None,
        };
        Ok(starts.into_iter().map(period).collect())
    }

    pub(crate) fn series(&self, class: Option<&str>, span: Duration) -> Result<Vec<Period>> {
        let mut periods = Vec::new();
        self.each_period(span, &mut |start, length, hashes| {
            let mut sum = ClassTimes::default();
            for hash in hashes {
                each_count(hash, &mut |name, kind, count| {
                    if class.is_none_or(|class| class == name) {
                        sum.add(kind, count);
                    }
                });
            }
            periods.push(Period {
                start: start.into(),
                length,
                processed: sum.processed,
                failed: sum.failed,
                mean: sum.mean(),
            });
        })?;
        Ok(periods)
    }

    pub(crate) fn classes(&self, span: Duration) -> Result<Vec<ClassTimes>> {
        let mut classes = HashMap::<String, ClassTimes>::new();
        self.each_period(span, &mut |_, _, hashes| {
            for hash in hashes {
                each_count(hash, &mut |class, kind, count| {
                    classes
                        .entry(class.to_owned())
                        .or_default()
                        .add(kind, count);
                });
            }
        })?;
        let named = |(class, times)| ClassTimes { class, ..times };
        let mut classes: Vec<_> = classes.into_iter().map(named).collect();
        sort::by(&mut classes, |a, b| a.class.cmp(&b.class));
        Ok(classes)
    }

    pub(crate) fn histogram(&self, class: &str, span: Duration) -> Result<Vec<Bucket>> {
        let starts = self.starts(span, MINUTE, 8 * HOUR, "8 hours")?;
        let mut reads = self.reads();
        for &start in &starts {
            reads.add(&[&"GET", &self.keys.histogram(class, start)]);
            reads.add(&[&"HGETALL", &self.keys.full_histogram(class, start)]);
        }
        let ends = BUCKETS.map(|millis| Some(Duration::from_millis(millis.into())));
        let empty = |below| Bucket {
            below,
            count: 0,
            failed: 0,
        };
        let mut buckets: Vec<_> = ends.into_iter().chain([None]).map(empty).collect();
        let mut replies = reads.send()?;
        for _ in starts {
            let sidekiqs = replies.next();
            let own = replies.next().into_pairs();
            let own: HashMap<_, _> = own
                .map(|(name, count)| (name.text().to_owned(), amount(count.text())))
                .collect();
            for (index, bucket) in buckets.iter_mut().enumerate() {
                let own = |kind| own.get(&format!("{kind}{index}")).copied().unwrap_or(0);
                // Sidekiq's counter has Ruby's successes too, but it may have stopped at its highest.
                let counter = sidekiqs.bytes().as_chunks().0.get(index);
                let of_all = counter.map_or(0, |bytes| u16::from_be_bytes(*bytes));
                bucket.count += own(kind::BUCKET).max(of_all.into());
                bucket.failed += own(kind::FAILURE_BUCKET);
            }
        }
        Ok(buckets)
    }

    /// Shows each period's start, its length, and its hashes. Minutes are kept for 8 hours, so a
    /// longer span is read in tens of minutes.
    fn each_period(
        &self,
        span: Duration,
        visit: &mut dyn FnMut(Moment, Duration, &[Reply]),
    ) -> Result<()> {
        let is_by_minute = span.as_secs() <= 8 * HOUR;
        let step = if is_by_minute { MINUTE } else { 10 * MINUTE };
        for starts in self.starts(span, step, 72 * HOUR, "3 days")?.chunks(10) {
            let mut reads = self.reads();
            for &start in starts {
                let [minute, ten_minutes] = Keys::periods(start);
                let period = if is_by_minute { minute } else { ten_minutes };
                reads.add(&[&"HGETALL", &self.keys.metrics(&period)]);
                reads.add(&[&"HGETALL", &self.keys.times(&period)]);
            }
            let mut hashes = reads.send()?;
            for &start in starts {
                visit(
                    start,
                    Duration::from_secs(step),
                    &[hashes.next(), hashes.next()],
                );
            }
        }
        Ok(())
    }

    /// The starts of the periods that cover a span. The last is the one that is under way.
    fn starts(
        &self,
        span: Duration,
        step: u64,
        kept: u64,
        kept_in_words: &str,
    ) -> Result<Vec<Moment>> {
        if span.as_secs() > kept {
            return Err(Error::invalid(format!(
                "these counts are kept for {kept_in_words}; ask for less"
            )));
        }
        let current = self.read_clock()?.seconds() / step as i64;
        let count = span.as_secs().div_ceil(step) as i64;
        Ok((current - count + 1..=current)
            .map(|index| Moment::from_seconds(index * step as i64))
            .collect())
    }
}

fn each_count(hash: &Reply, visit: CountVisitor) {
    let Reply::Array(items) = hash else {
        return;
    };
    for [field, count] in items.as_chunks().0 {
        if let Some((class, kind)) = field.text().rsplit_once('|') {
            visit(class, kind, amount(count.text()));
        }
    }
}

/// Low enough that the sum of all periods does not overflow.
pub(super) fn amount(count: &str) -> u64 {
    count.parse().unwrap_or(0).min(1 << 52)
}
