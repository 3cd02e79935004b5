//! Unique jobs: a job takes a lock when it is pushed, and an equal job that finds the lock taken is
//! dropped.
//!
//! 1. As a request becomes a payload, `mark` writes the lock's key into it.
//! 2. `store/push.rs` adds the job in one *move*, a list of steps that Redis runs atomically. To that
//!    `pushed` adds the step `take_locks`.
//! 3. A worker fetches and runs it like any other job.
//! 4. `store/ack.rs` lets go of it in one move, to which `acked` adds the step `release_locks`.
//!
//! `steps.lua` has those steps. A step gets a row for each job, which starts with the job's number.
//! `debounce.lua` is for a lock whose job can be replaced. `horizon.lua` and `traces.lua` matter only
//! once another client has pushed such a job, and a worker has had to admit it.

#[cfg(feature = "admin")]
mod inspect;
mod option;
#[cfg(feature = "testing")]
pub(super) mod stand_in;

#[cfg(feature = "admin")]
pub use inspect::LockStatus;
pub use option::Unique;

pub(crate) use option::{Until, key_of};

use std::time::Duration;

use super::{Acked, Admission, Capability, Fate, Start, Started, batches, order, results};
use crate::clock::{Moment, milliseconds};
use crate::error::{Error, Result};
use crate::job::{Entry, Options, Payload, Request};
use crate::json::{FromJson, Object, Raw};
use crate::store::{ADD, BACKLOG, Groups, JOBS, Moves, Packed, Part, keys, lua};

/// Its lock: the `key`, what it lasts `until`, and its `ttl` in milliseconds.
pub(crate) const FIELD: &str = "stdq_unique";

/// In place of the queue in which a job leaves its trace.
const NO_TRACE: &str = "";

static LUA: Part = Part {
    needs: &[&JOBS, &ADD, &BACKLOG],
    source: lua!("horizon.lua", "traces.lua", "steps.lua"),
};
static DEBOUNCE: Part = Part {
    needs: &[&LUA, &results::LUA],
    source: lua!("debounce.lua"),
};

keys! {
    /// The jid of the job that owns a lock.
    lock(name) = own "unique:";
}

pub(super) struct UniqueJobs;

impl Capability for UniqueJobs {
    fn field(&self) -> Option<&'static str> {
        Some(FIELD)
    }

    fn mark(&self, request: &mut Request, now: Moment, due: &mut Moment) -> Result<()> {
        let Some(unique) = request.unique else {
            return match request.unique_key {
                Some(_) => Err(Error::invalid("it has a unique key, but is not unique")),
                None => Ok(()),
            };
        };
        if !unique.delay().is_zero() && order::is_ordered(request) {
            return Err(Error::invalid("it cannot be both ordered and debounced"));
        }
        *due = (*due).max(now + unique.delay());
        let mut lock = Object::default();
        lock.insert("until", unique.until);
        lock.insert("key", unique.key_for(request));
        lock.insert("ttl", milliseconds(unique.lifetime()));
        request.set_mark(FIELD, lock);
        Ok(())
    }

    fn admission(&self, options: &Options) -> Admission {
        options
            .unique
            .map_or(Admission::Needless, |_| Admission::BeforeItRuns)
    }

    fn pushed(&self, moves: &mut Moves, jobs: &[Entry]) {
        let (mut locks, mut debounced) = (Packed::new(), Packed::new());
        let prefix = moves.keys.lock("");
        for (number, Entry { payload: job, .. }) in (1..).zip(jobs) {
            let Some(Lock {
                name,
                until,
                ttl: Some(ttl),
            }) = Lock::of(job)
            else {
                continue;
            };
            let (key, ttl) = ((&*prefix, &*name), milliseconds(ttl));
            if until == Until::Replaced {
                debounced.row(number, &[&key, &ttl, &job.edit().remove(&["jid"]).finish()]);
            } else {
                // A batch cannot wait for a job that has left no lock.
                locks.row(number, &[&key, &ttl, &u32::from(job.has(batches::FIELD))]);
            }
        }
        moves.bulk_step(&LUA, &[&"take_locks"], &locks);
        moves.bulk_step(&DEBOUNCE, &[&"debounce"], &debounced);
    }

    /// Were such a lock released after the start, a push in between would be dropped, although the
    /// job may already have read what that push was about.
    fn start(&self, job: &Payload) -> Start {
        match job.get(FIELD).and_then(|mark| member(mark, "until")) {
            Some(until) if until_of(until) == Until::Started => Start::First,
            _ => Start::Unrecorded,
        }
    }

    fn started(&self, moves: &mut Moves, _held: &str, jobs: &[Started]) {
        let mut by_queue = Groups::default();
        for (number, Started { id, job, .. }) in (1..).zip(jobs) {
            if let Some(lock) = Lock::of(job).filter(|lock| lock.until == Until::Started) {
                let key = moves.keys.lock(&lock.name);
                by_queue.rows(&id.queue).row(number, &[&key, &job.jid()]);
            }
        }
        moves.grouped_steps(&LUA, "release_locks", &by_queue);
    }

    fn acked(&self, moves: &mut Moves, jobs: &[Acked]) {
        let (mut released, mut outlasting) = (Groups::default(), Packed::new());
        let prefix = moves.keys.lock("");
        for ack in jobs.iter().filter(|ack| ack.fate.is_an_end()) {
            let Some(lock) = Lock::of(ack.job) else {
                continue;
            };
            let (key, jid) = ((&*prefix, &*lock.name), ack.job.jid());
            match (lock.until, ack.fate) {
                (Until::Ttl, Fate::Succeeded) => {
                    outlasting.row(ack.number, &[&key, &jid, &"ended"])
                }
                (Until::Ttl, _) => outlasting.row(ack.number, &[&key, &jid, &"failed"]),
                (Until::Done, Fate::Succeeded | Fate::Died) => {
                    released.rows(ack.queue).row(ack.number, &[&key, &jid])
                }
                _ => released.rows(NO_TRACE).row(ack.number, &[&key, &jid]),
            };
        }
        moves.grouped_steps(&LUA, "release_locks", &released);
        moves.bulk_step(&LUA, &[&"outlast_jobs"], &outlasting);
    }
}

/// The lock that a job asked for when it was pushed.
pub(crate) struct Lock {
    pub name: String,
    pub until: Until,
    /// How long after the job is due it lasts at most.
    ttl: Option<Duration>,
}

impl Lock {
    pub(crate) fn of(job: &Payload) -> Option<Self> {
        let (mut key, mut until, mut ttl) = (None, Until::Done, None);
        for (name, value) in job.get(FIELD)?.members() {
            match &*name.as_word() {
                "key" => key = Some(value.as_word()),
                "until" => until = until_of(value),
                "ttl" => ttl = u64::from_json(value).ok().map(Duration::from_millis),
                _ => {}
            }
        }
        let name = [job.class(), ":", &key?].concat();
        Some(Self { name, until, ttl })
    }
}

fn until_of(value: Raw) -> Until {
    Until::from_json(value).unwrap_or(Until::Done)
}

/// It stops at the first by that name, since stdq wrote the mark.
fn member<'a>(mark: Raw<'a>, name: &str) -> Option<Raw<'a>> {
    Some(mark.members().find(|(key, _)| key.as_word() == name)?.1)
}
