//! `-r`: a Sidekiq or Resque app as the runner for every class that has no other handler.

use std::path::{self, Path};
use std::time::Duration;

use super::runners::{self, Named, START_TIMEOUT};
use crate::cli::call::Call;
use crate::cli::flags::{self, Flag, Given};
use crate::cli::jobs;
use crate::cli::setting::{Origin, Setting};
use crate::cli::work::Purpose;
use crate::client;
use crate::error::{Error, Result};
use crate::job::{Format, Options, Retry};
use crate::json::{Object, Value};
use crate::process::Lifetime;
use crate::process::runner::{Protocol, Runner, RunnerSettings};
use crate::ruby::{App, AppSettings};
use crate::store::Queue;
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
        let is_yaml = [".yml", ".yaml", ".erb"].map(|end| path.ends_with(end));
        if *name == "config" && is_yaml.contains(&true) {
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
    let Some(path) = app_path(call)? else {
        return Ok(None);
    };
    let processes = call.read("ruby-processes", runners::count)?.unwrap_or(1);
    let mut variables = super::variables(call)?;
    let format = call.client()?.format();
    // A Sidekiq app with a REDIS_PROVIDER has another use for its REDIS_URL.
    if format == Format::Sidekiq && client::url_variable()? != client::URL_VARIABLE {
        variables.retain(|(name, _)| *name != client::URL_VARIABLE);
    }
    variables.extend(gemfile(&path).map(|file| ("BUNDLE_GEMFILE", &*file.leak())));
    let options = adapter_options(call, &path, worker, purpose)?;
    let app = App::new(format, &options, processes, variables)?;
    let mut settings = RunnerSettings {
        name: NAME,
        protocol: Protocol::Adapter { logs_jobs: false },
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
        shutdown_grace: Duration::from_secs(1),
    };
    let mut retries = None;
    if purpose != Purpose::Swarm {
        let loaded = app.load()?;
        use_connection(call, &loaded.connection)?;
        configure(call, &loaded, worker)?;
        worker.concurrency = loaded.threads.saturating_mul(processes);
        settings.threads = loaded.threads;
        retries = loaded.max_retries;
    }
    Ok(Some(Named {
        name: NAME,
        runner: Runner::new(settings, Box::new(app)),
        retries,
    }))
}

/// What `Stdq.main` in adapter.rb takes.
fn adapter_options(call: &Call, path: &str, worker: &Settings, purpose: Purpose) -> Result<Value> {
    let queues = worker.queues.iter();
    let queues: Vec<_> = queues.map(|it| (it.name.to_string(), it.weight)).collect();
    let timeout = call.read("timeout", Setting::span)?;
    Ok(crate::json!({
        "app": path,
        "environment": call.text("environment")?,
        "config": call.read("sidekiq-config", |file| existing(file).map(|_| file.text))?,
        "concurrency": call.read("concurrency", Setting::number)?,
        "queues": queues,
        // Sidekiq takes only whole seconds above zero.
        "timeout": timeout.map(|span| span.as_secs().max(1)),
        "tag": call.text("tag")?,
        "verbose": call.is_on("verbose")?,
        "is_check": purpose == Purpose::Check,
        "retries": retry_options(call)?,
    }))
}

/// The app's Redis becomes the call's, unless a flag or the config file names one.
fn use_connection(call: &mut Call, connection: &Object) -> Result<()> {
    for flag in flags::EVERYWHERE {
        let value = connection.get(flag.name).and_then(Value::as_str);
        let origin = call.read(flag.name, |setting| Ok(setting.origin))?;
        if let (None | Some(Origin::Env(_)), Some(value)) = (origin, value) {
            call.given.flags.push((flag.name, value.to_owned().leak()));
        }
    }
    Ok(())
}

/// Gives the worker the app's settings, into which Ruby has merged the call's own.
fn configure(call: &Call, app: &AppSettings, worker: &mut Settings) -> Result<()> {
    if !app.queues.is_empty() {
        let queue = |(name, weight): &(String, u32)| Queue {
            name: name.as_str().into(),
            weight: *weight,
        };
        worker.queues = app.queues.iter().map(queue).collect();
    }
    if let Some(tag) = &app.tag {
        worker.tag.clone_from(tag);
    }
    let span = |seconds: Option<f64>| Duration::try_from_secs_f64(seconds?).ok();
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

/// Whether a call runs a Ruby app. Like Sidekiq, its YAML alone means the app in this folder.
pub(in crate::cli) fn is_wanted(call: &Call) -> Result<bool> {
    Ok(call
        .text("require")?
        .or(call.text("sidekiq-config")?)
        .is_some())
}

fn app_path(call: &Call) -> Result<Option<String>> {
    if !is_wanted(call)? {
        return match call.read("environment", Ok)? {
            Some(name) => Err(Error::invalid(format!(
                "{} is for a Ruby app; name that with -r",
                name.origin
            ))),
            None => Ok(None),
        };
    }
    let path = call.read("require", existing)?.unwrap_or(Path::new("."));
    let path = path::absolute(path).map_err(|cause| Error::cannot("find the app", &cause))?;
    Ok(Some(path.to_string_lossy().into_owned()))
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

/// Each named class's options for retries, as a payload's fields. It is `null` for a class with none.
fn retry_options(call: &Call) -> Result<Value> {
    let mut classes = Object::default();
    for job in jobs::sections(call.config)? {
        let Options {
            retry,
            retry_for,
            retry_queue,
            dead,
            ..
        } = call.own_options(job.name())?;
        let mut fields = Object::default();
        match retry {
            Some(Retry::Discard) => fields.insert("retry", false),
            Some(Retry::Times(count)) => fields.insert("retry", count),
            None => {}
        }
        if let Some(span) = retry_for {
            fields.insert("retry_for", span.as_secs());
        }
        if let Some(queue) = retry_queue {
            fields.insert("retry_queue", queue);
        }
        if !dead {
            fields.insert("dead", false);
        }
        let has_any = fields.iter().len() > 0;
        classes.insert(job.name(), has_any.then_some(Value::Object(fields)));
    }
    Ok(Value::Object(classes))
}
