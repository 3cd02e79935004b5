//! What a job is, and what becomes of it. Nothing here touches Redis.

mod active_job;
pub(crate) mod args;
mod declare;
mod disposition;
mod draft;
mod effects;
mod failure;
mod payload;
mod request;

pub use args::{Args, Codec};
pub use declare::Job;
pub use effects::{Death, Progress};
pub use failure::{Failure, JobResult};
pub use request::Request;

pub(crate) use declare::{Backoff, Options, Retry};
pub(crate) use disposition::{Attempt, Disposition, Place};
pub(crate) use draft::Draft;
pub(crate) use effects::{Effects, MAX_RESULT};
pub(crate) use failure::{Decision, Verdict};
pub(crate) use payload::{MAX_PAYLOAD, Payload, as_list, field};
#[cfg(feature = "cli-work")]
pub(crate) use request::RETRY_OPTIONS;
pub(crate) use request::{Encoder, Entry, Span, check_queue_name};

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
