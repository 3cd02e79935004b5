//! `stdq ls` and `stdq failures`

use super::table::{self, Row};
use super::{JSON, rows, select};
use crate::admin::{Admin, Place};
use crate::cli::Command;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::output::{print, remark};
use crate::cli::setting::Setting;
use crate::error::{Error, Result};
use crate::json::Value;
use crate::log::printable;

pub(super) const LS: Command = Command {
    name: "ls",
    words: "[queue:NAME|schedule|retry|dead|waiting|ordered|held|running]",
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
    let admin = call.admin()?;
    let as_json = call.is_on("json")?;
    let place = call.place()?.unwrap_or(Place::Anywhere);
    let mut filter = call.filter()?;
    filter.skip = call.read("skip", Setting::count)?.unwrap_or(0);
    filter.reversed = call.is_on("reverse")?;

    let mut pages = Pages::new(&admin, as_json)?;
    let mut unreadable = 0u64;
    let mut hidden = 0u64;
    let unsearched = admin.search(&place, &filter, &mut |job| {
        if as_json && job.hides_args {
            hidden += 1;
            return true;
        }
        if !as_json {
            pages.add(rows::job(&job, &place), job.stored.len());
        } else if let Some(line) = job.to_pushable() {
            pages.add_json(&line);
        } else {
            unreadable += 1;
        }
        pages.printed.is_ok()
    })?;
    pages.finish("jobs")?;
    select::remark_on_unsearched(unsearched > 0);
    if let [jid] = &call.all("jid")?[..]
        && pages.is_empty
        && admin.has_jids()
        && let Some(status) = admin.store().status(jid.text)?
    {
        remark(format!(
            "that job's state is {}; `stdq status JID` says more",
            status.state
        ));
    }
    if unreadable > 0 {
        remark(format!(
            "left out {unreadable} that cannot be pushed, being no job; list them without --json"
        ));
    }
    // Whoever saves jobs before deleting them must not take this for all of them.
    if hidden > 0 {
        let problem = format!("left out {hidden} whose arguments are hidden; give --show-args");
        return Err(Error::other(problem));
    }
    Ok(())
}

fn failures(call: Call) -> Result<()> {
    let admin = call.admin()?;
    let as_json = call.is_on("json")?;
    let groups = admin.failures(call.place()?.as_ref(), &call.filter()?)?;
    let mut pages = Pages::new(&admin, as_json)?;
    for group in &groups {
        pages.add(rows::failure(&group.latest, Some(group.count)), 0);
    }
    pages.finish("failures")
}

/// Prints any number of rows in constant memory. Each page is a table of its own.
pub(in crate::cli) struct Pages<'a> {
    admin: &'a Admin,
    as_json: bool,
    rows: Vec<Row>,
    json: String,
    bytes: usize,
    is_empty: bool,
    printed: Result<()>,
}

impl<'a> Pages<'a> {
    pub(in crate::cli) fn new(admin: &'a Admin, as_json: bool) -> Result<Self> {
        admin.read_clock()?;
        Ok(Self {
            admin,
            as_json,
            rows: Vec::new(),
            json: String::new(),
            bytes: 0,
            is_empty: true,
            printed: Ok(()),
        })
    }

    pub(in crate::cli) fn add(&mut self, row: Row, bytes: usize) {
        if self.as_json {
            return self.add_json(&Value::Object(row.into_json()));
        }
        self.rows.push(row);
        self.bytes += bytes;
        self.is_empty = false;
        if self.rows.len() == 1000 || self.bytes > 1 << 20 {
            self.flush();
        }
    }

    fn add_json(&mut self, line: &Value) {
        self.json.extend([&printable(line), "\n"]);
        self.is_empty = false;
        if self.json.len() > 1 << 16 {
            self.flush();
        }
    }

    pub(in crate::cli) fn finish(&mut self, things: &str) -> Result<()> {
        if self.is_empty && !self.as_json {
            remark(["no ", things].concat());
        }
        self.flush();
        self.printed.clone()
    }

    fn flush(&mut self) {
        if self.printed.is_ok() {
            self.printed = print(&self.json).and(table::show(&self.rows, self.admin.now()));
        }
        self.json.clear();
        self.rows.clear();
        self.bytes = 0;
    }
}
