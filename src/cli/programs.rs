//! Jobs that are commands: `--job`, and the config file's `command`.

use super::call::Call;
use crate::error::Result;

pub(super) const FLAGS: &[super::Flag] = &[];
pub(super) const KEYS: &[&str] = &["isolate", "memory_limit"];

pub(super) fn register(_call: &mut Call) -> Result<()> {
    Ok(())
}
