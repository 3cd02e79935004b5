//! `stdq cron`

use super::list::{self, list};
use super::{declared, with_options};
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::hint::nearest;
use crate::cli::output::{print, remark};
use crate::cli::{Command, push};
use crate::client::Client;
use crate::cron::{Listing, Saved, Schedule, Search};
use crate::error::{Error, Result};
use crate::log::printable;

pub(in crate::cli) const COMMANDS: &[Command] = &[Command {
    name: "cron",
    words: "[add NAME 'EXPRESSION' CLASS [JSON_ARRAY] | rm|pause|resume|run NAME]",
    about: "List, add, remove, pause or run schedules\n\n\
        An added schedule lives in Redis, and adding its name again replaces it. A configured one, from\n\
        the config file or a worker's code, can be paused but not replaced or removed.",
    example: "cron --text digest\n\
        cron add digest:42 '0 8 * * mon' DigestJob '[42]' --zone Asia/Tokyo\n\
        cron pause nightly\n\
        cron run nightly",
    flags: &[list::FLAGS, ADD_FLAGS],
    run,
}];

const ADD_FLAGS: &[Flag] = &[
    Flag::new(
        "zone",
        "ZONE",
        "add: a time zone such as Europe/Berlin (UTC)",
    ),
    Flag::new(
        "queue",
        "NAME",
        "add: the queue (the job's own, or default)",
    )
    .short('q'),
    Flag::new("description", "TEXT", "add: what it is for"),
    Flag::new(
        "catch-up",
        "TIME",
        "add: how late a missed tick may still fire (1h)",
    ),
    Flag::new(
        "skip-while-running",
        "",
        "add: skip ticks while the last job is unfinished; =TIME is the longest (1d)",
    ),
    Flag::new(
        "active-job",
        "",
        "add: wrap it for Ruby to run as an Active Job",
    ),
];

/// How many names are looked through for the one that a wrong name is nearest to.
const HINTS: usize = 1000;

fn run(call: Call) -> Result<()> {
    let words = &call.given.words[..];
    refuse_flags(&call, list::FLAGS, words.is_empty(), "listing schedules")?;
    refuse_flags(
        &call,
        ADD_FLAGS,
        words.first() == Some(&"add"),
        "`cron add`",
    )?;
    let schedules = Schedules {
        client: call.client()?,
        declared: declared(&call)?,
    };
    match *words {
        [] => list(&call, &schedules.declared),
        ["add", name, expression, class] => schedules.add(&call, name, expression, class, "[]"),
        ["add", name, expression, class, args] => {
            schedules.add(&call, name, expression, class, args)
        }
        ["add", ..] => Err(Error::invalid(
            "give a name, an expression in quotes, a class, and any arguments as one JSON array",
        )),
        ["rm", name] => schedules.remove(name),
        ["pause", name] => schedules.set_paused(name, true),
        ["resume", name] => schedules.set_paused(name, false),
        ["run", name] => schedules.run_now(name),
        _ => Err(Error::invalid(
            "give no word to list the schedules, or `add`, `rm NAME`, `pause NAME`, `resume NAME` or `run NAME`",
        )),
    }
}

fn refuse_flags(call: &Call, flags: &[Flag], apply: bool, purpose: &str) -> Result<()> {
    match flags
        .iter()
        .find(|flag| !apply && call.given.has(flag.name))
    {
        Some(Flag { name, .. }) => Err(Error::invalid(format!("--{name} is only for {purpose}"))),
        None => Ok(()),
    }
}

struct Schedules {
    client: Client,
    /// Those of the config file and of this program, which no worker may have published yet.
    declared: Vec<Schedule>,
}

impl Schedules {
    fn add(
        &self,
        call: &Call,
        name: &str,
        expression: &str,
        class: &str,
        args: &str,
    ) -> Result<()> {
        self.refuse_declared(name)?;
        let options = |key: &str| call.read(&key.replace('_', "-"), Ok);
        let request = push::request(call, class, args)?;
        let schedule = with_options(name, expression, request, &options, &|error| error)?;
        let done = match self.client.save_schedule(&schedule, None)? {
            Saved::Added => "added",
            Saved::Replaced => "replaced",
        };
        self.report(done, name)
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.refuse_declared(name)?;
        if !self.client.remove_schedule(name)? {
            return Err(self.unknown(name));
        }
        print(&format!("removed {}\n", printable(&name)))
    }

    fn set_paused(&self, name: &str, pauses: bool) -> Result<()> {
        self.find(name)?;
        let has_changed = self
            .client
            .set_schedule_paused(name, pauses, self.is_declared(name))?;
        match (has_changed, pauses) {
            (true, true) => return print(&format!("paused {}\n", printable(&name))),
            (true, false) => return self.report("resumed", name),
            (false, true) => remark(format!("{name} was paused already")),
            (false, false) => remark(format!("{name} was not paused")),
        }
        Ok(())
    }

    fn run_now(&self, name: &str) -> Result<()> {
        let jid = self.find(name)?.run_now(&self.client)?;
        if jid.is_empty() {
            Ok(())
        } else {
            print(&(jid + "\n"))
        }
    }

    /// The next tick shows at once whether an expression was read as it was meant.
    fn report(&self, done: &str, name: &str) -> Result<()> {
        // The change is made, so a failure to look at it must not say otherwise.
        let listing = self.search().find(&self.client, name).ok().flatten();
        let outlook = match listing {
            Some(listing) if listing.is_paused() => Some(", which is still paused".to_owned()),
            Some(listing) => listing
                .next_local_time()
                .map(|time| format!("; its next tick is at {time}")),
            None => None,
        };
        print(&format!(
            "{done} {}{}\n",
            printable(&name),
            outlook.unwrap_or_default()
        ))
    }

    fn search(&self) -> Search<'_> {
        Search {
            declared: &self.declared,
            ..Search::default()
        }
    }

    fn find(&self, name: &str) -> Result<Listing> {
        let found = self.search().find(&self.client, name)?;
        found.ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> Error {
        let some = self
            .search()
            .page(&self.client, 0, HINTS)
            .unwrap_or_default();
        let hint = nearest(name, &mut some.iter().map(Listing::name));
        Error::invalid(match hint.filter(|_| some.len() < HINTS) {
            Some(nearest) => format!("there is no schedule {name:.255}; the nearest is {nearest}"),
            None => format!("there is no schedule {name:.255}; `cron` lists them"),
        })
    }

    fn is_declared(&self, name: &str) -> bool {
        self.declared.iter().any(|schedule| schedule.name == name)
    }

    fn refuse_declared(&self, name: &str) -> Result<()> {
        if self.is_declared(name) {
            return Err(Schedule::is_configured(name));
        }
        Ok(())
    }
}
