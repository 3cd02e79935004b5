//! Runners: long-lived processes that each serve many classes, and many jobs at once.
//!
//! A runner's processes (`pool`, `member`) offer the worker seats. A processor whose job has one
//! sends the job and waits for the answer (`job`, `exchange`).
//! Each process has a thread that starts it, passes its answers on and watches
//! it (`monitor`, `pulse`), and another for what its input has no room for (`input`).

mod exchange;
mod inbox;
mod input;
mod job;
mod launcher;
mod member;
mod monitor;
mod notice;
mod pool;
mod pulse;
mod reply;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub(crate) use launcher::{Channels, Handle, Launched, Launcher};
pub(crate) use reply::Reply;

use super::Lifetime;
use super::notice as notices;
use crate::error::Result;
use crate::handler::{Context, Executor, SeatNeed};
use crate::job::{Failure, JobResult, Payload};
use crate::json::{self, Value};
use crate::store::Screened;
use crate::sys::host;
use crate::worker::{BackgroundTask, Mode, Shared};
use exchange::Event;
use pool::Pool;

/// How often a runner's missing processes are started and its news is logged.
const UPKEEP_INTERVAL: Duration = Duration::from_millis(250);
const SCREEN_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct RunnerSettings {
    pub name: &'static str,
    pub protocol: Protocol,
    pub processes: usize,
    /// How many jobs each process is given at once. An adapter says that itself.
    pub threads: usize,
    pub lifetime: Lifetime,
    /// How long a new process has to begin reading its input.
    pub start_timeout: Duration,
    /// How long a process may go without reading its input or answering.
    pub hang_timeout: Option<Duration>,
    /// How long a job has to stop once a shutdown's time is up.
    pub shutdown_grace: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    /// As the manual describes it.
    Public,
    /// For stdq's own adapters. A job's line has only what they need, and they exchange
    /// news of the whole process with the worker.
    #[cfg_attr(not(feature = "ruby"), allow(dead_code))]
    Adapter {
        logs_jobs: bool,
        screens_due_jobs: bool,
    },
}

impl Protocol {
    fn logs_jobs(self) -> bool {
        matches!(
            self,
            Self::Adapter {
                logs_jobs: true,
                ..
            }
        )
    }
}

/// None of its processes is started before the worker is.
pub(crate) struct Runner {
    pool: Arc<Pool>,
    leads_the_fetch: AtomicBool,
}

impl Runner {
    pub(crate) fn new(settings: RunnerSettings, launcher: Box<dyn Launcher>) -> Arc<Self> {
        Arc::new(Self {
            pool: Arc::new(Pool::new(settings, launcher)),
            leads_the_fetch: AtomicBool::new(false),
        })
    }

    pub(crate) fn describe(&self) -> Value {
        let settings = &self.pool.settings;
        crate::json!({
            "name": settings.name,
            "processes": settings.processes,
            "threads": settings.threads,
        })
    }

    /// How many jobs it can run at once.
    pub(crate) fn capacity(&self) -> usize {
        self.pool.settings.processes * self.pool.settings.threads
    }

    /// Has the worker fetch only for its free seats, unless it needs a job to start a process.
    pub(crate) fn lead_the_fetch(&self) {
        self.leads_the_fetch
            .store(!self.starts_on_demand(), Relaxed);
    }

    pub(crate) fn upkeep(self: &Arc<Self>) -> Box<dyn BackgroundTask> {
        Box::new(Upkeep {
            runner: self.clone(),
            is_paused: false,
            has_made_way: false,
        })
    }

    /// Has an adapter answer a question. It waits for `patience` for a process, and again for the answer.
    pub(crate) fn ask(&self, topic: &str, about: &Value, patience: Duration) -> Option<String> {
        let exchange = self.pool.begin_question(patience)?;
        let question = crate::json!({"id": exchange.id, "ask": topic, "about": about});
        exchange.send(&format!("{question}\n"));
        match exchange.inbox.receive(patience)? {
            Event::Answer(answer) => Some(answer),
            Event::Lost(_) => None,
        }
    }

