//! Ordered keys. `steps.lua` describes their keys in Redis.

use std::collections::HashSet;

use super::{LUA, OrderedJobs};
use crate::capabilities::results;
use crate::error::Result;
use crate::job::Entry;
use crate::redis::Reply;
use crate::store::inspect::MAX_ITEMS;
use crate::store::{Moves, Packed, Store};

/// An ordered key that has a job under way.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OrderStatus {
    /// The class or the order's name, and after a colon the value that it goes by.
    pub key: String,
    /// The jid of its first job, which is in a queue or wherever else a job can be.
    pub first: String,
    /// How many jobs wait behind that one.
    pub waiting: u64,
    /// Its first job is dead, and the others wait for an operator.
    pub stopped: bool,
}

/// A job behind a key's first, as its list has it.
pub(crate) struct Behind<'a> {
    pub queue: String,
    pub jid: String,
    pub payload: &'a [u8],
}

impl<'a> Behind<'a> {
    pub(crate) fn parse(entry: &'a [u8]) -> Self {
        let mut lines = entry.splitn(4, |&byte| byte == b'\n').skip(1);
        let mut text = || String::from_utf8_lossy(lines.next().unwrap_or_default()).into_owned();
        Self {
            queue: text(),
            jid: text(),
            payload: lines.next().unwrap_or(entry),
        }
    }
}

impl Store {
    /// By key.
    pub(crate) fn orders(&self) -> Result<Vec<OrderStatus>> {
        let keys = &self.keys;
        let firsts = self.scan_whole("HSCAN", vec![keys.orders()])?.concat();
        let mut reads = self.reads();
        reads.add(&[&"SMEMBERS", &keys.stopped_orders()]);
        for (key, _) in &firsts {
            reads.add(&[&"LLEN", &keys.order(key)]);
        }
        let mut replies = reads.send()?;
        let stopped: HashSet<_> = replies.next().into_texts().into_iter().collect();
        let status = |(key, first)| OrderStatus {
            stopped: stopped.contains(&key),
            waiting: replies.count(),
            key,
            first,
        };
        Ok(firsts.into_iter().map(status).collect())
    }

    pub(crate) fn order(&self, key: &str) -> Result<Option<OrderStatus>> {
        let keys = &self.keys;
        let mut reads = self.reads();
        reads.add(&[&"HGET", &keys.orders(), &key]);
        reads.add(&[&"LLEN", &keys.order(key)]);
        reads.add(&[&"SISMEMBER", &keys.stopped_orders(), &key]);
        let mut replies = reads.send()?;
        let first = replies.next();
        Ok((first != Reply::Nil).then(|| OrderStatus {
            key: key.to_owned(),
            first: first.text().to_owned(),
            waiting: replies.count(),
            stopped: replies.count() == 1,
        }))
    }

    /// Releases a key's next job, unless the key has changed since it was read.
    pub(crate) fn skip_first(&self, order: &OrderStatus) -> Result<bool> {
        let keys = &self.keys;
        let mut moves = self.moves();
        moves.require_field_value(&keys.orders(), &order.key, &order.first);
        if order.stopped {
            moves.require_in_set(&keys.stopped_orders(), &order.key);
        }
        Ok(moves.release_next(&order.key, &order.first).apply_one()? == Reply::Nil)
    }

    /// Releases every job behind every key, each key's in their order, and says how many there were.
    pub(crate) fn release_all_ordered(&self) -> Result<u64> {
        let mut released = 0;
        for OrderStatus { key, .. } in self.orders()? {
            while let Some(OrderStatus { mut first, .. }) = self.order(&key)? {
                let behind = self
                    .read_list(&self.keys.order(&key), true, 0, MAX_ITEMS)?
                    .items;
                let mut moves = self.moves();
                for item in &behind {
                    moves.release_next(&key, &first);
                    first = Behind::parse(&item.bytes).jid;
                }
                if behind.is_empty() {
                    moves.release_next(&key, &first);
                }
                moves.apply()?;
                released += behind.len() as u64;
            }
        }
        Ok(released)
    }
}

impl Moves<'_> {
    /// For a dead job. If its key has waited for it, it runs first, and otherwise last.
    pub(crate) fn rejoin_order(&mut self, key: &str, job: &Entry) -> &mut Self {
        let keys = self.keys;
        let jid = job.payload.jid();
        self.optional(&mut |moves| {
            moves.require_field_value(&keys.orders(), key, jid);
            moves.set_remove(&keys.stopped_orders(), key);
            moves.hash_delete(&keys.orders(), &[key]);
        });
        self.add_with(
            std::slice::from_ref(job),
            &[&OrderedJobs, &results::KeptJobs],
        )
    }

    fn release_next(&mut self, key: &str, first: &str) -> &mut Self {
        let mut row = Packed::new();
        row.row(1, &[&key, &first, &1, &0]);
        self.find_one().bulk_step(&LUA, &[&"advance_orders"], &row)
    }
}
