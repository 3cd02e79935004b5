//! What operators read and change.

mod bounded;
pub(crate) mod change;
#[cfg(feature = "web")]
pub(crate) mod class_totals;
#[cfg(feature = "cli")]
pub(crate) mod health;
mod job_key;
mod metrics;
mod overview;
mod place;
mod processes;
mod record;
mod rotate;
pub(crate) mod scan;

pub use metrics::{Bucket, ClassTimes, Period};
pub use overview::{QueueStatus, Stats};
pub use place::Place;
pub use processes::{Process, Runner};
pub use record::Record;

pub(crate) use bounded::{Item, MAX_ITEMS};
pub(crate) use change::{Destination, Plan, Planner};
pub(crate) use job_key::JobKey;
pub(crate) use record::{MASK, masked, masked_place, name_of};
pub(crate) use scan::ScanOptions;

use super::Store;
use crate::error::Result;
use crate::redis::{Command, Reply, Word};
use crate::util::sort;

/// Whether a walk over keys or jobs goes on.
pub(crate) type Flow = std::ops::ControlFlow<()>;

/// Names, each with its value or its score.
type Pairs = Vec<(String, String)>;

const READS_PER_CALL: usize = 500;

impl Store {
    /// The classes whose arguments workers have asked to hide.
    pub(crate) fn hidden_classes(&self) -> Result<Vec<String>> {
        let key = self.keys.hidden_classes();
        Ok(self.reads().one(&[&"SMEMBERS", &key])?.into_texts())
    }

    /// The members of each sorted set, which must be names and not jobs.
    pub(crate) fn members_of(&self, keys: Vec<String>) -> Result<Vec<Vec<String>>> {
        let names = |pairs: Pairs| pairs.into_iter().map(|(name, _)| name).collect();
        Ok(self
            .scan_whole("ZSCAN", keys)?
            .into_iter()
            .map(names)
            .collect())
    }

    /// All that a scan finds in each key, by name. What stays throughout is found, however its
    /// score or value changes.
    pub(crate) fn scan_whole(&self, command: &str, keys: Vec<String>) -> Result<Vec<Pairs>> {
        let mut all = vec![Pairs::new(); keys.len()];
        let mut cursors: Vec<_> = (0..keys.len())
            .map(|index| (index, "0".to_owned()))
            .collect();
        while !cursors.is_empty() {
            let mut reads = self.reads();
            for (index, cursor) in &cursors {
                reads.add(&[&command, &keys[*index], cursor, &"COUNT", &1000]);
            }
            let mut replies = reads.send()?;
            cursors.retain_mut(|(index, cursor)| {
                let [next, found] = replies.next().into_parts();
                let texts =
                    |(name, value): (Reply, Reply)| (name.text().into(), value.text().into());
                all[*index].extend(found.into_pairs().map(texts));
                *cursor = next.text().to_owned();
                !matches!(&**cursor, "0" | "")
            });
        }
        for pairs in &mut all {
            sort::ascending(pairs);
            pairs.dedup_by(|a, b| a.0 == b.0);
        }
        Ok(all)
    }

    pub(crate) fn reads(&self) -> Reads<'_> {
        Reads {
            store: self,
            commands: Vec::new(),
        }
    }
}

/// Commands that change nothing, to be sent many to a round trip.
pub(crate) struct Reads<'a> {
    store: &'a Store,
    commands: Vec<Command>,
}

impl Reads<'_> {
    pub(crate) fn add(&mut self, words: &[&dyn Word]) -> &mut Self {
        self.commands.push(Command::new(words));
        self
    }

    fn is_full(&self) -> bool {
        self.commands.len() >= READS_PER_CALL
    }

    /// A key of the wrong type must not hide all the others from someone who came to find out what
    /// is wrong, so it reads as empty.
    pub(crate) fn send(&mut self) -> Result<Replies> {
        let mut replies = Vec::new();
        for commands in std::mem::take(&mut self.commands).chunks(READS_PER_CALL) {
            let answered = self.store.with(|connection| {
                let answers = connection.pipeline(commands)?;
                let is_refusal =
                    |reply: &&Reply| matches!(reply, Reply::Error(said) if !said.starts_with("WRONGTYPE"));
                connection.accept(answers.iter().find(is_refusal).cloned().unwrap_or_default())?;
                Ok(Reply::Array(answers))
            });
            replies.extend(answered?.into_items());
        }
        Ok(Replies(replies.into_iter()))
    }

    /// The reply to a lone command.
    pub(crate) fn one(&mut self, words: &[&dyn Word]) -> Result<Reply> {
        Ok(self.add(words).send()?.next())
    }
}

/// The replies to reads, in order.
pub(crate) struct Replies(std::vec::IntoIter<Reply>);

impl Replies {
    pub(crate) fn next(&mut self) -> Reply {
        self.0.next().unwrap_or_default()
    }

    pub(crate) fn count(&mut self) -> u64 {
        self.next().integer().max(0) as u64
    }

    fn sum(self) -> u64 {
        self.0.map(|count| count.integer().max(0) as u64).sum()
    }
}

/// Without repeats.
fn sorted(mut names: Vec<String>) -> Vec<String> {
    sort::ascending(&mut names);
    names.dedup();
    names
}
