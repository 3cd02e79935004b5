//! A harness's order per key.

use std::collections::{HashMap, HashSet, VecDeque};

use super::Turn;
use crate::capabilities::stand_in::{Added, StandIn, World};
use crate::capabilities::{Acked, Fate};

#[derive(Default)]
pub(crate) struct Orders {
    /// Each key's jids, in the order of their pushes.
    keys: HashMap<String, VecDeque<String>>,
    behind: HashSet<String>,
}

impl StandIn for Orders {
    fn pushed(&mut self, added: &mut Added, _: &mut World) {
        let job = &added.entry.payload;
        let Some(order) = Turn::of(job).filter(|_| added.duplicate_of.is_none()) else {
            return;
        };
        let jids = self.keys.entry(order.key.into()).or_default();
        if !jids.is_empty() {
            self.behind.insert(job.jid().to_owned());
        }
        jids.push_back(job.jid().to_owned());
    }

    fn holds_back(&self, jid: &str) -> bool {
        self.behind.contains(jid)
    }

    fn acked(&mut self, ack: &Acked, _: &mut World) {
        if let Some(order) = Turn::of(ack.job)
            && ack.fate.is_an_end()
            && !(order.stops_on_death && ack.fate == Fate::Died)
            && let Some(jids) = self.keys.get_mut(&*order.key)
            && jids.front().is_some_and(|first| first == ack.job.jid())
        {
            jids.pop_front();
            if let Some(next) = jids.front() {
                self.behind.remove(next);
            }
        }
    }
}
