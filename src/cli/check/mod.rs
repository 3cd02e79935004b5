//! `stdq check`, which says what would go wrong if a worker were started. It changes nothing.

mod orders;
mod queues;
mod server;

use super::call::Call;
use super::flags::Flag;
use super::output::print;
use super::{Command, work};
use crate::admin::Admin;
use crate::error::{Error, Result};
use crate::json;
use crate::log::{Count, printable};

pub(super) const COMMAND: Command = Command {
    name: "check",
    words: "",
    about: "Say what would go wrong if a worker started, and take no job\n\n\
        Give it the flags that `work` would get. It exits with 1 if it finds a fault.",
    example: "check\ncheck -C production.json --strict",
    flags: &{
        let mut all = [OWN; work::FLAGS.len() + 1];
        all.split_at_mut(1).1.copy_from_slice(work::FLAGS);
        all
    },
    run,
};

const OWN: &[Flag] = &[
    Flag::new("strict", "", "count each warning as a fault"),
    Flag::new("json", "", "print JSON, one object to a line"),
];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Verdict {
    Ok,
    /// Jobs would run, but less safely or less well than they could.
    Warning,
    Fault,
}

struct Finding {
    verdict: Verdict,
    subject: &'static str,
    text: String,
}

#[derive(Default)]
struct Report(Vec<Finding>);

fn run(call: Call) -> Result<()> {
    let as_json = call.is_on("json")?;
    let is_strict = call.is_on("strict")?;
    let report = examine(call)?;
    for finding in &report.0 {
        print(&finding.line(as_json))?;
    }
    let least = if is_strict {
        Verdict::Warning
    } else {
        Verdict::Fault
    };
    match report.0.iter().filter(|it| it.verdict >= least).count() {
        0 => Ok(()),
        faults => Err(Error::invalid(format!("found {}", Count(faults, "fault")))),
    }
}

/// A wrong setting makes any other command exit with 2, but for this one it is a fault like the rest.
pub(super) fn as_fault(error: Error) -> Error {
    Error::other(error.to_string())
}

fn examine(mut call: Call) -> Result<Report> {
    let mut report = Report::default();
    let mut client = call.client()?;
    let allows_eviction = call.is_on("allow-eviction")?;
    let of_groups = queues::of_groups(&mut call);
    #[cfg(feature = "ruby")]
    let leaves_redis_to_the_app =
        super::programs::ruby::is_wanted(&call)? && call.text("redis")?.is_none();
    let planned = match work::assemble(call, work::Purpose::Check) {
        Ok(worker) => {
            let handlers = Count(worker.registry.handlers.len(), "handler");
            report.add(
                Verdict::Ok,
                "config",
                format!("it is valid, and has {handlers}"),
            );
            // A Ruby app may have named another Redis.
            client = worker.client.clone();
            Some(queues::Planned::new(worker, of_groups?))
        }
        Err(error) => {
            report.add(Verdict::Fault, "config", error.to_string());
            #[cfg(feature = "ruby")]
            if leaves_redis_to_the_app {
                return Ok(report);
            }
            None
        }
    };
    let mut admin = Admin::new(client);
    admin.hidden_classes = planned
        .iter()
        .flat_map(queues::Planned::hidden_classes)
        .collect();
    if server::examine(admin.store(), allows_eviction, &mut report)
        && let Err(error) = queues::examine(&admin, planned.as_ref(), &mut report)
            .and_then(|()| orders::examine(&admin, &mut report))
    {
        report.add(
            Verdict::Warning,
            "queues",
            format!("they cannot be read: {error}"),
        );
    }
    Ok(report)
}

impl Report {
    fn add(&mut self, verdict: Verdict, subject: &'static str, text: impl Into<String>) {
        let text = text.into();
        self.0.push(Finding {
            verdict,
            subject,
            text,
        });
    }

    /// Says that all is well with a subject, unless something was found about it.
    fn or_ok(&mut self, subject: &'static str, text: &str) {
        if self.0.iter().all(|finding| finding.subject != subject) {
            self.add(Verdict::Ok, subject, text);
        }
    }
}

impl Finding {
    fn line(&self, as_json: bool) -> String {
        let Self { subject, text, .. } = self;
        let verdict = match self.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "warning",
            Verdict::Fault => "fault",
        };
        let line = if as_json {
            json!({"verdict": verdict, "subject": *subject, "message": text}).to_string()
        } else {
            format!("{verdict:9}{subject:13}{text}")
        };
        printable(&line) + "\n"
    }
}
