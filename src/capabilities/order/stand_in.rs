//! A harness's order per key.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{FIELD, Turn};
use crate::capabilities::stand_in::{Added, StandIn, World};
use crate::capabilities::{Acked, Fate};
use crate::job::Entry;

#[derive(Default)]
pub(crate) struct Orders {
    /// Each key's jids, in the order of their pushes.
    keys: HashMap<String, VecDeque<String>>,
    behind: HashSet<String>,
}

impl StandIn for Orders {
    fn pushed(&mut self, added: &mut Added, world: &mut World) {
        let job = &added.entry.payload;
        let Some(order) = Turn::of(job) else { return };
        let (has_joined, is_duplicate) = (added.had_mark(FIELD), added.duplicate_of.is_some());
        if has_joined && is_duplicate {
            self.release_next(&order.key, job.jid(), world);
        }
        if has_joined || is_duplicate {
            return;
        }
        let jids = self.keys.entry(order.key.into()).or_default();
        if !jids.is_empty() {
            self.behind.insert(job.jid().to_owned());
        }
        jids.push_back(job.jid().to_owned());
    }

    fn holds_back(&self, jid: &str) -> bool {
        self.behind.contains(jid)
    }

    fn acked(&mut self, ack: &Acked, world: &mut World) {
        if let Some(order) = Turn::of(ack.job)
            && ack.fate.is_an_end()
            && !(order.stops_on_death && ack.fate == Fate::Died)
        {
            self.release_next(&order.key, ack.job.jid(), world);
        }
    }
}

impl Orders {
    /// If this job is the key's first, the next goes to the end of its queue.
    fn release_next(&mut self, key: &str, jid: &str, world: &mut World) -> Option<()> {
        let jids = self.keys.get_mut(key)?;
        jids.front().filter(|first| *first == jid)?;
        jids.pop_front();
        let next = self.behind.take(jids.front()?)?;
        let is_next = |job: &Entry| job.payload.jid() == next && job.at <= Some(world.now);
        let job = world.jobs.remove(world.jobs.iter().position(is_next)?)?;
        world.to_enqueue.push_back(Entry { at: None, ..job });
        Some(())
    }
}
