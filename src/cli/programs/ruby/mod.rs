//! `-r`: a Sidekiq or Resque app as the runner for every class that has no other handler.

mod connection;
mod options;

use std::path::{self, Path};
use std::time::Duration;

use super::runners::{self, Named, START_TIMEOUT};
use crate::cli::call::Call;
use crate::cli::flags::{Flag, Given};
use crate::cli::setting::Setting;
use crate::cli::work::{LOG_LEVELS, Purpose};
use crate::client;
use crate::error::{Error, Result};
use crate::job::Format;
use crate::json::{Object, Value};
use crate::log::{LogFormat, LogLevel};
use crate::process::runner::{Protocol, Runner, RunnerSettings};
use crate::process::{Lifetime, await_turn};
use crate::random;
use crate::ruby::{App, AppSettings};
use crate::store::{Queue, sidekiq_identity};
use crate::sys::host;
use crate::worker::Settings;

pub(in crate::cli) const FLAGS: &[Flag] = &[
    Flag::new(
        "require",
        "FILE|FOLDER",
        "run the jobs of this Sidekiq or Resque app",
    )
    .short('r')
    .key("require"),
    Flag::new("environment", "NAME", "the app's environment")
        .short('e')
        .key("environment"),
    Flag::new(
        "sidekiq-config",
        "FILE",
        "the app's sidekiq.yml, which -C also takes",
    )
    .key("sidekiq_config"),
    Flag::new(
        "ruby-processes",
        "N",
        "how many processes the app forks into, each with -c threads (1)",
    )
    .key("ruby_processes"),
    Flag::new(
        "ruby-max-memory",
        "SIZE",
        "replace a Ruby process that grows past this",
    )
    .key("ruby_max_memory"),
    Flag::new(
        "ruby-hang-timeout",
        "TIME",
        "replace a Ruby process in which no thread can run for this long (10m)",
    )
    .key("ruby_hang_timeout"),
];

/// The runner's name, for `"runner"` under a class.
const NAME: &str = "ruby";
/// It is long, since one call into a C extension can hold up every thread.
const HANG_TIMEOUT: Duration = Duration::from_secs(600);

/// Sidekiq's `-C` names its YAML, which is for Ruby to read.
pub(in crate::cli) fn set_yaml_apart(mut given: Given) -> Given {
    if given.command.all_flags().all(|it| it.name != "require") {
        return given;
    }
    for (name, path) in &mut given.flags {
        if *name == "config" && crate::cli::is_yaml(path) {
            *name = "sidekiq-config";
        }
    }
    given
}

/// The runner for the app that a call names, if any. The app's settings become the worker's.
pub(in crate::cli) fn runner(
    call: &mut Call,
    worker: &mut Settings,
    purpose: Purpose,
) -> Result<Option<Named>> {
    if !is_wanted(call)? {
        // The config file may also be for workers that have an app.
        let is_given = |flag: &&Flag| call.beats_the_environment(flag.name);
        let name = FLAGS
            .iter()
            .find(is_given)
            .map_or("environment", |flag| flag.name);
        return match call.read(name, Ok)? {
            Some(name) => Err(Error::invalid(format!(
                "{} is for a Ruby app; name that with -r",
                name.origin
            ))),
            None => Ok(None),
        };
    }
    let format = call.client()?.format();
    let processes = call.read("ruby-processes", runners::count)?.unwrap_or(1);
    if format == Format::Sidekiq {
        // Gems look the app's process up in Redis by the name that Sidekiq has for it.
        worker.identity = Some(sidekiq_identity(&host::name(), &random::id()[..12]));
    }
    let options = adapter_options(call, worker, purpose)?;
    let app = App::new(format, &options, processes, variables(call, format)?)?;
    let mut settings = RunnerSettings {
        name: NAME,
        protocol: Protocol::Adapter {
            logs_jobs: false,
            screens_due_jobs: false,
        },
        processes,
        threads: 1,
        lifetime: Lifetime {
            max_memory: call.read("ruby-max-memory", Setting::size)?,
            ..Lifetime::default()
        },
        // A large app can take minutes to load.
        start_timeout: START_TIMEOUT * 10,
        hang_timeout: call
            .read("ruby-hang-timeout", Setting::span)?
            .or(Some(HANG_TIMEOUT)),
        shutdown_grace: Duration::ZERO,
    };
    let named = |runner, retries| {
        Some(Named {
            name: NAME,
            runner,
            retries,
        })
    };
    if purpose == Purpose::Swarm {
        return Ok(named(Runner::new(settings, Box::new(app)), None));
    }

    let mut report = app.load()?;
    connection::adopt(call, &report.connection)?;
    options::adopt(call, &report)?;
    if purpose != Purpose::Check {
        if report.has_startup_hooks {
            await_turn();
        }
        report = app.start()?;
        options::adopt(call, &report)?;
    }
    let faults = [
        &report.faults[..],
        options::lock_fault(call, &report)?.as_slice(),
    ]
    .concat();
    if purpose == Purpose::Check && !faults.is_empty() {
        return Err(Error::invalid(faults.join("; ")));
    }

    settings.protocol = Protocol::Adapter {
        logs_jobs: format == Format::Sidekiq,
        screens_due_jobs: report.has_client_middleware,
    };
    settings.threads = report.capsules.iter().map(|it| it.threads).sum();
    settings.shutdown_grace = span(Some(report.shutdown_grace)).unwrap_or_default();
    worker.concurrency = settings.threads.saturating_mul(processes);
    worker.kill_wait += settings.shutdown_grace;
    configure(call, &report, worker)?;
    let runner = Runner::new(settings, Box::new(app));
    for fault in &faults {
        runner.warn(fault);
    }
    connection::follow_the_password(call, &report.connection, &runner)?;
    Ok(named(runner, report.max_retries))
}

