//! What every trial shares: Redis, the load, and the pipe on which a ping job says that it ran.

use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Call;
use super::figures::per_second;
use super::load::{Load, MARK_EVERY, arguments};
use super::report::bar;
use super::serve::{NOTHING, PING, SLEEP};
use crate::cli::programs;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::job::Request;
use crate::log::printable;
use crate::store::bench::{Bench, QUEUE};
use crate::sys::io::{Interest, wait};
use crate::sys::signal::{Signal, Signals};
use crate::util::threads::spawn;

/// How many jobs are pushed between two looks at the progress. It is also the size of a batch.
const STEP: u64 = 10_000;
/// All that a pipe holds.
const PIPE_BYTES: usize = 64 * 1024;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub(super) struct Plan {
    pub jobs: u64,
    pub time: Duration,
    pub sleep: Option<Duration>,
    pub queues: Vec<String>,
    /// Those beside the plain one.
    pub loads: Vec<Load>,
}

pub(super) struct Rig {
    pub plan: Plan,
    /// They lead a worker to the benchmark's Redis.
    pub variables: Vec<(&'static str, &'static str)>,
    client: Client,
    pings: PipeReader,
    /// Workers open it through `/proc`, so it needs no file that could be left behind.
    ping_writer: PipeWriter,
}

impl Rig {
    pub(super) fn claim(call: &Call, plan: Plan) -> Result<Self> {
        let client = call.client()?;
        let mut variables = programs::variables(call)?;
        // The config file describes the user's real workers.
        variables.retain(|(name, _)| *name != "STDQ_CONFIG");
        if !Bench(client.store()).is_vacant()? {
            let place = &client.store().server.url;
            let cure = "start an empty one with `redis-server --port 7777 --save ''`, and name it with --redis";
            return Err(Error::refused(format!(
                "Redis at {place} holds other data; {cure}"
            )));
        }
        let cannot = |cause| Error::cannot("set up the benchmark", &cause);
        let (pings, ping_writer) = io::pipe().map_err(cannot)?;
        let signals = Signals::catch(&[Signal::INT, Signal::TERM, Signal::HUP]).map_err(cannot)?;
        spawn(
            "signals",
            Box::new(|| {
                for _ in signals {
                    INTERRUPTED.store(true, Ordering::Relaxed);
                }
            }),
        )?;
        Ok(Self {
            plan,
            variables,
            client,
            pings,
            ping_writer,
        })
    }

    pub(super) fn redis(&self) -> Bench<'_> {
        Bench(self.client.store())
    }

    /// Pushes the plain load and shelves it, with a ping to mark its end. Returns the jobs pushed
    /// a second.
    pub(super) fn fill_shelf(&self) -> Result<u64> {
        let started = Instant::now();
        let job = |number| match self.plan.sleep {
            Some(span) => Request::new(SLEEP, span.as_millis() as u64),
            None => Request::new(NOTHING, arguments("string", number, "box")),
        };
        self.in_steps(|numbers| {
            let jobs = numbers.map(|number| job(number).queue(QUEUE));
            self.client.push_all(jobs).map(drop)
        })?;
        let rate = per_second(self.plan.jobs, started.elapsed());
        self.ping(QUEUE)?;
        self.redis().shelve()?;
        Ok(rate)
    }

    /// Marks are counted from the end, so that the last job is one.
    pub(super) fn fill_with(&self, load: Load) -> Result<()> {
        let path = self.ping_path();
        let job = |number: u64| {
            let is_mark = (self.plan.jobs - 1 - number).is_multiple_of(MARK_EVERY);
            let text = if is_mark { &path } else { "string" };
            load.job(text, number).queue(QUEUE)
        };
        self.in_steps(|numbers| load.push(&self.client, numbers.map(job)))
    }

    fn in_steps(&self, push: impl Fn(Range<u64>) -> Result<()>) -> Result<()> {
        let all = self.plan.jobs;
        for done in (0..all).step_by(STEP as usize) {
            self.progress("filling", "the queue", done, all)?;
            push(done..all.min(done + STEP))?;
        }
        Ok(())
    }

    pub(super) fn ping(&self, queue: &str) -> Result<()> {
        let ping = Request::new(PING, self.ping_path()).queue(queue.to_owned());
        self.client.push(ping).map(drop)
    }

    fn ping_path(&self) -> String {
        let descriptor = self.ping_writer.as_raw_fd();
        format!("/proc/{}/fd/{descriptor}", std::process::id())
    }

    /// How many pings and marks have run since the last count, waiting this long at most for one.
    pub(super) fn count_pings(&self, timeout: Duration) -> u64 {
        if !wait(&mut [Interest::read(&self.pings)], timeout) {
            return 0;
        }
        (&self.pings).read(&mut [0; PIPE_BYTES]).unwrap_or(0) as u64
    }

    /// Shows how far it has come, if there is a terminal. It fails once the user has interrupted.
    pub(super) fn progress(&self, name: &str, stage: &str, done: u64, all: u64) -> Result<()> {
        show(&format!(
            "{:20} {} {stage}",
            bar(done, all, 20),
            printable(&name)
        ));
        if self.is_interrupted() {
            return Err(Error::other("interrupted"));
        }
        Ok(())
    }

    pub(super) fn is_interrupted(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }

    pub(super) fn leave(&self) -> Result<()> {
        show("");
        self.redis().clear_trial(&self.plan.queues)?;
        self.redis().clear_shelf()
    }
}

fn show(line: &str) {
    if io::stderr().is_terminal() {
        let _ = io::stderr().write_all(["\r", line, "\x1b[K"].concat().as_bytes());
    }
}
