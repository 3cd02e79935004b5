//! `stdq web`, and a worker's own endpoints.

use super::call::Call;
use crate::error::Result;
use crate::worker::Duty;

pub(super) const COMMANDS: &[super::Command] = &[];
pub(super) const WORK_FLAGS: &[super::Flag] = &[];

pub(super) fn duty(_call: &Call) -> Result<Option<(&'static str, Box<dyn Duty>)>> {
    Ok(None)
}
