//! What a job is, and what becomes of it. Nothing here touches Redis.

mod active_job;
mod args;
mod batch;
mod declare;
mod disposition;
mod draft;
mod effects;
mod failure;
mod limit;
mod order;
mod payload;
mod request;
mod status;
mod unique;

pub use args::{Args, Codec};
pub use batch::{Batch, BatchStatus};
pub use declare::Job;
pub use effects::Death;
pub use failure::{Failure, JobResult};
pub use limit::Limit;
pub use order::Order;
pub use request::Request;
pub use status::{Progress, State, Status};
pub use unique::Unique;

pub(crate) use batch::Opening;
pub(crate) use declare::{Backoff, Options, Retry};
pub(crate) use disposition::{Attempt, Disposition, Place};
pub(crate) use draft::Draft;
pub(crate) use effects::{Effects, MAX_FOLLOW_UPS, MAX_RESULT};
pub(crate) use failure::{Decision, Verdict};
pub(crate) use limit::{AppliedLimit, Scope};
pub(crate) use order::OrderKey;
pub(crate) use payload::{MAX_PAYLOAD, Payload, as_list, field};
pub(crate) use request::{Encoder, Entry, RETRY_OPTIONS, check_queue_name};
pub(crate) use unique::{Lock, Until};

/// Whose keys and payloads stdq reads and writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Sidekiq 6, 7 and 8.
    #[default]
    Sidekiq,
    /// Resque, with resque-scheduler's keys for delays and retries.
    Resque,
}
