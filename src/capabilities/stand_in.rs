//! What takes the place of the capabilities' Lua in a harness, which has no Redis.

use std::any::Any;
use std::collections::VecDeque;

use super::{Acked, Started, batches, follow_ups, order, results, unique};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::Entry;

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

    fn acked(&mut self, _job: &Acked, _world: &mut World) {}
}

#[derive(Default)]
pub(crate) struct World {
    pub now: Moment,
    /// Those that are still to run, in the order in which they arrived.
    pub jobs: VecDeque<Entry>,
    /// What a hook leaves here is pushed before the next hook runs.
    pub to_push: Vec<Entry>,
}

/// A job that is being pushed.
pub(crate) struct Added {
    pub entry: Entry,
    /// The job that stands for it, in which case it is not added.
    pub duplicate_of: Option<Original>,
}

pub(crate) struct Original {
    pub jid: String,
    /// If it has ended, whether it succeeded.
    pub succeeded: Option<bool>,
    /// It has taken over the duplicate's payload.
    pub is_replaced: bool,
}
