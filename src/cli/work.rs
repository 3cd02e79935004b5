//! `stdq work`

use super::call::{Call, from_env};
use super::flags::Flag;
use super::setting::Setting;
use super::{Command, jobs};
use crate::clock::millionths;
use crate::error::{Error, Result};
use crate::job::{Format, Job};
use crate::log::{LogFormat, LogLevel};
use crate::parse;
use crate::store::Queue;
use crate::worker::{DeathAlert, Settings, Worker};

pub(super) const COMMAND: Command = Command {
    name: "work",
    words: "",
    about: "Run jobs",
    example: "work -c 10 -q critical,3 -q default --job 'ResizeJob=./resize {0} {1}'",
    flags: FLAGS,
    run,
};

pub(super) const FLAGS: &[&[Flag]] = &[
    &[
        Flag::new("concurrency", "THREADS", "how many jobs run at once (5)")
            .short('c')
            .key("concurrency"),
        Flag::new(
            "queue",
            "NAME[,WEIGHT]",
            "a queue to serve; repeat it (the jobs' own)",
        )
        .short('q')
        .key("queues"),
        Flag::new(
            "timeout",
            "SECONDS",
            "how long a shutdown waits for jobs (25)",
        )
        .short('t')
        .key("timeout"),
        Flag::new("tag", "TAG", "a label for dashboards")
            .short('g')
            .key("tag"),
        Flag::new("verbose", "", "log at the level debug")
            .short('v')
            .key("verbose"),
        Flag::new(
            "log-level",
            "LEVEL",
            "debug, info, warn, error or off (info)",
        )
        .key("log_level"),
        Flag::new("log-format", "text|json", "the shape of log lines (text)").key("log_format"),
        Flag::new(
            "lease",
            "SECONDS",
            "how long until a dead worker's jobs are recovered (30)",
        )
        .key("lease"),
        Flag::new("prefetch", "N", "the most short jobs to fetch ahead (1000)").key("prefetch"),
        Flag::new(
            "tokens",
            "N",
            "how many calls to Redis may be under way at once (3)",
        )
        .key("tokens"),
        Flag::new(
            "no-scheduler",
            "",
            "leave due jobs for other workers to enqueue",
        )
        .key("no_scheduler"),
        Flag::new(
            "dead-max-jobs",
            "N",
            "how many jobs the dead set keeps (any number)",
        )
        .key("dead_max_jobs"),
        Flag::new(
            "dead-max-age",
            "TIME",
            "how long the dead set keeps a job (180d)",
        )
        .key("dead_max_age"),
        Flag::new("on-death", "CLASS", "a job to push for each one that dies").key("on_death"),
        Flag::new(
            "allow-eviction",
            "",
            "start even if a full Redis may delete jobs",
        )
        .key("allow_eviction"),
        Flag::new(
            "until-empty",
            "",
            "exit once no job is queued, due or running",
        ),
    ],
    #[cfg(feature = "process")]
    super::programs::FLAGS,
    #[cfg(feature = "ruby")]
    super::programs::ruby::FLAGS,
    #[cfg(feature = "web")]
    super::web::WORK_FLAGS,
];

pub(super) const LOG_LEVELS: [(&str, LogLevel); 5] = [
    ("debug", LogLevel::Debug),
    ("info", LogLevel::Info),
    ("warn", LogLevel::Warn),
    ("error", LogLevel::Error),
    ("off", LogLevel::Off),
];

fn run(call: Call) -> Result<()> {
    let worker = worker(call)?;
    crate::sys::own::forget_variable("STDQ_WEB_PASSWORD");
    #[cfg(feature = "process")]
    return crate::process::run_to_the_end(worker);
    #[cfg(not(feature = "process"))]
    worker.start()?.wait()
}

/// Why a worker is put together.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Work,
    /// The same inside another program, whose signals, allocator and exit are its own.
    Embed,
    /// Only to find mistakes. A Ruby app is loaded for its settings, but does not start.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Check,
    /// The same for a swarm's parent, which leaves loading an app to its workers.
    #[cfg(feature = "process")]
    Swarm,
}

/// The worker that a call describes, checked but not started.
pub(super) fn worker(call: Call) -> Result<Worker> {
    assemble(call, Purpose::Work)
}

