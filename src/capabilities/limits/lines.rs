//! The lines in which jobs wait for limits. `waiting.lua` describes their keys.

use crate::clock::Moment;
use crate::error::Result;
use crate::store::Store;
use crate::util::sort;

/// A sorted set of waiting jobs, and what they wait for.
pub(crate) struct Line {
    pub key: String,
    /// The limit that stopped it last.
    pub limit: String,
    pub queue: String,
    pub size: u64,
    /// When its first job was enqueued.
    pub since: Option<Moment>,
}

impl Store {
    /// Every line that has jobs, by limit.
    pub(crate) fn lines(&self) -> Result<Vec<Line>> {
        let keys = &self.keys;
        let queues = self.reads().one(&[&"SMEMBERS", &keys.waiting_queues()])?;
        let indexes = queues
            .into_texts()
            .into_iter()
            .map(|name| keys.waitlists_of_queue(&name));
        let waitlists = self.members_of(indexes.collect())?.concat();
        self.lines_on(&waitlists)
    }

    pub(crate) fn lines_of(&self, limit: &str) -> Result<Vec<Line>> {
        let index = self.keys.waitlists_of_limit(limit);
        let waitlists = self.reads().one(&[&"SMEMBERS", &index])?.into_texts();
        self.lines_on(&waitlists)
    }

    fn lines_on(&self, waitlists: &[String]) -> Result<Vec<Line>> {
        let keys = &self.keys;
        let line = |key, limit: &str, queue: &str| Line {
            key,
            limit: limit.to_owned(),
            queue: queue.to_owned(),
            size: 0,
            since: None,
        };
        let mut lines = Vec::new();
        let names = self.members_of(waitlists.iter().map(|it| keys.waitlist(it)).collect())?;
        for (waitlist, names) in waitlists.iter().zip(names) {
            if let [queue, _, limit] = waitlist.splitn(3, '\n').collect::<Vec<_>>()[..] {
                lines.extend(names.iter().map(|name| line(keys.line(name), limit, queue)));
            }
        }
        // A line can be on two waitlists.
        sort::by(&mut lines, |a, b| a.key.cmp(&b.key));
        lines.dedup_by(|a, b| a.key == b.key);
        sort::by(&mut lines, |a, b| a.limit.cmp(&b.limit));

        let sizes = self.size_up(lines.iter().map(|line| &*line.key).collect())?;
        for (line, (size, first_score)) in lines.iter_mut().zip(sizes) {
            line.size = size;
            line.since = rank_as_time(first_score.text());
        }
        lines.retain(|line| line.size > 0);
        Ok(lines)
    }
}

/// A job that goes before all others has the rank 0, which is no time.
pub(crate) fn rank_as_time(rank: &str) -> Option<Moment> {
    Moment::from_score(rank).filter(|time| *time > Moment::default())
}
