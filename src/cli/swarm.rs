//! `stdq swarm`, and the config file's `groups`.

use std::time::Duration;
use std::{env, thread};

use super::call::Call;
use super::config::Node;
use super::flags::{Flag, Given};
use super::setting::Setting;
use super::work::Purpose;
use super::{Command, work};
use crate::error::{Error, Result};
use crate::handler::Handlers;
use crate::job::Format;
use crate::log::Log;
use crate::process::swarm::{self, Group, Plan};
use crate::sys::launch::Launch;
use crate::worker::Settings;

pub(super) const COMMANDS: &[Command] = &[Command {
    name: "swarm",
    words: "",
    about: "Keep several workers alive; HUP restarts them one by one",
    example: "swarm -n 4 -c 10 --max-memory 500MB --job 'ResizeJob=./resize {0} {1}'",
    flags: &{
        let mut all = [OWN; work::FLAGS.len() + 1];
        all.split_at_mut(1).1.copy_from_slice(work::FLAGS);
        all
    },
    run,
}];

const OWN: &[Flag] = &[
    Flag::new("processes", "N", "how many workers (one per processor)")
        .short('n')
        .env("SIDEKIQ_COUNT")
        .key("processes"),
    Flag::new(
        "max-memory",
        "SIZE",
        "replace a worker that grows past this",
    )
    .key("max_memory"),
    Flag::new(
        "start-timeout",
        "SECONDS",
        "how long a new worker has to become ready (60)",
    )
    .key("start_timeout"),
    Flag::new(
        "settle",
        "SECONDS",
        "how long it must then stay up before an old one goes (1)",
    )
    .key("settle"),
];

const MAX_PROCESSES: usize = 1000;

fn run(call: Call) -> Result<()> {
    let command = call.given.command;
    let flags = call.given.flags.clone();
    let path = call.text("config")?;
    let has_built_in_jobs = !call.registry.handlers.is_empty();
    // This finds most mistakes before any worker starts, and builds no lazy state.
    let Settings {
        log_level,
        log_format,
        ..
    } = work::assemble(call, Purpose::Swarm)?.settings;
    // Only the workers check the rest of the file again: a newer binary may know more keys.
    let read_plan = || {
        let given = Given {
            command,
            flags: flags.clone(),
            words: Vec::new(),
        };
        plan(
            Call {
                given,
                config: Node::load(path)?,
                group: None,
                registry: Handlers::new(()).registry,
                app: Default::default(),
            },
            has_built_in_jobs,
        )
    };
    swarm::run(&read_plan, &|| Log::start(log_level, log_format, None))
}

fn plan(mut call: Call, has_built_in_jobs: bool) -> Result<Plan> {
    let only = call.text("group")?;
    let mut groups = Vec::new();
    for section in call.config.sections("groups")? {
        if only.is_none_or(|name| name == section.name()) {
            call.group = Some(section);
            groups.push(group(&call, section.name(), has_built_in_jobs)?);
        }
    }
    call.group = None;
    if groups.is_empty() {
        groups.push(group(&call, "", has_built_in_jobs)?);
    }
    if groups.iter().all(|group| group.count == 0) {
        return Err(Error::invalid("a swarm needs at least 1 process"));
    }
    let mut words = vec![env::args().next().unwrap_or_default(), "work".into()];
    for (name, value) in &call.given.flags {
        if OWN.iter().all(|own| own.name != *name) {
            words.push(["--", name, "=", value].concat());
        }
    }
    Ok(Plan {
        worker: Launch {
            words,
            variables: Vec::new(),
        },
        groups,
        client: call.client()?,
        start_timeout: call
            .read("start-timeout", Setting::span)?
            .unwrap_or(Duration::from_secs(60)),
        settle: call
            .read("settle", Setting::span)?
            .unwrap_or(Duration::from_secs(1)),
        until_empty: call.is_on("until-empty")?,
    })
}

#[cfg_attr(not(feature = "ruby"), allow(unused_variables))]
fn group(call: &Call, name: &'static str, has_built_in_jobs: bool) -> Result<Group> {
    // A group with one thread is there to run its jobs one at a time.
    let own_threads = call
        .group
        .map(|group| group.read("concurrency", Setting::count));
    let usual_count = match own_threads.transpose()?.flatten() {
        Some(1) => 1,
        _ => thread::available_parallelism().map_or(1, usize::from),
    };
    let mut group = Group {
        name,
        count: call.read("processes", processes)?.unwrap_or(usual_count),
        max_memory: call.read("max-memory", Setting::size)?,
        flags: Vec::new(),
        uses_known_redis: true,
    };
    if !name.is_empty() {
        group.flags.push(format!("--group={name}"));
    }
    // One worker loads the app once, and the processes are its forks.
    #[cfg(feature = "ruby")]
    if super::programs::ruby::is_wanted_beside(call, has_built_in_jobs)? && group.count > 0 {
        if call.text("ruby-processes")?.is_none() {
            group
                .flags
                .push(format!("--ruby-processes={}", group.count));
            group.count = 1;
        }
        if let (Some(size), None) = (call.text("max-memory")?, call.text("ruby-max-memory")?) {
            group.flags.push(format!("--ruby-max-memory={size}"));
        }
        group.uses_known_redis = call.text("redis")?.is_some();
    }
    Ok(group)
}

fn processes(setting: Setting) -> Result<usize> {
    setting
        .count()
        .ok()
        .filter(|&count| count <= MAX_PROCESSES)
        .ok_or_else(|| setting.expected("a number up to 1000"))
}

/// Checks every group, and puts the settings of the one that `--group` names in place of the call's.
pub(super) fn join_group(call: &mut Call) -> Result<()> {
    let groups = call.config.sections("groups")?;
    let mut keys = vec!["processes", "max_memory"];
    for flag in work::FLAGS.iter().copied().flatten() {
        keys.extend(flag.key);
    }
    for group in &groups {
        call.group = Some(group.only(&keys)?);
        work::settings(call, Format::Sidekiq)?
            .check()
            .map_err(|error| error.within(group))?;
    }
    call.group = None;
    let Some(name) = call.read("group", Ok)? else {
        return Ok(());
    };
    let group = groups.into_iter().find(|group| group.name() == name.text);
    let group = group.ok_or_else(|| name.expected("a name under \"groups\" in the config file"))?;
    if call.text("tag")?.is_none() {
        call.given.flags.push(("tag", name.text));
    }
    call.group = Some(group);
    Ok(())
}
