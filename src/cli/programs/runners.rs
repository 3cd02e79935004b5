//! The config file's `runners`.

use std::sync::Arc;
use std::time::Duration;

use super::{lifetime, program, words};
use crate::cli::call::Call;
use crate::cli::config::Node;
use crate::cli::setting::Setting;
use crate::error::Result;
use crate::process::runner::{Protocol, Runner, RunnerSettings};

pub(super) const START_TIMEOUT: Duration = Duration::from_secs(60);

const KEYS: &[&str] = &[
    "command",
    "processes",
    "threads",
    "max_jobs",
    "max_memory",
    "idle_timeout",
    "start_timeout",
    "hang_timeout",
];

#[derive(Clone)]
pub(in crate::cli) struct Named {
    pub name: &'static str,
    pub runner: Arc<Runner>,
    /// For its classes that do not say.
    pub retries: Option<u32>,
}

pub(super) fn read(call: &Call) -> Result<Vec<Named>> {
    let sections = call.config.sections("runners")?.into_iter();
    sections.map(|section| read_one(call, section)).collect()
}

fn read_one(call: &Call, section: Node) -> Result<Named> {
    let name = section.only(KEYS)?.name();
    let missing = || section.wrong("give it a \"command\"");
    let command = section.get("command").ok_or_else(missing)?;
    let program = program(call, words(command)?).map_err(|error| error.within(&command))?;
    if program.has_placeholders() {
        return Err(command.wrong("a runner reads its jobs from its input; remove {N}"));
    }
    let settings = RunnerSettings {
        name,
        protocol: Protocol::Public,
        processes: section.read("processes", count)?.unwrap_or(1),
        threads: section.read("threads", count)?.unwrap_or(1),
        lifetime: lifetime(section)?,
        start_timeout: section
            .read("start_timeout", Setting::span)?
            .unwrap_or(START_TIMEOUT),
        hang_timeout: section.read("hang_timeout", Setting::span)?,
        shutdown_grace: Duration::from_secs(1),
    };
    let runner = Runner::new(settings, Box::new(program));
    Ok(Named {
        name,
        runner,
        retries: None,
    })
}

pub(super) fn count(setting: Setting) -> Result<usize> {
    let count = setting.count().ok();
    let count = count.filter(|count| (1..=1000).contains(count));
    count.ok_or_else(|| setting.expected("a number from 1 to 1000"))
}
