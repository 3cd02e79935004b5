//! Deleting what Redis would otherwise keep for ever: keys whose deadlines have passed, and dead jobs
//! that are past the dead set's limits. `lua/deadlines.lua` and `lua/upkeep.lua` are its other half.

use std::time::Duration;

use super::{Answer, Moves, Part, Store, keys, lua};
use crate::capabilities::{self, Fate};
use crate::clock::milliseconds;
use crate::error::Result;
use crate::job::Payload;
use crate::redis::{Reply, Word};

const KEYS_PER_CALL: usize = 500;

pub(super) static DEADLINES: Part = Part {
    needs: &[],
    source: lua!("lua/deadlines.lua"),
};
static UPKEEP: Part = Part {
    needs: &[&DEADLINES],
    source: lua!("lua/upkeep.lua"),
};

keys! {
    /// Sorted set of keys, by when each is to go.
    #[cfg(feature = "admin")]
    deadlines() = own "deadlines";
    /// Counter of the dead jobs that were deleted for the dead set's limits.
    trimmed() = own "stat:trimmed";
}

/// How much the dead set keeps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeadLimits {
    pub jobs: u32,
    pub age: Duration,
}

impl DeadLimits {
    /// A bad deploy can kill any number of jobs, so their number has no limit.
    pub(crate) const DEFAULT: Self = Self {
        jobs: u32::MAX,
        age: Duration::from_secs(180 * 86_400),
    };
}

impl Store {
    /// Does a call's worth of each kind of upkeep but the dead set's. False if there was none.
    pub(crate) fn sweep(&self) -> Result<bool> {
        let mut moves = self.moves();
        moves.using(&UPKEEP).step(&[&"sweep", &KEYS_PER_CALL]);
        let mut has_worked = moves.apply_one()?.integer() > 0;
        for capability in capabilities::ALL {
            has_worked |= capability.keep_up(self)?;
        }
        Ok(has_worked)
    }

    /// Deletes some of the oldest dead jobs, and ends what they held. The result is how many, or
    /// `None` if the dead set is within its limits.
    pub(crate) fn trim_dead(&self, limits: DeadLimits) -> Result<Option<usize>> {
        let mut look = self.moves();
        look.dead_step("read_trimmable", limits, &[] as &[&str]);
        let jobs = Vec::from_iter(look.apply_one()?.into_items());
        if jobs.is_empty() {
            return Ok(None);
        }
        let mut moves = self.moves();
        for job in jobs {
            moves
                .dead_step("trim", limits, &[job.bytes()])
                .increment(&self.keys.trimmed(), 1);
            if let Ok(job) = Payload::parse_any_size(job.into_bytes()) {
                moves.job_moved(&job, "", Fate::Dropped);
            }
            moves.end();
        }
        let results = moves.apply_each()?.into_iter();
        Ok(Some(results.filter(|it| *it != Reply::Integer(0)).count()))
    }
}

impl Moves<'_> {
    /// The key counts as gone after this span, and has no TTL by which Redis could evict it sooner.
    pub(crate) fn expire_in(&mut self, key: &str, span: Duration) -> &mut Self {
        self.using(&DEADLINES)
            .step(&[&"expire_in", &key, &milliseconds(span)])
    }

    /// Goes on only if the key exists, and its deadline has not passed.
    pub(crate) fn require_live(&mut self, key: &str) -> &mut Self {
        self.using(&DEADLINES).step(&[&"require_live", &key])
    }

    /// The answer is whether there is any to do.
    pub(super) fn find_upkeep(&mut self, limits: DeadLimits) -> Answer<bool> {
        let sets = capabilities::ALL.map(|capability| capability.upkeep_set(self.keys));
        self.dead_step(
            "find_upkeep",
            limits,
            &Vec::from_iter(sets.iter().flatten()),
        )
        .answer(|reply| reply != Reply::Nil)
    }

    fn dead_step(&mut self, name: &str, limits: DeadLimits, more: &[impl Word]) -> &mut Self {
        let (dead, oldest) = (self.keys.dead(), self.now.before(limits.age));
        self.using(&UPKEEP)
            .long_step(&[&name, &dead, &limits.jobs, &oldest], more)
    }
}
