//! What all of a worker's threads share.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::admission::Admitter;
use super::advice::Advice;
use super::held_job::HeldJob;
use super::outage_log::OutageLog;
use super::room::Room;
use super::shutdown::Ending;
use super::state::WorkerState;
use super::supervisor::{Report, Reports};
use super::task::Wakeups;
use super::{Mode, Settings, queues};
use crate::capabilities::limits::Shapes;
use crate::client::Client;
use crate::error::Error;
use crate::handler::{Event, Reason, Registry};
use crate::job::Options;
use crate::log::{Log, LogLevel, Subject};
use crate::store::{Holder, Profile, Pulse, Store};
use crate::util::threads::lock;

pub(super) type State<'a> = MutexGuard<'a, WorkerState>;

pub(crate) struct Shared {
    /// For jobs' own calls.
    pub client: Client,
    pub registry: Registry,
    pub settings: Settings,
    pub log: Log,
    /// For the worker's own calls, each of which takes one of its tokens.
    store: Store,
    pub(super) holder: Holder,
    pub(super) profile: Profile,
    pub(super) shapes: Shapes,
    pub(super) outage_log: OutageLog,
    pub(super) advice: Advice,
    pub(super) admitter: Admitter,
    pub(super) room: Room,
    state: Mutex<WorkerState>,
    /// Each idle processor waits on its own, with the state.
    pub(super) work: Vec<Condvar>,
    /// From the heartbeat to recovery.
    pub(super) pulse: Mutex<Option<Pulse>>,
    pub(super) wakeups: Wakeups,
    pub(super) reports: Reports,
    pub(super) ending: Mutex<Ending>,
    pub(super) ended: Condvar,
}

/// A worker at a glance.
pub(crate) struct Status {
    #[cfg_attr(not(any(feature = "cron", feature = "process")), allow(dead_code))]
    pub mode: Mode,
    #[cfg_attr(not(all(feature = "process", feature = "cli-work")), allow(dead_code))]
    pub busy: usize,
    /// Redis is answering, and the worker knows what it holds.
    pub can_fetch: bool,
}

impl Shared {
    pub(super) fn new(
        client: Client,
        registry: Registry,
        settings: Settings,
        log: Log,
        wakeups: Wakeups,
    ) -> Self {
        let store = client.store().with_own_tokens(settings.tokens);
        let profile = Profile {
            queues: settings.queues.clone(),
            concurrency: settings.concurrency,
            tag: settings.tag.clone(),
            runners: settings.runners.clone(),
            app_info: settings.app_info.clone(),
            started_at: store.clock.now(),
        };
        let identity = settings.identity.clone();
        let identity = identity.unwrap_or_else(|| profile.new_identity(&store.keys));
        let mut classes = registry.handlers.iter().map(|it| (it.class, &it.options));
        let mut state = WorkerState::new(&settings);
        state.queues.any_limited = !settings.queue_limits.is_empty();
        Self {
            holder: Holder::new(&store.keys, identity, settings.lease, settings.dead_limits),
            shapes: Shapes::new(&mut classes, &settings.queue_limits, &settings.queues),
            outage_log: OutageLog::default(),
            advice: Advice::default(),
            admitter: Admitter::new(&registry),
            room: Room::default(),
            state: Mutex::new(state),
            work: Vec::from_iter((0..settings.concurrency).map(|_| Condvar::new())),
            pulse: Mutex::default(),
            reports: Reports::default(),
            ending: Mutex::default(),
            ended: Condvar::new(),
            client,
            registry,
            settings,
            log,
            store,
            profile,
            wakeups,
        }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn identity(&self) -> &str {
        &self.holder.identity
    }

    pub(crate) fn status(&self) -> Status {
        let state = self.state();
        Status {
            mode: state.mode(),
            busy: state.jobs.busy(),
            can_fetch: !state.link.needs_reconcile() && !self.outage_log.is_outage(),
        }
    }

    pub(super) fn state(&self) -> State<'_> {
        lock(&self.state)
    }

    /// A job that has no handler has the defaults.
    pub(super) fn options(&self, job: &HeldJob) -> &Options {
        job.handler.map_or(&Options::DEFAULT, |index| {
            &self.registry.handlers[index].options
        })
    }

    pub(super) fn has_patterns(&self) -> bool {
        self.settings
            .queues
            .iter()
            .any(|queue| queues::is_pattern(&queue.name))
    }

    pub(super) fn report(&self, report: Report) {
        self.reports.add(report);
    }

    pub(super) fn should_sync(&self, state: &WorkerState) -> bool {
        state.needs_sync() && self.can_sync(state)
    }

