//! Taking over what earlier releases stored in another way, and restarting beside the last one.

use std::time::Duration;

use super::{Moves, Part, Store, keys, lua};
use crate::capabilities::limits::AppliedLimit;
use crate::clock::milliseconds;
use crate::error::Result;
use crate::redis::Reply;

pub(crate) static UPGRADE: Part = Part {
    needs: &[&super::upkeep::DEADLINES],
    source: lua!("lua/upgrade.lua"),
};

keys! {
    /// Set of the workers that know of deadlines. `lua/upgrade.lua` says why.
    current_workers() = own "leases:current";
}

impl Moves<'_> {
    pub(super) fn show_as_current(&mut self, identity: &str) -> &mut Self {
        self.using(&UPGRADE).step(&[&"show_as_current", &identity])
    }

    pub(crate) fn expire_for_older_workers(&mut self, key: &str, span: Duration) -> &mut Self {
        self.using(&UPGRADE)
            .step(&[&"expire_for_older_workers", &key, &milliseconds(span)])
    }
}

impl Store {
    /// Leaves expiry to Redis, for when no worker of this version will be there to see to it.
    #[cfg(feature = "admin")]
    pub(crate) fn restore_ttls(&self) -> Result<()> {
        let mut moves = self.moves();
        moves.using(&UPGRADE).step(&[&"restore_ttls"]);
        while moves.apply_one()?.integer() > 0 {}
        Ok(())
    }

    /// The first release kept one line of waiting jobs for each limit. They return to their queues,
    /// from where they claim anew. The result is how many there were. A worker does this before its
    /// first fetch.
    pub(crate) fn upgrade(&self) -> Result<usize> {
        let mut lines = Vec::new();
        let mut rank = 0;
        loop {
            let limits = self.read_members(&self.keys.limits(), rank)?;
            if limits.is_empty() {
                break;
            }
            rank += limits.len();
            let limits = limits.iter().filter_map(|it| AppliedLimit::parse(it));
            let page = Vec::from_iter(limits.map(|limit| self.keys.own("waiting:", &limit.id())));
            let mut look = self.moves();
            for line in &page {
                look.require_key(line).end();
            }
            let found = page.into_iter().zip(look.apply_each()?);
            lines.extend(found.filter_map(|(line, is)| (is == Reply::Nil).then_some(line)));
        }
        let moved = lines.iter().map(|line| self.requeue_line(line));
        let moved = moved.sum::<Result<_>>()?;
        let index = self.keys.own("released-lines", "");
        self.moves().delete(&[&index]).apply().map(|_| moved)
    }
}
