//! The limits in use.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{AppliedLimit, DeclaredLimit};
use crate::clock::Moment;
use crate::error::Result;
use crate::store::Store;

/// A limit under which jobs run or wait, or that has an override.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LimitStatus {
    /// Its kind, a colon and its name, as in `rate:WebhookJob:example.org`. The kinds are
    /// `per_process`, `concurrent` and `rate`. An override for all keys has the key `*`.
    pub id: String,
    /// How many jobs it allows: in each worker, if its kind is `per_process`.
    pub count: u32,
    /// Whether that count is an [override](crate::admin::LimitOverride), its own or that of all keys.
    pub is_overridden: bool,
    /// The count that workers are configured with, if that is known.
    pub configured: Option<u32>,
    /// The queue, if it is a limit of a queue itself.
    pub queue: Option<String>,
    /// A rate's interval, if that is known.
    pub interval: Option<Duration>,
    /// How many slots are taken, in all workers together.
    pub used: u64,
    /// How many jobs wait for it. A job with several limits counts under the one that stopped it last.
    pub waiting: u64,
    /// How long ago the oldest of them was enqueued.
    pub longest_wait: Option<Duration>,
    /// How much longer it allows nothing, because a job has paused it.
    pub paused_for: Option<Duration>,
    /// Whether the override is that of this id, rather than one for all keys.
    pub(crate) has_own_override: bool,
}

impl LimitStatus {
    fn new(id: &str, configured: Option<u32>) -> Self {
        Self {
            id: id.to_owned(),
            count: configured.unwrap_or(0),
            is_overridden: false,
            has_own_override: false,
            configured,
            queue: None,
            interval: None,
            used: 0,
            waiting: 0,
            longest_wait: None,
            paused_for: None,
        }
    }

    /// `declared` is the limit of which this is a key, or the whole.
    fn learn(&mut self, declared: Option<&DeclaredLimit>, overrides: &BTreeMap<String, u32>) {
        if let Some(declared) = declared {
            self.configured = Some(declared.count);
            self.interval = declared.interval();
            self.queue = declared.queue().map(str::to_owned);
        }
        let own = overrides.get(&self.id);
        let count = own.or_else(|| overrides.get(&declared?.id(None)));
        (self.has_own_override, self.is_overridden) = (own.is_some(), count.is_some());
        self.count = count.copied().or(self.configured).unwrap_or(0);
    }

    fn is_full(&self) -> bool {
        self.used >= self.count.into()
    }

    fn is_idle(&self) -> bool {
        self.used + self.waiting == 0 && self.paused_for.is_none() && !self.has_own_override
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
            let unlisted = || LimitStatus::new(&line.limit, None);
            let limit = limits.entry(line.limit.clone()).or_insert_with(unlisted);
            limit.waiting += line.size;
            limit.longest_wait = limit.longest_wait.max(line.since.map(|since| now - since));
        }

        let declared = self.declared_limits(&[])?;
        let overrides = self.limit_overrides()?;
        let of_queues = declared.iter().filter(|limit| limit.queue().is_some());
        for id in of_queues
            .map(|it| it.id(None))
            .chain(overrides.keys().cloned())
        {
            let unlisted = LimitStatus::new(&id, None);
            limits.entry(id).or_insert(unlisted);
        }
        for limit in limits.values_mut() {
            limit.learn(DeclaredLimit::with_id(&declared, &limit.id), &overrides);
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
                limit.interval = limit.interval.or(interval_in(newest.text()));
            }
        }
        if limits.values().any(|limit| limit.queue.is_some()) {
            self.count_held_back(&mut limits)?;
        }
        limits.retain(|_, limit| !limit.is_idle());
        Ok(limits.into_values().collect())
    }

    /// A queue's jobs count as waiting for the first of its limits that is full.
    fn count_held_back(&self, limits: &mut BTreeMap<String, LimitStatus>) -> Result<()> {
        for queue in self.queues()? {
            let stops =
                |it: &&mut LimitStatus| it.queue.as_ref() == Some(&queue.name) && it.is_full();
            if let Some(limit) = limits.values_mut().find(stops) {
                limit.waiting = queue.size;
                limit.longest_wait = queue.latency.filter(|_| queue.size > 0);
            }
        }
        Ok(())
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
            let limit = LimitStatus::new(&id, Some(claim.count));
            limits.insert(id, limit);
        }
        Ok(limits)
    }
}

/// A rate's slot has its interval on its third line.
fn interval_in(slot: &str) -> Option<Duration> {
    slot.lines().nth(2)?.parse().ok().map(Duration::from_millis)
}
