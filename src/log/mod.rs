//! Log lines, as text or JSON.

mod outlet;

use std::fmt::{self, Display, Write as _};
use std::io::{IsTerminal, Write};
use std::time::Duration;

use crate::clock::{Moment, Seconds};
use crate::error::Result;
use outlet::Outlet;

/// The least serious kind of line that is logged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LogLevel {
    /// Also what the worker does between jobs.
    Debug,
    /// Also the start and end of each job.
    #[default]
    Info,
    /// Failed jobs, and trouble that the worker gets over.
    Warn,
    /// Trouble that needs a person.
    Error,
    /// Nothing.
    Off,
}

/// The shape of a log line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LogFormat {
    /// For people. It is coloured on a terminal.
    #[default]
    Text,
    /// One JSON object per line.
    Json,
}

/// The job that a line is about.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub class: &'a str,
    pub jid: &'a str,
    pub elapsed: Option<Duration>,
    pub run: Option<Run<'a>>,
}

/// What a JSON line has as fields, where a line of text has only its message.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub event: RunEvent<'a>,
    pub queue: &'a str,
    /// Finding it takes a search of the payload, which most lines can do without.
    pub attempt: &'a dyn Fn() -> u32,
}

#[derive(Clone, Copy)]
pub(crate) enum RunEvent<'a> {
    Start,
    /// Something that the job said, or that was said about it.
    Message,
    End {
        outcome: &'static str,
        error_class: Option<&'a str>,
    },
}

impl<'a> Subject<'a> {
    pub(crate) fn job(class: &'a str, jid: &'a str) -> Self {
        Self {
            class,
            jid,
            elapsed: None,
            run: None,
        }
    }
}

pub(crate) struct Log {
    level: LogLevel,
    format: LogFormat,
    colour: bool,
    pid: String,
    outlet: Outlet,
}

impl Log {
    /// Logs to `sink`, or else to standard output.
    pub(crate) fn start(
        level: LogLevel,
        format: LogFormat,
        sink: Option<Box<dyn Write + Send>>,
    ) -> Result<Self> {
        let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let colour = sink.is_none() && std::io::stdout().is_terminal() && !plain;
        let outlet = Outlet::start(sink.unwrap_or_else(|| Box::new(std::io::stdout())))?;
        Ok(Self {
            level,
            format,
            colour,
            pid: std::process::id().to_string(),
            outlet,
        })
    }

    pub(crate) fn debug(&self, message: fmt::Arguments) {
        self.line(LogLevel::Debug, None, message);
    }

    pub(crate) fn info(&self, message: fmt::Arguments) {
        self.line(LogLevel::Info, None, message);
    }

    pub(crate) fn warn(&self, message: fmt::Arguments) {
        self.line(LogLevel::Warn, None, message);
    }

    pub(crate) fn error(&self, message: fmt::Arguments) {
        self.line(LogLevel::Error, None, message);
    }

    pub(crate) fn line(&self, level: LogLevel, job: Option<Subject>, message: fmt::Arguments) {
        if level < self.level {
            return;
        }
        let dropped = self
            .outlet
            .append(&|line| self.compose(line, level, job, message));
        if dropped > 0 {
            self.warn(format_args!(
                "{dropped} log lines were dropped: nothing was reading them"
            ));
        }
    }

    /// Waits, but not for long, until every line so far is written.
    pub(crate) fn flush(&self) {
        self.outlet.flush();
    }

