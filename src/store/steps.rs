//! Typed functions for steps in `lua/`, which has the details under the same names.

use super::peer::Side;
use super::schedule::Turn;
use super::{HeldId, Holder, Moves, Part, Queue, Store, lua, milliseconds};
use crate::clock::Moment;
use crate::error::Result;
use crate::redis::Word;

pub(super) static DUE: Part = Part {
    needs: &[],
    source: lua!("lua/due.lua"),
};

static HELD: Part = Part {
    needs: &[],
    source: lua!("lua/held.lua"),
};

/// From `lua/steps.lua`. A guard that fails ends its move with 0, unless it says otherwise.
impl Moves<'_> {
    /// Unless this move runs to its end, no later move runs.
    pub(crate) fn precondition(&mut self) -> &mut Self {
        self.step(&[&"precondition"])
    }

    /// A guard among these steps that fails skips only the rest of them.
    #[cfg(feature = "admin")]
    pub(crate) fn optional(&mut self, steps: &mut dyn FnMut(&mut Self)) -> &mut Self {
        self.outer_step(&[&"optional"], steps)
    }

    pub(crate) fn require_key(&mut self, key: &str) -> &mut Self {
        self.step(&[&"has", &"EXISTS", &key])
    }

    /// It ends the move with 1.
    pub(crate) fn require_no_key(&mut self, key: &str) -> &mut Self {
        self.step(&[&"lacks", &"EXISTS", &key])
    }

    /// It ends the move with 1.
    pub(crate) fn require_no_field(&mut self, hash: &str, field: &str) -> &mut Self {
        self.step(&[&"lacks", &"HEXISTS", &hash, &field])
    }

    pub(crate) fn require_value(&mut self, key: &str, value: &str) -> &mut Self {
        self.step(&[&"is", &value, &"GET", &key])
    }

    pub(crate) fn require_member(&mut self, sorted_set: &str, member: &[u8]) -> &mut Self {
        self.step(&[&"has", &"ZSCORE", &sorted_set, &member])
    }

    pub(crate) fn require_held(&mut self, held: &str, id: &dyn Word) -> &mut Self {
        self.require_field(held, id)
    }

    pub(crate) fn require_field(&mut self, hash: &str, field: &dyn Word) -> &mut Self {
        self.step(&[&"has", &"HEXISTS", &hash, field])
    }

    pub(crate) fn require_epoch(&mut self, holder: &Holder, epoch: u64) -> &mut Self {
        self.step(&[
            &"is",
            &epoch,
            &"HGET",
            &self.keys.epochs(),
            &holder.identity,
        ])
    }

    /// Goes on only if this raises the field.
    pub(crate) fn raise(&mut self, hash: &str, field: &str, number: &dyn Word) -> &mut Self {
        self.step(&[&"raise", &hash, &field, number])
    }

    pub(crate) fn renew_lease(&mut self, holder: &Holder) -> &mut Self {
        let lease = milliseconds(holder.lease);
        self.step(&[
            &"renew_lease",
            &self.keys.leases(),
            &holder.identity,
            &lease,
        ])
    }
}

/// From `lua/held.lua`.
impl Moves<'_> {
    pub(crate) fn require_lapsed(&mut self, worker: &str) -> &mut Self {
        let leases = self.keys.leases();
        self.using(&HELD)
            .step(&[&"require_lapsed", &leases, &worker])
    }

    /// It ends the move with 1.
    pub(crate) fn require_bytes_left(&mut self) -> &mut Self {
        self.using(&HELD).step(&[&"require_bytes_left"])
    }

    /// It ends the move with 0 if the job is not held.
    pub(crate) fn move_held_to_list(
        &mut self,
        held: &str,
        id: &HeldId,
        list: &str,
        side: Side,
    ) -> &mut Self {
        self.using(&HELD)
            .step(&[&"move_held", &held, id, &side.push(), &list])
    }

    /// It ends the move with 0 if the job is not held.
    pub(crate) fn move_held_to_sorted(
        &mut self,
        held: &str,
        id: &HeldId,
        set: &str,
        score: Moment,
    ) -> &mut Self {
        self.using(&HELD)
            .step(&[&"move_held", &held, id, &"ZADD", &set, &score])
    }

    pub(crate) fn read_held(&mut self, held: &str, ids: &[HeldId]) -> &mut Self {
        self.using(&HELD)
            .long_step(&[&"read_held", &held], ids)
            .end()
    }

    pub(crate) fn require_unchanged(&mut self, held: &str, id: &HeldId, digest: &str) -> &mut Self {
        self.using(&HELD)
            .step(&[&"require_unchanged", &held, id, &digest])
    }
}

/// From `lua/due.lua`.
impl Moves<'_> {
    pub(crate) fn read_due(&mut self, set: &str, turn: &Turn) -> &mut Self {
        let now = self.now;
        self.using(&DUE)
            .long_step(&[&"read_due", &set, &now], &turn_words(turn))
            .end()
    }

    pub(crate) fn read_members(&mut self, set: &str, from_rank: usize) -> &mut Self {
        self.using(&DUE)
            .step(&[&"read_members", &set, &from_rank])
            .end()
    }

    pub(crate) fn require_due(&mut self, set: &str, member: &[u8]) -> &mut Self {
        let now = self.now;
        self.using(&DUE)
            .step(&[&"require_due", &set, &member, &now])
    }

    /// Each job is its old payload and its new one.
    pub(crate) fn promote(&mut self, set: &str, queue: &str, jobs: &[(&[u8], &str)]) -> &mut Self {
        let mut last = 0;
        for (old, _) in jobs {
            last = self.apart(old);
        }
        for (_, new) in jobs {
            self.apart(new.as_bytes());
        }
        let (now, list, push) = (self.now, self.keys.queue(queue), self.keys.push_back());
        self.using(&DUE)
            .step(&[&"promote", &set, &now, &push, &list, &last, &jobs.len()])
    }

    /// It ends the move with 1.
    pub(crate) fn require_none_due(&mut self, set: &str) -> &mut Self {
        self.using(&DUE).step(&[&"require_none_due", &set])
    }

    /// It ends the move with 1.
    pub(crate) fn require_no_work(&mut self, queues: &[Queue]) -> &mut Self {
        let prefix = self.keys.queue("");
        let names: Vec<_> = queues.iter().map(|queue| &queue.name).collect();
        self.using(&DUE)
            .long_step(&[&"require_no_work", &prefix], &names)
    }
}

impl Store {
    /// As many members of a sorted set as one call may read, from this rank on.
    pub(crate) fn read_members(&self, set: &str, from_rank: usize) -> Result<Vec<String>> {
        let mut look = self.moves();
        Ok(look.read_members(set, from_rank).apply_one()?.into_texts())
    }
}

pub(super) fn turn_words(turn: &Turn) -> [String; 3] {
    [
        turn.key.clone(),
        turn.worker.to_owned(),
        milliseconds(turn.span).to_string(),
    ]
}
