//! `stdq stats`

use std::time::Duration;

use super::list::Pages;
use super::table::{self, Row};
use super::{JSON, rows};
use crate::admin::{Admin, Filter, Place};
use crate::cli::Command;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::output::print;
use crate::cli::setting::Setting;
use crate::error::{Error, Result};
use crate::json::Value;
use crate::log::printable;

pub(super) const COMMAND: Command = Command {
    name: "stats",
    words: "[queues|processes|running|limits|ordered|batches|locks|classes|history]",
    about: "Show the totals, queues and workers, or one kind of thing\n\n\
        With no word it also shows the running jobs, the limits in use, and a few ordered keys and batches.",
    example: "stats\nstats classes --last 2h\nstats history --last 90d --json",
    flags: &[&[
        JSON,
        Flag::new(
            "last",
            "TIME",
            "how far back classes (1h) or history (14d) go",
        ),
    ]],
    run,
};

/// One kind of thing that can be listed: its name, and how to read it.
type Kind = (&'static str, fn(&Admin, Extent, Sink) -> Result<()>);

/// How much of a kind is wanted.
#[derive(Clone, Copy)]
struct Extent {
    last: Option<Duration>,
    /// The overview has only the first few of what there can be very many of.
    is_overview: bool,
    /// The most jobs that a search for other jobs may read.
    most_read: usize,
}

type Sink<'a> = &'a mut dyn FnMut(Row);

const IN_OVERVIEW: &[Kind] = &[
    ("queues", |admin, _, add| {
        add_all(&admin.queues()?, rows::queue, add)
    }),
    ("processes", |admin, _, add| {
        add_all(&admin.processes()?, rows::process, add)
    }),
    ("running", running),
    ("limits", |admin, _, add| {
        add_all(&admin.limits()?, rows::limit, add)
    }),
    ("ordered", orders),
    ("batches", batches),
];

const ON_REQUEST: &[Kind] = &[("locks", locks), ("classes", classes), ("history", history)];

const MOST_IN_OVERVIEW: usize = 10;

pub(super) struct Section {
    pub name: &'static str,
    pub rows: Vec<Row>,
}

impl Section {
    /// That there is no queue or no worker is news, but not that there is no batch.
    pub(super) fn is_worth_showing(&self) -> bool {
        !self.rows.is_empty() || matches!(self.name, "queues" | "processes")
    }
}

fn run(call: Call) -> Result<()> {
    let as_json = call.is_on("json")?;
    let extent = Extent {
        last: call.read("last", Setting::span)?,
        is_overview: false,
        most_read: usize::MAX,
    };
    let admin = call.admin()?;
    if call.given.words.is_empty() {
        return overview(&admin, as_json);
    }
    let mut kinds = IN_OVERVIEW.iter().chain(ON_REQUEST);
    let Some((name, read)) = kinds.find(|(name, _)| call.given.words == [*name]) else {
        return Err(Error::invalid(
            ["give no word, or one of ", COMMAND.words].concat(),
        ));
    };
    let mut pages = Pages::new(&admin, as_json)?;
    read(&admin, extent, &mut |row| pages.add(row, 0))?;
    pages.finish(name)
}

fn overview(admin: &Admin, as_json: bool) -> Result<()> {
    let totals = rows::totals(&admin.stats()?);
    #[cfg(feature = "cron")]
    let totals = rows::with_schedules(totals, admin)?;
    let sections = sections(admin, usize::MAX)?;
    if as_json {
        let mut all = totals.into_json();
        for Section { name, rows } in sections {
            all.insert(name, Vec::from_iter(rows.into_iter().map(Row::into_json)));
        }
        return print(&format!("{}\n", printable(&Value::Object(all))));
    }
    table::show(&[totals], admin.now())?;
    for section in sections.iter().filter(|it| it.is_worth_showing()) {
        let no = if section.rows.is_empty() { "no " } else { "" };
        print(&format!("\n{no}{}\n", section.name))?;
        table::show(&section.rows, admin.now())?;
    }
    Ok(())
}

/// What both `stats` and `top` show below the totals.
pub(super) fn sections(admin: &Admin, most_read: usize) -> Result<Vec<Section>> {
    let extent = Extent {
        last: None,
        is_overview: true,
        most_read,
    };
    let mut sections = Vec::new();
    for &(name, read) in IN_OVERVIEW {
        let mut rows = Vec::new();
        read(admin, extent, &mut |row| rows.push(row))?;
        sections.push(Section { name, rows });
    }
    Ok(sections)
}

fn add_all<T>(things: &[T], row: fn(&T) -> Row, add: Sink) -> Result<()> {
    for thing in things {
        add(row(thing));
    }
    Ok(())
}

fn running(admin: &Admin, _: Extent, add: Sink) -> Result<()> {
    let place = &Place::Running;
    admin.for_all(place, &Filter::new(), &mut |job| {
        add(rows::job(&job, place))
    })
}

fn orders(admin: &Admin, extent: Extent, add: Sink) -> Result<()> {
    let mut orders = admin.worst_orders(extent.most_read)?;
    if extent.is_overview {
        orders.truncate(MOST_IN_OVERVIEW);
    }
    add_all(&orders, rows::order, add)
}

fn batches(admin: &Admin, extent: Extent, add: Sink) -> Result<()> {
    const PAGE: usize = 1000;
    if extent.is_overview {
        return add_all(
            &admin.store().batches(0, MOST_IN_OVERVIEW)?,
            rows::batch,
            add,
        );
    }
    for skip in (0..).step_by(PAGE) {
        match &admin.batches(skip, PAGE)?[..] {
            [] => break,
            page => add_all(page, rows::batch, add)?,
        }
    }
    Ok(())
}

fn locks(admin: &Admin, _: Extent, add: Sink) -> Result<()> {
    admin.locks(|lock| {
        add(rows::lock(&lock));
        true
    })
}

fn classes(admin: &Admin, extent: Extent, add: Sink) -> Result<()> {
    let span = extent.last.unwrap_or(Duration::from_secs(3600));
    add_all(&admin.classes(span)?, rows::class, add)
}

fn history(admin: &Admin, extent: Extent, add: Sink) -> Result<()> {
    let days = extent
        .last
        .map_or(14, |span| span.as_secs().div_ceil(86_400));
    add_all(&admin.history(days as u32)?, rows::day, add)
}
