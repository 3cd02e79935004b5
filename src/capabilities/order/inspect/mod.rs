//! What operators see of ordered keys, and do to them. `steps.lua` describes their keys in Redis.

mod firsts;
mod rejoin;
mod take_out;

pub(crate) use firsts::First;
#[cfg(feature = "cli")]
pub(crate) use rejoin::forget_place;
pub(crate) use rejoin::{Rejoining, Returns, note_kill};

use std::collections::HashSet;

use super::{FIELD, LUA};
use crate::error::Result;
use crate::redis::Reply;
use crate::store::inspect::{Item, MAX_ITEMS, Place};
use crate::store::{Moves, Packed, Part, Store, lua};

static OPERATE: Part = Part {
    needs: &[&LUA],
    source: lua!("operate.lua"),
};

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
    /// Its first job was run, deleted or killed by something other than stdq, so nothing will
    /// release the next until an operator lets the key [proceed](crate::admin::Admin::proceed).
    pub stuck: bool,
    /// Its first job, if that was looked for and found.
    pub(crate) job: Option<First>,
}

#[cfg(feature = "cli")]
impl OrderStatus {
    /// `None` if its first job was not found, as when the key has gone on meanwhile.
    pub(crate) fn state(&self) -> Option<&'static str> {
        if self.stuck || self.stopped {
            return Some(if self.stuck { "stuck" } else { "stopped" });
        }
        let job = self.job.as_ref()?;
        Some(match job.place {
            _ if job.failures > 0 => "failing",
            Place::Held => "held",
            Place::Schedule => "scheduled",
            Place::Limit(_) => "limited",
            _ => "queued",
        })
    }

    /// For a key that will not go on by itself. It can be pasted into a shell.
    pub(crate) fn command_to_go_on(&self) -> Option<String> {
        let quoted = |word: &str| {
            let is_plain =
                |letter: char| letter.is_ascii_alphanumeric() || "_-:./@".contains(letter);
            match word.chars().all(is_plain) {
                true => word.to_owned(),
                false => format!("'{}'", word.replace('\'', r"'\''")),
            }
        };
        let proceed = format!("stdq proceed {}", quoted(&self.key));
        let retry = |_| format!("stdq retry --jid {}, or {proceed}", quoted(&self.first));
        (self.stuck || self.stopped).then(|| self.job.as_ref().map_or(proceed.clone(), retry))
    }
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

/// False rules a job out before it is parsed.
fn may_be_ordered(item: &Item) -> bool {
    str::from_utf8(&item.bytes).is_ok_and(|text| text.contains(FIELD))
}

impl Store {
    /// By key, and without a search for their first jobs.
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
            stuck: false,
            job: None,
        };
        Ok(firsts.into_iter().map(status).collect())
    }

    #[cfg(feature = "cli")]
    pub(crate) fn count_stopped_orders(&self) -> Result<u64> {
        let stopped = self.keys.stopped_orders();
        Ok(self.reads().add(&[&"SCARD", &stopped]).send()?.count())
    }

    pub(crate) fn order(&self, key: &str) -> Result<Option<OrderStatus>> {
        Ok(self.orders_of([&key.to_owned()])?.pop())
    }

    /// Those of these keys that have a job under way.
    fn orders_of<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<Vec<OrderStatus>> {
        let keys = &self.keys;
        let names = Vec::from_iter(names);
        let mut reads = self.reads();
        for key in &names {
            reads.add(&[&"HGET", &keys.orders(), key]);
            reads.add(&[&"LLEN", &keys.order(key)]);
            reads.add(&[&"SISMEMBER", &keys.stopped_orders(), key]);
        }
        let mut replies = reads.send()?;
        let status = |key: &String| {
            let (first, waiting, stopped) = (replies.next(), replies.count(), replies.count());
            (first != Reply::Nil).then(|| OrderStatus {
                key: key.clone(),
                first: first.text().to_owned(),
                waiting,
                stopped: stopped == 1,
                stuck: false,
                job: None,
            })
        };
        Ok(names.into_iter().filter_map(status).collect())
    }

    /// Releases a key's next job, unless the key has changed since it was read.
    pub(crate) fn skip_first(&self, order: &OrderStatus) -> Result<bool> {
        let keys = &self.keys;
        let mut moves = self.moves();
        moves.step(&[&"is", &order.first, &"HGET", &keys.orders(), &order.key]);
        if order.stopped {
            moves.step(&[&"has", &"SISMEMBER", &keys.stopped_orders(), &order.key]);
        }
        Ok(moves.release_next(&order.key, &order.first).apply_one()? == Reply::Nil)
    }

    /// Releases the jobs behind each key in their order, and says how many there were. It leaves a
    /// key whose first job they would overtake.
    pub(crate) fn release_all_ordered(&self) -> Result<u64> {
        let mut released = 0;
        for OrderStatus { key, job, .. } in self.examine_orders(usize::MAX)? {
            if job.is_some_and(|first| !matches!(first.place, Place::Queue(_))) {
                continue;
            }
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
    fn release_next(&mut self, key: &str, first: &str) -> &mut Self {
        let mut row = Packed::new();
        row.row(1, &[&key, &first]);
        self.find_one()
            .bulk_step(&LUA, &[&"advance_orders", &"at once"], &row)
    }
}
