//! Jobs in processes: commands, a fork per job, and the swarm.

mod command;
mod guard;
mod hearing;
mod persistent;
mod pipes;
mod program;

pub(crate) use persistent::Persistent;
pub(crate) use program::Program;

use crate::error::Result;
use crate::worker::Worker;

/// Runs after the state is built and before the worker has started any thread.
pub(crate) fn attach(_worker: &mut Worker) -> Result<()> {
    Ok(())
}

/// Starts a worker that has the process to itself, and returns when it has stopped.
pub(crate) fn attend(worker: Worker) -> Result<()> {
    worker.start().map(|worker| worker.wait())
}
