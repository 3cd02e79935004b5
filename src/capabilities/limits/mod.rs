//! Limits: a job claims a slot under each of its limits before it starts, and waits in Redis if one
//! has no room. They shape the fetch, so the sync calls the steps here directly.

mod claims;
mod declare;
#[cfg(feature = "admin")]
mod declared;
#[cfg(feature = "admin")]
mod inspect;
#[cfg(feature = "admin")]
pub(crate) mod lines;
mod option;
#[cfg(feature = "admin")]
mod overrides;
#[cfg(feature = "admin")]
mod requeue;
mod review;
mod rules;
mod shapes;
mod slots;

#[cfg(feature = "admin")]
pub use inspect::LimitStatus;
pub use option::Limit;
#[cfg(feature = "admin")]
pub use overrides::LimitOverride;

pub(crate) use claims::{Claim, ClaimResult, Claiming, Limits, Looks};
#[cfg(feature = "admin")]
pub(crate) use declared::DeclaredLimit;
pub(crate) use option::{LimitList, QueueLimits};
pub(crate) use rules::AppliedLimit;
pub(crate) use shapes::Shapes;
pub(crate) use slots::Slots;

use crate::store::{FETCH, Part, keys, lua};

static STEPS: Part = Part {
    needs: &[&FETCH],
    source: lua!("slots.lua", "waiting.lua", "queues.lua", "claim.lua"),
};
/// A Lua function has at most 200 local names, and a sync may need every capability's. So there
/// the steps are in a function of their own.
static LUA: Part = Part {
    needs: &[&OWN_SCOPE, &STEPS],
    source: "end)() end\n",
};
static OWN_SCOPE: Part = Part {
    needs: &[&FETCH],
    source: "do (function()\n",
};
static REVIEW: Part = Part {
    needs: &[&STEPS],
    source: lua!("review.lua"),
};
static CHANGE: Part = Part {
    needs: &[&STEPS],
    source: lua!("change.lua"),
};

keys! {
    /// Sorted set of the limits in use. `slots.lua` describes these five.
    limits() = own "limits";
    /// Sorted set of the slots taken under a limit.
    #[cfg(feature = "admin")]
    slots(limit) = own "slots:";
    /// Sorted set of the limits that jobs have paused, by when each goes on.
    #[cfg(feature = "admin")]
    paused_limits() = own "limits:paused";
    /// Hash of each class's and queue's limits, as workers have them.
    #[cfg(feature = "admin")]
    declared_limits() = own "limits:declared";
    /// Hash of the counts that operators have set.
    #[cfg(feature = "admin")]
    limit_overrides() = own "limits:overrides";
    /// Sorted set of jobs that wait for the same slots. `waiting.lua` describes the rest.
    #[cfg(feature = "admin")]
    line(name) = own "line:";
    /// Sorted set of the lines that one limit holds up.
    #[cfg(feature = "admin")]
    waitlist(name) = own "waitlist:";
    /// Set of a limit's waitlists.
    #[cfg(feature = "admin")]
    waitlists_of_limit(limit) = own "waitlists:limit:";
    /// Sorted set of a queue's waitlists, by when to look at each.
    waitlists_of_queue(queue) = own "waitlists:queue:";
    /// Set of the queues that have waitlists.
    waiting_queues() = own "waitlists";
}
