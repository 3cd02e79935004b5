//! `Stdq::Batch`, the job by which any client makes a batch.

use std::fmt::Display;
use std::time::Duration;

use super::Context;
use crate::capabilities::batches::{self, Batch};
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Failure, JobResult, Request, Span, Verdict};
use crate::json::{self, Raw};

const MEMBERS: &[&str] = &["description", "jobs", "on_success", "on_complete", "ttl"];
const AFTER_AN_OUTAGE: Duration = Duration::from_secs(5);

/// The class, which needs no handler.
pub(super) const CLASS: &str = batches::CLASS;

/// The batch's id is the job's jid, so a second run finds the batch, and does nothing.
pub(super) fn run(cx: &Context) -> JobResult {
    let stored_jid = cx.payload.get("jid").map(Raw::as_word);
    if stored_jid.is_none_or(|jid| jid.is_empty()) {
        // The jid that it was given must be in Redis first, or a crash would make a second batch.
        return Err(Failure::of_verdict(Verdict::Postpone(Duration::ZERO)));
    }
    let pushed = cx.client().batch(cx.jid()).and_then(|found| match found {
        Some(_) => Ok(()),
        None => push(cx),
    });
    pushed.map_err(|error| match error.kind() {
        ErrorKind::Invalid => Failure::kill(error).with_class("BadBatch"),
        _ => {
            cx.log(format_args!("the batch has to wait: {error}"));
            Failure::of_verdict(Verdict::Postpone(AFTER_AN_OUTAGE))
        }
    })
}

fn push(cx: &Context) -> Result<()> {
    let mut args = cx.payload.args().items();
    let (Some(object), None) = (args.next().filter(|it| it.is_object()), args.next()) else {
        return Err(Error::invalid(
            "its one argument must be an object with \"jobs\"",
        ));
    };
    object.only(MEMBERS)?;
    let member = |name| object.get(name).filter(|it| it.text() != "null");
    let request = |job: Raw, place: &dyn Display| -> Result<_, json::Error> {
        let read = job
            .member("class")
            .and_then(|class: String| Request::from_object(job, &cx.host.options_of(&class)));
        read.map_err(|error| error.under(format_args!("{place}")))
    };

    let description: Option<String> = object.member("description")?;
    let mut batch = Batch::new(description.unwrap_or_default());
    batch.opening.id = cx.jid().to_owned();
    batch.opening.parent = cx.batch().map(String::from);
    if let Some(Span(ttl)) = object.member("ttl")? {
        batch = batch.ttl(ttl);
    }
    let callback = |name| member(name).map(|job| request(job, &name)).transpose();
    batch.on_success = callback("on_success")?;
    batch.on_complete = callback("on_complete")?;

    let jobs = member("jobs").unwrap_or(Raw::NULL);
    if !jobs.is_array() {
        return Err(json::Error::expected("\"jobs\": an array of jobs", jobs).into());
    }
    let numbered = jobs.items().enumerate();
    let jobs = numbered.map(|(index, job)| request(job, &format_args!("jobs[{index}]")));
    let jobs = jobs.collect::<Result<Vec<_>, _>>()?;
    cx.client().push_batch(batch, jobs).map(drop)
}
