//! Telling Redis what limits there are, and waking the jobs that wait for one that has changed.
//! `change.lua` is the other half.

use super::rules::to_json;
use super::{CHANGE, Shapes};
use crate::error::{ErrorKind, Result};
use crate::store::{Packed, Store};

impl Store {
    /// A worker that `is_new` has the last word on the limits of its classes and queues.
    pub(crate) fn declare_limits(&self, shapes: &Shapes, is_new: bool) -> Result<()> {
        let mut words = Packed::new();
        for (owner, rules) in shapes.by_owner() {
            words.words(&[&owner, &to_json(rules)]);
        }
        let mut moves = self.moves();
        moves.bulk_step(&CHANGE, &[&"declare_limits", &is_new.to_string()], &words);
        let outcome = match moves.apply_one() {
            Ok(changed) if changed.integer() > 0 => self.wake_waiting(""),
            outcome => outcome.map(drop),
        };
        match outcome {
            // Jobs run without it, so it is not worth trying for ever.
            Err(error) if error.kind() == ErrorKind::Refused => self.complain(error),
            outcome => outcome?,
        }
        Ok(())
    }

    /// Has workers look at all jobs that wait for a limit whose id starts with `prefix`.
    pub(super) fn wake_waiting(&self, prefix: &str) -> Result<()> {
        for queue in self.read_set(&self.keys.waiting_queues())? {
            let mut cursor = vec!["0".to_owned(), "inf".to_owned()];
            while !cursor.is_empty() {
                let mut moves = self.moves();
                moves.using(&CHANGE);
                moves.long_step(&[&"wake_page", &queue, &prefix], &cursor);
                cursor = moves.apply_one()?.into_texts();
            }
        }
        Ok(())
    }
}
