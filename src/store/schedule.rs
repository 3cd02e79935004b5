//! Promoting jobs that have become due: scheduled ones and retries.

use std::time::Duration;

use super::{Holder, Moves, Store};
use crate::capabilities::Fate;
use crate::clock::Moment;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{MAX_PAYLOAD, Options, Payload, check_queue_name};
use crate::redis::Reply;

/// How long after its last promotion others leave the work to a worker.
const TURN: Duration = Duration::from_secs(1);

/// A worker's bid to be the one that promotes.
pub(crate) struct Turn<'a> {
    pub(super) key: String,
    pub(super) worker: &'a str,
    pub(super) span: Duration,
}

/// Where due jobs are now.
pub(crate) struct DueSource<'a> {
    pub(super) set: &'a str,
    /// With resque-scheduler, the second whose list they are in.
    #[cfg_attr(not(feature = "resque"), allow(dead_code))]
    pub(super) second: &'a str,
}

/// When there is something to promote, soonest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NextDue {
    /// Now, but another worker or resque-scheduler is at it.
    Taken,
    /// The time may be in the past.
    At(Moment),
    Never,
}

/// A due job, and its queue and its payload there, unless no queue can take it.
struct DueJob<'a> {
    old: &'a [u8],
    /// What a program has made of `old`.
    screened: &'a [u8],
    new: Result<(String, String)>,
    needs_its_due_time: bool,
}

/// What a program has said of some due jobs.
#[cfg_attr(not(all(feature = "process", feature = "cli-work")), allow(dead_code))]
pub(crate) enum Screened {
    /// Each one's new payload, or `None` to drop it.
    Into(Vec<Option<String>>),
    /// It cannot say now, so they stay.
    Later,
}

/// What the promoting worker knows of due jobs.
pub(crate) struct DueRules<'a> {
    pub options_of: &'a dyn Fn(&str) -> &'a Options,
    /// A program's say in them, such as a Ruby app's client middleware has.
    pub screen: &'a dyn Fn(&[&[u8]]) -> Option<Screened>,
}

