//! Inside a job's own process.

use std::fmt;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use super::message;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::handler::{Context, Event, Host, Reason, Registry};
use crate::job::{Failure, Options, Payload, Progress};
use crate::json::Value;
use crate::log::{LogLevel, Subject, printable};
use crate::sys::io::is_readable;
use crate::sys::{process, title};
use crate::util::threads::lock;
use crate::worker::Worker;

/// The worker, as a fork sees it. The lock is for jobs that start threads.
struct Parent<'a> {
    line: Mutex<Line<'a>>,
    registry: &'a Registry,
}

struct Line<'a> {
    socket: BufReader<&'a UnixStream>,
    shutdown: bool,
}

pub(super) fn run(worker: &mut Worker, socket: &UnixStream) -> ! {
    // With no worker to hear of it, an error can only end the process.
    let _ = run_job(worker, socket);
    process::leave()
}

fn run_job(
    Worker {
        client, registry, ..
    }: &mut Worker,
    socket: &UnixStream,
) -> Option<()> {
    let mut line = Line {
        socket: BufReader::new(socket),
        shutdown: false,
    };
    message::write(socket, message::STARTED, &[&std::process::id()])?;
    let job = line.read()?;
    let [_, queue, now, payload, ..] = message::parse(&job);
    let now = Moment::from_score(&now)?;
    let payload = Payload::parse(payload.into_owned().into()).ok()?;
    client.store().clock.set(now);
    title::show(&format!(
        "job {} since {}",
        printable(&payload.class()),
        now.iso8601()
    ));

    let prepared = registry.prepare(Event::AfterFork);
    message::write(socket, message::RUNNING, &[])?;
    let parent = Parent {
        line: Mutex::new(line),
        registry,
    };
    let options = registry.options(payload.class());
    let cx = Context::new(&payload, &queue, options, client, &parent);
    let mut result = prepared.and_then(|()| registry.run_here(&cx));
    let _ = io::stdout().flush();
    if cx.interruption() == Some(Reason::Shutdown) {
        message::write(socket, message::LEAVING, &[])?;
    }
    if let Some(effects) = cx.take_effects()
        && message::write_effects(socket, &effects).is_none()
    {
        let too_large = "a follow-up is too large to pass from the job's process to the worker";
        result = result.and(Err(Failure::retry(too_large)));
    }
    message::write_result(socket, &result)
}

impl Line<'_> {
    fn read(&mut self) -> Option<String> {
        let mut line = String::new();
        let count = self.socket.read_line(&mut line).unwrap_or(0);
        self.shutdown |= count == 0 || message::parse(&line)[0] == message::SHUTDOWN;
        (count > 0).then_some(line)
    }

    fn has_news(&self) -> bool {
        !self.socket.buffer().is_empty() || is_readable(self.socket.get_ref())
    }

    fn save(&mut self, cursor: &Value) -> Option<Result<()>> {
        message::write(self.socket.get_ref(), message::SAVE, &[cursor])?;
        loop {
            let line = self.read()?;
            let [word, why, ..] = &message::parse(&line);
            match &**word {
                message::SAVED => return Some(Ok(())),
                message::INVALID => return Some(Err(Error::invalid(&**why))),
                message::UNSAVED => return Some(Err(Error::other(&**why))),
                _ => {}
            }
        }
    }
}

impl Host for Parent<'_> {
    /// For any other reason, the worker kills the process.
    fn wants(&self, reason: Reason) -> bool {
        let mut line = lock(&self.line);
        if reason == Reason::Shutdown && !line.shutdown && line.has_news() {
            line.read();
        }
        reason == Reason::Shutdown && line.shutdown
    }

    fn save(&self, cursor: &Value) -> Result<()> {
        let unsent = || {
            Err(Error::invalid(
                "cannot save the cursor: it is too large, or the worker has gone",
            ))
        };
        lock(&self.line).save(cursor).unwrap_or_else(unsent)
    }

    fn progress(&self, Progress { done, total }: Progress) {
        let line = lock(&self.line);
        message::write(line.socket.get_ref(), message::PROGRESS, &[&done, &total]);
    }

    fn options_of(&self, class: &str) -> Options {
        *self.registry.options(class)
    }

    fn log(&self, _: LogLevel, _: Subject, text: fmt::Arguments) {
        let text = text.to_string();
        message::write(lock(&self.line).socket.get_ref(), message::LOG, &[&text]);
    }
}
