//! `stdq bench`

pub(super) const COMMANDS: &[super::Command] = &[];
