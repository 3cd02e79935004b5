//! Each class's counts since the start, which only ever rise.

use std::collections::HashMap;
use std::time::Duration;

use super::metrics::amount;
use crate::error::Result;
use crate::store::Store;
use crate::store::tally::{COARSE_BUCKETS, kind};
use crate::util::sort;

#[derive(Default)]
pub(crate) struct ClassTotals {
    pub class: String,
    pub attempts: u64,
    pub failures: u64,
    pub deaths: u64,
    pub time: Duration,
    /// For each of `COARSE_BUCKETS`, and for the rest.
    pub histogram: [u64; COARSE_BUCKETS.len() + 1],
    since: u64,
}

impl ClassTotals {
    pub(crate) const BUCKET_ENDS: &[u32] = &COARSE_BUCKETS;

    fn add(&mut self, kind: &str, count: u64) {
        match kind {
            kind::PROCESSED => self.attempts += count,
            kind::FAILED => self.failures += count,
            kind::DIED => self.deaths += count,
            kind::MICROSECONDS => self.time += Duration::from_micros(count),
            kind::SINCE => self.since = count,
            _ => {
                let index = kind
                    .strip_prefix(kind::BUCKET)
                    .and_then(|it| it.parse::<usize>().ok());
                if let Some(bucket) = index.and_then(|index| self.histogram.get_mut(index)) {
                    *bucket += count;
                }
            }
        }
    }
}

impl Store {
    /// The first `most` classes that were ever counted, and then all the others as one class named
    /// `rest`. So no class ever changes sides, which would make a count fall.
    pub(crate) fn class_totals(&self, most: usize, rest: &str) -> Result<Vec<ClassTotals>> {
        let fields = self.scan_whole("HSCAN", vec![self.keys.class_totals()])?;
        let mut by_class = HashMap::<String, ClassTotals>::new();
        for (field, count) in fields.iter().flatten() {
            if let Some((class, kind)) = field.rsplit_once('|') {
                let totals = by_class.entry(class.to_owned()).or_default();
                totals.add(kind, amount(count));
            }
        }
        let named = |(class, totals)| ClassTotals { class, ..totals };
        let mut all: Vec<_> = by_class.into_iter().map(named).collect();
        sort::by(&mut all, |a, b| {
            (a.since, &a.class).cmp(&(b.since, &b.class))
        });
        if all.len() > most {
            let mut others = named((rest.to_owned(), ClassTotals::default()));
            for totals in all.drain(most..) {
                others.attempts += totals.attempts;
                others.failures += totals.failures;
                others.deaths += totals.deaths;
                others.time += totals.time;
                for (sum, count) in others.histogram.iter_mut().zip(totals.histogram) {
                    *sum += count;
                }
            }
            all.push(others);
        }
        Ok(all)
    }
}
