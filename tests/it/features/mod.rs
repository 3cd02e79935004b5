//! Unique jobs, limits, batches, expiry and cursors.

mod batches;
mod limits;
mod resuming;
mod unique;
