//! The worker's side: starting the template, and following each fork.

use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use super::{message, template};
use crate::error::{Error, ErrorKind, Result};
use crate::handler::{Body, Context, Executor, Reason};
use crate::job::{Failure, JobResult};
use crate::json::{Raw, Value};
use crate::process::blame;
use crate::process::limits::Limits;
use crate::process::pipes::Pipes;
use crate::sys::handover;
use crate::sys::io::{Interest, wait};
use crate::sys::process::{self, Child};
use crate::util::threads::lock;
use crate::worker::{BackgroundTask, Mode, Shared, Worker};

/// How long the template gets to take a request, or to be gone.
const PATIENCE: Duration = Duration::from_secs(1);

const LOST: &str = "the process that jobs are forked from has died; start the worker again";

struct Template {
    requests: UnixStream,
    process: Mutex<Option<Child>>,
}

/// Starts the template, if any job needs one. The worker has its state, and no thread yet.
pub(crate) fn start_template(worker: &mut Worker) -> Result<()> {
    let registry = &mut worker.registry;
    for handler in &mut registry.handlers {
        let asked = registry.isolate_all
            || handler.options.isolate
            || handler.options.memory_limit.is_some();
        handler.options.isolate = asked && matches!(handler.body, Body::Function(_));
    }
    if !registry
        .handlers
        .iter()
        .any(|handler| handler.options.isolate)
    {
        return Ok(());
    }
    let (requests, theirs) =
        UnixStream::pair().map_err(|cause| Error::cannot("make a socket", &cause))?;
    let _ = requests.set_write_timeout(Some(PATIENCE));
    let forked = template::fork().map_err(|cause| match cause.kind() {
        io::ErrorKind::Deadlock => Error::invalid(format!("cannot isolate jobs: {cause}")),
        _ => Error::cannot("isolate jobs", &cause),
    });
    let Some(process) = forked? else {
        drop(requests);
        template::serve(worker, theirs)
    };
    let template = Arc::new(Template {
        requests,
        process: Mutex::new(Some(process)),
    });
    worker.tasks.push(("template", Box::new(template.clone())));
    worker.registry.isolator = Some(template);
    Ok(())
}

impl Template {
    /// The template never writes, so there is something to read only once it has died.
    fn is_gone(&self, timeout: Duration) -> bool {
        wait(&mut [Interest::read(&self.requests)], timeout)
    }

    fn request_fork(&self) -> io::Result<Pipes> {
        let (pipes, theirs) = Pipes::over_a_socket()?;
        handover::send(&self.requests, theirs).map(|()| pipes)
    }
}

/// A worker with threads cannot make another template, so it stops and can be started again.
impl BackgroundTask for Arc<Template> {
    fn turn(&mut self, shared: &Shared) -> Result<Duration> {
        if self.is_gone(Duration::ZERO) && lock(&self.process).is_some() {
            match shared.status().mode {
                Mode::Stopping => shared.stop(Some(shared.settings.shutdown_timeout)),
                _ => shared.give_up(Error::other(LOST)),
            }
        }
        Ok(PATIENCE)
    }
}

impl Executor for Template {
    fn run(&self, cx: &Context) -> JobResult {
        let failure = match self.request_fork() {
            Ok(pipes) => match Fork::new(cx).follow(pipes) {
                Some(result) => return result,
                None => {
                    Failure::shortage("cannot fork: the template has too many open files".into())
                }
            },
            Err(cause) if blame::is_shortage(&cause) => {
                return Err(blame::cannot("fork", "ForkFailed", &cause));
            }
            Err(cause) => blame::cannot("fork", "ForkFailed", &cause),
        };
        if !self.is_gone(PATIENCE) {
            return Err(failure);
        }
        // It is no fault of the job's, which goes back to its queue once the worker is stopping.
        while !cx.host.wants(Reason::Shutdown) {
            thread::sleep(PATIENCE / 50);
        }
        Err(cx.interrupt(Reason::Shutdown).into())
    }

    fn close(&self) {
        if let Some(mut process) = lock(&self.process).take() {
            process.kill();
        }
    }
}

