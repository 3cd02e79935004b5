//! `stdq limit`

use crate::admin::{Admin, LimitOverride};
use crate::capabilities::limits::DeclaredLimit;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::output::{print, remark};
use crate::cli::setting::Setting;
use crate::cli::{Command, jobs};
use crate::error::{Error, Result};
use crate::log::printable;

pub(super) const COMMAND: Command = Command {
    name: "limit",
    words: "set|reset NAME",
    about: "Give a limit another count in all workers, or end that\n\n\
        NAME is a limit's name, a class or a queue. A count of 0 holds the jobs. An override lasts\n\
        until it is reset, and `stats limits` shows it.",
    example: "limit set HookJob --concurrent 0\n\
        limit set HookJob --key example.org --rate 50\n\
        limit reset HookJob",
    flags: &[&[
        Flag::new("key", "KEY", "only for the jobs with this key (all keys)"),
        Flag::new("concurrent", "N", "how many at once across all workers"),
        Flag::new("rate", "N", "how many starts in the rate's interval"),
        Flag::new("per-process", "N", "how many at once in each worker"),
        Flag::new(
            "per",
            "TIME",
            "among several rates, the one with this interval",
        ),
        Flag::new(
            "by",
            "PATH",
            "among several limits, the one that counts by this",
        ),
    ]],
    run,
};

fn run(call: Call) -> Result<()> {
    match call.given.words[..] {
        ["set", name] => set(&call.admin()?, &change(&call, name)?),
        ["reset", name] => reset(&call.admin()?, &change(&call, name)?, name),
        _ => Err(Error::invalid("give `set NAME` or `reset NAME`")),
    }
}

fn set(admin: &Admin, change: &LimitOverride) -> Result<()> {
    for (id, count) in admin.set_limit(change)? {
        let effect = if count == 0 { ", so its jobs wait" } else { "" };
        print(&format!("{} now allows {count}{effect}\n", printable(&id)))?;
        remark_on_keys(admin, &id)?;
    }
    Ok(())
}

fn reset(admin: &Admin, which: &LimitOverride, name: &str) -> Result<()> {
    let ids = admin.reset_limit(which)?;
    if ids.is_empty() {
        remark(format!("{name} had no such override"));
    }
    for id in ids {
        print(&format!("reset {}\n", printable(&id)))?;
        remark_on_keys(admin, &id)?;
    }
    Ok(())
}

/// A change for all keys leaves alone those that have an override of their own.
fn remark_on_keys(admin: &Admin, id: &str) -> Result<()> {
    if let Some(start) = id.strip_suffix('*') {
        let overrides = admin.store().limit_overrides()?;
        let is_of_a_key = |other: &&String| other.starts_with(start) && *other != id;
        match overrides.keys().filter(is_of_a_key).count() {
            0 => {}
            count => remark(format!("keys that keep their own override: {count}")),
        }
    }
    Ok(())
}

fn change(call: &Call, name: &str) -> Result<LimitOverride> {
    let mut change = LimitOverride::of(name);
    change.configured = configured(call)?;
    if let Some(key) = call.text("key")? {
        change = change.key(key);
    }
    if let Some(path) = call.text("by")? {
        change = change.by(path);
    }
    if let Some(interval) = call.read("per", Setting::span)? {
        change = change.per(interval);
    }
    let setters = [
        ("concurrent", LimitOverride::concurrent as fn(_, _) -> _),
        ("rate", LimitOverride::rate),
        ("per-process", LimitOverride::per_process),
    ];
    for (flag, set) in setters {
        if let Some(count) = call.read(flag, Setting::number)? {
            change = set(change, count);
        }
    }
    Ok(change)
}

/// The limits of the config file and of this program.
fn configured(call: &Call) -> Result<Vec<DeclaredLimit>> {
    let mut all = DeclaredLimit::of_queues(&jobs::queue_limits(call.config)?);
    let in_file = call
        .config
        .sections("jobs")?
        .into_iter()
        .map(|it| it.name());
    for class in in_file.chain(call.registry.handlers.iter().map(|it| it.class)) {
        all.extend(DeclaredLimit::of_class(
            class,
            &call.own_options(class)?.limits,
        ));
    }
    Ok(all)
}
