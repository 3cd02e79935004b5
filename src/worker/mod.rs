//! The worker: processor threads under a supervisor, and the background loops that serve them.

mod board;
mod builder;
mod crew;
mod duty;
mod fetch;
mod handle;
mod heartbeat;
mod launch;
mod pace;
mod processor;
mod queues;
mod recovery;
mod scheduler;
mod signals;
mod supervisor;
mod trouble;
mod watcher;

pub use builder::Worker;
pub use handle::WorkerHandle;

pub(crate) use board::Mode;
pub(crate) use builder::Settings;
pub(crate) use crew::Crew;
pub(crate) use duty::Duty;
