//! What a running job can see and do.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use super::{Remark, Seat};
use crate::capabilities::batches;
use crate::client::Client;
use crate::error::Result;
use crate::job::{Args, Effects, Failure, Options, Payload, Progress, field};
use crate::json::{FromJson, Raw, ToJson, Value};
use crate::log::{LogLevel, Run, RunEvent, Subject};
use crate::util::threads::lock;

/// What runs a job: a worker, a forked child, or a test.
pub(crate) trait Host: Sync {
    /// Whether the job has been told to leave for this reason.
    fn wants(&self, reason: Reason) -> bool;
    /// Stores the job's cursor, so that it survives a crash.
    fn save(&self, cursor: &Value) -> Result<()>;
    fn log(&self, level: LogLevel, subject: Subject, message: fmt::Arguments);
    /// Hears that the job leaves by itself soon after [`Reason::Deadline`], and is worth waiting for.
    fn will_heed_the_deadline(&self) {}
    /// The seat that the job has in its runner.
    #[cfg_attr(not(all(feature = "process", feature = "cli-work")), allow(dead_code))]
    fn seat(&self) -> Option<Seat> {
        None
    }
    #[cfg_attr(not(all(feature = "process", feature = "cli-work")), allow(dead_code))]
    fn remark(&self, _remark: Remark) {}
    fn progress(&self, _progress: Progress) {}
    /// The options for pushing a job of this class.
    fn options_of(&self, _class: &str) -> Options {
        Options::DEFAULT
    }
}

/// Why a job should leave early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// The worker is stopping, and still gives its jobs time.
    Shutdown,
    /// That time is up.
    Deadline,
    Timeout,
    /// An operator deleted the job.
    Cancel,
    /// USR1, which only processes heed.
    Kill,
}

/// The job that is running, for its handler, middleware and hooks.
pub struct Context<'a> {
    pub(crate) payload: &'a Payload,
    pub(crate) options: &'a Options,
    pub(crate) host: &'a dyn Host,
    pub(crate) started: Instant,
    queue: &'a str,
    client: &'a Client,
    pub(super) notes: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Notes {
    /// What a checkpoint last told the job.
    pub interrupted: Option<Reason>,
    pub cursor: Option<Value>,
    /// What middleware has put in place of its arguments, as JSON.
    args: Option<String>,
    pub effects: Option<Box<Effects>>,
}

/// From [`Context::checkpoint`] or [`Context::block_on`]: the job should return now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interrupted(Reason);

impl<'a> Context<'a> {
    pub(crate) fn new(
        payload: &'a Payload,
        queue: &'a str,
        options: &'a Options,
        client: &'a Client,
        host: &'a dyn Host,
    ) -> Self {
        Self {
            payload,
            options,
            host,
            started: Instant::now(),
            queue,
            client,
            notes: Mutex::default(),
        }
    }

    /// The job's id.
    pub fn jid(&self) -> &str {
        self.payload.jid()
    }

    /// The job's class. For an Active Job it is the inner class.
    pub fn class(&self) -> &str {
        self.payload.class()
    }

    /// The queue that it came from.
    pub fn queue(&self) -> &str {
        self.queue
    }

    /// 1 on the first run, 2 on the first retry. Crashes, shutdowns and snoozes do not count.
    pub fn attempt(&self) -> u32 {
        self.payload.attempt()
    }

    /// When it entered its queue, if its payload says.
    pub fn enqueued_at(&self) -> Option<SystemTime> {
        self.payload.moment("enqueued_at").map(SystemTime::from)
    }