    /// Wakes one more processor if there is work for it, which wakes the next in its turn, and the
    /// supervisor if it would sleep past a timer.
    pub(super) fn call_for_help(&self, state: &mut WorkerState, now: Instant) {
        let has_job = state.jobs.can_start() && !state.demand.jobs_are_tiny();
        if let Some(index) = state.sleepers.processor_to_wake()
            && (has_job || self.should_sync(state))
        {
            state.sleepers.waking_processor();
            self.work[index].notify_one();
        }
        self.set_timer(state, now);
    }

    pub(super) fn wake_all_processors(&self) {
        self.work.iter().for_each(Condvar::notify_one);
    }

    pub(super) fn set_timer(&self, state: &mut WorkerState, now: Instant) {
        if let Some(timer) = state.next_timer(now)
            && state.sleepers.supervisor_would_miss(timer)
        {
            state.sleepers.supervisor_sleeps(Some(now));
            self.report(Report::Look);
        }
    }

    /// Changes the state from a thread that is no processor, and wakes whoever has work after that.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut WorkerState) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        self.call_for_help(&mut state, Instant::now());
        result
    }

    /// Has the worker fetch only for this runner's free seats. It comes before the first offer.
    #[cfg(all(feature = "process", feature = "cli-work"))]
    pub(crate) fn fetch_for(&self, runner: u32) {
        self.state().jobs.fetch_for(runner);
    }

    /// Says what seats one of a runner's processes has now.
    #[cfg(all(feature = "process", feature = "cli-work"))]
    pub(crate) fn offer_seats(&self, runner: u32, process: u32, rows: Vec<super::Row>) {
        let has_new_queues = self.update(|state| {
            let named = rows.iter().flat_map(|row| &*row.section);
            let has_new_queues = state.queues.add_named(named, &self.settings.queues);
            state.jobs.offer_seats(runner, process, rows);
            has_new_queues
        });
        if has_new_queues {
            self.wakeups.hang_up_watcher();
        }
    }

    /// Acts on what the store has met with on the side. Call it after using the store.
    pub(super) fn read_store_news(&self) {
        for complaint in self.store.take_complaints() {
            self.outage_log.report(&self.log, &complaint);
        }
        // A new connection may reach a Redis that has restarted or failed over, and so has forgotten
        // acks. The watcher must not go on listening to the old one either.
        if self.store.take_reconnection() {
            self.wakeups.hang_up_watcher();
            self.update(|state| state.link.lose_track());
        }
    }

    pub(crate) fn set_mode(&self, mode: Mode) {
        // The lock is kept, so that the log tells of the change before its effects.
        let mut state = self.state();
        if !state.set_mode(mode) {
            return;
        }
        let news = match mode {
            Mode::Working => "resumed",
            Mode::Paused => "paused",
            Mode::Quiet => "quiet",
            Mode::Stopping => "stopping",
        };
        self.log.info(format_args!("{news}"));
        self.wake_all_processors();
        self.report(Report::Look);
        self.wakeups.wake_all();
    }

    /// Starts a shutdown. With a limit, running jobs are asked to leave; without, they finish.
    /// A repeat can only bring the deadline forward.
    pub(crate) fn stop(&self, limit: Option<Duration>) {
        self.set_mode(Mode::Stopping);
        if let Some(limit) = limit {
            self.tell_running(Reason::Shutdown);
            let deadline = Instant::now().checked_add(limit);
            let mut ending = lock(&self.ending);
            ending.deadline = ending.deadline.into_iter().chain(deadline).min();
            self.report(Report::Look);
        }
    }

    /// Starts a shutdown that ends in an error.
    pub(crate) fn give_up(&self, cause: Error) {
        self.log.error(format_args!("{cause}"));
        lock(&self.ending).cause.get_or_insert(cause);
        self.stop(Some(self.settings.shutdown_timeout));
    }

    pub(super) fn tell_running(&self, reason: Reason) {
        for job in self.state().jobs.running() {
            job.tell(reason);
        }
    }

    pub(super) fn announce(&self, event: Event) {
        for panic in self.registry.announce(event) {
            self.log.error(format_args!(
                "the {event:?} hook panicked: {}",
                panic.message()
            ));
        }
    }

    pub(super) fn log_threads(&self) {
        for executor in self.registry.executors() {
            executor.log_threads();
        }
        let processors = self.state().jobs.by_processor().to_vec();
        for (index, running) in processors.iter().enumerate() {
            let subject = running.as_ref().map(|running| Subject {
                elapsed: Some(running.since.elapsed()),
                ..Subject::job(running.job.payload.class(), running.job.payload.jid())
            });
            let doing = if subject.is_some() { "running" } else { "idle" };
            self.log.line(
                LogLevel::Warn,
                subject,
                format_args!("thread {index} is {doing}"),
            );
        }
    }
}
