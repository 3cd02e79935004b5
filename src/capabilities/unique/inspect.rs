//! The locks of unique jobs.

use std::time::Duration;

use crate::clock::Moment;
use crate::error::Result;
use crate::redis::Reply;
use crate::store::Store;

/// A unique job's lock.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LockStatus {
    /// The class, a colon, and the arguments or the key.
    pub name: String,
    /// The jid of the job that has it.
    pub jid: String,
    /// How long it lasts at most.
    pub ttl: Duration,
}

impl Store {
    /// Locks have no index, so this walks the whole database, a little at a time.
    pub(crate) fn locks(&self, visit: &mut dyn FnMut(LockStatus) -> bool) -> Result<()> {
        let now = self.read_clock()?;
        let prefix = self.keys.lock("");
        let escaped = prefix.chars().flat_map(|letter| ['\\', letter]);
        let pattern: String = escaped.chain(['*']).collect();
        let mut cursor = String::from("0");
        loop {
            let [next, keys] = self
                .call(&[&"SCAN", &cursor, &"MATCH", &pattern, &"COUNT", &1000])?
                .into_parts();
            let keys = keys.into_texts();
            let mut reads = self.reads();
            for key in &keys {
                reads.add(&[&"GET", key]).add(&[&"PTTL", key]);
                reads.add(&[&"ZSCORE", &self.keys.deadlines(), key]);
            }
            let mut replies = reads.send()?;
            for key in &keys {
                let (value, ttl) = (replies.next(), Duration::from_millis(replies.count()));
                let deadline = Moment::from_score(replies.next().text());
                let lock = LockStatus {
                    name: key.strip_prefix(&prefix).unwrap_or_default().to_owned(),
                    jid: owner_in(value.text()).to_owned(),
                    ttl: deadline.map_or(ttl, |deadline| deadline - now),
                };
                let is_live = !lock.jid.is_empty() && deadline.is_none_or(|it| it > now);
                if is_live && !visit(lock) {
                    return Ok(());
                }
            }
            cursor = next.text().to_owned();
            if cursor == "0" {
                return Ok(());
            }
        }
    }

    /// False if there was no such lock, or if an `owner` is given and another job has it.
    pub(crate) fn break_lock(&self, name: &str, owner: Option<&str>) -> Result<bool> {
        let key = self.keys.lock(name);
        let mut moves = self.moves();
        if let Some(jid) = owner {
            let value = self.reads().one(&[&"GET", &key])?;
            if owner_in(value.text()) != jid {
                return Ok(false);
            }
            moves.require_value(&key, value.text());
        }
        moves.sorted_remove(&self.keys.deadlines(), &key);
        Ok(moves.reply_to(&[&"DEL", &key]).apply_one()? == Reply::Integer(1))
    }
}

/// What follows the jid's line says that the job has ended, or is the payload that a debounce replaces.
fn owner_in(value: &str) -> &str {
    value.lines().next().unwrap_or_default()
}
