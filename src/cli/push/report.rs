//! What `stdq push` says of the jobs that it pushed.

use crate::cli::output::{print, remark};
use crate::client::Pushed;
use crate::error::Result;
use crate::json::{Object, ToJson, to_text};
use crate::log::{Count, printable};

pub(super) fn one(pushed: &Pushed) -> Result<()> {
    if pushed.is_duplicate() {
        remark("not pushed: it is a duplicate of this job");
    }
    if *pushed == Pushed::Stopped {
        remark("not pushed: a middleware stopped it");
    }
    match pushed.jid() {
        Some(jid) => print(&format!("{}\n", printable(&jid))),
        None => Ok(()),
    }
}

#[derive(Default)]
pub(super) struct Totals {
    accepted: usize,
    duplicates: usize,
    stopped: usize,
}

impl Totals {
    pub(super) fn add(&mut self, pushed: &[Pushed]) -> &mut Self {
        for job in pushed {
            *match job {
                Pushed::Accepted { .. } => &mut self.accepted,
                Pushed::Duplicate { .. } => &mut self.duplicates,
                Pushed::Stopped => &mut self.stopped,
            } += 1;
        }
        self
    }

    pub(super) fn line(&self) -> String {
        let mut line = format!("pushed {}", Count(self.accepted, "job"));
        if self.duplicates > 0 {
            line += &format!(", and left out {}", Count(self.duplicates, "duplicate"));
        }
        if self.stopped > 0 {
            line += &format!("; a middleware stopped {}", self.stopped);
        }
        line + "\n"
    }
}

/// What `--json` prints for one job.
pub(super) struct Outcome(Object);

impl Outcome {
    pub(super) fn new(jid: Option<&str>, outcome: &str) -> Self {
        Self(Object::default())
            .with("jid", jid)
            .with("outcome", outcome)
    }

    pub(super) fn of(pushed: &Pushed) -> Self {
        let outcome = match pushed {
            Pushed::Accepted { .. } => "pushed",
            Pushed::Duplicate { .. } => "duplicate",
            Pushed::Stopped => "stopped",
        };
        Self::new(pushed.jid(), outcome)
    }

    pub(super) fn with(mut self, name: &str, value: impl ToJson) -> Self {
        self.0.insert(name, value);
        self
    }

    pub(super) fn line(&self) -> String {
        format!("{}\n", printable(&to_text(&self.0)))
    }
}
