//! A harness's locks.

use std::collections::HashMap;

use super::{FIELD, Lock, Until};
use crate::capabilities::stand_in::{Added, Original, StandIn, World};
use crate::capabilities::{Acked, Fate, Started, results};
use crate::clock::Moment;
use crate::job::{Entry, Payload};

#[derive(Default)]
pub(crate) struct Locks(HashMap<String, Taken>);

struct Taken {
    owner: String,
    /// If the lock outlasts its job, whether that succeeded.
    succeeded: Option<bool>,
    expires_at: Moment,
}

impl StandIn for Locks {
    fn pushed(&mut self, added: &mut Added, world: &mut World) {
        let job = &added.entry.payload;
        let Some((lock, ttl)) = Lock::of(job)
            .and_then(|lock| lock.ttl.map(|ttl| (lock, ttl)))
            .filter(|_| !added.had_mark(FIELD))
        else {
            return;
        };
        let mut owner = job.jid().to_owned();
        let taken = self.0.get(&lock.name);
        if let Some(taken) = taken.filter(|taken| taken.expires_at > world.now) {
            let is_replaced = lock.until == Until::Replaced;
            if !is_replaced || replace(&taken.owner, &added.entry, world).is_some() {
                owner = taken.owner.clone();
                added.duplicate_of = Some(Original {
                    jid: owner.clone(),
                    succeeded: taken.succeeded,
                    is_replaced,
                });
            }
            if !is_replaced {
                return;
            }
        }
        let taken = Taken {
            owner,
            succeeded: None,
            expires_at: added.entry.at.unwrap_or(world.now) + ttl,
        };
        self.0.insert(lock.name, taken);
    }

    fn started(&mut self, Started { job, .. }: &Started) {
        if let Some(lock) = self.owned_by(job).filter(|it| it.until == Until::Started) {
            self.0.remove(&lock.name);
        }
    }

    fn acked(&mut self, ack: &Acked, _: &mut World) {
        let Some(lock) = self.owned_by(ack.job).filter(|_| ack.fate.is_an_end()) else {
            return;
        };
        match self.0.get_mut(&lock.name) {
            Some(taken) if lock.until == Until::Ttl => {
                taken.succeeded = Some(ack.fate == Fate::Succeeded);
            }
            _ => drop(self.0.remove(&lock.name)),
        }
    }
}

impl Locks {
    fn owned_by(&self, job: &Payload) -> Option<Lock> {
        Lock::of(job).filter(|lock| {
            self.0
                .get(&lock.name)
                .is_some_and(|it| it.owner == job.jid())
        })
    }
}

/// Puts a debounced job in the place of one that has never been due, under that one's jid.
fn replace(jid: &str, new: &Entry, world: &mut World) -> Option<()> {
    let is_pending = |old: &Entry| {
        old.payload.jid() == jid && old.at > Some(world.now) && !old.payload.has_started()
    };
    let index = world.jobs.iter().position(is_pending)?;
    let old = world.jobs.remove(index)?.payload;
    let mut draft = new.payload.edit();
    if let Some(span) = new.payload.get(results::FIELD).or(old.get(results::FIELD)) {
        draft.set(results::FIELD, &span);
    }
    let payload = Payload::parse(draft.set("jid", &jid).finish().into()).ok()?;
    world.jobs.push_back(Entry {
        payload,
        ..new.clone()
    });
    Some(())
}
