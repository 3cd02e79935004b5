//! A worker's settings.

use std::fmt;
use std::io::Write;
use std::time::Duration;

use super::{BackgroundTask, DeathAlert};
use crate::capabilities::limits::{Limit, QueueLimits};
use crate::client::Client;
use crate::handler::{Handlers, Registry};
use crate::job::{Death, Job};
use crate::json::{Object, Value};
use crate::log::{LogFormat, LogLevel};
use crate::store::{DeadLimits, Queue};

/// A worker to embed in a program. [`start`](Self::start) runs it on threads of its own.
///
/// ```no_run
/// use stdq::{Client, Handlers, Job, Worker};
///
/// const GREET: Job<String> = Job::new("GreetJob").queue("mail");
///
/// let handlers = Handlers::new(()).on(&GREET, |_, cx, name| Ok(cx.log(format!("hello, {name}"))));
/// let worker = Worker::new(Client::from_env()?, handlers).concurrency(10).start()?;
/// // The program goes about its own business, and then:
/// worker.stop()?;
/// # Ok::<(), stdq::Error>(())
/// ```
#[must_use = "a worker does nothing until it is started"]
pub struct Worker {
    pub(crate) client: Client,
    pub(crate) registry: Registry,
    pub(crate) settings: Settings,
    pub(super) log_sink: Option<Box<dyn Write + Send>>,
    pub(crate) tasks: Vec<(&'static str, Box<dyn BackgroundTask>)>,
    /// Is told the worker's identity once it answers signals, and before it takes a job.
    pub(crate) on_identity: Option<fn(&str)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub concurrency: usize,
    /// Names or patterns.
    pub queues: Vec<Queue>,
    pub queue_limits: QueueLimits,
    pub tokens: usize,
    pub prefetch: usize,
    pub lease: Duration,
    pub shutdown_timeout: Duration,
    pub tag: String,
    /// What dashboards show of each runner.
    pub runners: Vec<Value>,
    /// The name that a Ruby app has for the worker, and what the app adds to its record.
    pub identity: Option<String>,
    pub app_info: Object,
    /// How long job processes and dropped futures get to be gone after a shutdown's deadline.
    pub kill_wait: Duration,
    pub scheduler: bool,
    pub until_empty: bool,
    pub allows_eviction: bool,
    pub dead_limits: DeadLimits,
    pub on_death: Option<DeathAlert>,
    pub log_level: LogLevel,
    pub log_format: LogFormat,
    pub handle_signals: bool,
    /// The process exits as soon as the worker stops, so jobs that are still running can be put back.
    pub owns_process: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            concurrency: 5,
            queues: Vec::new(),
            queue_limits: QueueLimits::default(),
            tokens: 3,
            prefetch: 1000,
            lease: Duration::from_secs(30),
            shutdown_timeout: Duration::from_secs(25),
            tag: String::new(),
            runners: Vec::new(),
            identity: None,
            app_info: Object::default(),
            kill_wait: Duration::from_secs(2),
            scheduler: true,
            until_empty: false,
            allows_eviction: false,
            dead_limits: DeadLimits::DEFAULT,
            on_death: None,
            log_level: LogLevel::default(),
            log_format: LogFormat::default(),
            handle_signals: false,
            owns_process: false,
        }
    }
}

impl Worker {
    /// A worker that runs these handlers' jobs from this client's Redis.
    pub fn new<S>(client: Client, handlers: Handlers<S>) -> Self {
        Self::assemble(client, handlers.registry, Settings::default())
    }

    pub(crate) fn assemble(client: Client, registry: Registry, settings: Settings) -> Self {
        Self {
            client,
            registry,
            settings,
            log_sink: None,
            tasks: Vec::new(),
            on_identity: None,
        }
    }

    /// How many jobs run at once: 5 unless set.
    pub fn concurrency(mut self, threads: usize) -> Self {
        self.settings.concurrency = threads;
        self
    }

