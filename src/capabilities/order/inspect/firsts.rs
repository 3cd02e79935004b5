//! Finding the first job of each key. Nothing records where it is, so this takes a search.

use std::collections::HashMap;
use std::time::SystemTime;

use super::{OrderStatus, may_be_ordered};
use crate::error::Result;
use crate::job::field;
use crate::store::Store;
use crate::store::inspect::{Item, JobKey, Place, Record};

/// A job can slip from a place that is yet to be searched into one that has been.
const PASSES: usize = 3;
/// After so many jobs, the search asks which keys have gone on meanwhile.
const BETWEEN_CHECKS: usize = 5000;
const MOST_LETTERS: usize = 200;

/// What is kept of a key's first job, of which there can be very many.
#[derive(Clone, Debug)]
pub(crate) struct First {
    pub place: Place,
    pub class: String,
    #[cfg_attr(not(feature = "web"), allow(dead_code))]
    pub fingerprint: String,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub pushed_at: Option<SystemTime>,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub failures: u32,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub error: Option<String>,
    /// Its producer asked to hide its arguments.
    pub is_secret: bool,
}

/// Takes the index of a key, and where and what its first job is.
type Found<'a> = &'a mut dyn FnMut(usize, &JobKey, &Item, Record);

impl First {
    fn of(record: &Record) -> Self {
        let job = record.payload.as_ref();
        let error = [record.error_class(), record.error_message()];
        let error = Vec::from_iter(error.into_iter().flatten()).join(": ");
        Self {
            place: record.place().clone(),
            class: record.class().unwrap_or_default().to_owned(),
            fingerprint: record.fingerprint(),
            pushed_at: job.and_then(|job| job.moment("created_at")).map(Into::into),
            failures: record.failures(),
            error: (!error.is_empty()).then(|| error.chars().take(MOST_LETTERS).collect()),
            is_secret: job.is_some_and(|job| job.has(field::HIDDEN)),
        }
    }
}

impl Store {
    /// The keys, with their first jobs. If the search would read more than `most_read` jobs, it
    /// gives up on those that it has not found.
    pub(crate) fn examine_orders(&self, most_read: usize) -> Result<Vec<OrderStatus>> {
        let mut orders = self.orders()?;
        let mut firsts = vec![None; orders.len()];
        let mut suspects = self.find_firsts(&orders, most_read, &mut |index, _, _, job| {
            firsts[index] = Some(First::of(&job));
        })?;
        for (index, (order, first)) in orders.iter_mut().zip(firsts).enumerate() {
            if !order.stopped && first.as_ref().is_some_and(|it| it.place == Place::Dead) {
                suspects.insert(order.first.clone(), index);
            }
            order.job = first;
        }
        self.keep_unchanged(&orders, &mut suspects)?;
        for index in suspects.into_values() {
            orders[index].stuck = true;
        }
        Ok(orders)
    }

    /// Returns the first jids that are nowhere, each with the index of its key.
    pub(super) fn find_firsts(
        &self,
        orders: &[OrderStatus],
        most_read: usize,
        found: Found,
    ) -> Result<HashMap<String, usize>> {
        let mut missing: HashMap<_, _> =
            orders.iter().map(|it| it.first.clone()).zip(0..).collect();
        if missing.is_empty() {
            return Ok(missing);
        }
        let mut places = vec![Place::Held, Place::Retry, Place::Waiting];
        places.extend(self.queue_places()?);
        places.extend([Place::Held, Place::Schedule, Place::Dead]);
        for _ in 0..PASSES {
            let (mut read, mut checked_at) = (0, 0);
            let mut visit = |from: &JobKey, item: &Item| {
                if may_be_ordered(item) {
                    let job = from.record(item);
                    if let Some(index) = job.jid().and_then(|jid| missing.remove(jid)) {
                        found(index, from, item, job);
                    }
                }
                read += 1;
                if read > most_read {
                    missing.clear();
                } else if read > checked_at + BETWEEN_CHECKS + missing.len() {
                    checked_at = read;
                    self.keep_unchanged(orders, &mut missing)?;
                }
                Ok(!missing.is_empty())
            };
            self.each_item(&places, Default::default(), &mut visit)?;
            self.keep_unchanged(orders, &mut missing)?;
            if missing.is_empty() {
                break;
            }
        }
        Ok(missing)
    }

    /// Drops the first jids whose keys have gone on or stopped since they were read.
    fn keep_unchanged(
        &self,
        orders: &[OrderStatus],
        firsts: &mut HashMap<String, usize>,
    ) -> Result<()> {
        let latest = self.orders_of(firsts.values().map(|&index| &orders[index].key))?;
        let unchanged = latest.into_iter().filter_map(|order| {
            let index = *firsts.get(&order.first)?;
            (order.stopped == orders[index].stopped).then_some((order.first, index))
        });
        *firsts = unchanged.collect();
        Ok(())
    }
}
