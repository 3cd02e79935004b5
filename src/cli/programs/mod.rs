//! Jobs in processes: `--job`, `--isolate`, and the config file's `command`, `runner` and `forward`.

#[cfg(feature = "ruby")]
pub(super) mod ruby;
pub(super) mod runners;

use std::fmt::Display;
use std::ptr;
use std::sync::Arc;

use super::Flag;
use super::call::Call;
use super::config::Node;
use super::flags::EVERYWHERE;
use super::setting::Setting;
use crate::client;
use crate::error::{Error, Result};
use crate::handler::{ANY_CLASS, Body, Executor, Handler};
use crate::job::{Retry, check_queue_name};
use crate::json::Value;
use crate::process::{Lifetime, Persistent, Program};
use crate::sys::launch::Launch;
use crate::worker::{BackgroundTask, Worker};
use runners::Named;

pub(super) const FLAGS: &[Flag] = &[
    Flag::new(
        "job",
        "'CLASS=COMMAND'",
        "run a class as a command, with {0} for its first argument; repeat it",
    ),
    Flag::new(
        "isolate",
        "",
        "run each built-in job in a process of its own",
    )
    .key("isolate"),
    Flag::new(
        "group",
        "NAME",
        "use the settings of this one of the config file's groups",
    ),
];
pub(super) const KEYS: &[&str] = &[
    "command",
    "runner",
    "forward",
    "persistent",
    "max_jobs",
    "max_memory",
    "idle_timeout",
    "isolate",
    "memory_limit",
];

/// What the handlers need of their worker.
#[derive(Default)]
pub(super) struct Needs {
    pub tasks: Vec<(&'static str, Box<dyn BackgroundTask>)>,
    /// What dashboards show of each runner.
    pub runners: Vec<Value>,
    /// How many jobs the runners can take at once.
    pub runner_capacity: usize,
}

/// A way to handle classes.
#[derive(Clone)]
enum Target {
    Command(Arc<dyn Executor>),
    Runner(Named),
    Forward(&'static str),
}

struct Registrar<'a> {
    call: &'a mut Call,
    runners: Vec<Named>,
    /// The names of those that a class uses. No other is started.
    used: Vec<&'static str>,
    needs: Needs,
}

/// Adds a handler for each class that is not built in. `app` is the runner for a Ruby app.
pub(super) fn register(call: &mut Call, app: Option<Named>) -> Result<Needs> {
    let sections = call.config.sections("jobs")?;
    let section = |class: &str| sections.iter().copied().find(|job| job.name() == class);
    if call.is_on("isolate")? {
        for handler in &mut call.registry.handlers {
            let own_choice = section(handler.class).and_then(|job| job.get("isolate"));
            handler.options.isolate |= own_choice.is_none();
        }
    }
    let mut runners = runners::read(call)?;
    runners.extend(app.clone());
    let mut registrar = Registrar {
        call,
        runners,
        used: Vec::new(),
        needs: Needs::default(),
    };

    let mut targets = Vec::new();
    for flag in registrar.call.all("job")? {
        let parts = flag.text.split_once('=');
        let parts = parts.filter(|(class, _)| !class.trim().is_empty());
        let (class, text) =
            parts.ok_or_else(|| flag.expected("CLASS=COMMAND, as in 'ResizeJob=./resize {0}'"))?;
        let words = split(Setting { text, ..flag })?;
        let origin = format!("--job {class}");
        let class = class.trim();
        targets.push((class, registrar.command(words, &origin, section(class))?));
    }
    for &job in &sections {
        if targets.iter().all(|(class, _)| *class != job.name()) {
            targets.extend(registrar.target(job)?.map(|target| (job.name(), target)));
        }
    }
    let named = targets.iter().rfind(|(class, _)| *class == ANY_CLASS);
    let fallback = named.map(|(_, target)| target.clone());
    for (class, target) in targets {
        registrar.add(class, target)?;
    }
    // A class that has only options goes where the unnamed ones do.
    if let Some(fallback) = fallback.or(app.clone().map(Target::Runner)) {
        let with_options = [&sections[..], &registrar.call.app.classes].concat();
        for class in with_options.iter().map(|job| job.name()).chain([ANY_CLASS]) {
            if registrar.call.registry.own_position(class).is_none() {
                registrar.add(class, fallback.clone())?;
            }
        }
    }
    // An app's capsules say what is fetched. Any other runner's seats do if it runs every job.
    let handlers = &registrar.call.registry.handlers;
    let runs_all = |named: &&Named| {
        let is_it = |executor: &dyn Executor| ptr::addr_eq(executor, &*named.runner);
        handlers.iter().all(|it| it.executor().is_some_and(is_it))
    };
    let app = app
        .as_ref()
        .filter(|app| registrar.used.contains(&app.name));
    if let Some(leader) = app.or(registrar.runners.iter().find(runs_all)) {
        leader.runner.lead_the_fetch();
    }
    Ok(registrar.needs)
}

/// Refuses a forward that could only come back to this worker.
pub(super) fn check_forwards(worker: &Worker) -> Result<()> {
    for Handler { class, body, .. } in &worker.registry.handlers {
        if let Body::Forward(queue) = body
            && worker.settings.queues.iter().any(|it| *it.name == **queue)
        {
            return Err(Error::invalid(format!(
                "{class} is forwarded to {queue}, which this worker also serves"
            )));
        }
    }
    Ok(())
}

impl Registrar<'_> {
    fn target(&mut self, job: Node) -> Result<Option<Target>> {
        let given = ["command", "runner", "forward"].map(|key| job.get(key));
        let is_for_others = matches!(given, [None, Some(_), _] | [None, _, Some(_)]);
        if is_for_others && let Some(key) = job.get("persistent").or(lifetime_key(job)) {
            return Err(key.wrong("it is for a \"command\"; a runner has keys of its own"));
        }
        let target = match given {
            [None, None, None] => return Ok(None),
            [Some(command), None, None] => self.command(words(command)?, &command, Some(job))?,
            [None, Some(runner), None] => {
                let name = runner.setting()?;
                let found = self.runners.iter().find(|it| it.name == name.text);
                let unknown = || name.expected("a name under \"runners\", or ruby with -r");
                Target::Runner(found.ok_or_else(unknown)?.clone())
            }
            [None, None, Some(forward)] => {
                let queue = forward.setting()?.text;
                check_queue_name(queue).map_err(|error| error.within(&forward))?;
                Target::Forward(queue)
            }
            _ => return Err(job.wrong("give only one of \"command\", \"runner\" and \"forward\"")),
        };
        Ok(Some(target))
    }