    /// The id of the batch that it is a member of.
    pub fn batch(&self) -> Option<Cow<'_, str>> {
        self.payload.string(batches::FIELD)
    }

    /// Any field of its payload.
    pub fn get(&self, name: &str) -> Option<Value> {
        self.payload.get(name).map(Raw::to_value)
    }

    /// Its arguments, for middleware and hooks. `Vec<Value>` fits any.
    ///
    /// # Errors
    /// If they do not fit `A`.
    pub fn args<A: Args>(&self) -> Result<A, Failure> {
        self.read_args(A::from_args)
    }

    pub(super) fn read_args<A>(
        &self,
        read: fn(Raw) -> Result<A, crate::json::Error>,
    ) -> Result<A, Failure> {
        read(Raw::trusted(&self.args_text())).map_err(|error| self.misfit(error))
    }

    /// Has the rest of the middleware and the handler get these arguments instead, such as decrypted
    /// ones. They are never stored, so a retry starts from the original again.
    pub fn set_args(&self, args: impl Args) {
        let mut text = String::new();
        args.write_args(&mut text);
        lock(&self.notes).args = Some(text);
    }

    /// How often it has snoozed.
    pub fn snoozes(&self) -> u32 {
        self.payload.snoozes()
    }

    /// The worker's client, for pushing more jobs.
    pub fn client(&self) -> &Client {
        self.client
    }

    /// Writes a line to the worker's log, under this job's class and jid.
    pub fn log(&self, message: impl Display) {
        self.say(LogLevel::Info, None, format_args!("{message}"));
    }

    /// A place where the job can leave early. Call it between the steps of long work.
    ///
    /// # Errors
    /// On a shutdown, which puts the job back and spends no attempt; after its timeout, which is
    /// an ordinary failure; and once an operator has deleted it.
    pub fn checkpoint(&self) -> Result<(), Interrupted> {
        let reason = self.first_of(&[
            Reason::Cancel,
            Reason::Timeout,
            Reason::Shutdown,
            Reason::Deadline,
        ]);
        reason.map_or(Ok(()), |reason| Err(self.interrupt(reason)))
    }

    /// The cursor that this job last saved, in this run or an earlier one.
    ///
    /// # Errors
    /// If it does not fit `T`.
    pub fn cursor<T: FromJson>(&self) -> Result<Option<T>> {
        Ok(self
            .cursor_text()
            .map(|text| crate::json::parse(&text))
            .transpose()?)
    }

    /// Saves how far the job has come. After a shutdown, crash or retry, [`cursor`](Self::cursor)
    /// gives it back.
    ///
    /// ```
    /// # use stdq::{Context, JobResult};
    /// fn export(_: &(), cx: &Context, pages: u32) -> JobResult {
    ///     for page in cx.cursor()?.unwrap_or(0)..pages {
    ///         cx.checkpoint()?;
    ///         println!("page {page}");
    ///         cx.save_cursor(page + 1)?;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    /// If Redis cannot be reached, or another worker has taken the job over.
    pub fn save_cursor(&self, cursor: impl ToJson) -> Result<()> {
        self.save(cursor.to_json())
    }

    pub(crate) fn save(&self, cursor: Value) -> Result<()> {
        let saved = self.host.save(&cursor);
        // One that Redis only missed still goes with the retry.
        if !saved
            .as_ref()
            .is_err_and(|error| error.kind() == crate::error::ErrorKind::Invalid)
        {
            lock(&self.notes).cursor = Some(cursor);
        }
        saved
    }

    /// The arguments as a JSON array, after any middleware's change.
    pub(crate) fn args_text(&self) -> Cow<'_, str> {
        let replaced = lock(&self.notes).args.clone();
        replaced.map_or(self.payload.args().text().into(), Cow::Owned)
    }

    pub(crate) fn hides_args(&self) -> bool {
        self.options.hides_args || self.payload.has(field::HIDDEN)
    }

    fn misfit(&self, error: crate::json::Error) -> Failure {
        // The error quotes what it found.
        let message = if self.hides_args() || lock(&self.notes).args.is_some() {
            "the arguments, which are not shown, do not fit the handler".to_owned()
        } else {
            error.under(format_args!("args")).to_string()
        };
        Failure::never_ran("ArgumentError", message)
    }

    /// The cursor as JSON.
    pub(crate) fn cursor_text(&self) -> Option<String> {
        let saved = lock(&self.notes).cursor.as_ref().map(Value::to_string);
        saved.or_else(|| {
            self.payload
                .get(field::CURSOR)
                .map(|raw| raw.text().to_owned())
        })
    }

    /// Why the job's process should be killed now. Pass it to `interrupt` after the kill.
    #[cfg(feature = "process")]
    pub(crate) fn reason_to_kill(&self) -> Option<Reason> {
        self.first_of(&[
            Reason::Cancel,
            Reason::Timeout,
            Reason::Kill,
            Reason::Deadline,
        ])
    }

    /// Notes why the job leaves, since the error may be wrapped beyond recognition on its way out.
    pub(crate) fn interrupt(&self, reason: Reason) -> Interrupted {
        lock(&self.notes).interrupted = Some(reason);
        Interrupted(reason)
    }

    pub(crate) fn interruption(&self) -> Option<Reason> {
        lock(&self.notes).interrupted
    }

    pub(crate) fn say(&self, level: LogLevel, elapsed: Option<Duration>, message: fmt::Arguments) {
        self.log_event(RunEvent::Message, level, elapsed, message);
    }

    pub(crate) fn log_event(
        &self,
        event: RunEvent,
        level: LogLevel,
        elapsed: Option<Duration>,
        message: fmt::Arguments,
    ) {
        let run = Run {
            event,
            queue: self.queue(),
            attempt: &|| self.attempt(),
        };
        let subject = Subject {
            elapsed,
            run: Some(run),
            ..Subject::job(self.class(), self.jid())
        };
        self.host.log(level, subject, message);
    }

    pub(super) fn first_of(&self, reasons: &[Reason]) -> Option<Reason> {
        reasons.iter().copied().find(|&reason| match reason {
            Reason::Timeout => self
                .options
                .timeout
                .is_some_and(|limit| self.started.elapsed() >= limit),
            told => self.host.wants(told),
        })
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({} {})", self.class(), self.jid())
    }
}

impl Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Reason::Shutdown | Reason::Deadline => "the worker is shutting down",
            Reason::Timeout => "the job timed out",
            Reason::Cancel => "an operator deleted the job",
            Reason::Kill => "the job's process was killed on USR1",
        })
    }
}

impl std::error::Error for Interrupted {}
