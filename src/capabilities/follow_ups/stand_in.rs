//! Follow-ups in a harness.

use super::{FollowUps, of};
use crate::capabilities::Acked;
use crate::capabilities::stand_in::{StandIn, World};

impl StandIn for FollowUps {
    fn acked(&mut self, ack: &Acked, world: &mut World) {
        world.to_push.extend_from_slice(of(ack));
    }
}
