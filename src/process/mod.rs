//! Jobs in processes: commands, a fork per job, and the swarm.

use crate::error::Result;
use crate::worker::Worker;

/// Runs after the state is built and before the worker has started any thread.
pub(crate) fn attach(_worker: &mut Worker) -> Result<()> {
    Ok(())
}
