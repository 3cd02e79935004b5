//! Changes from a form, which must not undo what someone else has done meanwhile.

use super::definition::Definition;
use super::{Listing, Schedule};
use crate::client::Client;
use crate::error::Result;

impl Listing {
    /// An added schedule with the same job, at other times.
    pub(crate) fn with_expression(&self, expression: &str) -> Result<Schedule> {
        if self.is_configured() {
            return Err(Schedule::is_configured(self.name()));
        }
        let old = Definition::read(&self.row.definition)?;
        Ok(Schedule::new(self.name(), expression, old.request)?.catch_up(old.catch_up))
    }
}

impl Client {
    /// Fails unless Redis still has `old` under its name, or nothing for `None`.
    pub(crate) fn swap_schedule(&self, old: Option<&Listing>, new: &Schedule) -> Result<()> {
        let expected = old.map_or("", |old| &old.row.definition);
        self.save_schedule(new, Some(expected)).map(drop)
    }
}
