//! The commands that look at and change jobs, queues and workers.

pub(super) const COMMANDS: &[super::Command] = &[];
