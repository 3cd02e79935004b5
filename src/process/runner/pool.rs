//! A runner's processes: starting them, replacing them, and offering their seats to the worker.

use std::mem;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::exchange::{Event, Exchange};
use super::input::Input;
use super::member::{Member, Stage};
use super::{Launcher, RunnerSettings, monitor};
use crate::error::{Error, Result};
use crate::random::Backoff;
use crate::util::threads::{lock, spawn};
use crate::worker::Shared;

/// Once this many starts in a row have failed and no process is left, the worker stops.
const MAX_FAILED_STARTS: u32 = 3;
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Pool {
    pub id: u32,
    pub settings: RunnerSettings,
    pub launcher: Box<dyn Launcher>,
    /// It is locked before the worker's state, and never after it.
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    worker: Weak<Shared>,
    members: Vec<Member>,
    last_exchange: u64,
    /// No more jobs will come, so no process is started.
    is_quiet: bool,
    backoff: Backoff,
    next_start: Instant,
    failed_starts: u32,
    start_error: Option<Error>,
    /// A replacement could not start beside the process that it replaces.
    must_start_after: bool,
    /// Lines for the worker's log.
    news: Vec<String>,
}

#[derive(Clone)]
pub(super) enum Loss {
    /// Because of one known job, so the others are not to blame.
    Killed,
    /// It had stopped reading when it was killed, so even a job that timed out may be innocent.
    Hung { had_one_job: bool },
    /// Any of its jobs may be to blame.
    Crashed {
        how: String,
        status: Option<ExitStatus>,
    },
}

impl Loss {
    pub(super) fn how(&self) -> &str {
        match self {
            Self::Killed => "was killed, since a job did not stop",
            Self::Hung { .. } => "was killed, since it hung",
            Self::Crashed { how, .. } => how,
        }
    }
}

/// How a process left the pool.
pub(super) enum Departure {
    Dismissed,
    Lost(Loss),
    /// The host lacked descriptors, processes, threads or memory.
    NoRoom(String),
    FailedToStart(String),
}

impl Pool {
    pub(super) fn new(settings: RunnerSettings, launcher: Box<dyn Launcher>) -> Self {
        let state = State {
            worker: Weak::new(),
            members: Vec::new(),
            last_exchange: 0,
            is_quiet: false,
            backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(5)),
            next_start: Instant::now(),
            failed_starts: 0,
            start_error: None,
            must_start_after: false,
            news: Vec::new(),
        };
        Self {
            id: new_id(),
            settings,
            launcher,
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    /// Starts every process and waits for it. The first starts alone, so that a mistake is reported once.
    pub(super) fn open(self: &Arc<Self>) -> Result<()> {
        let mut state = lock(&self.state);
        for count in [1, self.settings.processes] {
            self.start_up_to(count, &mut state);
            while state.members.iter().any(|it| it.stage == Stage::Starting) {
                state = self.wait(state);
            }
            if let Some(error) = state.start_error.take() {
                return Err(error);
            }
        }
        Ok(())
    }

    pub(super) fn join(&self, worker: &Arc<Shared>) {
        let state = &mut *lock(&self.state);
        state.worker = Arc::downgrade(worker);
        for member in &mut state.members {
            self.offer_seats(member, &state.worker);
        }
    }

    pub(super) fn worker(&self) -> Option<Arc<Shared>> {
        lock(&self.state).worker.upgrade()
    }

    pub(super) fn start_missing_processes(self: &Arc<Self>) {
        self.start_up_to(self.settings.processes, &mut lock(&self.state));
    }

    pub(super) fn quiet(&self) {
        let mut state = lock(&self.state);
        state.is_quiet = true;
        state.members.iter_mut().for_each(Member::quiet);
    }

    /// Whether it is quiet, and no process is in the way of another worker's.
    pub(super) fn has_made_way(&self) -> bool {
        let state = lock(&self.state);
        state.is_quiet && state.members.iter().all(|member| member.has_made_way)
    }

    /// Ends every process's input, and waits until all have gone.
    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        state.is_quiet = true;
        for member in &mut state.members {
            member.stage = Stage::Retiring;
            member.input = None;
        }
        while !state.members.is_empty() {
            state = self.wait(state);
        }
    }

    pub(super) fn tell_all(&self, line: &str) {
        for member in &lock(&self.state).members {
            member.send(line);
        }
    }

    pub(super) fn pids(&self) -> Vec<u32> {
        let state = lock(&self.state);
        state.members.iter().filter_map(|it| it.pid).collect()
    }

    pub(super) fn take_news(&self) -> Vec<String> {
        mem::take(&mut lock(&self.state).news)
    }

    /// Why the worker cannot go on, if it cannot.
    pub(super) fn take_fatal_error(&self) -> Option<Error> {
        let mut state = lock(&self.state);
        let is_serving = state.members.iter().any(|it| it.stage == Stage::Serving);
        if is_serving || state.failed_starts < MAX_FAILED_STARTS {
            return None;
        }
        state.is_quiet = true;
        state.start_error.take()
    }

