//! Checking a worker's settings, and starting its threads.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::heartbeat::Heartbeat;
use super::recovery::Recovery;
use super::scheduler::Scheduler;
use super::supervisor::Supervisor;
use super::task::Wakeups;
use super::watcher::Watcher;
use super::{BackgroundTask, Settings, Shared, Worker, WorkerHandle, queues, signals, task};
use crate::error::{Error, ErrorKind, Result, catching_panics};
use crate::handler::{Event, Handler};
use crate::job::check_queue_name;
use crate::log::{Count, Log};
use crate::store::Queue;
use crate::util::threads::spawn;

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        self.queues
            .iter()
            .try_for_each(|queue| check_queue_name(&queue.name))?;
        queues::check_weights(&self.queues)?;
        self.queue_limits.check()?;
        let problem = if !(1..=10_000).contains(&self.concurrency) {
            "the concurrency must be from 1 to 10,000"
        } else if !(1..=1000).contains(&self.tokens) {
            "the number of tokens must be from 1 to 1,000"
        } else if self.prefetch > 1000 {
            "the prefetch must be from 0 to 1,000"
        } else if self.queues.iter().any(|queue| queue.name.contains(',')) {
            "give one queue at a time, and its weight with weighted_queue"
        } else if !(Duration::from_secs(1)..=Duration::from_secs(86_400)).contains(&self.lease) {
            "the lease must be from 1 second to 1 day"
        } else if self.dead_limits.jobs == 0 {
            "the dead set must keep at least 1 job"
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }
}

impl Worker {
    /// Refuses wrong settings and options, and fills in the queues if none was given.
    pub(crate) fn check(&mut self) -> Result<()> {
        let settings = &mut self.settings;
        let handlers = &self.registry.handlers;
        settings.check()?;
        let named = handlers
            .iter()
            .flat_map(|each| [Some(each.options.queue), each.options.retry_queue])
            .flatten();
        named.clone().try_for_each(check_queue_name)?;
        if settings.queues.is_empty() {
            settings.queues = named
                .map(|name| Queue {
                    name: name.into(),
                    weight: 1,
                })
                .collect();
        }
        settings.queues = queues::normalized(&settings.queues);
        if settings.queues.len() > queues::MAX_QUEUES {
            return Err(Error::invalid("a worker serves at most 1,000 queues"));
        }
        for Handler { class, options, .. } in handlers {
            options.limits.check(class)?;
            if options.has_capabilities() {
                let features = "unique jobs, expiry, or ordered or kept jobs";
                self.client.format().check_carries(features)?;
            }
        }
        Ok(())
    }

    /// Starts a checked worker whose state is built.
    pub(crate) fn launch(self) -> Result<WorkerHandle> {
        let Self {
            client,
            registry,
            settings,
            log_sink,
            tasks: plugged_in,
            on_identity,
        } = self;
        let log = Log::start(settings.log_level, settings.log_format, log_sink)?;
        let wakeups = Wakeups::new(plugged_in.len());
        let shared = Arc::new(Shared::new(client, registry, settings, log, wakeups));
        let signals = signals::guard(&shared)?;

        let mut heartbeat = Heartbeat::new();
        match catching_panics("a call to Redis", || heartbeat.turn(&shared)) {
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::Refused => return Err(error),
            Err(error) => shared.outage_log.report(&shared.log, &error),
        }
        heartbeat.is_launched = true;
        if let Some(on_identity) = on_identity {
            on_identity(shared.identity());
        }
        shared.log.info(format_args!(
            "worker {} runs {} on {}, from Redis at {}",
            shared.identity(),
            shared.profile.queue_list(),
            Count(shared.settings.concurrency, "thread"),
            shared.store().server.url,
        ));
        if let Some(warning) = shared.store().server.warning() {
            shared.log.warn(format_args!("{warning}"));
        }
        shared.announce(Event::Startup);

        let supervised = start_tasks(&shared, heartbeat, plugged_in).and_then(|tasks| {
            let supervisor = Supervisor::new(shared.clone(), tasks, signals);
            spawn("supervisor", Box::new(|| supervisor.run()))
        });
        if let Err(error) = supervised {
            shared.wakeups.close_all();
            return Err(error);
        }
        Ok(WorkerHandle(shared))
    }
}

fn start_tasks(
    shared: &Arc<Shared>,
    heartbeat: Heartbeat,
    plugged_in: Vec<(&'static str, Box<dyn BackgroundTask>)>,
) -> Result<Vec<JoinHandle<()>>> {
    // In the order of their wakeups.
    let own: [(_, Box<dyn BackgroundTask>); 4] = [
        ("heartbeat", Box::new(heartbeat)),
        ("recovery", Box::new(Recovery::default())),
        ("scheduler", Box::new(Scheduler::new())),
        ("watcher", Box::new(Watcher::new())),
    ];
    let all = own.into_iter().chain(plugged_in).zip(shared.wakeups.all());
    all.map(|((name, work), wakeup)| task::start(name, work, shared, wakeup))
        .collect()
}
