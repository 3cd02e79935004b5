//! `stdq swarm`

use super::call::Call;
use crate::error::Result;

pub(super) const COMMANDS: &[super::Command] = &[];

/// In a swarm's worker, applies its group's settings to the call.
pub(super) fn join_group(_call: &mut Call) -> Result<()> {
    Ok(())
}
