//! Ordered keys.

use super::{Admin, Filter, OrderStatus, Place};
use crate::error::{Error, Result};
use crate::log::Count;
use crate::store::inspect::{ScanOptions, masked_place, name_of};

impl Admin {
    /// The most jobs that a view which is often redrawn reads in search of the keys' first jobs.
    #[cfg(feature = "cli")]
    pub(crate) const AT_A_GLANCE: usize = 20_000;

    /// The ordered keys that have a job under way, by key. To tell which are stuck it searches for
    /// their first jobs, which can take time in proportion to all the jobs in Redis.
    pub fn orders(&self) -> Result<Vec<OrderStatus>> {
        self.refuse_resque("ordered jobs")?;
        self.shown_orders(usize::MAX)
    }

    /// Those that need an operator come first, and then the longest.
    #[cfg(feature = "cli")]
    pub(crate) fn worst_orders(&self, most_read: usize) -> Result<Vec<OrderStatus>> {
        let mut orders = self.shown_orders(most_read)?;
        crate::util::sort::by_key(&mut orders, |order| {
            let is_failing = order.job.as_ref().is_some_and(|job| job.failures > 0);
            std::cmp::Reverse((order.stuck, order.stopped, is_failing, order.waiting))
        });
        Ok(orders)
    }

    fn shown_orders(&self, most_read: usize) -> Result<Vec<OrderStatus>> {
        let mut orders = self.store().examine_orders(most_read)?;
        let mut secrecy = self.secrecy()?;
        for order in &orders {
            if let Some(job) = &order.job {
                secrecy.learn(&order.key, &job.class, job.is_secret);
            }
        }
        // Without its first job, the next one tells whose key it is.
        for order in orders
            .iter()
            .filter(|it| it.job.is_none() && it.waiting > 0)
        {
            let behind = Place::Order(order.key.clone());
            let options = ScanOptions::default();
            if order.stuck || secrecy.is_new(name_of(&order.key)) {
                self.store().records(&behind, options, &mut |job| {
                    secrecy.learn_from(&order.key, &job);
                    false
                })?;
            }
        }
        for order in &mut orders {
            if let Some(job) = &mut order.job
                && secrecy.covers_job(&job.class, job.is_secret)
            {
                job.place = masked_place(&job.place);
            }
            order.key = secrecy.key(&order.key);
        }
        Ok(orders)
    }

    /// Lets an ordered key go on without its first job, which must be dead or gone, as it is when
    /// Ruby has run it. False if there is no such key, or it has just gone on by itself.
    pub fn proceed(&self, key: &str) -> Result<bool> {
        self.proceed_from(key, None)
    }

    /// The same, but with a `first` only while that job is the key's first.
    pub(crate) fn proceed_from(&self, key: &str, first: Option<&str>) -> Result<bool> {
        let store = self.refuse_resque("ordered jobs")?;
        let order = store.order(&self.real_order(key)?)?;
        let Some(order) = order.filter(|order| first.is_none_or(|jid| jid == order.first)) else {
            return Ok(false);
        };
        if !order.stopped
            && let Some(job) = self.locate(&Filter::new().id(&order.first))?
            && *job.place() != Place::Dead
        {
            let (jid, place) = (&order.first, job.place());
            let failures = match job.failures() as usize {
                0 => String::new(),
                count => format!(" after {}", Count(count, "failure")),
            };
            let problem = format!(
                "its first job, {jid}, is in {place}{failures} and can still run; \
                 to go on without that job, delete it"
            );
            return Err(Error::other(problem));
        }
        store.skip_first(&order)
    }
}
