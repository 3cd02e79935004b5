//! `stdq cron`, and the config file's `cron`.

use super::call::Call;
use crate::error::Result;
use crate::worker::Duty;

pub(super) const COMMANDS: &[super::Command] = &[];

pub(super) fn duty(_call: &Call) -> Result<Option<(&'static str, Box<dyn Duty>)>> {
    Ok(None)
}
