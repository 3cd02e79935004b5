//! The worker: processor threads under a supervisor, and the background loops that serve them.

mod admission;
mod advice;
mod alert;
mod builder;
#[cfg(feature = "failover")]
pub(crate) mod failover;
mod handle;
mod heartbeat;
mod held_job;
mod intake;
mod launch;
mod outage_log;
mod processor;
mod queues;
mod recovery;
mod room;
mod run;
mod scheduler;
mod shared;
mod shutdown;
mod signals;
mod state;
mod supervisor;
mod sync;
mod task;
mod upkeep;
mod watcher;

pub use builder::Worker;
pub use handle::WorkerHandle;

pub(crate) use alert::DeathAlert;
pub(crate) use builder::Settings;
#[cfg(feature = "cli")]
pub(crate) use queues::{is_pattern, serves};
pub(crate) use shared::Shared;
#[cfg(feature = "web")]
pub(crate) use shared::Status;
pub(crate) use state::Mode;
#[cfg(all(feature = "process", feature = "cli-work"))]
pub(crate) use state::Row;
pub(crate) use task::BackgroundTask;
