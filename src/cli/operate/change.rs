//! `stdq rm`, `retry`, `kill` and `move`

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use super::{JSON, select};
use crate::admin::{Action, Place, Progress};
use crate::cli::Command;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::output::{print, remark};
use crate::error::{Error, Result};
use crate::log::Count;

const FLAGS: &[Flag] = &[
    Flag::new(
        "all",
        "",
        "every job in the place, which it otherwise refuses",
    ),
    Flag::new("dry-run", "", "count the jobs, and change nothing"),
    JSON,
];

pub(super) const RM: Command = Command {
    name: "rm",
    words: "[queue:NAME|schedule|retry|dead|waiting|ordered|held|running]",
    about: "Delete jobs, or cancel one that is running\n\n\
        With --jid and no place it looks everywhere. A running job leaves at its next checkpoint, or has\n\
        its process killed.",
    example: "rm queue:default --class SpamJob --dry-run\nrm dead --all\nrm --jid 8e0e6c1130223c2e5cc7aaeb",
    flags: &[select::FLAGS, FLAGS],
    run: |call| run(&call, Action::Delete, "deleted"),
};

pub(super) const RETRY: Command = Command {
    name: "retry",
    words: "[schedule|retry|dead|waiting]",
    about: "Enqueue scheduled, retrying, dead or waiting jobs now\n\nWith --jid and no place it looks in all four.",
    example: "retry dead --error Net::ReadTimeout\nretry retry --all",
    flags: &[select::FLAGS, FLAGS],
    run: |call| run(&call, Action::Retry, "enqueued"),
};

pub(super) const KILL: Command = Command {
    name: "kill",
    words: "[queue:NAME|schedule|retry|waiting|ordered|held]",
    about: "Send jobs to the dead set, from where they can be retried\n\n\
        With --jid and no place it looks everywhere.",
    example: "kill retry --class MailJob",
    flags: &[select::FLAGS, FLAGS],
    run: |call| run(&call, Action::Kill, "killed"),
};

pub(super) const MOVE: Command = Command {
    name: "move",
    words: "queue:NAME|schedule|retry|waiting --to QUEUE",
    about: "Give jobs to another queue\n\nScheduled and retrying jobs keep their time.",
    example: "move queue:default --class ReportJob --to slow",
    flags: &[
        &[Flag::new("to", "QUEUE", "their new queue")],
        select::FLAGS,
        FLAGS,
    ],
    run: |call| {
        let queue = call
            .text("to")?
            .ok_or_else(|| Error::invalid("name their new queue with --to QUEUE"))?;
        run(&call, Action::Move(queue.trim().to_owned()), "moved")
    },
};

fn run(call: &Call, action: Action, done: &str) -> Result<()> {
    let admin = call.admin()?;
    let mut filter = call.filter()?;
    let jids = call.all("jid")?.len() as u64;
    let anywhere = Some(Place::Anywhere).filter(|place| jids > 0 && action.suits(place));
    let no_place = || Error::invalid("name a place, such as schedule, retry or dead");
    let place = call.place()?.or(anywhere).ok_or_else(no_place)?;
    let is_dry = call.is_on("dry-run")?;
    let as_json = call.is_on("json")?;
    if filter.matches_all() && !call.is_on("all")? && !is_dry && action.suits(&place) {
        let problem = format!("give a filter such as --class, or --all for every job in {place}");
        return Err(Error::invalid(problem));
    }

    let done_so_far = if is_dry { "matched" } else { done };
    let mut meter = Meter {
        due: Instant::now() + Meter::PAUSE,
        is_on_screen: false,
        done: done_so_far,
    };
    let mut has_unsearched = false;
    let count_stopped = || match action {
        Action::Kill => admin.store().count_stopped_orders(),
        _ => Ok(0),
    };
    let stopped_before = count_stopped()?;
    let changed = admin.change(&action, &place, &filter, is_dry, &mut |progress| {
        has_unsearched = progress.has_unsearched;
        meter.show(progress)
    });
    drop(meter);
    let mut changed = changed?;

    // A job that was named by its jid may have started meanwhile.
    let further = match place {
        Place::Queue(name) => {
            (*filter.queue.get_or_insert(name.clone()) == name).then_some(&Place::Held)
        }
        Place::Anywhere if changed == 0 => Some(&Place::Running),
        _ => None,
    };
    if let Some(place) = further.filter(|place| changed < jids && action.suits(place)) {
        filter.limit = filter.limit.map(|limit| limit - changed as usize);
        changed += admin.change(&action, place, &filter, is_dry, &mut |_| ())?;
    }

    select::remark_on_unsearched(has_unsearched);
    if let stopped @ 1.. = count_stopped()?.saturating_sub(stopped_before) {
        let keys = Count(stopped as usize, "ordered key");
        remark(format!(
            "this has stopped {keys}; `stats ordered` says how to go on"
        ));
    }
    let would = if is_dry { "would have " } else { "" };
    if as_json {
        return print(&format!("{{\"changed\":{changed},\"dry_run\":{is_dry}}}\n"));
    }
    print(&format!(
        "{would}{done} {}\n",
        Count(changed as usize, "job")
    ))
}

/// Progress, on standard error: one line that changes on a terminal, and a few lines in a log.
struct Meter<'a> {
    due: Instant,
    is_on_screen: bool,
    done: &'a str,
}

impl Meter<'_> {
    const PAUSE: Duration = Duration::from_millis(250);
    const PAUSE_IN_A_LOG: Duration = Duration::from_secs(5);

    fn show(
        &mut self,
        Progress {
            examined, changed, ..
        }: Progress,
    ) {
        let now = Instant::now();
        let mut out = io::stderr();
        if now < self.due || (!out.is_terminal() && now < self.due + Self::PAUSE_IN_A_LOG) {
            return;
        }
        self.due = now + Self::PAUSE;
        self.is_on_screen = out.is_terminal();
        let end = if self.is_on_screen { '\r' } else { '\n' };
        let _ = write!(out, "looked at {examined}, {} {changed}{end}", self.done);
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if self.is_on_screen {
            let _ = io::stderr().write_all(b"\x1b[K");
        }
    }
}
