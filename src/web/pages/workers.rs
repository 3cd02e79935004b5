//! The workers, and the jobs that they are running.

use super::job_table::JobTable;
use super::page::ROWS;
use super::verb::Verb;
use super::{Page, jobs, queues};
use crate::admin::coverage::unserved;
use crate::admin::{Place, Process, QueueStatus};
use crate::error::Result;
use crate::util::sort;
use crate::web::chart::meter;
use crate::web::html::{Html, Link, html};
use crate::web::parts::{Table, card, choice, clipped, counted, note, some_of, tag};

pub(super) fn busy(page: &Page) -> Result<Html> {
    let all = page.admin.processes()?;
    let (processes, pager) = page.share(&all);
    let held = choice(&jobs::link(&Place::Held), "Held jobs", false);
    Ok(html!(
        "{}{}{}{}{}",
        page.heading(&"Busy", &held),
        warnings(page, &all, &page.admin.queues()?)?,
        card("Workers", &(all.len() as u64), &table(page, processes)),
        pager,
        running(page, &all)
    ))
}

/// What keeps jobs from running, if anything does.
pub(super) fn warnings(page: &Page, workers: &[Process], queues: &[QueueStatus]) -> Result<Html> {
    let mut notes = Html::default();
    let mut warn = |text: Html| notes.add(&note("warn", &text));
    let silent = workers.iter().filter(|worker| worker.silent).count();
    if silent > 0 {
        let link = Link::to("busy").around(&counted(silent as u64, "worker"));
        warn(html!("The heartbeat of {} is overdue.", link));
    }
    let orphans = page.admin.store().count_orphans(workers)?;
    if orphans > 0 {
        warn(html!(
            "Workers that do not respond hold {}. A stdq worker recovers such jobs once their lease has ended, \
             and so does <code>stdq recover</code>.",
            jobs::link(&Place::Held).around(&counted(orphans, "job"))
        ));
    }
    let unserved = unserved(queues, workers);
    if workers.iter().any(Process::is_active) {
        let names: Vec<_> = unserved.iter().map(|it| queues::link(&it.name)).collect();
        if !names.is_empty() {
            warn(html!(
                "Jobs are waiting, and no worker serves {}.",
                some_of(&names)
            ));
        }
    } else if workers.len() > silent {
        warn(html!(
            "Every worker is quiet or stopping, so no job will start."
        ));
    } else if !unserved.is_empty() {
        warn(html!("Jobs are waiting, and no worker is running."));
    }
    Ok(notes)
}

fn table(page: &Page, processes: &[Process]) -> Html {
    let mut table = Table::new(&[
        "~Worker",
        "~Queues",
        ">Running",
        ">Memory",
        "Started",
        "Last seen",
        ">",
    ]);
    for process in processes {
        let running = process.running.len() as u64;
        let threads = process.concurrency;
        let mebibytes = |bytes| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
        table.row(&[
            &html!(
                "<span title=\"{}\">{}</span>{}{}<small>{}, pid {}</small>{}",
                process.id,
                process.host,
                (!process.tag.is_empty()).then(|| tag("main", &process.tag)),
                state(process),
                process.runtime,
                process.pid.to_string(),
                runners(process)
            ),
            &clipped(&process.queues.join(", "), 200),
            &html!(
                "{} of {}{}",
                running,
                threads,
                meter("main", running, threads)
            ),
            &process.rss.map(mebibytes),
            &page.when(process.started_at),
            &page.when(process.beat_at),
            &orders(page, process),
        ]);
    }
    page.table_or(table, "No worker is running", "Start one with: stdq work")
}

fn runners(process: &Process) -> Option<Html> {
    let runners: Vec<_> = process.runners.iter().map(ToString::to_string).collect();
    (!runners.is_empty()).then(|| html!("<small>runners: {}</small>", some_of(&runners)))
}

fn state(process: &Process) -> Option<Html> {
    if process.silent {
        Some(tag("bad", "not responding"))
    } else if process.stopping {
        Some(tag("warn", "stopping"))
    } else {
        process.quiet.then(|| tag("warn", "quiet"))
    }
}

/// Only those that it could still obey.
fn orders(page: &Page, process: &Process) -> Html {
    let mut buttons = Html::default();
    if process.runtime == "resque" || process.silent || process.stopping {
        return buttons;
    }
    if !process.quiet {
        buttons.add(&page.button_on(Verb::Quiet, &process.id));
    }
    buttons.add(&page.button_on(Verb::Stop, &process.id));
    buttons
}

fn running(page: &Page, processes: &[Process]) -> Html {
    let mut jobs: Vec<_> = processes.iter().flat_map(|it| &it.running).collect();
    sort::by_key(&mut jobs, |job| (job.at(), job.id().into_owned()));
    let mut rows = JobTable::new(page, &Place::Running);
    for job in jobs.iter().take(ROWS) {
        rows.add(job);
    }
    let total = jobs.len() as u64;
    let aside = if jobs.len() > ROWS {
        let all = jobs::link(&Place::Running).around(&"All");
        html!("{} of {}, the longest first · {}", ROWS as u64, total, all)
    } else {
        html!("{}", total)
    };
    let table = rows.table.or("No jobs", jobs::why_empty(&Place::Running));
    card("Running jobs", &aside, &table)
}
