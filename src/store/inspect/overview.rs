//! The totals, and the queues.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::{Place, Record, sorted};
use crate::capabilities::limits::lines::Line;
use crate::clock::Moment;
use crate::error::Result;
use crate::redis::Reply;
use crate::store::Store;
use crate::store::peer::Side;

/// The totals at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// When they were read, by Redis's clock.
    pub at: SystemTime,
    /// Attempts that have ended, well or badly.
    pub processed: u64,
    /// Attempts that have failed.
    pub failed: u64,
    /// Jobs that were dropped for not starting by their deadline.
    pub expired: u64,
    /// Jobs from other clients that were dropped as duplicates of unique jobs.
    pub duplicates: u64,
    /// Dead jobs that were deleted for the dead set's limits.
    pub trimmed: u64,
    /// Jobs that were taken back from dead workers.
    pub recovered: u64,
    /// Jobs in all the queues.
    pub enqueued: u64,
    /// Jobs that stdq's workers have taken, whether or not they have started.
    pub held: u64,
    /// Jobs that wait for a limit.
    pub waiting: u64,
    /// How long ago the oldest of them was enqueued.
    pub longest_wait: Option<Duration>,
    /// Jobs that wait behind the first of their ordered key.
    pub ordered: u64,
    /// Ordered keys whose first job is dead, and which wait for an operator.
    pub stopped_keys: u64,
    /// Jobs in the schedule.
    pub scheduled: u64,
    /// Jobs in the retry set. `None` with Resque, whose retries count as scheduled.
    pub retries: Option<u64>,
    /// Jobs in the dead set, or in Resque's `failed` list.
    pub dead: u64,
    /// Every queue, by name.
    pub queues: Vec<QueueStatus>,
}

/// One queue.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueueStatus {
    /// Its name.
    pub name: String,
    /// How many jobs it has.
    pub size: u64,
    /// How long its next job has waited: zero if it is empty, and `None` if that job does not
    /// say, as Resque's never do.
    pub latency: Option<Duration>,
    /// How many of its jobs have left it to wait for a limit. They count in neither of the above.
    pub waiting: u64,
    /// How long ago the oldest of those was enqueued.
    pub longest_wait: Option<Duration>,
    /// stdq's workers take nothing from it.
    pub paused: bool,
    /// Resque's own switch pauses it, which Ruby's workers obey too.
    #[cfg_attr(not(feature = "web"), allow(dead_code))]
    pub(crate) paused_for_all: bool,
    /// Its key is not a list, so nothing can be pushed to it.
    pub broken: bool,
}

impl Store {
    pub(crate) fn stats(&self) -> Result<Stats> {
        let lines = self.lines()?;
        let queues = self.queues_with(&lines)?;
        let orders = self.orders()?;
        let now = self.clock.now();
        let count = |place| self.count(&place).map(|count| count as u64);
        let has_retry_set = self.keys.peer().has_retry_set();
        let mut reads = self.reads();
        reads.add(&[&"GET", &self.keys.stat("processed")]);
        reads.add(&[&"GET", &self.keys.stat("failed")]);
        reads.add(&[&"GET", &self.keys.expired()]);
        reads.add(&[&"GET", &self.keys.duplicates()]);
        reads.add(&[&"GET", &self.keys.trimmed()]);
        reads.add(&[&"GET", &self.keys.recovered()]);
        let mut counters = reads.send()?;
        Ok(Stats {
            at: now.into(),
            processed: counters.count(),
            failed: counters.count(),
            expired: counters.count(),
            duplicates: counters.count(),
            trimmed: counters.count(),
            recovered: counters.count(),
            enqueued: queues.iter().map(|queue| queue.size).sum(),
            held: count(Place::Held)?,
            waiting: lines.iter().map(|line| line.size).sum(),
            longest_wait: lines
                .iter()
                .filter_map(|line| Some(now - line.since?))
                .max(),
            ordered: orders.iter().map(|order| order.waiting).sum(),
            stopped_keys: orders.iter().filter(|order| order.stopped).count() as u64,
            scheduled: count(Place::Schedule)?,
            retries: has_retry_set.then(|| count(Place::Retry)).transpose()?,
            dead: count(Place::Dead)?,
            queues,
        })
    }

    pub(crate) fn queues(&self) -> Result<Vec<QueueStatus>> {
        self.queues_with(&self.lines()?)
    }

    /// The jobs in these lines count as waiting. A paused queue is there even if it has never had a job.
    pub(super) fn queues_with(&self, lines: &[Line]) -> Result<Vec<QueueStatus>> {
        let keys = &self.keys;
        let mut reads = self.reads();
        reads.add(&[&"SMEMBERS", &keys.queues()]);
        reads.add(&[&"SMEMBERS", &keys.paused()]);
        if let Some(switch) = keys.peer().pause_all_key(keys) {
            reads.add(&[&"GET", &switch]);
        }
        let mut replies = reads.send()?;
        let mut names = replies.next().into_texts();
        let paused: HashSet<_> = replies.next().into_texts().into_iter().collect();
        let paused_for_all = replies.next().text().trim().eq_ignore_ascii_case("true");
        names.extend(paused.iter().cloned());
        names.extend(lines.iter().map(|line| line.queue.clone()));

        let names = sorted(names);
        for name in &names {
            reads.add(&[&"LLEN", &keys.queue(name)]);
        }
        let status = |(name, length): (String, Reply)| QueueStatus {
            size: length.integer() as u64,
            latency: Some(Duration::ZERO),
            waiting: 0,
            longest_wait: None,
            paused: paused_for_all || paused.contains(&name),
            paused_for_all,
            broken: matches!(length, Reply::Error(_)),
            name,
        };
        let mut queues: Vec<_> = names.into_iter().zip(reads.send()?.0).map(status).collect();
        let now = self.read_clock()?;
        self.measure_latencies(&mut queues, now)?;
        for line in lines {
            if let Ok(position) = queues.binary_search_by(|it| it.name.cmp(&line.queue)) {
                let queue = &mut queues[position];
                queue.waiting += line.size;
                queue.longest_wait = queue.longest_wait.max(line.since.map(|since| now - since));
            }
        }
        Ok(queues)
    }

    fn measure_latencies(&self, queues: &mut [QueueStatus], now: Moment) -> Result<()> {
        let front_is_left = self.keys.peer().front() == Side::Left;
        let mut filled: Vec<_> = queues.iter_mut().filter(|queue| queue.size > 0).collect();
        let keys: Vec<_> = filled.iter().map(|it| self.keys.queue(&it.name)).collect();
        let mut done = 0;
        while done < keys.len() {
            for next in self.read_ends(&keys[done..], front_is_left)? {
                // A worker may have emptied it since it was counted.
                if let Reply::Bytes(job) = next {
                    let since = Record::new(Place::Anywhere, &job).at();
                    filled[done].latency = since.map(|since| now - Moment::from(since));
                }
                done += 1;
            }
        }
        Ok(())
    }

    /// False if it was so already.
    pub(crate) fn set_paused(&self, queue: &str, paused: bool) -> Result<bool> {
        let mut moves = self.moves();
        let command = if paused { "SADD" } else { "SREM" };
        moves.reply_to(&[&command, &self.keys.paused(), &queue]);
        Ok(moves.apply_one()? == Reply::Integer(1))
    }
}
