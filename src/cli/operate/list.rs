//! `stdq ls` and `stdq failures`

use std::io::Write;

use super::table::{self, Column};
use super::{JSON, rows, select};
use crate::admin::{Admin, Filter, Place};
use crate::cli::Command;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::setting::Setting;
use crate::error::Result;
use crate::json::Value;

pub(super) const LS: Command = Command {
    name: "ls",
    words: "[queue:NAME|schedule|retry|dead|waiting|held|running]",
    about: "List jobs\n\n\
        With no place it looks in all but running. What --json prints, `push --file` reads.",
    example: "ls queue:default -n 20\nls dead --class MailJob --reverse\nls retry --json > retries.jsonl",
    flags: &[
        select::FLAGS,
        &[
            Flag::new("skip", "N", "leave out the first N that match"),
            Flag::new("reverse", "", "start from the end").short('r'),
            Flag::new("all", "", "every job, which is what it lists anyway"),
            JSON,
        ],
    ],
    run: ls,
};

pub(super) const FAILURES: Command = Command {
    name: "failures",
    words: "[retry|dead]",
    about: "Count the retrying and dead jobs by class and error",
    example: "failures\nfailures dead --queue mail",
    flags: &[select::FLAGS, &[JSON]],
    run: failures,
};

fn ls(call: Call) -> Result<()> {
    let (admin, as_json) = (call.admin()?, call.is_on("json")?);
    let place = call.place()?.unwrap_or(Place::Anywhere);
    let filter = call.read("skip", Setting::count)?.into_iter().fold(call.filter()?, Filter::skip);
    let filter = if call.is_on("reverse")? { filter.reversed() } else { filter };
    admin.read_clock()?;

    let (mut pages, mut unreadable) = (Pages::new(&admin, rows::JOBS, as_json), 0);
    let listed = admin.each(&place, &filter, |job| {
        let row = if as_json { job.to_pushable() } else { Some(rows::job(&job, &place)) };
        unreadable += u64::from(row.is_none());
        row.is_none_or(|row| pages.add(row, job.stored.len()))
    });
    listed.and_then(|()| pages.finish("no jobs"))?;
    if unreadable > 0 {
        remark(&format!(
            "left out {unreadable} that cannot be pushed, being no job; list them without --json"
        ));
    }
    Ok(())
}

fn failures(call: Call) -> Result<()> {
    let (admin, as_json) = (call.admin()?, call.is_on("json")?);
    let groups = admin.failures(call.place()?.as_ref(), &call.filter()?)?;
    if groups.is_empty() && !as_json {
        remark("no failures");
    }
    let now = admin.read_clock()?;
    table::show(rows::FAILURES, &Vec::from_iter(groups.iter().map(rows::failure_group)), now, as_json)
}

/// For people. It goes to standard error, so that a script reads only rows.
pub(super) fn remark(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Prints any number of rows in constant memory. Each page is a table of its own.
pub(super) struct Pages<'a> {
    admin: &'a Admin,
    columns: &'static [Column],
    as_json: bool,
    rows: Vec<Value>,
    bytes: usize,
    /// `None` until a page has been printed.
    printed: Option<Result<()>>,
}

impl<'a> Pages<'a> {
    pub(super) fn new(admin: &'a Admin, columns: &'static [Column], as_json: bool) -> Self {
        Self { admin, columns, as_json, rows: Vec::new(), bytes: 0, printed: None }
    }

    /// False once printing has failed.
    pub(super) fn add(&mut self, row: Value, bytes: usize) -> bool {
        self.rows.push(row);
        self.bytes += bytes;
        if self.rows.len() == 1000 || self.bytes > 1 << 20 {
            self.flush();
        }
        !matches!(self.printed, Some(Err(_)))
    }

    pub(super) fn finish(mut self, if_none: &str) -> Result<()> {
        if !self.rows.is_empty() {
            self.flush();
        } else if self.printed.is_none() && !self.as_json {
            remark(if_none);
        }
        self.printed.unwrap_or(Ok(()))
    }

    fn flush(&mut self) {
        let rows = std::mem::take(&mut self.rows);
        (self.printed, self.bytes) =
            (Some(table::show(self.columns, &rows, self.admin.now(), self.as_json)), 0);
    }
}