/// What is known of one fork.
struct Fork<'a> {
    cx: &'a Context<'a>,
    pid: Option<u32>,
    /// The job's own code has begun.
    is_running: bool,
    result: Option<JobResult>,
    status: Option<ExitStatus>,
    /// The line that it is waiting for.
    reply: Option<String>,
}

impl<'a> Fork<'a> {
    fn new(cx: &'a Context<'a>) -> Self {
        Self {
            cx,
            pid: None,
            is_running: false,
            result: None,
            status: None,
            reply: None,
        }
    }

    /// Returns once the process has gone. It is `None` if the template never says how.
    fn follow(mut self, mut pipes: Pipes) -> Option<JobResult> {
        let mut limits = Limits::new(self.cx);
        let mut knows_of_shutdown = false;
        while self.status.is_none() && pipes.is_open() {
            if self.result.is_none()
                && let Some(failure) = limits.breach(self.pid)
            {
                let result = Some(Err(self.note_if_unrun(failure)));
                let Some(pid) = self.pid else {
                    return result;
                };
                process::kill_group(pid);
                self.result = result;
            }
            if !knows_of_shutdown && self.pid.is_some() && self.cx.host.wants(Reason::Shutdown) {
                pipes.send(&message::compose(message::SHUTDOWN, &[]));
                knows_of_shutdown = true;
            }
            let pause = if self.result.is_some() {
                PATIENCE
            } else {
                limits.pause()
            };
            pipes.exchange(pause, &mut |_, line| self.receive(line));
            if let Some(line) = self.reply.take() {
                pipes.send(&line);
            }
        }
        if self.result.is_some() {
            return self.result;
        }
        let status = self.status?;
        let message = format!("the job's process {}", blame::ending(status));
        let crash = self.note_if_unrun(Failure::of_class("ProcessDied", message));
        Some(Err(blame::bad_end(self.cx, status, crash)))
    }

    fn note_if_unrun(&self, failure: Failure) -> Failure {
        if self.is_running {
            failure
        } else {
            failure.before_the_job_ran()
        }
    }

    fn fail_on(&mut self, step: Result<()>) {
        if let Err(error) = step {
            self.result = Some(Err(error.into()));
        }
    }

    fn receive(&mut self, line: &str) {
        let cx = self.cx;
        let fields = message::parse(line);
        let text = &*fields[1];
        match &*fields[0] {
            message::STARTED => {
                self.pid = text.parse().ok();
                let now = cx.client().store().clock.now();
                let payload = cx.payload.edit().finish();
                self.reply = Some(message::compose(
                    message::JOB,
                    &[&cx.queue(), &now, &payload],
                ));
            }
            message::RUNNING => self.is_running = true,
            message::LOG => cx.log(text),
            message::SAVE => self.reply = Some(save(cx, text)),
            message::ENDED => self.status = text.parse().ok().map(ExitStatus::from_raw),
            // It has been killed, and its last words do not count.
            _ if self.result.is_some() => {}
            message::PROGRESS => {
                if let (Ok(done), Ok(total)) = (text.parse(), fields[2].parse()) {
                    cx.progress(done, total);
                }
            }
            message::PAUSE => cx.pause_limit(message::span(text).unwrap_or_default()),
            message::RESULT => {
                let json = Raw::new(text).map_err(Error::from);
                self.fail_on(json.and_then(|json| cx.set_result(json)));
            }
            message::FOLLOW_UP => {
                let entry = message::follow_up(&fields);
                self.fail_on(entry.and_then(|entry| cx.add_follow_up(entry)));
            }
            message::LEAVING => {
                cx.interrupt(Reason::Shutdown);
            }
            message::SUCCEEDED => self.result = Some(Ok(())),
            message::FAILED => self.result = Some(Err(message::failure(&fields))),
            _ => {}
        }
    }
}

fn save(cx: &Context, cursor: &str) -> String {
    match cursor
        .parse::<Value>()
        .map_err(Error::from)
        .and_then(|cursor| cx.save(cursor))
    {
        Ok(()) => message::compose(message::SAVED, &[]),
        Err(error) if error.kind() == ErrorKind::Invalid => {
            message::compose(message::INVALID, &[&error])
        }
        Err(error) => message::compose(message::UNSAVED, &[&error]),
    }
}