fn variables(call: &Call, format: Format) -> Result<Vec<(&'static str, &'static str)>> {
    let mut variables = super::variables(call)?;
    // A Sidekiq app with a REDIS_PROVIDER has another use for its REDIS_URL.
    if format == Format::Sidekiq && client::url_variable()? != client::URL_VARIABLE {
        variables.retain(|(name, _)| *name != client::URL_VARIABLE);
    }
    let gemfile = gemfile(call.text("require")?.unwrap_or("."));
    variables.extend(gemfile.map(|file| ("BUNDLE_GEMFILE", &*file.leak())));
    Ok(variables)
}

/// What `Stdq.main` in adapter.rb takes. A setting that the call leaves to the app is `null`.
fn adapter_options(call: &Call, worker: &Settings, purpose: Purpose) -> Result<Value> {
    let queues = worker.queues.iter();
    let queues: Vec<_> = queues.map(|it| (it.name.to_string(), it.weight)).collect();
    let seconds = |flag| Ok::<_, Error>(call.read(flag, Setting::span)?.map(|it| it.as_secs_f64()));
    let level = LOG_LEVELS
        .iter()
        .find(|(_, level)| *level == worker.log_level);
    let format = if worker.log_format == LogFormat::Json {
        "json"
    } else {
        "text"
    };
    // Looking a class up may load it, which only a check should do ahead of its jobs.
    let classes = match purpose {
        Purpose::Check => options::classes_for_ruby(call)?,
        _ => Vec::new(),
    };
    Ok(crate::json!({
        "app": call.read("require", absolute)?,
        "environment": call.text("environment")?,
        "config": call.read("sidekiq-config", |file| existing(file).map(|_| file.text))?,
        "concurrency": call.read("concurrency", Setting::number)?,
        "queues": queues,
        "timeout": seconds("timeout")?,
        "dead_max_age": seconds("dead-max-age")?,
        "tag": call.text("tag")?,
        "log_level": level.map(|(name, _)| *name).filter(|_| sets_log_level(call)),
        "log_format": call.text("log-format")?.map(|_| format),
        "scheduler": worker.scheduler,
        "identity": worker.identity,
        "pid": std::process::id(),
        "is_check": purpose == Purpose::Check,
        "classes": classes,
        "retries": options::for_retries(call)?,
    }))
}

fn sets_log_level(call: &Call) -> bool {
    matches!(call.is_on("verbose"), Ok(true)) || matches!(call.text("log-level"), Ok(Some(_)))
}

