//! A command that lives on, and takes one job after another.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::answer::BAD_ANSWER;
use super::pipes::Stream;
use super::program::Process;
use super::transcript::{End, Transcript, Until};
use super::{Program, blame};
use crate::error::{Error, Result};
use crate::handler::{Context, Executor};
use crate::job::{Draft, Failure, JobResult};
use crate::json::Raw;
use crate::sys::family::family_bytes;
use crate::util::threads::lock;
use crate::worker::{BackgroundTask, Shared};

/// How long a process gets to exit once its input has ended.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// When a long-lived process is let go.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lifetime {
    pub max_jobs: Option<u32>,
    /// In bytes, with its descendants.
    pub max_memory: Option<u64>,
    pub idle_timeout: Option<Duration>,
}

pub(crate) struct Persistent {
    program: Program,
    lifetime: Lifetime,
    /// The last to work is the next.
    idle: Mutex<Vec<Instance>>,
}

struct Instance {
    process: Process,
    jobs_run: u32,
    idle_since: Instant,
}

impl Persistent {
    pub(crate) fn new(program: Program, lifetime: Lifetime) -> Result<Self> {
        if program.has_placeholders() {
            return Err(Error::invalid(
                "a persistent command reads its arguments from its input; remove {N}",
            ));
        }
        Ok(Self {
            program,
            lifetime,
            idle: Mutex::default(),
        })
    }

    /// Passes over a process that has died, or has answered when nothing was asked.
    fn take(&self, cx: &Context) -> Result<Instance, Failure> {
        loop {
            let Some(mut instance) = lock(&self.idle).pop() else {
                let variables = [("STDQ_CLASS", cx.class())];
                return Ok(Instance {
                    process: self.program.start(Raw::NULL, &variables)?,
                    jobs_run: 0,
                    idle_since: Instant::now(),
                });
            };
            let mut is_in_step = true;
            let pipes = &mut instance.process.pipes;
            pipes.drain(&mut |stream, line| match stream {
                Stream::Answers => is_in_step = false,
                _ => cx.log(line),
            });
            if is_in_step && instance.process.end().is_none() {
                return Ok(instance);
            }
        }
    }

    fn is_worn_out(&self, cx: &Context, instance: &Instance) -> bool {
        let limits = [self.lifetime.max_memory, cx.options.memory_limit];
        let memory = limits.into_iter().flatten().min();
        let jobs = self.lifetime.max_jobs;
        jobs.is_some_and(|most| instance.jobs_run >= most)
            || memory.is_some_and(|most| family_bytes(instance.process.pid()) > most)
    }

    fn dismiss_those_idle_for(&self, span: Duration) {
        let is_due = |instance: &mut Instance| instance.idle_since.elapsed() >= span;
        let mut due: Vec<_> = lock(&self.idle).extract_if(.., is_due).collect();
        for instance in &mut due {
            instance.process.pipes.end_input();
        }
        let deadline = Instant::now() + EXIT_TIMEOUT;
        for instance in due {
            instance.process.dismiss(deadline, &mut |_, _| {});
        }
    }
}

impl Executor for Persistent {
    fn run(&self, cx: &Context) -> JobResult {
        let mut instance = self.take(cx)?;
        let process = &mut instance.process;
        process.pipes.send(&describe(cx).finish());
        let mut transcript = Transcript::new(cx);
        let end = transcript.record(process, Until::AnswerOrExit);
        let answer = match (end, transcript.answer.take()) {
            (End::MustBeKilled(failure), _) => Err(unanswered(process, failure))?,
            (End::Exited(status), None) => {
                let failure = transcript.failure(status, " before it answered");
                Err(blame::bad_end(cx, status, unanswered(process, failure)))?
            }
            (_, answer) => answer.unwrap_or(Ok(())),
        };

        instance.jobs_run = instance.jobs_run.saturating_add(1);
        instance.idle_since = Instant::now();
        let is_bad = answer.as_ref().is_err_and(|it| it.class() == BAD_ANSWER);
        if transcript.answers > 1 || is_bad || self.is_worn_out(cx, &instance) {
            let deadline = Instant::now() + EXIT_TIMEOUT;
            let process = instance.process;
            process.dismiss(deadline, &mut |_, line| cx.log(line));
        } else {
            lock(&self.idle).push(instance);
        }
        answer
    }

    fn close(&self) {
        self.dismiss_those_idle_for(Duration::ZERO);
    }
}

impl BackgroundTask for Arc<Persistent> {
    fn turn(&mut self, _: &Shared) -> Result<Duration> {
        let timeout = self.lifetime.idle_timeout.unwrap_or(Duration::MAX);
        self.dismiss_those_idle_for(timeout);
        Ok((timeout / 4).clamp(Duration::from_millis(50), Duration::from_secs(5)))
    }
}

fn unanswered(process: &Process, failure: Failure) -> Failure {
    if process.has_unread_input() {
        failure.before_the_job_ran()
    } else {
        failure
    }
}

/// The line that stands for a job on a process's input.
pub(super) fn describe<'a>(cx: &'a Context) -> Draft<'a> {
    let mut job = Draft::of(Raw::NULL);
    job.set("class", &cx.class())
        .set("jid", &cx.jid())
        .set("queue", &cx.queue())
        .set("attempt", &cx.attempt())
        .set("batch", &cx.batch().as_deref())
        .set_text("cursor", cx.cursor_text().map_or("null".into(), Into::into))
        .set_text("args", cx.args_text());
    if cx.snoozes() > 0 {
        job.set("snoozes", &cx.snoozes());
    }
    job
}
