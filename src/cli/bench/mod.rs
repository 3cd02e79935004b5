//! `stdq bench`

mod report;
mod rig;
mod serve;
mod tree;
mod trial;

use std::process;
use std::time::Duration;

use super::call::Call;
use super::flags::Flag;
use super::programs::split;
use super::setting::{Origin, Setting};
use super::{Command, output};
use crate::error::{Error, Result};
use crate::store::bench::QUEUE;
use report::Figures;
use rig::{Plan, Rig};

pub(super) const COMMANDS: &[Command] = &[Command {
    name: "bench",
    words: "[WORKER]...",
    about: "Measure workers side by side, on an empty Redis\n\n\
        A worker is one of this build's ways to run a job: thread (the default), fork, command or\n\
        persistent. Or it is NAME=PROGRAM WORD..., which gets REDIS_URL, serves the queue bench, and\n\
        has two jobs: BenchJob does nothing, and BenchPing writes a byte to the path it is given.",
    example: "bench thread fork 'ruby=sidekiq -r ./jobs.rb -q bench -c 25'",
    flags: &[LOAD_FLAGS, WORKER_FLAGS],
    run,
}];

const LOAD_FLAGS: &[Flag] = &[
    Flag::new("jobs", "N", "how many jobs make the load (200000)").short('n'),
    Flag::new("time", "SECONDS", "how long a worker gets before its load is cut short (5)"),
    Flag::new("sleep", "TIME", "make the load of BenchSleep jobs, which get this in milliseconds"),
    Flag::new("queues", "N", "time pickup on this many queues: bench, bench2 and so on (1)"),
    Flag::new("json", "", "print the figures as JSON"),
];

/// As for `work`, but never from the config file, which describes the user's real workers.
const WORKER_FLAGS: &[Flag] = &[
    Flag::new("concurrency", "THREADS", "this build's threads (25)").short('c'),
    Flag::new("tokens", "N", "this build's tokens (2)"),
    Flag::new("prefetch", "N", "this build's prefetch (256)"),
    Flag::new("log-level", "LEVEL", "what this build logs, to /dev/null (warn)"),
    Flag::new("log-format", "text|json", "the shape of this build's log lines (text)"),
];

struct Contender {
    name: &'static str,
    command: process::Command,
}

fn run(mut call: Call) -> Result<()> {
    // The last value of a flag counts, so these are defaults.
    call.given.flags.insert(0, ("concurrency", "25"));
    call.given.flags.insert(0, ("log-level", "warn"));
    let plan = plan(&call)?;
    if let Some(role) = call.given.words.first().and_then(|word| word.strip_prefix(serve::PREFIX)) {
        return serve::run(role, call, &plan.queues);
    }
    if !cfg!(target_os = "linux") {
        return Err(Error::invalid("bench reads /proc, so it needs Linux"));
    }
    let words = if call.given.words.is_empty() { &["thread"] } else { &call.given.words[..] };
    let contenders = words.iter().map(|word| contender(word, &call)).collect::<Result<_>>()?;
    let as_json = call.is_on("json")?;
    let rig = Rig::claim(call.client()?, plan)?;
    let (measured, cleared) = (measure(&rig, contenders), rig.leave());
    let (pushes_per_second, results) = measured?;
    output::print(&if as_json { report::json } else { report::table }(pushes_per_second, &results))?;
    cleared
}

fn plan(call: &Call) -> Result<Plan> {
    let up_to = |name, usual, most: u32| match call.read(name, Setting::number)?.unwrap_or(usual) {
        count if (1..=most).contains(&count) => Ok(count),
        _ => Err(Error::invalid(format!("--{name} must be from 1 to {most}"))),
    };
    let suffixes = (1..=up_to("queues", 1, 1000)?).map(|n| if n > 1 { n.to_string() } else { String::new() });
    Ok(Plan {
        jobs: up_to("jobs", 200_000, 10_000_000)?.into(),
        time: call.read("time", Setting::span)?.unwrap_or(Duration::from_secs(5)),
        sleep: call.read("sleep", Setting::span)?,
        queues: suffixes.map(|suffix| [QUEUE, &suffix].concat()).collect(),
    })
}

fn contender(word: &'static str, call: &Call) -> Result<Contender> {
    let (name, line) = word.split_once('=').unwrap_or((word, ""));
    let mut words = split(Setting { text: line, origin: Origin::Env(word) })?.into_iter();
    let mut command = match words.next() {
        Some(program) if !name.is_empty() => process::Command::new(program),
        None if serve::WAYS.contains(&word) => serve::command(word, call)?,
        _ => {
            let ways = serve::WAYS.join(", ");
            return Err(Error::invalid(format!("expected {ways} or 'NAME=PROGRAM WORD...', found {word}")));
        }
    };
    command.args(words).envs(call.text("redis")?.map(|url| ("REDIS_URL", url)));
    Ok(Contender { name, command })
}

fn measure(rig: &Rig, contenders: Vec<Contender>) -> Result<(u64, Vec<(&'static str, Figures)>)> {
    let (pushes_per_second, mut results) = (rig.fill()?, Vec::new());
    for Contender { name, command } in contenders {
        results.push((name, trial::run(rig, name, command).map_err(|error| error.within(&name))?));
    }
    Ok((pushes_per_second, results))
}
