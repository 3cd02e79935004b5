//! Jobs in processes: commands, a fork per job, and the swarm.

mod attend;
mod command;
mod fork;
mod guard;
mod hearing;
mod notice;
mod persistent;
mod pipes;
mod program;
pub(crate) mod swarm;

pub(crate) use attend::attend;
pub(crate) use fork::attach;
pub(crate) use persistent::Persistent;
pub(crate) use program::Program;
