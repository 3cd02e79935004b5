//! Reading jobs in chunks that are limited in count and in bytes.
//!
//! Redis tells a job's size only by reading it. So a chunk is asked for as many small reads in one
//! script, which stops when it has read enough.

use crate::error::Result;
use crate::redis::{Command, Reply, Script, Word};
use crate::store::{Store, lua};

static BOUNDED: Script = Script::new(&[lua!("bounded.lua").as_bytes()]);
static FIRST_SCORES: Script = Script::new(&[lua!("first_scores.lua").as_bytes()]);

/// No read starts once a call has read this much.
const MAX_BYTES: usize = 1024 * 1024;
pub(crate) const MAX_ITEMS: usize = 500;
/// A chunk repeats the last job of the one before, so it needs a second to get anywhere.
const ITEMS_PER_READ: usize = 2;
/// Redis walks a list to each read's start. For every so many jobs of depth, a read takes one more.
const DEPTH_PER_ITEM: usize = 2000;

#[derive(Clone)]
pub(crate) struct Item {
    pub bytes: Vec<u8>,
    /// Its score in a sorted set, or its field in a hash.
    pub label: String,
}

pub(crate) struct Chunk {
    pub items: Vec<Item>,
    /// How many were read for: as many as were asked for, unless they were too large. Fewer items
    /// than this mean that the key has no more.
    pub span: usize,
}

/// Commands of one length, each of which reads a few jobs.
#[derive(Default)]
struct Commands {
    words: Command,
    width: usize,
}

impl Commands {
    fn add(&mut self, words: &[&dyn Word]) {
        self.words.extend(words);
        self.width = words.len();
    }
}

impl Store {
    /// Items counted from one end of a list, nearest first.
    pub(crate) fn read_list(
        &self,
        key: &str,
        from_left: bool,
        start: usize,
        count: usize,
    ) -> Result<Chunk> {
        let per_read = ITEMS_PER_READ.max(start / DEPTH_PER_ITEM);
        let mut commands = Commands::default();
        for offset in (0..count).step_by(per_read) {
            let (first, last) = list_range(from_left, start + offset, per_read.min(count - offset));
            commands.add(&[&"LRANGE", &key, &first, &last]);
        }
        let replies = self.read_bounded(&commands)?;
        let span = count.min(replies.len() * per_read);
        let mut items = Vec::new();
        for reply in replies {
            let read = reply.checked()?.into_items().map(|bytes| Item {
                bytes: bytes.into_bytes(),
                label: String::new(),
            });
            if from_left {
                items.extend(read);
            } else {
                items.extend(read.rev());
            }
        }
        Ok(Chunk { items, span })
    }

    pub(super) fn read_sorted_set(
        &self,
        key: &str,
        reversed: bool,
        start: usize,
        count: usize,
    ) -> Result<Chunk> {
        let command = if reversed { "ZREVRANGE" } else { "ZRANGE" };
        let mut commands = Commands::default();
        for first in (start..start + count).step_by(ITEMS_PER_READ) {
            let last = (first + ITEMS_PER_READ).min(start + count) - 1;
            commands.add(&[&command, &key, &first, &last, &"WITHSCORES"]);
        }
        let replies = self.read_bounded(&commands)?;
        let span = count.min(replies.len() * ITEMS_PER_READ);
        let mut items = Vec::new();
        for reply in replies {
            items.extend(reply.checked()?.into_pairs().map(|(member, score)| Item {
                bytes: member.into_bytes(),
                label: score.text().to_owned(),
            }));
        }
        Ok(Chunk { items, span })
    }

    /// The values of the first of these fields. One that has gone meanwhile is left out.
    pub(super) fn read_hash(&self, key: &str, fields: &[String]) -> Result<Chunk> {
        let mut commands = Commands::default();
        for field in fields.iter().take(MAX_ITEMS) {
            commands.add(&[&"HGET", &key, field]);
        }
        let replies = self.read_bounded(&commands)?;
        let span = replies.len();
        let mut items = Vec::new();
        for (field, reply) in fields.iter().zip(replies) {
            if let Reply::Bytes(bytes) = reply.checked()? {
                let label = field.clone();
                items.push(Item { bytes, label });
            }
        }
        Ok(Chunk { items, span })
    }

    /// The item at one end of each of the first of these lists.
    pub(super) fn read_ends(&self, keys: &[String], from_left: bool) -> Result<Vec<Reply>> {
        let (index, _) = list_range(from_left, 0, 1);
        let mut commands = Commands::default();
        for key in keys.iter().take(MAX_ITEMS) {
            commands.add(&[&"LINDEX", key, &index]);
        }
        self.read_bounded(&commands)
    }

    /// The size and the first score of each sorted set.
    pub(crate) fn size_up(&self, keys: Vec<&str>) -> Result<Vec<(u64, Reply)>> {
        let mut sizes = Vec::new();
        while sizes.len() < keys.len() {
            let mut words = Command::new(&[&MAX_BYTES]);
            for key in keys[sizes.len()..].iter().take(MAX_ITEMS) {
                words.extend(&[key]);
            }
            let layout = self.keys.layout();
            let results =
                self.with(|connection| FIRST_SCORES.run(connection, &layout, &[&words]))?;
            for result in results.into_items() {
                let [size, score] = result.into_parts();
                sizes.push((size.integer() as u64, score));
            }
        }
        Ok(sizes)
    }

    fn read_bounded(&self, commands: &Commands) -> Result<Vec<Reply>> {
        let limits = Command::new(&[&MAX_BYTES, &commands.width]);
        let replies = self.with(|connection| {
            BOUNDED.run(connection, &self.keys.layout(), &[&limits, &commands.words])
        })?;
        Ok(replies.into_items().collect())
    }
}

/// `LRANGE`'s indexes for items counted from one end.
pub(super) fn list_range(from_left: bool, start: usize, count: usize) -> (i64, i64) {
    let first = start as i64;
    let last = (start + count) as i64 - 1;
    if from_left {
        (first, last)
    } else {
        (-1 - last, -1 - first)
    }
}
