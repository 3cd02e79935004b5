//! What operators read and change.

mod change;
mod metrics;
mod overview;
mod place;
mod processes;
mod record;
mod rotate;
mod scan;
mod shelf;
mod ties;

pub use metrics::{Bucket, ClassTimes, Period};
pub use overview::{QueueStatus, Stats};
pub use place::Place;
pub use processes::Process;
pub use record::Record;
pub use ties::{LimitStatus, LockStatus};

pub(crate) use change::{Decider, Destination, Plan};
pub(crate) use scan::Route;

use super::Store;
use crate::clock::Moment;
use crate::error::Result;
use crate::redis::{Command, Reply, Word};

impl Store {
    /// Redis's time, which the store's clock follows from here on.
    pub(crate) fn read_clock(&self) -> Result<Moment> {
        let [seconds, micros] = self.call(&[&"TIME"])?.into_parts().map(|part| part.integer());
        self.clock.set(Moment::from_micros(seconds * 1_000_000 + micros));
        Ok(self.clock.now())
    }

    /// Sends reads, many to a round trip. A key of the wrong type must not hide all the others
    /// from someone who came to find out what is wrong, so it reads as empty.
    fn ask(&self, commands: &[Command]) -> Result<Replies> {
        let mut replies = Vec::new();
        for commands in commands.chunks(500) {
            replies.extend(self.with(|connection| {
                let accepted = connection.pipeline(commands)?.into_iter().map(|reply| match reply {
                    Reply::Error(ref said) if said.starts_with("WRONGTYPE") => Ok(reply),
                    reply => connection.accept(reply),
                });
                accepted.collect::<Result<Vec<_>>>()
            })?);
        }
        Ok(Replies(replies.into_iter()))
    }

    fn ask_one(&self, words: &[&dyn Word]) -> Result<Reply> {
        Ok(self.ask(&[Command::new(words)])?.next())
    }
}

/// The replies to `ask`, in order.
struct Replies(std::vec::IntoIter<Reply>);

impl Replies {
    fn next(&mut self) -> Reply {
        self.0.next().unwrap_or_default()
    }

    fn count(&mut self) -> u64 {
        self.next().integer().max(0) as u64
    }
}

/// Without repeats. Insertion is quick enough for names, and far smaller than `sort`.
fn sorted(names: Vec<String>) -> Vec<String> {
    let mut sorted = Vec::with_capacity(names.len());
    for name in names {
        if let Err(position) = sorted.binary_search(&name) {
            sorted.insert(position, name);
        }
    }
    sorted
}