    /// Adds a queue. Without weights, a queue is served only when those before it are empty. With
    /// no queue at all, the worker serves its handlers' queues evenly.
    ///
    /// A name with `*`, `?` or `[…]` is a pattern, and one that starts with `!` is left out.
    pub fn queue(self, name: &str) -> Self {
        self.weighted_queue(name, 0)
    }

    /// Adds a queue that gets jobs in proportion to its weight. Queues without one then weigh 1.
    pub fn weighted_queue(mut self, name: &str, weight: u32) -> Self {
        self.settings.queues.push(Queue {
            name: name.into(),
            weight,
        });
        self
    }

    /// Limits all jobs of a queue together. They wait in the queue itself, and other queues are
    /// served meanwhile. Give every worker of the queue the same limits.
    pub fn queue_limit(mut self, queue: &str, limit: Limit) -> Self {
        self.settings.queue_limits.of(queue).add(limit);
        self
    }

    /// How many of its own calls to Redis may be under way at once, each on a connection: 3 unless set.
    pub fn tokens(mut self, count: usize) -> Self {
        self.settings.tokens = count;
        self
    }

    /// The most short jobs to fetch ahead of time, up to the default of 1,000. A worker goes past
    /// 320 only if Redis is far away.
    pub fn prefetch(mut self, jobs: usize) -> Self {
        self.settings.prefetch = jobs;
        self
    }

    /// How long after its last sign of life others take this worker's jobs: 30 s unless set.
    pub fn lease(mut self, span: Duration) -> Self {
        self.settings.lease = span;
        self
    }

    /// How long a shutdown waits for running jobs: 25 s unless set.
    #[doc(alias = "timeout")]
    pub fn shutdown_timeout(mut self, span: Duration) -> Self {
        self.settings.shutdown_timeout = span;
        self
    }

    /// A label that dashboards show beside this worker.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.settings.tag = tag.into();
        self
    }

    /// With `false`, it leaves scheduled jobs and retries for other workers to enqueue.
    #[doc(alias = "no_scheduler")]
    pub fn scheduler(mut self, on: bool) -> Self {
        self.settings.scheduler = on;
        self
    }

    /// With `true`, it stops once no job of its queues is queued, due or running.
    pub fn until_empty(mut self, on: bool) -> Self {
        self.settings.until_empty = on;
        self
    }

    /// With `true`, it starts even if Redis's `maxmemory-policy` is one that can delete jobs.
    pub fn allow_eviction(mut self, on: bool) -> Self {
        self.settings.allows_eviction = on;
        self
    }

    /// How many jobs the dead set keeps: any number unless set. The oldest go first.
    pub fn dead_max_jobs(mut self, count: u32) -> Self {
        self.settings.dead_limits.jobs = count;
        self
    }

    /// How long the dead set keeps a job: 180 days unless set.
    pub fn dead_max_age(mut self, span: Duration) -> Self {
        self.settings.dead_limits.age = span;
        self
    }

    /// Pushes this job for each one that goes to the dead set, by the same move. An alert's own
    /// death raises none.
    pub fn on_death(mut self, alert: &Job<Death>) -> Self {
        self.settings.on_death = Some(DeathAlert::new(*alert));
        self
    }

    /// What it logs: [`LogLevel::Info`] unless set.
    pub fn log_level(mut self, level: LogLevel) -> Self {
        self.settings.log_level = level;
        self
    }

    /// How it logs: [`LogFormat::Text`] unless set.
    pub fn log_format(mut self, format: LogFormat) -> Self {
        self.settings.log_format = format;
        self
    }

    /// Where it logs: to standard output unless set.
    pub fn log_to(mut self, sink: impl Write + Send + 'static) -> Self {
        self.log_sink = Some(Box::new(sink));
        self
    }

    /// With `true`, it takes over the process's signals and answers them as `stdq work` does.
    pub fn handle_signals(mut self, on: bool) -> Self {
        self.settings.handle_signals = on;
        self
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Worker")
            .field(&self.client)
            .field(&self.settings)
            .finish()
    }
}