    fn command(
        &mut self,
        words: Vec<String>,
        origin: &dyn Display,
        section: Option<Node>,
    ) -> Result<Target> {
        let program = program(self.call, words).map_err(|error| error.within(origin))?;
        let Some(job) = section else {
            return Ok(Target::Command(Arc::new(program)));
        };
        if job.read("persistent", Setting::switch)? != Some(true) {
            let cure = "it needs \"persistent\": true; one job's limit is memory_limit";
            return match lifetime_key(job) {
                Some(key) => Err(key.wrong(cure)),
                None => Ok(Target::Command(Arc::new(program))),
            };
        }
        let lifetime = lifetime(job)?;
        let persistent =
            Persistent::new(program, lifetime).map_err(|error| error.within(origin))?;
        let persistent = Arc::new(persistent);
        if lifetime.idle_timeout.is_some() {
            let task = Box::new(persistent.clone());
            self.needs.tasks.push(("idle commands", task));
        }
        Ok(Target::Command(persistent))
    }

    fn add(&mut self, class: &'static str, target: Target) -> Result<()> {
        let mut options = self.call.own_options(class)?;
        let body = match target {
            Target::Command(command) => Body::Command(command),
            Target::Forward(queue) => Body::Forward(queue),
            Target::Runner(named) => {
                options.retry = options.retry.or(named.retries.map(Retry::Times));
                if !self.used.contains(&named.name) {
                    self.used.push(named.name);
                    self.needs.runner_capacity += named.runner.capacity();
                    self.needs.runners.push(named.runner.describe());
                    let upkeep = named.runner.upkeep();
                    self.needs.tasks.push(("runner upkeep", upkeep));
                }
                options.isolate = false;
                Body::Command(named.runner)
            }
        };
        self.call.registry.add(Handler {
            class,
            options,
            body,
        });
        Ok(())
    }
}

fn lifetime_key(section: Node) -> Option<Node> {
    let keys = ["max_jobs", "max_memory", "idle_timeout"];
    keys.into_iter().find_map(|key| section.get(key))
}

fn lifetime(section: Node) -> Result<Lifetime> {
    Ok(Lifetime {
        max_jobs: section.read("max_jobs", Setting::number)?,
        max_memory: section.read("max_memory", Setting::size)?,
        idle_timeout: section.read("idle_timeout", Setting::span)?,
    })
}

fn program(call: &Call, words: Vec<String>) -> Result<Program> {
    let variables = variables(call)?;
    Program::new(Launch { words, variables })
}

/// What a command's own `stdq push` needs to reach the worker's queues.
pub(super) fn variables(call: &Call) -> Result<Vec<(&'static str, &'static str)>> {
    let mut variables = Vec::new();
    for flag in EVERYWHERE.iter().filter(|flag| flag.key.is_some()) {
        variables.extend(flag.env.zip(call.text(flag.name)?));
    }
    // The variable that REDIS_PROVIDER names beats REDIS_URL.
    if let (Some(url), provider) = (call.text("redis")?, client::url_variable()?)
        && provider != client::URL_VARIABLE
    {
        variables.push((provider.leak(), url));
    }
    if let Some(Ok(path)) = call.text("config")?.map(std::path::absolute) {
        variables.push(("STDQ_CONFIG", path.to_string_lossy().into_owned().leak()));
    }
    Ok(variables)
}

fn words(command: Node) -> Result<Vec<String>> {
    if !command.raw.is_array() {
        return split(command.setting()?);
    }
    let mut words = Vec::new();
    for word in command.items() {
        words.push(word.setting()?.text.into());
    }
    Ok(words)
}

/// Splits at spaces, except within '…' or "…". Nothing else is special.
pub(super) fn split(command: Setting) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    for letter in command.text.chars() {
        match quote {
            Some(open) if letter == open => quote = None,
            None if letter.is_ascii_whitespace() => words.extend(word.take()),
            None if matches!(letter, '\'' | '"') => {
                quote = Some(letter);
                word.get_or_insert_default();
            }
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    if quote.is_some() {
        Err(command.expected("a closing quote"))
    } else {
        Ok(words)
    }
}
