//! Renews the lease and shows the worker to dashboards: every second while there is news, and
//! otherwise three times a lease.

use std::mem;
use std::time::{Duration, Instant};

use super::state::Running;
use super::{BackgroundTask, Mode, Shared};
use crate::capabilities::Start;
use crate::clock::Seconds;
use crate::error::{Error, ErrorKind, Result};
use crate::handler::Reason;
use crate::job::field;
use crate::log::{LogLevel, Subject};
use crate::store::{Beat, Busy, Tally};
use crate::util::threads::lock;

const WITH_NEWS: Duration = Duration::from_secs(1);
/// Sidekiq forgets a process after 60 s.
const AT_LEAST_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Heartbeat {
    due: Instant,
    /// What the last beat showed.
    shown_mode: Mode,
    showed_jobs: bool,
    round_trip: Duration,
    /// Counts that Redis certainly did not get.
    unsent: Vec<(String, Tally)>,
    has_met_redis: bool,
    /// Until then an error stops the worker from starting.
    pub is_launched: bool,
}

impl BackgroundTask for Heartbeat {
    fn turn(&mut self, shared: &Shared) -> Result<Duration> {
        let mut state = shared.state();
        let processors = state.jobs.by_processor().to_vec();
        let mode = state.mode();
        self.unsent.extend(state.tallies.take());
        drop(state);

        for running in processors.iter().flatten() {
            warn_if_overdue(shared, running);
        }
        for complaint in shared.client.store().take_complaints() {
            shared.outage_log.report(&shared.log, &complaint);
        }
        let is_busy = processors.iter().any(Option::is_some);
        let has_news =
            is_busy || self.showed_jobs || self.shown_mode != mode || !self.unsent.is_empty();
        if has_news || shared.outage_log.is_outage() || Instant::now() >= self.due {
            self.beat(shared, &processors, mode)?;
        }
        if !self.has_met_redis {
            meet_redis(shared)?;
            let refusal = eviction_risk(shared)?;
            self.has_met_redis = true;
            match refusal {
                // Redis was down when the worker started.
                Some(error) if self.is_launched => shared.give_up(error),
                Some(error) => {
                    shared.store().retire(&shared.holder, &[])?;
                    return Err(error);
                }
                None => {}
            }
        }
        Ok(WITH_NEWS.min(self.due - Instant::now()))
    }
}

impl Heartbeat {
    pub(super) fn new() -> Self {
        Self {
            due: Instant::now(),
            shown_mode: Mode::Working,
            showed_jobs: false,
            round_trip: Duration::ZERO,
            unsent: Vec::new(),
            has_met_redis: false,
            is_launched: false,
        }
    }

    fn beat(&mut self, shared: &Shared, processors: &[Option<Running>], mode: Mode) -> Result<()> {
        let store = shared.store();
        let sent = Instant::now();
        let mut busy = Vec::new();
        for (thread, running) in processors.iter().enumerate() {
            busy.extend(running.as_ref().map(|Running { job, since }| Busy {
                thread,
                queue: &job.id.queue,
                payload: &job.payload,
                since: store.clock.now().before(sent - *since),
                hides_args: shared.options(job).hides_args || job.payload.has(field::HIDDEN),
            }));
        }
        let running = processors.iter().flatten().map(|running| &running.job);
        let followed = running.filter(|job| job.start != Start::Unrecorded);
        let started = Vec::from_iter(followed.map(|job| job.started()));
        let tallies = mem::take(&mut self.unsent);
        let beat = Beat {
            profile: &shared.profile,
            busy: &busy,
            started: &started,
            quiet: mode >= Mode::Quiet,
            stopping: mode == Mode::Stopping,
            round_trip: self.round_trip,
            app_kib: shared
                .registry
                .executors()
                .map(|it| it.resident_kib())
                .sum(),
            tallies: &tallies,
        };
        let pulse = store.beat(&shared.holder, &beat);
        if pulse
            .as_ref()
            .is_err_and(|error| error.kind() != ErrorKind::Unconfirmed)
        {
            self.unsent = tallies;
        }
        *lock(&shared.pulse) = Some(pulse?);
        shared.wakeups.recovery.wake();
        shared.outage_log.note(&shared.log, None);

        self.round_trip = sent.elapsed();
        self.shown_mode = mode;
        self.showed_jobs = !busy.is_empty();
        self.due = sent + (shared.settings.lease / 3).min(AT_LEAST_EVERY);
        Ok(())
    }
}

fn meet_redis(shared: &Shared) -> Result<()> {
    shared.store().claim_layout()?;
    let mut hidden = Vec::new();
    for handler in &shared.registry.handlers {
        let options = &handler.options;
        hidden.push((handler.class.to_owned(), options.hides_args));
        if options.hides_args {
            let names = options.limits.iter().map(|limit| limit.keyed_name());
            let names = names.chain(options.order.map(|order| order.keyed_name()));
            hidden.extend(names.flatten().map(|name| ([name, ":"].concat(), true)));
        }
    }
    shared.store().publish_hidden(&hidden)?;
    Ok(())
}

/// The refusal of a Redis that may delete jobs, unless the user accepts that.
fn eviction_risk(shared: &Shared) -> Result<Option<Error>> {
    if shared.settings.allows_eviction {
        return Ok(None);
    }
    let policy = match shared.store().policy_that_deletes_jobs() {
        Err(error) if error.kind() == ErrorKind::Refused => {
            let problem = "cannot tell whether Redis may evict jobs";
            shared.log.warn(format_args!("{problem}: {error}"));
            None
        }
        policy => policy?,
    };
    Ok(policy.map(|policy| {
        let cure = "set it to noeviction, or accept that with --allow-eviction";
        let problem = format!("Redis's maxmemory-policy {policy} can delete jobs; {cure}");
        Error::refused(problem)
    }))
}

/// A thread cannot be killed, so all that can be done about an ignored timeout is to say so, once.
fn warn_if_overdue(shared: &Shared, Running { job, since }: &Running) {
    let Some(timeout) = shared.options(job).timeout else {
        return;
    };
    if since.elapsed() > timeout.saturating_add(WITH_NEWS) && !job.was_told(Reason::Timeout) {
        job.tell(Reason::Timeout);
        let subject = Subject {
            elapsed: Some(since.elapsed()),
            ..Subject::job(job.payload.class(), job.payload.jid())
        };
        let limit = Seconds(timeout);
        shared.log.line(
            LogLevel::Warn,
            Some(subject),
            format_args!("still running after its timeout of {limit} s"),
        );
    }
}
