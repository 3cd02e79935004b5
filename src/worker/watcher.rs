//! Wakes an idle worker when a job arrives, and passes on what operators tell it through Redis.

use std::time::{Duration, Instant};

use super::{BackgroundTask, Mode, Shared, queues};
use crate::error::Result;
use crate::random::Backoff;
use crate::store::Watch;
use crate::util::threads::{WakeupState, lock};

/// Backs up tracking.
const SLOW_POLL: Duration = Duration::from_secs(30);
/// Replaces tracking where the server refuses it, and paces a busy worker's look at its notices.
const QUICK_POLL: Duration = Duration::from_millis(100);
/// The same pace for a worker with many queues, whose syncs do not look at the empty ones.
const MANY_QUEUES_POLL: Duration = Duration::from_millis(10);
/// However often the schedule changes, surveys are at least this far apart.
const SURVEY_GAP: Duration = Duration::from_millis(40);

pub(super) struct Watcher {
    watch: Option<Watch>,
    surveyed: Instant,
    survey_due: Instant,
    /// When to arm every queue anew.
    poll_due: Instant,
    wakes: Wakes,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Queued,
    Waiting,
}

/// One change wakes every idle worker, so those that keep coming too late arm less eagerly.
struct Wakes {
    last: Option<Cause>,
    /// As of the last verdict, not the wake: a job can arrive just before the one or after the other.
    fetched: u64,
    queued_in_vain: Backoff,
    /// Short, since a freed slot is reserved only for a moment.
    waiting_in_vain: Backoff,
}

impl BackgroundTask for Watcher {
    fn turn(&mut self, shared: &Shared) -> Result<Duration> {
        let was_connected = self.watch.is_some();
        let mut watch = self.watch.take().map_or_else(|| self.connect(shared), Ok)?;
        match self.look(shared, &mut watch) {
            Ok(pause) => {
                self.watch = Some(watch);
                Ok(pause)
            }
            // Servers close idle connections, and the worker itself hangs up. Neither is worth a
            // word unless reconnecting fails.
            Err(_) if was_connected || lock(&shared.wakeups.watched_socket).is_none() => {
                Ok(Duration::from_millis(10))
            }
            Err(error) => Err(error),
        }
    }
}

