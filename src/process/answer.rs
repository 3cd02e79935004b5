//! The lines that a command or a runner writes to descriptor 3.

use std::time::Duration;

use crate::clock::parse_span;
use crate::error::Result;
use crate::handler::Context;
use crate::job::{Failure, JobResult, Request, Verdict};
use crate::json::{Raw, Value};
use crate::log::LogLevel;

/// The class of the failure for a line that is no answer.
pub(crate) const BAD_ANSWER: &str = "BadAnswer";

const FORMS: &str = "ok, retry MESSAGE, discard MESSAGE, kill MESSAGE, snooze SECONDS, save JSON, \
    progress DONE TOTAL, push JOB_OBJECT or pause SECONDS";
/// A cursor has to fit a variable of the environment.
const MAX_CURSOR: usize = 64 * 1024;

#[derive(Debug)]
pub(crate) enum Answer<'a> {
    /// With whatever follows the word, which is the job's result if it is JSON.
    Succeeded(&'a str),
    Failed(Failure),
    /// The job goes on. An error is a line that could not be read.
    Note(Result<Note<'a>, Failure>),
}

#[derive(Debug)]
pub(crate) enum Note<'a> {
    Save(Value),
    Progress { done: u64, total: u64 },
    Push(Raw<'a>),
    Pause(Duration),
}

impl<'a> Answer<'a> {
    /// A line that is no answer is a failure.
    pub(crate) fn parse(line: &'a str) -> Self {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        let unknown = || bad_answer(format!("expected {FORMS}, found {line:.200}"));
        let note = |note: Option<Note<'a>>| Self::Note(note.ok_or_else(unknown));
        match word {
            "ok" => Self::Succeeded(rest),
            "retry" => Self::Failed(named_failure(rest)),
            "discard" => Self::Failed(Failure::discard(rest)),
            "kill" => Self::Failed(Failure::kill(rest)),
            "snooze" => Self::Failed(parse_span(rest).map_or_else(unknown, Failure::snooze)),
            "save" if rest.len() > MAX_CURSOR => {
                let message = "a cursor is over the limit of 64 KiB";
                Self::Note(Err(bad_answer(message.into())))
            }
            "save" => note(rest.parse().ok().map(Note::Save)),
            "progress" => note(progress(rest)),
            "push" => note(Raw::new(rest).ok().map(Note::Push)),
            "pause" => note(parse_span(rest).map(Note::Pause)),
            _ => Self::Failed(unknown()),
        }
    }

    pub(super) fn is_final(&self) -> bool {
        !matches!(self, Self::Note(_))
    }

    /// Acts on it. An error is the job's failure.
    pub(super) fn apply(self, cx: &Context) -> JobResult {
        match self {
            Self::Succeeded(result) => set_result(cx, result),
            Self::Failed(failure) => return Err(failure),
            Self::Note(note) => match note? {
                Note::Save(cursor) => save(cx, cursor),
                Note::Progress { done, total } => cx.progress(done, total),
                Note::Push(job) => {
                    push(cx, job).map_err(|error| bad_answer(format!("cannot push: {error}")))?;
                }
                Note::Pause(span) => cx.pause_limit(span),
            },
        }
        Ok(())
    }
}

fn progress(text: &str) -> Option<Note<'_>> {
    let (done, total) = text.split_once(' ')?;
    Some(Note::Progress {
        done: done.parse().ok()?,
        total: total.trim().parse().ok()?,
    })
}

fn set_result(cx: &Context, text: &str) {
    if text.is_empty() {
        return;
    }
    match Raw::new(text) {
        Ok(json) => cx
            .set_result(json)
            .unwrap_or_else(|error| cx.drop_result(&error)),
        // Commands may write anything after `ok`, so this is no failure.
        Err(error) if cx.options.keep.is_some() => {
            cx.say(
                LogLevel::Warn,
                None,
                format_args!("the result is not JSON, and is dropped: {error}"),
            );
        }
        Err(_) => {}
    }
}

fn push(cx: &Context, job: Raw) -> Result<()> {
    let class: String = job.member("class")?;
    cx.then(Request::from_object(job, &cx.host.options_of(&class))?)
}

pub(super) fn bad_answer(message: String) -> Failure {
    Failure::of_class(BAD_ANSWER, message)
}

fn save(cx: &Context, cursor: Value) {
    if let Err(error) = cx.save(cursor) {
        cx.say(LogLevel::Warn, None, format_args!("{error}"));
    }
}

/// A message such as `Net::ReadTimeout: too slow` starts with its error's class.
fn named_failure(text: &str) -> Failure {
    let is_class = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_uppercase())
            && word.len() < 200
            && !word.contains(' ')
    };
    match text.split_once(": ").filter(|(class, _)| is_class(class)) {
        Some((class, message)) => {
            Failure::new(Verdict::Retry, class.to_owned().into(), message.into())
        }
        None => Failure::retry(text),
    }
}
