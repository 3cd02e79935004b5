//! Jobs in processes: commands, a fork per job, and the swarm.

pub(crate) mod answer;
mod blame;
mod command;
mod fork;
mod limits;
mod main_thread;
mod notice;
mod persistent;
mod pipes;
mod program;
pub(crate) mod runner;
pub(crate) mod swarm;
mod transcript;

#[cfg(feature = "ruby")]
pub(crate) use blame::ending;
pub(crate) use main_thread::run_to_the_end;
#[cfg(feature = "ruby")]
pub(crate) use notice::await_turn;
pub(crate) use persistent::{Lifetime, Persistent};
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