impl Watcher {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            watch: None,
            surveyed: now,
            survey_due: now,
            poll_due: now,
            wakes: Wakes::new(),
        }
    }

    fn connect(&mut self, shared: &Shared) -> Result<Watch> {
        let watch = shared.store().watch()?;
        *lock(&shared.wakeups.watched_socket) = Some(watch.socket());
        if !watch.tracking {
            shared.log.debug(format_args!(
                "Redis refuses CLIENT TRACKING, so the worker polls"
            ));
        }
        self.poll_due = Instant::now();
        Ok(watch)
    }

    fn look(&mut self, shared: &Shared, watch: &mut Watch) -> Result<Duration> {
        let now = Instant::now();
        if now >= self.poll_due {
            self.poll_due = now
                + if watch.tracking {
                    SLOW_POLL
                } else {
                    QUICK_POLL
                };
            self.survey_due = now;
            shared.state().queues.disarm_all();
        }
        if now >= self.survey_due {
            self.survey(shared, watch)?;
        }
        if let Some(pause) = self.arm(shared, watch)? {
            return Ok(pause);
        }

        let is_closed = shared.wakeups.watcher.peek() == WakeupState::Closed;
        let listens = watch.tracking && !is_closed && shared.state().queues.all_armed();
        let patience = if listens {
            self.survey_due - Instant::now()
        } else {
            Duration::ZERO
        };
        self.listen(shared, watch, patience)?;

        let state = shared.state();
        let pause = if (listens && state.queues.all_armed()) || state.queues.needs_arming() {
            Duration::ZERO
        } else if state.queues.are_few() {
            QUICK_POLL
        } else {
            MANY_QUEUES_POLL
        };
        Ok(pause.min(self.survey_due - Instant::now()))
    }

    /// Arms the queues that have run out, or returns how long to put that off.
    fn arm(&mut self, shared: &Shared, watch: &mut Watch) -> Result<Option<Duration>> {
        let mut state = shared.state();
        if !state.queues.needs_arming() {
            return Ok(None);
        }
        // Each push to a full queue is a wake in vain, which must not make the others wait long.
        if state.queues.any_limited && state.queues.any_waiting() {
            self.wakes.last = self.wakes.last.and(Some(Cause::Waiting));
        }
        if let Some(pause) = self.wakes.pause(state.demand.fetched()) {
            return Ok(Some(pause));
        }
        let names = state.queues.arm();
        drop(state);

        // No notice comes of a change since the last sync, so one more has to look.
        let found = watch.arm(shared.store(), &names)?;
        if found.any_queued || found.any_waiting {
            self.wakes.last = Some(if found.any_queued {
                Cause::Queued
            } else {
                Cause::Waiting
            });
            shared.update(|state| {
                for name in &names {
                    state.queues.wake(name);
                }
            });
        }
        Ok(None)
    }

    fn listen(&mut self, shared: &Shared, watch: &mut Watch, patience: Duration) -> Result<()> {
        let notice = watch.wait(shared.store(), patience)?;
        for (cause, names) in [
            (Cause::Waiting, &notice.waiting),
            (Cause::Queued, &notice.queued),
        ] {
            for name in names {
                self.wakes.last = Some(cause);
                shared.update(|state| state.queues.noticed(name));
            }
        }
        if notice.flushed {
            self.poll_due = Instant::now();
        }
        if notice.others || notice.flushed {
            self.survey_due = self.survey_due.min(self.surveyed + SURVEY_GAP);
        }
        Ok(())
    }

    fn survey(&mut self, shared: &Shared, watch: &mut Watch) -> Result<()> {
        let survey = watch.survey(shared.store(), shared.identity(), shared.has_patterns())?;
        self.surveyed = Instant::now();
        self.survey_due = self.poll_due;

        let given = [&shared.settings.queues, shared.state().queues.named()].concat();
        let mut served = queues::resolve(&given, &survey.all_queues);
        let is_too_many = served.len() > queues::MAX_QUEUES;
        served.truncate(queues::MAX_QUEUES);
        served.retain(|queue| {
            !survey.all_paused && !survey.paused.iter().any(|name| **name == *queue.name)
        });
        let has_changed = shared.update(|state| state.queues.serve(served));
        if has_changed && is_too_many {
            shared.log.error(format_args!(
                "over 1,000 queues match; the worker serves only the first 1,000"
            ));
        }
        shared.wakeups.scheduler.wake();
        #[cfg(feature = "cron")]
        shared.found_added_schedules(survey.has_added_schedules);
        for order in survey.signals {
            obey(shared, &order);
        }
        Ok(())
    }
}

impl Wakes {
    fn new() -> Self {
        Self {
            last: None,
            fetched: 0,
            queued_in_vain: Backoff::new(Duration::from_millis(2), Duration::from_millis(500)),
            waiting_in_vain: Backoff::new(Duration::from_millis(1), Duration::from_millis(16)),
        }
    }

    /// How long to wait before arming again, if the worker was woken and has had no job.
    fn pause(&mut self, fetched: u64) -> Option<Duration> {
        let cause = self.last.take();
        if fetched != self.fetched {
            self.fetched = fetched;
            self.queued_in_vain.reset();
            self.waiting_in_vain.reset();
            return None;
        }
        Some(match cause? {
            Cause::Queued => self.queued_in_vain.next_pause(),
            Cause::Waiting => self.waiting_in_vain.next_pause(),
        })
    }
}

fn obey(shared: &Shared, order: &str) {
    match order.split_once(' ').unwrap_or((order, "")) {
        ("TSTP", _) => shared.set_mode(Mode::Quiet),
        ("TERM", _) => shared.stop(Some(shared.settings.shutdown_timeout)),
        ("TTIN", _) => shared.log_threads(),
        ("CANCEL", jid) => shared.update(|state| state.cancel(jid, Instant::now())),
        _ => shared
            .log
            .warn(format_args!("ignored the unknown order {order}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_wakes_that_bring_no_job_slow_the_arming() {
        let mut wakes = Wakes::new();
        let mut pause = |was_woken: bool, fetched| {
            wakes.last = was_woken.then_some(Cause::Queued);
            wakes.pause(fetched)
        };
        assert!((0..10).filter_map(|_| pause(true, 0)).last() >= Some(Duration::from_millis(250)));
        assert_eq!(pause(true, 1), None);
        // Each job arrives only after the verdict on its wake.
        for fetched in 1..10 {
            assert!(pause(true, fetched).is_some_and(|pause| pause <= Duration::from_millis(2)));
            assert_eq!(pause(false, fetched + 1), None);
        }
    }
}
