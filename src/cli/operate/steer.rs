//! `stdq pause`, `resume`, `quiet`, `stop`, `unlock` and `proceed`

use crate::admin::{Admin, Process};
use crate::cli::Command;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::output::{print, remark};
use crate::error::{Error, Result};
use crate::log::printable;

pub(super) const PAUSE: Command = Command {
    name: "pause",
    words: "QUEUE...",
    about: "Have every stdq worker take nothing from a queue\n\n\
        Running jobs finish, and pushes go on. Of Ruby's workers, only Sidekiq Pro's heed it.",
    example: "pause mail",
    flags: &[],
    run: |call| {
        let known = call.admin()?.queues()?;
        for name in call
            .given
            .words
            .iter()
            .filter(|name| known.iter().all(|queue| queue.name != **name))
        {
            remark(format!("no job has been pushed to {name} yet"));
        }
        switch(&call, Admin::pause, "paused", "was paused already")
    },
};

pub(super) const RESUME: Command = Command {
    name: "resume",
    words: "QUEUE...",
    about: "End a queue's pause",
    example: "resume mail",
    flags: &[],
    run: |call| switch(&call, Admin::resume, "resumed", "was not paused"),
};

pub(super) const UNLOCK: Command = Command {
    name: "unlock",
    words: "LOCK...",
    about: "Release a unique job's lock, by the name that `stats locks` shows",
    example: "unlock 'SyncJob:[7]'",
    flags: &[],
    run: |call| switch(&call, Admin::unlock, "unlocked", "was not locked"),
};

pub(super) const PROCEED: Command = Command {
    name: "proceed",
    words: "KEY...",
    about: "Let an ordered key go on without its first job, which is dead or gone\n\n\
        `stats ordered` shows the keys. To run the dead job first, retry it instead.",
    example: "proceed SyncJob:42",
    flags: &[],
    run: |call| {
        switch(
            &call,
            Admin::proceed,
            "skipped the first job of",
            "has no job to skip",
        )
    },
};

const ALL: &[&[Flag]] = &[&[
    Flag::new("all", "", "every worker"),
    Flag::new("dry-run", "", "name the workers, and tell them nothing"),
]];

pub(super) const QUIET: Command = Command {
    name: "quiet",
    words: "ID|HOST|HOST:PID...",
    about: "Tell workers to take no more jobs, as TSTP does",
    example: "quiet web-3:4012\nquiet --all",
    flags: ALL,
    run: |call| order(&call, Admin::quiet, "go quiet"),
};

pub(super) const STOP: Command = Command {
    name: "stop",
    words: "ID|HOST|HOST:PID...",
    about: "Tell workers to shut down, as TERM does",
    example: "stop web-3",
    flags: ALL,
    run: |call| order(&call, Admin::stop, "stop"),
};

fn switch(
    call: &Call,
    set: fn(&Admin, &str) -> Result<bool>,
    done: &str,
    needless: &str,
) -> Result<()> {
    let admin = call.admin()?;
    let Command { name, words, .. } = call.given.command;
    if call.given.words.is_empty() {
        return Err(Error::invalid(format!(
            "say what to {name}, as in: {name} {words}"
        )));
    }
    for name in &call.given.words {
        let shown = printable(name);
        if set(&admin, name)? {
            print(&format!("{done} {shown}\n"))?;
        } else {
            print(&format!("{shown} {needless}\n"))?;
        }
    }
    Ok(())
}

fn order(call: &Call, tell: fn(&Admin, &Process) -> Result<()>, what: &str) -> Result<()> {
    let admin = call.admin()?;
    let names = &call.given.words;
    let is_dry = call.is_on("dry-run")?;
    if names.is_empty() != call.is_on("all")? {
        return Err(Error::invalid(
            "either name workers, as `stats processes` does, or give --all",
        ));
    }
    let answers_to = |process: &Process, name: &str| {
        [
            &process.id,
            &process.host,
            &format!("{}:{}", process.host, process.pid),
        ]
        .iter()
        .any(|it| *it == name)
    };
    let mut processes = admin.processes()?;
    if let Some(name) = names
        .iter()
        .find(|name| !processes.iter().any(|process| answers_to(process, name)))
    {
        return Err(Error::other(format!(
            "there is no worker {name}; see `stats processes`"
        )));
    }
    processes
        .retain(|process| names.is_empty() || names.iter().any(|name| answers_to(process, name)));
    if processes.is_empty() {
        remark("no processes");
    }
    // Those that cannot be told, Resque's own, come last.
    for process in &processes {
        if !is_dry {
            tell(&admin, process)?;
        }
        let told = if is_dry { "would tell" } else { "told" };
        print(&format!("{told} {} to {what}\n", printable(&process.id)))?;
    }
    Ok(())
}
