//! The limits in use.

use std::collections::BTreeMap;
use std::time::Duration;

use super::AppliedLimit;
use crate::clock::Moment;
use crate::error::Result;
use crate::store::Store;

/// A limit under which jobs run or wait.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LimitStatus {
    /// Its kind, a colon and its name, as in `rate:WebhookJob:example.org`. The kinds are
    /// `per_process`, `concurrent` and `rate`.
    pub id: String,
    /// How many jobs it allows: in each worker, if its kind is `per_process`.
    pub count: u32,
    /// A rate's interval, which is known while it has slots in use.
    pub interval: Option<Duration>,
    /// How many slots are taken, in all workers together.
    pub used: u64,
    /// How many jobs wait for it. A job with several limits counts under the one that stopped it last.
    pub waiting: u64,
    /// How long ago the oldest of them was enqueued.
    pub longest_wait: Option<Duration>,
    /// How much longer it allows nothing, because a job has paused it.
    pub paused_for: Option<Duration>,
}

impl LimitStatus {
    fn new(id: &str, count: u32) -> Self {
        Self {
            id: id.to_owned(),
            count,
            interval: None,
            used: 0,
            waiting: 0,
            longest_wait: None,
            paused_for: None,
        }
    }

    fn is_rate(&self) -> bool {
        self.id.starts_with("rate:")
    }
}

impl Store {
    pub(crate) fn limits(&self) -> Result<Vec<LimitStatus>> {
        let mut limits = self.listed_limits()?;
        let lines = self.lines()?;
        let now = self.read_clock()?;
        for line in lines {
            let unlisted = || LimitStatus::new(&line.limit, 0);
            let limit = limits.entry(line.limit.clone()).or_insert_with(unlisted);
            limit.waiting += line.size;
            limit.longest_wait = limit.longest_wait.max(line.since.map(|since| now - since));
        }

        for (id, until) in self
            .scan_whole("ZSCAN", vec![self.keys.paused_limits()])?
            .concat()
        {
            if let Some(limit) = limits.get_mut(&id) {
                let until = Moment::from_score(&until).filter(|until| *until > now);
                limit.paused_for = until.map(|until| until - now);
            }
        }

        let mut reads = self.reads();
        for limit in limits.values() {
            let slots = self.keys.slots(&limit.id);
            reads.add(&[&"ZCOUNT", &slots, &now, &"inf"]);
            if limit.is_rate() {
                reads.add(&[&"ZRANGE", &slots, &-1, &-1]);
            }
        }
        let mut replies = reads.send()?;
        for limit in limits.values_mut() {
            limit.used = replies.count();
            if limit.is_rate() {
                let [newest] = replies.next().into_parts();
                limit.interval = interval_in(newest.text());
            }
        }
        Ok(limits.into_values().collect())
    }

    /// By id, with nothing but their counts.
    fn listed_limits(&self) -> Result<BTreeMap<String, LimitStatus>> {
        let members = self.members_of(vec![self.keys.limits()])?.concat();
        let mut limits = BTreeMap::new();
        // While a new count is being deployed, one limit is there twice.
        for claim in members
            .iter()
            .filter_map(|member| AppliedLimit::parse(member))
        {
            let id = claim.id();
            let limit = LimitStatus::new(&id, claim.count);
            limits.insert(id, limit);
        }
        Ok(limits)
    }
}

/// A rate's slot has its interval on its third line.
fn interval_in(slot: &str) -> Option<Duration> {
    slot.lines().nth(2)?.parse().ok().map(Duration::from_millis)
}
