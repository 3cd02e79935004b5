//! The steps that only operators' changes need: those of `rotate.lua`, and a few plain commands.

use super::scan::SEARCH_DEPTH;
use crate::store::{Moves, Part, Store, lua};

static ROTATE: Part = Part {
    needs: &[],
    source: lua!("rotate.lua"),
};

impl Store {
    /// Moves that can use the steps below.
    pub(crate) fn list_moves(&self) -> Moves<'_> {
        let mut moves = self.moves();
        moves.using(&ROTATE);
        moves
    }
}

impl Moves<'_> {
    /// Finds again the `count` jobs that were read at a list's front. Later steps name them by
    /// their number among `named`, from 1.
    pub(crate) fn line_up(
        &mut self,
        list: &str,
        from_left: bool,
        count: usize,
        named: &[&[u8]],
    ) -> &mut Self {
        let side = if from_left { "left" } else { "right" };
        self.long_step(&[&"line_up", &list, &side, &count], named)
    }

    pub(crate) fn require_lined_up(&mut self, number: usize) -> &mut Self {
        self.step(&[&"lined_up", &number])
    }

    pub(crate) fn drop_lined_up(&mut self, number: usize) -> &mut Self {
        self.step(&[&"drop", &number])
    }

    /// Takes the jobs that were lined up off the front, and pushes those not dropped at the back.
    pub(crate) fn carry_round(&mut self) -> &mut Self {
        self.step(&[&"carry_round"])
    }

    /// `direction` is 1 to search from the left, and -1 from the right.
    pub(crate) fn require_in_list(&mut self, list: &str, job: &[u8], direction: i32) -> &mut Self {
        let depth = 2 * SEARCH_DEPTH;
        self.step(&[
            &"finds", &list, &job, &"RANK", &direction, &"MAXLEN", &depth,
        ])
    }

    /// Takes `name` out of the sorted set `index`, if `key` is gone.
    pub(crate) fn forget_if_empty(&mut self, key: &str, index: &str, name: &str) -> &mut Self {
        self.step(&[&"forget_if_empty", &key, &index, &name])
    }
}

impl Moves<'_> {
    pub(crate) fn require_field_value(
        &mut self,
        hash: &str,
        field: &str,
        value: &str,
    ) -> &mut Self {
        self.step(&[&"is", &value, &"HGET", &hash, &field])
    }

    pub(crate) fn require_in_set(&mut self, set: &str, member: &str) -> &mut Self {
        self.step(&[&"has", &"SISMEMBER", &set, &member])
    }

    /// Removes the first equal item that a search in this direction meets.
    pub(crate) fn list_remove(&mut self, list: &str, item: &[u8], direction: i32) -> &mut Self {
        self.step(&[&"LREM", &list, &direction, &item])
    }

    pub(crate) fn read_list_length(&mut self, list: &str) -> &mut Self {
        self.step(&[&"reply", &"LLEN", &list]).end()
    }

    /// It ends the move with 1 if the key was there.
    pub(crate) fn delete_and_count(&mut self, key: &str) -> &mut Self {
        self.step(&[&"reply", &"DEL", &key]).end()
    }

    /// It ends the move with 1 if that changed the set.
    pub(crate) fn set_membership(&mut self, set: &str, member: &str, is_in: bool) -> &mut Self {
        let command = if is_in { "SADD" } else { "SREM" };
        self.step(&[&"reply", &command, &set, &member]).end()
    }
}
