//! The lines that pass between a worker and one fork. Each is a word, a space and JSON.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::job::{Failure, JobResult, Verdict};
use crate::json::{self, ToJson};

// From the fork:
/// Its pid. Only then is it given the job, so the worker can kill any job that has started.
pub(super) const STARTED: &str = "started";
pub(super) const LOG: &str = "log";
/// A cursor. The worker answers with `SAVED`.
pub(super) const SAVE: &str = "save";
/// The job has heard of the shutdown at a checkpoint.
pub(super) const LEAVING: &str = "leaving";
pub(super) const RESULT: &str = "result";

// From the template:
/// The fork's wait status.
pub(super) const ENDED: &str = "ended";

// From the worker, after one line with the queue and the time and one with the payload:
/// `null`, or whether the cursor is invalid and why it was not saved.
pub(super) const SAVED: &str = "saved";
pub(super) const SHUTDOWN: &str = "shutdown";

/// The first line break ends any line that a dying fork left unfinished.
pub(super) fn write(mut socket: &UnixStream, word: &str, value: &dyn ToJson) -> io::Result<()> {
    socket.write_all(format!("\n{word} {}\n", value.to_json()).as_bytes())
}

pub(super) fn write_result(socket: &UnixStream, result: &JobResult) -> io::Result<()> {
    let failure = result.as_ref().err().map(|failure| {
        let (verdict, span) = match failure.verdict {
            Verdict::Retry => (0, Duration::ZERO),
            Verdict::Discard => (1, Duration::ZERO),
            Verdict::Kill => (2, Duration::ZERO),
            Verdict::Snooze(span) => (3, span),
        };
        (verdict, (span.as_secs(), span.subsec_nanos()), failure.class(), failure.message())
    });
    write(socket, RESULT, &failure)
}

pub(super) fn read_result(text: &str) -> Option<JobResult> {
    let failure: Option<(usize, (u64, u32), String, String)> = json::parse(text).ok()?;
    let Some((verdict, (seconds, nanos), class, message)) = failure else { return Some(Ok(())) };
    let verdicts =
        [Verdict::Retry, Verdict::Discard, Verdict::Kill, Verdict::Snooze(Duration::new(seconds, nanos))];
    Some(Err(Failure::new(*verdicts.get(verdict)?, class.into(), message)))
}
