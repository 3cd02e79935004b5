//! Jobs in processes: commands, a fork per job, and the swarm.

#[cfg(feature = "cli-work")]
pub(crate) mod answer;
mod blame;
#[cfg(feature = "cli-work")]
mod command;
mod fork;
mod limits;
#[cfg(feature = "cli-work")]
mod main_thread;
#[cfg(feature = "cli-work")]
mod notice;
#[cfg(feature = "cli-work")]
mod persistent;
mod pipes;
#[cfg(feature = "cli-work")]
mod program;
#[cfg(feature = "cli-work")]
pub(crate) mod runner;
#[cfg(feature = "cli-work")]
pub(crate) mod swarm;
#[cfg(feature = "cli-work")]
mod transcript;

#[cfg(feature = "ruby")]
pub(crate) use blame::ending;
#[cfg(feature = "cli-work")]
pub(crate) use main_thread::run_to_the_end;
#[cfg(feature = "ruby")]
pub(crate) use notice::await_turn;
#[cfg(feature = "cli-work")]
pub(crate) use persistent::{Lifetime, Persistent};
#[cfg(feature = "cli-work")]
pub(crate) use program::Program;

use crate::error::Result;
use crate::worker::Worker;

/// Starts the processes that a worker needs before its first job. It has its state, and no thread yet.
pub(crate) fn attach(worker: &mut Worker) -> Result<()> {
    fork::start_template(worker)?;
    let handlers = &worker.registry.handlers;
    if handlers.iter().any(|handler| handler.runs_in_a_process()) {
        blame::known_memory_kills();
    }
    worker.registry.open_executors()
}