impl Store {
    /// Moves some of what is due.
    pub(crate) fn promote(&self, holder: &Holder, rules: &DueRules) -> Result<NextDue> {
        let peer = self.keys.peer();
        let sets = peer.due_sets(&self.keys);
        let turn = Turn {
            key: self.keys.promoter(),
            worker: &holder.identity,
            span: TURN,
        };
        let mut look = self.moves();
        for set in &sets {
            peer.read_due(&mut look, set, &turn);
        }

        let mut next = NextDue::Never;
        for (set, found) in sets.iter().zip(look.apply_each()?) {
            let promoted = found
                .checked()
                .and_then(|found| self.promote_found(holder, set, found, look.now, rules));
            match promoted {
                Ok(first) => next = next.min(first),
                // One key of the wrong type must not hold up the others.
                Err(error) if error.kind() == ErrorKind::Refused => {
                    self.complain(error);
                    next = next.min(NextDue::At(look.now + TURN));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(next)
    }

    fn promote_found(
        &self,
        holder: &Holder,
        set: &str,
        found: Reply,
        now: Moment,
        rules: &DueRules,
    ) -> Result<NextDue> {
        if found == Reply::Integer(0) {
            return Ok(NextDue::Taken);
        }
        let [first, due, second] = found.into_parts();
        let Some(first) = Moment::from_score(first.text()) else {
            return Ok(NextDue::Never);
        };
        if first <= now {
            let due: Vec<_> = due.into_items().collect();
            let due: Vec<_> = due.iter().map(Reply::bytes).collect();
            let source = DueSource {
                set,
                second: second.text(),
            };
            match (rules.screen)(&due) {
                None => self.enqueue_due(holder, &source, &due, &due, rules)?,
                Some(Screened::Later) => return Ok(NextDue::Taken),
                Some(Screened::Into(new)) => {
                    self.enqueue_screened(holder, &source, &due, &new, rules)?
                }
            }
        }
        Ok(NextDue::At(first))
    }

    fn enqueue_screened(
        &self,
        holder: &Holder,
        source: &DueSource,
        due: &[&[u8]],
        screened: &[Option<String>],
        rules: &DueRules,
    ) -> Result<()> {
        let mut drops = self.moves_by(holder);
        let (mut kept, mut new) = (Vec::new(), Vec::new());
        for (old, screened) in due.iter().zip(screened) {
            match screened {
                Some(text) => {
                    kept.push(*old);
                    new.push(text.as_bytes());
                }
                None => drops.drop_due(source, old),
            }
        }
        if kept.len() < due.len() {
            drops.apply_each()?;
        }
        self.enqueue_due(holder, source, &kept, &new, rules)
    }

    /// What is no job, or has a queue that cannot take it, goes to the dead set as it is.
    fn enqueue_due(
        &self,
        holder: &Holder,
        source: &DueSource,
        due: &[&[u8]],
        screened: &[&[u8]],
        rules: &DueRules,
    ) -> Result<()> {
        let peer = self.keys.peer();
        let mut moves = self.moves_by(holder);
        let stamp = moves.now.stamp();
        let pairs = due.iter().zip(screened);
        let read = pairs.map(|(old, screened)| self.read_due_job(old, screened, &stamp, rules));
        let mut jobs: Vec<_> = read.collect();
        self.stamp_with_due_times(source, &mut jobs, rules)?;
        let runs = || jobs.chunk_by(|a, b| a.queue().is_some() && a.queue() == b.queue());
        for run in runs() {
            match run[0].queue() {
                Some(queue) => {
                    let pairs: Vec<_> = run.iter().filter_map(DueJob::payloads).collect();
                    peer.promote(&mut moves, source, queue, &pairs);
                }
                None => moves.bury_due(source, run[0].old),
            }
            moves.end();
        }
        peer.tidy_due(&mut moves, source);

        for (run, result) in runs().zip(moves.apply_each()?) {
            let cause = match (&run[0].new, result.checked()) {
                (Ok(_), Ok(_)) => continue,
                (Ok(_), Err(refusal)) => {
                    let mut moves = self.moves_by(holder);
                    for job in run {
                        moves.bury_due(source, job.old);
                        moves.end();
                    }
                    moves.apply()?;
                    refusal
                }
                (Err(flaw), buried) => buried.map(|_| flaw.clone())?,
            };
            self.complain(cause.within(&"a due job goes to the dead set"));
        }
        Ok(())
    }

    /// A job whose options are yet to be applied counts them from its own time, which must not be
    /// later only because no worker was there to promote it.
    fn stamp_with_due_times(
        &self,
        source: &DueSource,
        jobs: &mut [DueJob],
        rules: &DueRules,
    ) -> Result<()> {
        let mut late = Vec::from_iter(jobs.iter_mut().filter(|job| job.needs_its_due_time));
        if late.is_empty() || !self.keys.peer().has_retry_set() {
            return Ok(());
        }
        let mut look = self.moves();
        for job in &late {
            look.step(&[&"reply", &"ZSCORE", &source.set, &job.old])
                .end();
        }
        for (job, score) in late.iter_mut().zip(look.apply_each()?) {
            if let Some(due) =
                Moment::from_score(score.text()).filter(|due| *due > Moment::default())
            {
                **job = self.read_due_job(job.old, job.screened, &due.stamp(), rules);
            }
        }
        Ok(())
    }

    fn read_due_job<'a>(
        &self,
        old: &'a [u8],
        screened: &'a [u8],
        stamp: &str,
        rules: &DueRules,
    ) -> DueJob<'a> {
        let mut needs_its_due_time = false;
        let new = Payload::parse(screened.to_vec()).and_then(|job| {
            needs_its_due_time = job.has_settings
                || (!job.marked && (rules.options_of)(job.class()).has_capabilities());
            let queue = job
                .string("queue")
                .map_or(Options::DEFAULT.queue.into(), String::from);
            check_queue_name(&queue)?;
            let payload = self.keys.peer().queued(&job, stamp);
            if payload.len() > MAX_PAYLOAD {
                return Err(Error::invalid("the payload would pass the limit of 16 MiB"));
            }
            Ok((queue, payload))
        });
        DueJob {
            old,
            screened,
            new,
            needs_its_due_time,
        }
    }
}

impl DueJob<'_> {
    fn queue(&self) -> Option<&str> {
        self.new.as_ref().ok().map(|(queue, _)| &**queue)
    }

    fn payloads(&self) -> Option<(&[u8], &str)> {
        self.new.as_ref().ok().map(|(_, new)| (self.old, &**new))
    }
}

impl Moves<'_> {
    fn drop_due(&mut self, source: &DueSource, payload: &[u8]) {
        let peer = self.keys.peer();
        peer.require_due(self, source, payload);
        peer.remove_due(self, source, payload);
        self.ended_unrun(payload, Fate::Dropped).end();
    }

    fn bury_due(&mut self, source: &DueSource, payload: &[u8]) {
        let peer = self.keys.peer();
        peer.require_due(self, source, payload);
        self.bury(payload);
        peer.remove_due(self, source, payload);
        self.died_unrun(payload);
    }
}
