//! What a runner says about one job.

use crate::clock::parse_span;
use crate::job::{Decision, Failure, Payload, check_queue_name};
use crate::process::answer::{Answer, bad_answer};

/// A line on descriptor 3, after the job's id.
pub(crate) enum Reply<'a> {
    Answer(Answer<'a>),
    /// The job goes on in a process of its own.
    Pid(u32),
    Requeue,
    /// It has left because its process is going quiet or stopping.
    Interrupted,
    /// The runner has no such class.
    Unknown,
    /// It has not begun, and goes back to the front of its queue.
    Declined,
    /// The same, to the back of this queue.
    Deferred(&'a str),
    /// Something in the runner has taken it off the worker's hands without running it.
    Dropped,
}

impl<'a> Reply<'a> {
    pub(crate) fn parse(line: &'a str) -> Self {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        let failure = match (word, rest.parse()) {
            ("pid", Ok(pid)) => return Self::Pid(pid),
            ("requeue", _) => return Self::Requeue,
            ("interrupted", _) => return Self::Interrupted,
            ("declined", _) => return Self::Declined,
            ("deferred", _) if check_queue_name(rest).is_ok() => return Self::Deferred(rest),
            ("dropped", _) => return Self::Dropped,
            ("unknown", _) => return Self::Unknown,
            ("shortage", _) => Failure::shortage(rest.into()),
            ("failed", _) => decided(rest).unwrap_or_else(|| {
                let forms = "failed SECONDS, dead or discard, and then the job's payload";
                bad_answer(format!("expected {forms}, found {line:.200}"))
            }),
            _ => return Self::Answer(Answer::parse(line)),
        };
        Self::Answer(Answer::Failed(failure))
    }
}

/// Reads `30 PAYLOAD`, `dead PAYLOAD` or `discard PAYLOAD`.
fn decided(text: &str) -> Option<Failure> {
    let (next, payload) = text.split_once(' ')?;
    let decision = match next {
        "dead" => Decision::Dead,
        "discard" => Decision::Discard,
        wait => Decision::Retry(parse_span(wait)?),
    };
    let payload = Payload::parse(payload.into()).ok()?;
    // Equal payloads with no jid would merge in a sorted set.
    Some(Failure::decided(decision, payload.identified()))
}
