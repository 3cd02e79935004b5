//! The steps that only Resque's moves have.

use std::time::Duration;

use crate::clock::milliseconds;
use crate::redis::Word;
use crate::store::schedule::Turn;
use crate::store::steps::{DUE, turn_words};
use crate::store::{Moves, Part, lua};

static DUE_SECONDS: Part = Part {
    needs: &[&DUE],
    source: lua!("due.lua"),
};

impl Moves<'_> {
    pub(super) fn set(&mut self, key: &str, value: &dyn Word) -> &mut Self {
        self.step(&[&"SET", &key, value])
    }

    pub(super) fn set_for(&mut self, key: &str, value: &dyn Word, span: Duration) -> &mut Self {
        self.step(&[&"SET", &key, value, &"PX", &milliseconds(span)])
    }

    pub(super) fn list_pop_left(&mut self, key: &str) -> &mut Self {
        self.step(&[&"LPOP", &key])
    }

    /// Removes the last item that is equal, if the server's ACL allows that.
    pub(super) fn list_remove_last(&mut self, key: &str, item: &[u8]) -> &mut Self {
        self.step(&[&"try", &"LREM", &key, &-1, &item])
    }

    /// A guard that ends the move with 1.
    pub(super) fn require_not_in_set(&mut self, set: &str, member: &str) -> &mut Self {
        self.step(&[&"lacks", &"SISMEMBER", &set, &member])
    }

    pub(super) fn require_first_item(&mut self, list: &str, item: &[u8]) -> &mut Self {
        self.step(&[&"is", &item, &"LINDEX", &list, &0])
    }

    pub(super) fn read_due_second(&mut self, set: &str, turn: &Turn) -> &mut Self {
        let now = self.now;
        let prefix = self.keys.delayed("");
        let lock = self.keys.scheduler_lock();
        self.using(&DUE_SECONDS)
            .long_step(
                &[&"read_due_second", &set, &now, &prefix, &lock],
                &turn_words(turn),
            )
            .end()
    }
}
