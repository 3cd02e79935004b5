//! The config file's `cron`, and the schedules that a program has built in.

#[cfg(feature = "cli")]
pub(super) mod command;
#[cfg(feature = "cli")]
mod list;

use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

use super::call::Call;
use super::config::Node;
use super::setting::Setting;
use crate::clock::parse_span;
use crate::cron::{ConfiguredTicker, Schedule};
use crate::error::{Error, Result};
use crate::handler::Handlers;
use crate::job::Request;
use crate::json::Raw;
use crate::parse;
use crate::worker::BackgroundTask;

/// Those of the program itself.
static BUILT_IN: OnceLock<Vec<Schedule>> = OnceLock::new();

/// Like [`main`](super::main), with these schedules built in too. One in the config file takes the
/// place of one here that has its name.
///
/// ```no_run
/// use stdq::{Handlers, Job, cron::Schedule};
///
/// const SWEEP: Job<()> = Job::new("SweepJob");
///
/// fn main() -> Result<std::process::ExitCode, stdq::Error> {
///     let handlers = Handlers::new(()).on(&SWEEP, |_, cx, ()| Ok(cx.log("swept")));
///     Ok(stdq::cli::main_with_cron(handlers, [Schedule::new("sweep", "@hourly", SWEEP.with(()))?]))
/// }
/// ```
pub fn main_with_cron<S>(
    handlers: Handlers<S>,
    schedules: impl IntoIterator<Item = Schedule>,
) -> ExitCode {
    BUILT_IN.get_or_init(|| schedules.into_iter().collect());
    super::main(handlers)
}

pub(super) fn task(call: &Call) -> Result<Option<(&'static str, Box<dyn BackgroundTask>)>> {
    let all = declared(call)?;
    // An empty section makes a worker that is only there for the added schedules.
    if all.is_empty() && call.config.get("cron").is_none() {
        return Ok(None);
    }
    ConfiguredTicker::task(all, call.client()?.format()).map(Some)
}

fn declared(call: &Call) -> Result<Vec<Schedule>> {
    let mut all = BUILT_IN.get().cloned().unwrap_or_default();
    for node in call.config.sections("cron")? {
        all.retain(|built_in| built_in.name != node.name());
        all.push(schedule(call, node)?);
    }
    Ok(all)
}

fn schedule(call: &Call, node: Node) -> Result<Schedule> {
    node.only(&[
        "schedule",
        "description",
        "zone",
        "class",
        "args",
        "queue",
        "active_job",
        "catch_up",
        "skip_while_running",
    ])?;
    let needed = |key| {
        node.word(key)?
            .ok_or_else(|| node.wrong(&format!("give it a \"{key}\"")))
    };
    let expression = needed("schedule")?;
    let class = needed("class")?;
    let args = match node.get("args") {
        Some(args) if !args.raw.is_array() => return Err(args.wrong("expected an array, in [ ]")),
        args => args.map_or(Raw::trusted("[]"), |args| args.raw),
    };
    let request = Request::from_parts(class.into(), args.to_value().to_string());
    let request = request.defaults(&call.options(class)?);
    let options = |key: &str| node.read(key, Ok);
    with_options(node.name(), expression, request, &options, &|error| {
        error.within(&node)
    })
}

/// `get` gives what the config file's keys and the flags of `cron add` have in common. A setting's
/// error names its place already, and any other goes through `placed`.
fn with_options(
    name: &str,
    expression: &str,
    mut request: Request,
    get: &dyn Fn(&str) -> Result<Option<Setting>>,
    placed: &dyn Fn(Error) -> Error,
) -> Result<Schedule> {
    if let Some(queue) = get("queue")? {
        request = request.queue(queue.text);
    }
    if get("active_job")?.map_or(Ok(false), Setting::switch)? {
        request = request.active_job();
    }
    let mut schedule = Schedule::new(name, expression, request).map_err(placed)?;
    if let Some(description) = get("description")? {
        schedule = schedule.description(description.text);
    }
    if let Some(zone) = get("zone")? {
        schedule = schedule.zone(zone.text).map_err(placed)?;
    }
    if let Some(window) = get("catch_up")? {
        schedule = schedule.catch_up(window.span()?);
    }
    if let Some(span) = get("skip_while_running")?.map_or(Ok(None), longest_skip)? {
        schedule = schedule.skip_while_running(span);
    }
    Ok(schedule)
}

fn longest_skip(skip: Setting) -> Result<Option<Duration>> {
    match (parse_span(skip.text), parse::switch(skip.text)) {
        // 1 and 0 mean yes and no, not seconds.
        (_, Some(skips)) => Ok(skips.then_some(Duration::from_secs(86_400))),
        (Some(span), _) => Ok(Some(span)),
        _ => Err(skip.expected("true, false or a time such as 2h")),
    }
}
