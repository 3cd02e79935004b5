//! Jobs that are pushed on a schedule, exactly once per tick however many workers run.
//!
//! A *configured* [`Schedule`] is given to [`Worker::cron`](crate::Worker::cron). An *added* one is
//! given to [`Client::set_schedule`](crate::Client::set_schedule), and lives in Redis.

mod added;
mod change;
mod configured;
mod declare;
mod definition;
#[cfg(feature = "web")]
mod edit;
pub(crate) mod expression;
mod fields;
mod listing;
#[cfg(feature = "cli")]
mod operate;
mod rule;
mod search;
mod store;
mod tick;
pub(crate) mod timing;
pub(crate) mod zone;

pub use declare::Schedule;
pub use listing::Listing;

pub(crate) use added::attach;
#[cfg(feature = "cli-work")]
pub(crate) use configured::ConfiguredTicker;
#[cfg(feature = "cli")]
pub(crate) use {search::Search, store::Saved};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// From 0 for Sunday, of a day counted from 1970.
fn weekday(days: i64) -> i64 {
    (days + 4).rem_euclid(7)
}
