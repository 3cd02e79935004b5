//! Ordered jobs: only a key's first job is in a queue, and its end releases the next. `join.lua` and
//! `steps.lua` are the other halves of its hooks, and describe the keys.

#[cfg(feature = "admin")]
pub(crate) mod inspect;
mod option;
#[cfg(feature = "testing")]
pub(super) mod stand_in;

#[cfg(feature = "admin")]
pub use inspect::OrderStatus;
pub use option::Order;

pub(crate) use option::mark_from_setting;

use std::borrow::Cow;

use super::{Acked, Admission, Capability, Fate};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Entry, Options, Payload, Request};
use crate::json::Value;
use crate::store::{ADD, Groups, JOBS, Moves, Packed, Part, SCREEN, UPGRADE, keys, lua};

/// Its `key`, and whether its death `stops` that.
pub(crate) const FIELD: &str = "stdq_order";

/// When Redis took it into its key, in microseconds. A killed job regains its place by this.
pub(crate) const TURN: &str = "stdq_turn";

static LUA: Part = Part {
    needs: &[&JOBS, &ADD],
    source: lua!("steps.lua"),
};
static JOIN: Part = Part {
    needs: &[&LUA, &SCREEN, &UPGRADE],
    source: lua!("join.lua"),
};

keys! {
    /// Hash of each key's first jid.
    #[cfg(feature = "admin")]
    orders() = own "orders";
    /// List of the jobs behind a key's first.
    #[cfg(feature = "admin")]
    order(key) = own "order:";
    /// Set of the keys whose first job is dead.
    #[cfg(feature = "admin")]
    stopped_orders() = own "orders:stopped";
}

pub(super) struct OrderedJobs;

impl Capability for OrderedJobs {
    fn field(&self) -> Option<&'static str> {
        Some(FIELD)
    }

    fn other_fields(&self) -> &'static [&'static str] {
        &[TURN]
    }

    fn mark(&self, request: &mut Request, _: Moment, _: &mut Moment) -> Result<()> {
        if let Some(mark) = mark_for(request) {
            request.set_mark(FIELD, mark);
        }
        Ok(())
    }

    fn admission(&self, options: &Options) -> Admission {
        options
            .order
            .map_or(Admission::Needless, |_| Admission::BeforeItIsFetched)
    }

    fn pushed(&self, moves: &mut Moves, jobs: &[Entry]) {
        let mut rows = Packed::new();
        for (number, Entry { payload: job, .. }) in (1..).zip(jobs) {
            if let Some(order) = Turn::of(job) {
                // The script that releases a job adds the time.
                let unstamped = job.edit().remove(&["enqueued_at", TURN]).finish();
                let row = rows.row(number, &[&&*order.key, &job.class()]);
                moves.add_payload(row, &unstamped.as_bytes()[..unstamped.len() - 1]);
            }
        }
        moves.bulk_step(&JOIN, &[&"join_orders"], &rows);
    }

    fn acked(&self, moves: &mut Moves, jobs: &[Acked]) {
        let (mut ended, mut stopped) = (Groups::default(), Packed::new());
        for ack in jobs.iter().filter(|ack| ack.fate.is_an_end()) {
            let Some(order) = Turn::of(ack.job) else {
                continue;
            };
            let (key, jid) = (&*order.key, ack.job.jid());
            match ack.fate {
                Fate::Died if order.stops_on_death => stopped.row(ack.number, &[&key, &jid]),
                // Any other has been written elsewhere by now, or is an operator's.
                Fate::Succeeded => ended.rows("can wait").row(ack.number, &[&key, &jid]),
                _ => ended.rows("at once").row(ack.number, &[&key, &jid]),
            };
        }
        moves.grouped_steps(&LUA, "advance_orders", &ended);
        moves.bulk_step(&LUA, &[&"stop_orders"], &stopped);
    }
}

pub(super) fn is_ordered(request: &Request) -> bool {
    let mark = request.get(FIELD);
    mark.map_or(request.order.is_some(), |it| it.as_object().is_some())
}

/// `None` also if it has the mark already, as one that was read from JSON may.
pub(crate) fn mark_for(request: &Request) -> Option<Value> {
    let order = request.order.filter(|_| request.get(FIELD).is_none())?;
    Some(order.mark(request.class(), request.raw_args()))
}

/// The order that a job joined when it was pushed.
pub(crate) struct Turn<'a> {
    pub key: Cow<'a, str>,
    pub stops_on_death: bool,
}

impl<'a> Turn<'a> {
    pub(crate) fn of(job: &'a Payload) -> Option<Self> {
        let mark = job.get(FIELD)?;
        Some(Self {
            key: mark.get("key")?.as_word(),
            stops_on_death: mark.get("stops").is_some(),
        })
    }
}
