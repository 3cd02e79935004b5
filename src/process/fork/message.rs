//! The lines that pass between a worker and one fork. Each is a JSON array of strings: one of the
//! words below, and then its fields.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Effects, Entry, Failure, JobResult, MAX_PAYLOAD, Payload, Verdict};
use crate::json::{Raw, push_quoted};

// From the fork:
/// Its pid. Only then is it given the job, so the worker can kill any job that has started.
pub(super) const STARTED: &str = "started";
/// Its hooks have run, and the job itself begins.
pub(super) const RUNNING: &str = "running";
pub(super) const LOG: &str = "log";
/// A cursor. The worker answers with `SAVED`, `INVALID` or `UNSAVED`.
pub(super) const SAVE: &str = "save";
/// The job has heard of the shutdown at a checkpoint.
pub(super) const LEAVING: &str = "leaving";
/// How much is done, and of how much.
pub(super) const PROGRESS: &str = "progress";
/// These three come at the job's end: its JSON, a span, and the parts of an `Entry`.
pub(super) const RESULT: &str = "result";
pub(super) const PAUSE: &str = "pause";
pub(super) const FOLLOW_UP: &str = "follow-up";
pub(super) const SUCCEEDED: &str = "succeeded";
/// A failure's verdict, snooze, class and message.
pub(super) const FAILED: &str = "failed";

// From the template:
/// The fork's wait status.
pub(super) const ENDED: &str = "ended";

// From the worker:
/// The queue, the time and the payload.
pub(super) const JOB: &str = "job";
pub(super) const SAVED: &str = "saved";
/// Why the cursor can never be saved, or else why it was not saved this time.
pub(super) const INVALID: &str = "invalid";
pub(super) const UNSAVED: &str = "unsaved";
pub(super) const SHUTDOWN: &str = "shutdown";

/// The word and its fields. Those that are missing are empty.
pub(super) type Fields<'a> = [Cow<'a, str>; 6];

pub(super) fn compose(word: &str, fields: &[&dyn Display]) -> String {
    let mut line = String::from("[");
    push_quoted(&mut line, word);
    for field in fields {
        line.push(',');
        push_quoted(&mut line, &field.to_string());
    }
    line + "]"
}

pub(super) fn parse(line: &str) -> Fields<'_> {
    let mut fields = Fields::default();
    for (field, item) in fields
        .iter_mut()
        .zip(Raw::new(line).unwrap_or(Raw::NULL).items())
    {
        *field = item.as_word();
    }
    fields
}

/// Writes to the worker. It is `None` if that has gone, or would not read so long a line.
pub(super) fn write(mut socket: &UnixStream, word: &str, fields: &[&dyn Display]) -> Option<()> {
    // The first line break ends any line that a dying fork left unfinished.
    let line = ["\n", &compose(word, fields), "\n"].concat();
    (line.len() < MAX_PAYLOAD).then(|| socket.write_all(line.as_bytes()).ok())?
}

pub(super) fn write_result(socket: &UnixStream, result: &JobResult) -> Option<()> {
    let Err(failure) = result else {
        return write(socket, SUCCEEDED, &[]);
    };
    let (verdict, snooze) = match failure.verdict() {
        Verdict::Discard => ("discard", Duration::ZERO),
        Verdict::Kill => ("kill", Duration::ZERO),
        Verdict::Snooze(span) => ("snooze", span),
        Verdict::NeverRan => ("never ran", Duration::ZERO),
        Verdict::Shortage => ("shortage", Duration::ZERO),
        // The other verdicts come only from runners and forwards, which are never forked.
        _ => ("retry", Duration::ZERO),
    };
    let snooze = micros(snooze);
    write(
        socket,
        FAILED,
        &[&verdict, &snooze, &failure.class(), &failure.message()],
    )
}

pub(super) fn write_effects(socket: &UnixStream, effects: &Effects) -> Option<()> {
    if let Some((_, pause)) = effects.pauses.first() {
        write(socket, PAUSE, &[&micros(*pause)])?;
    }
    if let Some(result) = &effects.result {
        write(socket, RESULT, &[result])?;
    }
    for entry in &effects.follow_ups {
        let at = entry.at.map(|at| at.to_string()).unwrap_or_default();
        write(
            socket,
            FOLLOW_UP,
            &[&entry.payload.text(), &entry.queue, &at],
        )?;
    }
    Some(())
}

pub(super) fn follow_up([_, payload, queue, at, ..]: &Fields) -> Result<Entry> {
    Ok(Entry {
        payload: Payload::parse(payload.as_bytes().into())?,
        queue: queue.to_string().into(),
        at: Moment::from_score(at),
    })
}

fn micros(span: Duration) -> u64 {
    span.as_micros().try_into().unwrap_or(u64::MAX)
}

pub(super) fn span(micros: &str) -> Option<Duration> {
    micros.parse().ok().map(Duration::from_micros)
}

pub(super) fn failure([_, verdict, snooze, class, message, _]: &Fields) -> Failure {
    let verdict = match &**verdict {
        "discard" => Verdict::Discard,
        "kill" => Verdict::Kill,
        "never ran" => Verdict::NeverRan,
        "shortage" => Verdict::Shortage,
        "snooze" => Verdict::Snooze(span(snooze).unwrap_or_default()),
        _ => Verdict::Retry,
    };
    Failure::new(
        verdict,
        String::from(&**class).into(),
        String::from(&**message),
    )
}