/// Gives the worker the app's settings, into which Ruby has merged the call's own.
fn configure(call: &Call, app: &AppSettings, worker: &mut Settings) -> Result<()> {
    let mut queues = Vec::<Queue>::new();
    for (name, weight) in app.capsules.iter().flat_map(|capsule| &capsule.queues) {
        if queues.iter().all(|known| *known.name != **name) {
            queues.push(Queue {
                name: name.as_str().into(),
                weight: *weight,
            });
        }
    }
    if !queues.is_empty() {
        worker.queues = queues;
    }
    if let Some(tag) = &app.tag {
        worker.tag.clone_from(tag);
    }
    let is_apps = |(name, _): &&(&str, LogLevel)| Some(*name) == app.log_level.as_deref();
    if let Some((_, level)) = LOG_LEVELS
        .iter()
        .find(is_apps)
        .filter(|_| !sets_log_level(call))
    {
        worker.log_level = worker.log_level.max(*level);
    }
    if app.logs_json {
        worker.log_format = LogFormat::Json;
    }
    worker.app_info = for_dashboards(app);
    if let (None, Some(timeout)) = (call.text("timeout")?, span(app.timeout)) {
        worker.shutdown_timeout = timeout;
    }
    if let (None, Some(age)) = (call.text("dead-max-age")?, span(app.dead_max_age)) {
        worker.dead_limits.age = age;
    }
    if let (None, Some(jobs)) = (call.text("dead-max-jobs")?, app.dead_max_jobs) {
        worker.dead_limits.jobs = jobs;
    }
    Ok(())
}

/// The members that Sidekiq would have had in its record of the process.
fn for_dashboards(app: &AppSettings) -> Object {
    let mut info = Object::default();
    info.insert("labels", [&["stdq".to_owned()][..], &app.labels].concat());
    if app.capsules.len() > 1 {
        let mut capsules = Object::default();
        let mut all_weights = Vec::new();
        for capsule in &app.capsules {
            let mut weights = Object::default();
            for (queue, weight) in &capsule.queues {
                weights.insert(queue, weight);
            }
            let is_weighted = capsule.queues.iter().any(|(_, weight)| *weight > 0);
            let mode = if is_weighted { "weighted" } else { "strict" };
            let shown =
                crate::json!({"concurrency": capsule.threads, "mode": mode, "weights": &weights});
            capsules.insert(&capsule.name, shown);
            all_weights.push(weights);
        }
        info.insert("capsules", capsules);
        info.insert("weights", all_weights);
    }
    info
}

fn span(seconds: Option<f64>) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds?).ok()
}

pub(in crate::cli) fn is_wanted(call: &Call) -> Result<bool> {
    is_wanted_beside(call, !call.registry.handlers.is_empty())
}

/// Whether a call runs a Ruby app. Like Sidekiq, it takes the one in this folder if it has nothing
/// else to do.
pub(in crate::cli) fn is_wanted_beside(call: &Call, has_built_in_jobs: bool) -> Result<bool> {
    if call
        .text("require")?
        .or(call.text("sidekiq-config")?)
        .is_some()
    {
        return Ok(true);
    }
    let has_other_work = has_built_in_jobs
        || !call.all("job")?.is_empty()
        || call.text("web")?.is_some()
        || call.config.get("cron").is_some()
        || !call
            .config
            .sections("jobs")?
            .into_iter()
            .all(options::is_left_to_ruby);
    let signs = ["config/application.rb", "config/sidekiq.yml"];
    Ok(!has_other_work && signs.iter().any(|path| Path::new(path).is_file()))
}

fn absolute(setting: Setting) -> Result<String> {
    let path = path::absolute(existing(setting)?);
    let path = path.map_err(|cause| Error::cannot("find the app", &cause))?;
    Ok(path.to_string_lossy().into_owned())
}

fn existing(setting: Setting) -> Result<&'static Path> {
    let path = Some(Path::new(setting.text)).filter(|path| path.exists());
    path.ok_or_else(|| setting.expected("a path that exists"))
}

/// The Gemfile in the app's folder or in this one, unless `bundle exec` has chosen already.
fn gemfile(app: &str) -> Option<String> {
    if std::env::var_os("BUNDLE_GEMFILE").is_some() {
        return None;
    }
    let folders = [Path::new(app), Path::new(".")];
    let names = folders.map(|folder| ["Gemfile", "gems.rb"].map(|name| folder.join(name)));
    let found = names.into_iter().flatten().find(|path| path.is_file())?;
    Some(path::absolute(found).ok()?.to_string_lossy().into_owned())
}
