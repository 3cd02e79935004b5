//! `stdq status`

use super::Command;
use super::call::Call;
use super::flags::Flag;
use super::output::print;
use crate::admin::{Admin, Place, Record};
use crate::capabilities::results::{State, Status};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::json::{Object, Value};
use crate::log::printable;

pub(super) const COMMAND: Command = Command {
    name: "status",
    words: "JID | --batch ID",
    about: "Say where a job stands, and give its result\n\n\
        The first line is queued, scheduled, waiting, running, retrying, succeeded or dead. A job that is\n\
        kept is found at once. Any other is searched for, and is unknown once it has succeeded.",
    example: "status 5f3a9c0e7b1d4a2c8e6f0b9d --json",
    flags: &[&[
        Flag::new(
            "batch",
            "ID",
            "give a batch's counts and its members' results",
        ),
        Flag::new("json", "", "print it as JSON"),
    ]],
    run,
};

fn run(call: Call) -> Result<()> {
    let client = call.client()?;
    let report = match (&call.given.words[..], call.text("batch")?) {
        ([jid], None) => of_job(client, jid.trim())?,
        ([], Some(id)) => of_batch(&client, id.trim())?,
        _ => return Err(Error::invalid("give one jid, or else --batch")),
    };
    let lines = if call.is_on("json")? {
        vec![report.json.to_string()]
    } else {
        report.lines
    };
    for line in lines {
        print(&format!("{}\n", printable(&line)))?;
    }
    Ok(())
}

struct Report {
    json: Value,
    lines: Vec<String>,
}

fn of_job(client: Client, jid: &str) -> Result<Report> {
    let status = match client.status(jid)? {
        Some(status) => status,
        None => match Admin::new(client).find(&Place::Anywhere, jid)? {
            Some(record) => as_status(&record),
            None => return Err(unknown("job", jid, "it may have ended without being kept")),
        },
    };
    let mut lines = vec![
        status.state.to_string(),
        format!("class: {}", status.class),
        format!("queue: {}", status.queue),
    ];
    if let Some(progress) = status.progress {
        lines.push(format!("progress: {} of {}", progress.done, progress.total));
    }
    lines.extend(status.error().map(|error| format!("error: {error}")));
    lines.extend(
        status
            .result
            .iter()
            .map(|result| format!("result: {result}")),
    );

    let progress = status
        .progress
        .map(|progress| crate::json!({"done": progress.done, "total": progress.total}));
    let json = crate::json!({
        "jid": status.jid,
        "state": status.state.name(),
        "class": status.class,
        "queue": status.queue,
        "progress": progress,
        "result": status.result,
        "error_class": status.error_class,
        "error_message": status.error_message,
    });
    Ok(Report { json, lines })
}

fn as_status(record: &Record) -> Status {
    let state = match record.place() {
        Place::Queue(_) => State::Queued,
        Place::Schedule if record.failures() == 0 => State::Scheduled,
        Place::Schedule | Place::Retry => State::Retrying,
        Place::Held | Place::Running => State::Running,
        Place::Dead => State::Dead,
        _ => State::Waiting,
    };
    let class = record.class().unwrap_or_default();
    let queue = record.queue().unwrap_or_default();
    Status {
        error_class: record.error_class().map(String::from),
        error_message: record.error_message().map(String::from),
        ..Status::new(&record.id(), class, &queue, state)
    }
}

fn of_batch(client: &Client, id: &str) -> Result<Report> {
    let Some(batch) = client.batch(id)? else {
        return Err(unknown("batch", id, "it may have expired"));
    };
    let results = client.batch_results(id)?;
    let mut lines = vec![
        format!("description: {}", batch.description),
        format!("total: {}", batch.total),
        format!("pending: {}", batch.pending),
        format!("failed: {}", batch.failed),
    ];
    for (jid, result) in &results {
        lines.push(format!("result of {jid}: {result}"));
    }
    let json = crate::json!({
        "id": batch.id,
        "description": batch.description,
        "total": batch.total,
        "pending": batch.pending,
        "failed": batch.failed,
        "results": Object::from_iter(results),
    });
    Ok(Report { json, lines })
}

fn unknown(kind: &str, id: &str, reason: &str) -> Error {
    Error::other(format!("the {kind} {id} is unknown; {reason}"))
}
