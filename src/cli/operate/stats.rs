//! `stdq stats`

use std::time::Duration;

use super::list::{Pages, remark};
use super::table::{self, Column};
use super::{JSON, rows};
use crate::admin::{Admin, Place, Process, QueueStatus};
use crate::cli::Command;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::output::print;
use crate::cli::setting::Setting;
use crate::error::{Error, Result};
use crate::job::Format;
use crate::json::Value;

pub(super) const COMMAND: Command = Command {
    name: "stats",
    words: "[queues|processes|limits|batches|locks|classes|history]",
    about: "Show the totals, queues and workers, or one kind of thing\n\n\
        With no word it also shows the running jobs, the limits in use and the latest batches.",
    example: "stats\nstats classes --last 2h\nstats history --last 90d --json",
    flags: &[&[JSON, Flag::new("last", "TIME", "how far back classes (1h) or history (14d) go")]],
    run,
};

/// The overview shows this many of the batches.
const BATCHES: usize = 10;

pub(super) struct Section {
    pub name: &'static str,
    pub columns: &'static [Column],
    pub rows: Vec<Value>,
}

fn run(call: Call) -> Result<()> {
    let (admin, as_json) = (call.admin()?, call.is_on("json")?);
    let last = call.read("last", Setting::span)?;
    let (columns, rows): (_, Vec<_>) = match call.given.words[..] {
        [] => return overview(&admin, as_json),
        ["queues"] => (rows::QUEUES, admin.stats()?.queues.iter().map(rows::queue).collect()),
        ["processes"] => (rows::PROCESSES, admin.processes()?.iter().map(rows::process).collect()),
        ["limits"] => (rows::LIMITS, admin.limits()?.iter().map(rows::limit).collect()),
        ["batches"] => {
            let mut pages = Pages::new(&admin, rows::BATCHES, as_json);
            for skip in (0..).step_by(1000) {
                let batches = admin.batches(skip, 1000)?;
                if batches.is_empty() || !batches.iter().all(|batch| pages.add(rows::batch(batch), 0)) {
                    break;
                }
            }
            return pages.finish("no batches");
        }
        ["locks"] => {
            let mut pages = Pages::new(&admin, rows::LOCKS, as_json);
            admin.locks(|lock| pages.add(rows::lock(&lock), lock.name.len()))?;
            return pages.finish("no locks");
        }
        ["classes"] => {
            let classes = admin.classes(last.unwrap_or(Duration::from_secs(3600)))?;
            (rows::CLASSES, classes.iter().map(rows::class).collect())
        }
        ["history"] => {
            let days = last.map_or(14, |span| span.as_secs().div_ceil(86_400) as u32);
            (rows::DAYS, admin.history(days)?.iter().map(rows::day).collect())
        }
        _ => return Err(Error::invalid(format!("give no word, or one of {}", COMMAND.words))),
    };
    if rows.is_empty() && !as_json {
        remark(&format!("no {}", call.given.words[0]));
    }
    table::show(columns, &rows, admin.now(), as_json)
}

fn overview(admin: &Admin, as_json: bool) -> Result<()> {
    let stats = admin.stats()?;
    let sections = sections(admin, &stats.queues, &admin.processes()?)?;
    let mut totals = rows::totals(&stats);
    if let (true, Value::Object(all)) = (as_json, &mut totals) {
        sections.iter().for_each(|section| all.insert(section.name, &section.rows));
    }
    table::show(rows::TOTALS, &[totals], admin.now(), as_json)?;
    for Section { name, columns, rows } in sections.iter().filter(|_| !as_json) {
        match (rows.is_empty(), *name) {
            (true, "queues" | "processes") => print(&format!("\nno {name}\n"))?,
            (true, _) => {}
            _ => {
                print(&format!("\n{name}\n")).and_then(|()| table::show(columns, rows, admin.now(), false))?
            }
        }
    }
    Ok(())
}

/// What both `stats` and `top` show below the totals.
pub(super) fn sections(admin: &Admin, queues: &[QueueStatus], processes: &[Process]) -> Result<Vec<Section>> {
    let running = processes.iter().flat_map(|process| &process.running);
    let batches = if admin.format() == Format::Resque { Vec::new() } else { admin.batches(0, BATCHES)? };
    let section = |name, columns, rows| Section { name, columns, rows };
    Ok(vec![
        section("queues", rows::QUEUES, queues.iter().map(rows::queue).collect()),
        section("processes", rows::PROCESSES, processes.iter().map(rows::process).collect()),
        section("running", rows::JOBS, running.map(|job| rows::job(job, &Place::Running)).collect()),
        section("limits", rows::LIMITS, admin.limits()?.iter().map(rows::limit).collect()),
        section("batches", rows::BATCHES, batches.iter().map(rows::batch).collect()),
    ])
}