#[cfg_attr(not(feature = "ruby"), allow(unused_variables, unused_mut))]
pub(super) fn assemble(mut call: Call, purpose: Purpose) -> Result<Worker> {
    #[cfg(feature = "process")]
    super::swarm::join_group(&mut call)?;
    let mut settings = settings(&call, call.client()?.format())?;
    if purpose != Purpose::Embed {
        crate::sys::own::free_large_blocks_promptly();
        settings.handle_signals = true;
        settings.owns_process = true;
    }
    for job in call.config.sections("jobs")? {
        let options = call.own_options(job.name())?;
        match call.registry.own_position(job.name()) {
            Some(index) => call.registry.handlers[index].options = options,
            None => call.registry.declared.push((job.name(), options)),
        }
    }
    if let Some(class) = call.text("on-death")? {
        let mut alert = Job::new(class);
        alert.options = call.options(class)?;
        settings.on_death = Some(DeathAlert::new(alert));
    }

    let mut tasks = Vec::new();
    #[cfg(feature = "process")]
    {
        #[cfg(feature = "ruby")]
        let app = super::programs::ruby::runner(&mut call, &mut settings, purpose)?;
        #[cfg(not(feature = "ruby"))]
        let app = None;
        let has_app = app.is_some();
        let needs = super::programs::register(&mut call, app)?;
        super::unheeded::refuse(&call)?;
        tasks.extend(needs.tasks);
        settings.runners = needs.runners;
        if !has_app && call.text("concurrency")?.is_none() {
            settings.concurrency = settings.concurrency.max(needs.runner_capacity);
        }
    }
    #[cfg(feature = "cron")]
    tasks.extend(super::cron::task(&call)?);
    if call.registry.handlers.is_empty() {
        if tasks.is_empty() {
            let cure =
                "give --job 'CLASS=PROGRAM', -r APP, or a \"command\" under \"jobs\" in stdq.json";
            return Err(Error::invalid(format!("there is no job to run; {cure}")));
        }
        // It could only fail the jobs that it took, and `QUEUE` may be meant for Ruby.
        settings.queues.clear();
    }
    #[cfg(feature = "web")]
    tasks.extend(super::web::task(&call)?);
    let mut worker = Worker::assemble(call.client()?, call.registry, settings);
    worker.tasks = tasks;
    // The program may go on to name queues, so the defaults are left for its start.
    let given_queues = (purpose == Purpose::Embed).then(|| worker.settings.queues.clone());
    worker.check()?;
    #[cfg(feature = "process")]
    super::programs::check_forwards(&worker)?;
    if let Some(queues) = given_queues {
        worker.settings.queues = queues;
    }
    Ok(worker)
}

pub(super) fn settings(call: &Call, format: Format) -> Result<Settings> {
    const FORMATS: [(&str, LogFormat); 2] = [("text", LogFormat::Text), ("json", LogFormat::Json)];

    let mut settings = Settings::default();
    let Settings {
        concurrency,
        tokens,
        prefetch,
        lease,
        shutdown_timeout,
        dead_limits,
        ..
    } = &mut settings;
    for (name, count) in [
        ("concurrency", concurrency),
        ("tokens", tokens),
        ("prefetch", prefetch),
    ] {
        *count = call.read(name, Setting::count)?.unwrap_or(*count);
    }
    for (name, span) in [
        ("lease", lease),
        ("timeout", shutdown_timeout),
        ("dead-max-age", &mut dead_limits.age),
    ] {
        *span = call.read(name, Setting::span)?.unwrap_or(*span);
    }
    dead_limits.jobs = call
        .read("dead-max-jobs", Setting::number)?
        .unwrap_or(dead_limits.jobs);
    let level = call.read("log-level", |level| level.choice(&LOG_LEVELS))?;
    let is_flag = |name| call.beats_the_environment(name);
    let log_level = match level {
        _ if !call.is_on("verbose")? => level.unwrap_or_default(),
        Some(level) if is_flag("log-level") && !is_flag("verbose") => level,
        Some(level) if level != LogLevel::Debug && is_flag("log-level") == is_flag("verbose") => {
            let cure = "give verbose or a log level, not both";
            return Err(Error::invalid(cure));
        }
        _ => LogLevel::Debug,
    };
    Ok(Settings {
        queues: queues(call, format)?,
        queue_limits: jobs::queue_limits(call.config)?,
        tag: call.text("tag")?.unwrap_or_default().to_owned(),
        scheduler: !call.is_on("no-scheduler")?,
        allows_eviction: call.is_on("allow-eviction")?,
        until_empty: call.is_on("until-empty")?,
        log_level,
        log_format: call
            .read("log-format", |format| format.choice(&FORMATS))?
            .unwrap_or_default(),
        ..settings
    })
}

/// Reads both Sidekiq's `critical,3` and Resque's `critical,default`.
fn queues(call: &Call, format: Format) -> Result<Vec<Queue>> {
    let resque = (format == Format::Resque && !call.beats_the_environment("queue"))
        .then(|| from_env("QUEUES").or_else(|| from_env("QUEUE")));
    let mut queues = Vec::<Queue>::new();
    for list in resque
        .flatten()
        .map_or_else(|| call.all("queue"), |list| Ok(vec![list]))?
    {
        for (index, word) in list.text.split(',').map(str::trim).enumerate() {
            let is_weight = index > 0 && word.starts_with(|c: char| c.is_ascii_digit() || c == '-');
            match (queues.last_mut(), parse::count(word)) {
                (Some(queue), Some(weight)) if is_weight && queue.weight == 0 => {
                    queue.weight = weight
                }
                _ if word.is_empty() || (is_weight && millionths(word).is_some()) => {
                    return Err(
                        list.expected("a name, or a name and a whole weight such as critical,3")
                    );
                }
                _ => queues.push(Queue {
                    name: word.into(),
                    weight: 0,
                }),
            }
        }
    }
    Ok(queues)
}
