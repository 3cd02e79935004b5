//! `stdq bench`

mod copy;
mod figures;
mod load;
mod report;
mod rig;
mod serve;
mod tree;
mod trial;

use std::time::Duration;

use super::call::Call;
use super::flags::Flag;
use super::programs::split;
use super::setting::{Origin, Setting};
use super::{Command, output};
use crate::error::{Error, Result};
use crate::job::Format;
use crate::store::bench::QUEUE;
use copy::OwnCopy;
use load::Load;
use report::Report;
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
    Flag::new(
        "time",
        "SECONDS",
        "how long a worker gets before its load is cut short (5)",
    ),
    Flag::new(
        "sleep",
        "TIME",
        "make the load of BenchSleep jobs, which get this in milliseconds",
    ),
    Flag::new(
        "queues",
        "N",
        "time pickup on this many queues: bench, bench2 and so on (1)",
    ),
    Flag::new(
        "load",
        "NAME,...",
        "add loads that use a feature, such as rate, unique or ordered; or all",
    ),
    Flag::new("json", "", "print the figures as JSON"),
];

/// As for `work`, but never from the config file, which describes the user's real workers.
const WORKER_FLAGS: &[Flag] = &[
    Flag::new("concurrency", "THREADS", "this build's threads (25)").short('c'),
    Flag::new("tokens", "N", "this build's tokens (3)"),
    Flag::new("prefetch", "N", "this build's prefetch (1000)"),
    Flag::new(
        "log-level",
        "LEVEL",
        "what this build logs, to /dev/null (warn)",
    ),
    Flag::new(
        "log-format",
        "text|json",
        "the shape of this build's log lines (text)",
    ),
];

struct Contender {
    name: &'static str,
    /// Its program, and then that program's words.
    line: Vec<String>,
}

fn run(mut call: Call) -> Result<()> {
    for (name, default) in [("concurrency", "25"), ("log-level", "warn")] {
        if !call.given.has(name) {
            call.given.flags.push((name, default));
        }
    }
    let plan = plan(&call)?;
    if let Some(role) = call
        .given
        .words
        .first()
        .and_then(|word| word.strip_prefix(serve::PREFIX))
    {
        return serve::run(role, call, &plan.queues);
    }
    if !cfg!(target_os = "linux") {
        return Err(Error::invalid("bench reads /proc, so it needs Linux"));
    }
    let words = if call.given.words.is_empty() {
        &["thread"]
    } else {
        &call.given.words[..]
    };
    let copy = OwnCopy::make()?;
    let mut contenders = Vec::new();
    for word in words {
        let (name, line) = word.split_once('=').unwrap_or((word, ""));
        contenders.push(Contender {
            name,
            line: command_line(name, line, &call, &copy)?,
        });
    }
    let show = if call.is_on("json")? {
        Report::json
    } else {
        Report::tables
    };
    let rig = Rig::claim(&call, plan)?;
    let measured = measure(&rig, &contenders);
    let cleared = rig.leave();
    let report = measured?;
    if !report.workers.is_empty() {
        output::print(&show(&report))?;
    }
    let failures = Vec::from_iter(report.failures.iter().map(ToString::to_string));
    if !failures.is_empty() {
        return Err(Error::other(failures.join("; ")));
    }
    cleared
}

fn plan(call: &Call) -> Result<Plan> {
    let up_to = |name, usual, most: u32| match call.read(name, Setting::number)?.unwrap_or(usual) {
        count if (1..=most).contains(&count) => Ok(count),
        _ => Err(Error::invalid(format!("--{name} must be from 1 to {most}"))),
    };
    let mut queues = vec![QUEUE.to_owned()];
    for number in 2..=up_to("queues", 1, 1000)? {
        queues.push(format!("{QUEUE}{number}"));
    }
    Ok(Plan {
        jobs: up_to("jobs", 200_000, 10_000_000)?.into(),
        time: call
            .read("time", Setting::span)?
            .unwrap_or(Duration::from_secs(5)),
        sleep: call.read("sleep", Setting::span)?,
        queues,
        loads: loads(call)?,
    })
}

fn loads(call: &Call) -> Result<Vec<Load>> {
    let mut loads = Vec::new();
    for list in call.all("load")? {
        for name in list.text.split(',').map(str::trim) {
            match Load::named(name) {
                Some(load) => loads.push(load),
                None if name == "all" => loads.extend(Load::ALL),
                None => {
                    let names = Load::ALL.map(Load::name).join(", ");
                    return Err(list.expected(&format!("{names} or all")));
                }
            }
        }
    }
    if !loads.is_empty() && call.client()?.format() == Format::Resque {
        return Err(Error::invalid("--load needs Sidekiq's format"));
    }
    Ok(loads)
}

fn command_line(
    name: &'static str,
    text: &'static str,
    call: &Call,
    copy: &OwnCopy,
) -> Result<Vec<String>> {
    let given = Setting {
        text,
        origin: Origin::Env(name),
    };
    match split(given)? {
        line if !line.is_empty() && !name.is_empty() => Ok(line),
        _ if serve::WAYS.contains(&name) => serve::command_line(copy.path(), name, call),
        _ => Err(Error::invalid(format!(
            "expected thread, fork, command, persistent or 'NAME=PROGRAM WORD...', found {name}"
        ))),
    }
}

fn measure(rig: &Rig, contenders: &[Contender]) -> Result<Report> {
    let mut report = Report {
        pushes_per_second: rig.fill_shelf()?,
        workers: Vec::new(),
        failures: Vec::new(),
    };
    for contender in contenders.iter().take_while(|_| !rig.is_interrupted()) {
        let mut fail = |error: Error| report.failures.push(error.within(&contender.name));
        let Ok(mut figures) = trial::plain(rig, contender).map_err(&mut fail) else {
            continue;
        };
        for &load in rig.plan.loads.iter().take_while(|_| !rig.is_interrupted()) {
            match trial::featured(rig, contender, load) {
                Ok(throughput) => figures.featured.push((load, throughput)),
                Err(error) => fail(error.within(&load.name())),
            }
        }
        report.workers.push((contender.name, figures));
    }
    if rig.is_interrupted() && report.failures.is_empty() {
        report.failures.push(Error::other("interrupted"));
    }
    Ok(report)
}
