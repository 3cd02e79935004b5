//! The plain Redis commands that moves are made of, one function for each.

use std::time::Duration;

use super::peer::Side;
use super::{Moves, milliseconds};
use crate::clock::Moment;
use crate::redis::Word;

impl Moves<'_> {
    /// A counter of the wrong type stops nothing.
    pub(crate) fn increment(&mut self, key: &str, by: u64) -> &mut Self {
        self.step(&[&"try", &"INCRBY", &key, &by])
    }

    pub(crate) fn delete(&mut self, keys: &[&str]) -> &mut Self {
        self.step_over(&[&"DEL"], keys)
    }

    pub(crate) fn expire(&mut self, key: &str, span: Duration) -> &mut Self {
        self.step(&[&"PEXPIRE", &key, &milliseconds(span)])
    }

    pub(crate) fn hash_set(&mut self, key: &str, fields: &[(&dyn Word, &dyn Word)]) -> &mut Self {
        let words: Vec<_> = fields
            .iter()
            .flat_map(|&(name, value)| [name, value])
            .collect();
        self.step_over(&[&"HSET", &key], &words)
    }

    pub(crate) fn hash_increment(&mut self, key: &str, field: &str, by: u64) -> &mut Self {
        self.step(&[&"try", &"HINCRBY", &key, &field, &by])
    }

    /// Adds to one of a string's 16-bit counters, which stops at its highest value.
    pub(crate) fn bit_field_increment(&mut self, key: &str, index: usize, by: u64) -> &mut Self {
        let offset = format!("#{index}");
        let head: [&dyn Word; 5] = [&"try", &"BITFIELD", &key, &"OVERFLOW", &"SAT"];
        self.long_step(&head, &[&"INCRBY" as &dyn Word, &"u16", &offset, &by])
    }

    pub(crate) fn hash_delete(&mut self, key: &str, fields: &[impl Word]) -> &mut Self {
        self.step_over(&[&"HDEL", &key], fields)
    }

    /// Sets are only indexes, so one of the wrong type stops nothing.
    pub(crate) fn set_add(&mut self, key: &str, member: &str) -> &mut Self {
        self.step(&[&"try", &"SADD", &key, &member])
    }

    pub(crate) fn set_remove(&mut self, key: &str, member: &str) -> &mut Self {
        self.step(&[&"try", &"SREM", &key, &member])
    }

    pub(crate) fn sorted_add(&mut self, key: &str, score: Moment, member: &dyn Word) -> &mut Self {
        self.step(&[&"ZADD", &key, &score, member])
    }

    /// Does nothing if the member is not there.
    pub(crate) fn sorted_update(
        &mut self,
        key: &str,
        score: Moment,
        member: &dyn Word,
    ) -> &mut Self {
        self.step(&[&"ZADD", &key, &"XX", &score, member])
    }

    pub(crate) fn sorted_remove(&mut self, key: &str, member: &dyn Word) -> &mut Self {
        self.step(&[&"ZREM", &key, member])
    }

    pub(crate) fn list_push(&mut self, key: &str, side: Side, items: &[impl Word]) -> &mut Self {
        self.step_over(&[&side.push(), &key], items)
    }
}

/// These fail on a key of another type, and otherwise do nothing.
impl Moves<'_> {
    pub(crate) fn expect_list(&mut self, key: &str) -> &mut Self {
        self.step(&[&"LLEN", &key])
    }

    pub(crate) fn expect_set(&mut self, key: &str) -> &mut Self {
        self.step(&[&"SCARD", &key])
    }

    pub(crate) fn expect_sorted_set(&mut self, key: &str) -> &mut Self {
        self.step(&[&"ZCARD", &key])
    }
}

/// Each of these is the last step of its move, whose result it is.
impl Moves<'_> {
    /// Any command, for its reply.
    pub(crate) fn reply_to(&mut self, command: &[&dyn Word]) -> &mut Self {
        self.long_step(&[&"reply"], command).end()
    }

    pub(crate) fn read_time(&mut self) -> &mut Self {
        self.reply_to(&[&"TIME"])
    }

    pub(crate) fn read_first_lease(&mut self) -> &mut Self {
        self.reply_to(&[&"ZRANGE", &self.keys.leases(), &0, &0, &"WITHSCORES"])
    }

    pub(crate) fn read_hash_names(&mut self, key: &str) -> &mut Self {
        self.reply_to(&[&"HKEYS", &key])
    }
}