    /// Has the worker log it, once there is a worker.
    #[cfg(feature = "ruby")]
    pub(crate) fn warn(&self, text: &str) {
        self.pool.add_news(text.into());
    }

    fn starts_on_demand(&self) -> bool {
        self.pool.settings.lifetime.idle_timeout.is_some()
    }

    fn is_adapter(&self) -> bool {
        self.pool.settings.protocol != Protocol::Public
    }

    fn tell_the_adapter(&self, news: &str) {
        if self.is_adapter() {
            self.pool.tell_all(&format!("{{\"{news}\":true}}\n"));
        }
    }
}

impl Executor for Runner {
    fn open(&self) -> Result<()> {
        self.pool.open()
    }

    fn expect(&self, job: &Payload) -> Option<SeatNeed> {
        if self.starts_on_demand() {
            self.pool.start_missing_processes();
        }
        Some(SeatNeed {
            runner: self.pool.id,
            is_alone: job.may_crash_its_runner(),
            is_logged: self.pool.settings.protocol.logs_jobs(),
        })
    }

    fn run(&self, cx: &Context) -> JobResult {
        job::run(&self.pool, cx)
    }

    fn mourn(&self, cx: &Context, failure: &Failure) {
        if self.is_adapter() {
            let death = crate::json!({
                "payload": cx.payload.text(),
                "queue": cx.queue(),
                "error_class": failure.class(),
                "error_message": failure.message(),
            });
            self.ask("death", &death, self.pool.settings.start_timeout);
        }
    }

    fn screen(&self, due: &[&[u8]]) -> Option<Screened> {
        let Protocol::Adapter {
            screens_due_jobs: true,
            ..
        } = self.pool.settings.protocol
        else {
            return None;
        };
        // What is no text goes to the dead set, with no need of a screen.
        let texts = due
            .iter()
            .map(|bytes| str::from_utf8(bytes).unwrap_or_default());
        let answer = self.ask("due", &crate::json!(Vec::from_iter(texts)), SCREEN_PATIENCE);
        let new = answer.and_then(|answer| json::parse(&answer).ok());
        Some(new.map_or(Screened::Later, Screened::Into))
    }

    fn log_threads(&self) {
        self.tell_the_adapter("dump");
    }

    fn resident_kib(&self) -> u64 {
        let shown = self.pool.pids().into_iter().filter(|_| self.is_adapter());
        shown.filter_map(host::resident_kib).sum()
    }

    fn quiet(&self) {
        self.pool.quiet();
    }

    fn close(&self) {
        self.pool.close();
    }
}

struct Upkeep {
    runner: Arc<Runner>,
    /// What the runner and a swarm were last told.
    is_paused: bool,
    has_made_way: bool,
}

impl BackgroundTask for Upkeep {
    fn join(&mut self, shared: &Arc<Shared>) {
        if self.runner.leads_the_fetch.load(Relaxed) {
            shared.fetch_for(self.runner.pool.id);
        }
        self.runner.pool.join(shared);
    }

    fn turn(&mut self, shared: &Shared) -> Result<Duration> {
        let Runner { pool, .. } = &*self.runner;
        for news in pool.take_news() {
            shared.log.warn(format_args!("{news}"));
        }
        if let Some(error) = pool.take_fatal_error() {
            shared.give_up(error);
        }
        let mode = shared.status().mode;
        if mode < Mode::Quiet && !self.runner.starts_on_demand() {
            pool.start_missing_processes();
        }
        if mode < Mode::Quiet && self.is_paused != (mode == Mode::Paused) {
            self.is_paused = !self.is_paused;
            let news = if self.is_paused { "pause" } else { "resume" };
            self.runner.tell_the_adapter(news);
        }
        if !self.has_made_way && self.runner.is_adapter() && pool.has_made_way() {
            self.has_made_way = true;
            notices::send(notices::MADE_WAY);
        }
        Ok(UPKEEP_INTERVAL)
    }
}
