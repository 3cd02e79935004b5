//! Moving what has become due: scheduled jobs, retries, and jobs that wait for a limit.

use super::{Holder, Keys, Moves, Queue, Store, Ties};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Format, Options, Payload, check_queue_name};
use crate::redis::Reply;

/// Where a due job is now.
enum Source {
    Set(String),
    /// resque-scheduler's list for this second.
    Second(String),
}

impl Store {
    /// Moves some of what is due, and returns when the next thing is, which may be in the past.
    /// With `jobs` false it only looks after the limits.
    pub(crate) fn promote(&self, holder: &Holder, jobs: bool) -> Result<Option<Moment>> {
        let keys = &self.keys;
        let mut look = self.moves();
        let now = look.now;
        look.step(&[&"due", &keys.limits(), &now]).end();
        match keys.format {
            _ if !jobs => {}
            Format::Sidekiq => {
                look.step(&[&"due", &keys.schedule(), &now]).end().step(&[&"due", &keys.retry(), &now]);
            }
            Format::Resque => {
                _ = look.step(&[&"due_in_list", &keys.delayed_seconds(), &now, &keys.delayed("")])
            }
        }

        let (mut next, mut outcome) = (None::<Moment>, Ok(()));
        for (index, found) in look.apply_each()?.into_iter().enumerate() {
            // One key of the wrong type must not hold up the others.
            let Ok(found) = found.checked().map_err(|error| outcome = Err(error)) else { continue };
            let [first, due, second] = found.into_parts();
            let Some(first) = Moment::from_score(first.text()) else { continue };
            next = Some(next.map_or(first, |next| next.min(first)));
            let due: Vec<_> = due.into_items().collect();
            let source = match (index, keys.format) {
                _ if first > now => continue,
                (0, _) => None,
                (_, Format::Resque) => Some(Source::Second(second.text().to_owned())),
                (1, _) => Some(Source::Set(keys.schedule())),
                _ => Some(Source::Set(keys.retry())),
            };
            outcome = outcome.and(match source {
                Some(source) => self.enqueue_due(holder, &source, &due),
                None => self.review_limits(holder, &due),
            });
        }
        outcome.map(|()| next)
    }

    fn review_limits(&self, holder: &Holder, due: &[Reply]) -> Result<()> {
        let mut moves = self.moves_by(holder);
        due.iter().for_each(|limit| _ = moves.review_limit(limit, holder).end());
        moves.apply().map(drop)
    }

    /// What is no job, or has a queue that cannot take it, goes to the dead set as it is.
    fn enqueue_due(&self, holder: &Holder, source: &Source, due: &[Reply]) -> Result<()> {
        let mut moves = self.moves_by(holder);
        for old in due.iter().map(Reply::bytes) {
            moves.if_due(source, old);
            match Payload::parse(old.to_vec()).ok().and_then(|job| queued(job, self.keys.format, moves.now)) {
                Some((queue, new)) => moves.enqueue(&queue, &[&new]),
                None => moves.bury(old),
            };
            moves.remove_due(source, old).end();
        }
        let results = moves.tidy(source).apply_each()?;
        let refused = due.iter().zip(results).filter(|(_, result)| matches!(result, Reply::Error(_)));
        for (old, _) in refused {
            let mut moves = self.moves_by(holder);
            moves.if_due(source, old.bytes()).bury(old.bytes()).remove_due(source, old.bytes());
            let ties = Payload::parse(old.bytes().to_vec()).ok().and_then(|job| Ties::of(&job, Vec::new()));
            ties.inspect(|ties| _ = moves.untie(ties, false));
            moves.apply()?;
        }
        Ok(())
    }

    /// Whether a job of these queues is queued, held or waiting, or with `due` whether any is due.
    pub(crate) fn has_work(&self, queues: &[Queue], due: bool) -> Result<bool> {
        let keys = &self.keys;
        let mut look = self.moves();
        for set in [keys.schedule(), keys.retry(), keys.delayed_seconds()].iter().filter(|_| due) {
            look.step(&[&"none_due", set]);
        }
        let names: Vec<_> = queues.iter().map(|queue| &queue.name).collect();
        let (leases, held, limits, waiting) = (keys.leases(), keys.held(""), keys.limits(), keys.waiting(""));
        look.long_step(&[&"outstanding", &keys.queue(""), &leases, &held, &limits, &waiting], &names);
        Ok(look.apply()?.into_parts() != [Reply::Nil])
    }
}

/// A due job's queue, and its payload there.
pub(super) fn queued(job: Payload, format: Format, now: Moment) -> Option<(String, String)> {
    let queue = job.string("queue").map_or(Options::DEFAULT.queue.into(), String::from);
    check_queue_name(&queue).ok()?;
    let payload = match format {
        Format::Sidekiq => job.edit().set("enqueued_at", &now).finish(),
        Format::Resque => job.edit().remove(&["queue"]).finish(),
    };
    Some((queue, payload))
}

impl Moves<'_> {
    /// Of several schedulers that race for a job, only the first gets past this.
    fn if_due(&mut self, source: &Source, payload: &[u8]) -> &mut Self {
        let now = self.now;
        match source {
            Source::Set(set) => self.step(&[&"is_due", set, &payload, &now]),
            Source::Second(second) => {
                self.step(&[&"is", &payload, &"LINDEX", &self.keys.delayed(second), &0])
            }
        }
    }

    fn remove_due(&mut self, source: &Source, payload: &[u8]) -> &mut Self {
        match source {
            Source::Set(set) => self.step(&[&"ZREM", set, &payload]),
            Source::Second(second) => {
                let timestamps = self.keys.timestamps(&String::from_utf8_lossy(payload));
                self.step(&[&"LPOP", &self.keys.delayed(second)]);
                self.step(&[&"SREM", &timestamps, &Keys::delayed_member(second)])
            }
        }
    }

    /// Forgets a second that has no more jobs.
    fn tidy(&mut self, source: &Source) -> &mut Self {
        let Source::Second(second) = source else { return self };
        self.step(&[&"lacks", &"EXISTS", &self.keys.delayed(second)]);
        self.step(&[&"ZREM", &self.keys.delayed_seconds(), second])
    }
}
