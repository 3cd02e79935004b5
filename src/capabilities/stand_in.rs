//! What takes the place of the capabilities' Lua in a harness, which has no Redis.

use std::any::Any;
use std::collections::VecDeque;

use super::{Acked, Started, batches, follow_ups, order, results, unique};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Entry, Payload};

/// In the order of [`super::ALL`]. Expiry keeps nothing, and so needs none.
pub(crate) fn all() -> Vec<Box<dyn StandIn>> {
    vec![
        Box::<unique::stand_in::Locks>::default(),
        Box::<order::stand_in::Orders>::default(),
        Box::new(follow_ups::FollowUps),
        Box::<results::stand_in::Statuses>::default(),
        Box::<batches::stand_in::Batches>::default(),
    ]
}

/// The hooks of a [`Capability`](super::Capability), for one job at a time.
pub(crate) trait StandIn: Any + Send {
    fn check_push(&self, _job: &Entry) -> Result<()> {
        Ok(())
    }

    fn pushed(&mut self, _job: &mut Added, _world: &mut World) {}

    /// Whether a job that is due has to wait for others.
    fn holds_back(&self, _jid: &str) -> bool {
        false
    }

    fn started(&mut self, _job: &Started) {}

    /// Forgets what is past its deadline.
    fn sweep(&mut self, _now: Moment) {}

    fn acked(&mut self, _job: &Acked, _world: &mut World) {}
}

#[derive(Default)]
pub(crate) struct World {
    pub now: Moment,
    /// Those that are still to run, in the order in which they came to their present places.
    pub jobs: VecDeque<Entry>,
    /// What a hook leaves here joins the end of its queue before the next hook runs.
    pub to_enqueue: VecDeque<Entry>,
    /// What a hook leaves here is pushed before the next hook runs.
    pub to_push: Vec<Entry>,
}

/// A job that is being pushed or admitted.
pub(crate) struct Added {
    pub entry: Entry,
    /// What it was before its admission.
    pub old_payload: Option<Payload>,
    /// The job that stands for it, in which case it is not added.
    pub duplicate_of: Option<Original>,
}

impl Added {
    /// Whether it is being admitted, and has been through the hook for this mark before.
    pub(super) fn had_mark(&self, mark: &str) -> bool {
        self.old_payload.as_ref().is_some_and(|old| old.has(mark))
    }
}

pub(crate) struct Original {
    pub jid: String,
    /// If it has ended, whether it succeeded.
    pub succeeded: Option<bool>,
    /// It has taken over the duplicate's payload.
    pub is_replaced: bool,
}