    /// For a job that has a seat in this process. `None` if that has gone or retired since.
    pub(super) fn begin_job(&self, process: u32) -> Option<Exchange<'_>> {
        let state = &mut *lock(&self.state);
        let is_it = |member: &&mut Member| member.id == process && member.stage == Stage::Serving;
        let member = state.members.iter_mut().find(is_it)?;
        state.last_exchange += 1;
        member.jobs_taken = member.jobs_taken.saturating_add(1);
        let exchange = Exchange::new(self, member, state.last_exchange);
        let max_jobs = self.settings.lifetime.max_jobs;
        if max_jobs.is_some_and(|most| member.jobs_taken >= most) {
            member.retire();
            self.offer_seats(member, &state.worker);
        }
        Some(exchange)
    }

    /// For a question that any process can answer. It waits this long for one that is starting.
    pub(super) fn begin_question(&self, patience: Duration) -> Option<Exchange<'_>> {
        let began = Instant::now();
        let mut state = lock(&self.state);
        loop {
            state.last_exchange += 1;
            let id = state.last_exchange;
            let is_open = |it: &&mut Member| it.stage != Stage::Starting && it.input.is_some();
            let open = state.members.iter_mut().filter(is_open);
            if let Some(member) = open.min_by_key(|it| it.stage != Stage::Serving) {
                return Some(Exchange::new(self, member, id));
            }
            let has_no_worker = state.worker.strong_count() == 0;
            if state.is_quiet || has_no_worker || began.elapsed() >= patience {
                return None;
            }
            state = self.wait(state);
        }
    }

    /// Reads or changes a process, if it is still there. The worker hears of a change to its seats.
    pub(super) fn with_member<T>(&self, id: u32, act: impl FnOnce(&mut Member) -> T) -> Option<T> {
        let state = &mut *lock(&self.state);
        let member = state.members.iter_mut().find(|member| member.id == id)?;
        let result = act(member);
        if member.stage == Stage::Retiring && member.exchanges.is_empty() {
            member.input = None;
        }
        self.offer_seats(member, &state.worker);
        Some(result)
    }

    fn offer_seats(&self, member: &mut Member, worker: &Weak<Shared>) {
        if let Some(worker) = worker.upgrade()
            && let Some(rows) = member.new_offer(self.settings.lifetime.max_jobs)
        {
            worker.offer_seats(self.id, member.id, rows);
        }
    }

    pub(super) fn note_ready(&self, id: u32, pid: Option<u32>) {
        self.with_member(id, |member| {
            member.pid = pid;
            member.last_active = Instant::now();
            if member.stage == Stage::Starting {
                member.stage = Stage::Serving;
            }
        });
        lock(&self.state).failed_starts = 0;
        self.changed.notify_all();
    }

    pub(super) fn note(&self, news: &str) {
        let name = self.settings.name;
        self.add_news(format!("runner {name} {news}"));
    }

    pub(super) fn add_news(&self, news: String) {
        lock(&self.state).news.push(news);
    }

    pub(super) fn remove(&self, id: u32, departure: Departure) {
        let mut state = lock(&self.state);
        let index = state.members.iter().position(|member| member.id == id);
        let Some(mut member) = index.map(|index| state.members.remove(index)) else {
            return;
        };
        member.stage = Stage::Retiring;
        self.offer_seats(&mut member, &state.worker);
        self.account_for(!member.exchanges.is_empty(), &departure, &mut state);
        // A send can wait for a job's thread, which may want the lock.
        drop(state);
        self.changed.notify_all();
        if let Departure::Lost(loss) = departure {
            for (_, inbox) in member.exchanges {
                inbox.send(Event::Lost(loss.clone()));
            }
        }
    }

    fn account_for(&self, had_jobs: bool, departure: &Departure, state: &mut State) {
        let how = match departure {
            Departure::Dismissed => return,
            Departure::Lost(loss) => loss.how(),
            Departure::NoRoom(how) | Departure::FailedToStart(how) => how,
        };
        let mut news = format!("runner {} {how}", self.settings.name);
        let has_failed_to_start = matches!(departure, Departure::FailedToStart(_));
        if has_failed_to_start && state.members.iter().any(|it| it.stage == Stage::Retiring) {
            state.must_start_after = true;
            news += "; it starts again once the process that it replaces has gone";
        } else if !matches!(departure, Departure::Lost(_)) {
            state.start_error = Some(Error::other(&*news));
            state.failed_starts += u32::from(has_failed_to_start);
        }
        state.news.push(news);
        // A job that kills its runner is counted, so only a runner that dies by itself can loop.
        if had_jobs {
            state.backoff.reset();
        }
        state.next_start = Instant::now() + state.backoff.next_pause();
    }

    fn start_up_to(self: &Arc<Self>, count: usize, state: &mut State) {
        let is_in_the_way = |it: &&Member| !it.has_made_way || state.must_start_after;
        for _ in state.members.iter().filter(is_in_the_way).count()..count {
            if state.is_quiet || Instant::now() < state.next_start {
                return;
            }
            self.start(state);
        }
    }

    fn start(self: &Arc<Self>, state: &mut State) {
        let id = new_id();
        let pool = self.clone();
        let (input, backlog) = Input::new();
        match spawn("runner", Box::new(move || monitor::run(&pool, id, backlog))) {
            Ok(_) => state.members.push(Member::new(id, input, &self.settings)),
            Err(error) => self.account_for(false, &Departure::NoRoom(error.to_string()), state),
        }
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let waited = self.changed.wait_timeout(state, CHECK_INTERVAL);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// No two of a worker's runners or processes have the same.
fn new_id() -> u32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    LAST.fetch_add(1, Relaxed)
}