    fn compose(
        &self,
        line: &mut String,
        level: LogLevel,
        job: Option<Subject>,
        text: fmt::Arguments,
    ) {
        let json = self.format == LogFormat::Json;
        let (name, label, colour) = match level {
            LogLevel::Debug => ("debug", " DEBUG", "\x1b[2m"),
            LogLevel::Info => ("info", " INFO ", "\x1b[32m"),
            LogLevel::Warn => ("warn", " WARN ", "\x1b[33m"),
            LogLevel::Error | LogLevel::Off => ("error", " ERROR", "\x1b[31m"),
        };
        line.push_str(if json { "{\"time\":\"" } else { "" });
        push_time(line, Moment::now());
        match (json, self.colour) {
            (true, _) => line.extend(["\",\"level\":\"", name, "\""]),
            (false, true) => line.extend([colour, label, "\x1b[0m"]),
            (false, false) => line.push_str(label),
        }
        let mut out = Escaping { out: line, json };
        out.number_field("pid", &self.pid);
        if let Some(job) = job {
            out.text_field("class", job.class);
            out.text_field("jid", job.jid);
            if let Some(elapsed) = job.elapsed {
                out.number_field("elapsed", &Seconds(elapsed));
            }
            if let Some(run) = job.run.filter(|_| json) {
                out.run_fields(run);
            }
        }
        out.out
            .push_str(if json { ",\"message\":\"" } else { ": " });
        let _ = out.write_fmt(text);
        line.push_str(if json { "\"}\n" } else { "\n" });
    }
}

impl Escaping<'_> {
    fn run_fields(&mut self, run: Run) {
        self.text_field("queue", run.queue);
        self.number_field("attempt", &(run.attempt)());
        match run.event {
            RunEvent::Start => self.text_field("event", "start"),
            RunEvent::Message => self.text_field("event", "message"),
            RunEvent::End {
                outcome,
                error_class,
            } => {
                self.text_field("event", "end");
                self.text_field("outcome", outcome);
                if let Some(class) = error_class {
                    self.text_field("error_class", class);
                }
            }
        }
    }

    fn number_field(&mut self, name: &str, number: &dyn Display) {
        self.field_name(name);
        let _ = write!(self.out, "{number}");
    }

    fn text_field(&mut self, name: &str, text: &str) {
        let quote = if self.json { "\"" } else { "" };
        self.field_name(name);
        self.out.push_str(quote);
        let _ = self.write_str(text);
        self.out.push_str(quote);
    }

    fn field_name(&mut self, name: &str) {
        if self.json {
            self.out.extend([",\"", name, "\":"]);
        } else {
            self.out.extend([" ", name, "="]);
        }
    }
}

/// By hand, because `write!` with padding would cost more than the job that the line is about.
fn push_time(line: &mut String, now: Moment) {
    let date = now.date();
    let (hour, minute, second) = now.time();
    let day = [
        (date.year, 4, '-'),
        (date.month, 2, '-'),
        (date.day, 2, 'T'),
    ];
    let time = [
        (hour, 2, ':'),
        (minute, 2, ':'),
        (second, 2, '.'),
        (now.millisecond(), 3, 'Z'),
    ];
    for (number, digits, after) in day.into_iter().chain(time) {
        for place in &[1000, 100, 10, 1][4 - digits..] {
            line.push(char::from(b'0' + (number as u32 / place % 10) as u8));
        }
        line.push(after);
    }
}

/// Displays as `1 job` or `2 jobs`.
pub(crate) struct Count(pub usize, pub &'static str);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}{}",
            self.0,
            self.1,
            if self.0 == 1 { "" } else { "s" }
        )
    }
}

/// Users' text, made safe for one line of a terminal.
#[cfg(any(feature = "testing", feature = "cli-work", feature = "process"))]
pub(crate) fn printable(text: &dyn Display) -> String {
    let mut out = String::new();
    let _ = write!(
        Escaping {
            out: &mut out,
            json: false
        },
        "{text}"
    );
    out
}

/// Whether it could end a line, steer a terminal or reorder what is shown.
pub(crate) fn is_unprintable(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out the letters that are unprintable.
struct Escaping<'a> {
    out: &'a mut String,
    json: bool,
}

impl fmt::Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if text
            .bytes()
            .all(|byte| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\')
        {
            return self.out.write_str(text);
        }
        text.chars().try_for_each(|c| match c {
            '\n' => self.out.write_str("\\n"),
            '\t' => self.out.write_str("\\t"),
            '"' | '\\' if self.json => write!(self.out, "\\{c}"),
            _ if is_unprintable(c) => {
                write!(self.out, "\\u{:04x}", u32::from(c))
            }
            _ => self.out.write_char(c),
        })
    }
}
