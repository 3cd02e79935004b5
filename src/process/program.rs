//! A command's words, and the process that they start.

use std::io::PipeReader;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use super::blame;
use super::pipes::{Listener, Pipes, Stream};
use crate::error::{Error, Result};
use crate::job::Failure;
use crate::json::Raw;
use crate::sys::io::is_readable;
use crate::sys::launch::{Child, Descriptors, Launch};
use crate::sys::signal::Signal;

/// The variables that no job needs.
const WORKERS_OWN: [&str; 2] = ["NOTIFY_SOCKET", "STDQ_WEB_PASSWORD"];

pub(crate) struct Program(Launch);

impl Program {
    /// Refuses a program that is not there to be run.
    pub(crate) fn new(mut launch: Launch) -> Result<Self> {
        let path = launch.words.first().map_or("", String::as_str);
        check(path).map_err(Error::invalid)?;
        launch.variables.extend(WORKERS_OWN.map(|name| (name, "")));
        Ok(Self(launch))
    }

    pub(crate) fn has_placeholders(&self) -> bool {
        self.0.words.iter().any(|word| placeholder(word).is_some())
    }

    pub(super) fn spawn(&self, descriptors: Descriptors) -> io::Result<Child> {
        self.0.spawn(&[], descriptors, Signal::KILL)
    }

    /// Starts it, with `args` in place of its placeholders. An empty variable is left unset.
    pub(super) fn start(&self, args: Raw, variables: &[(&str, &str)]) -> Result<Process, Failure> {
        let mut launch = self.0.clone();
        for word in &mut launch.words {
            let Some((option, index)) = placeholder(word) else {
                continue;
            };
            let missing = || {
                Failure::never_ran(
                    "ArgumentError",
                    format!("the job has no argument for {word}"),
                )
            };
            let argument = args.items().nth(index).ok_or_else(missing)?;
            *word = [option, &argument.as_word()].concat();
        }
        Process::start(&launch, variables).map_err(|cause| {
            blame::cannot(
                &format!("start {}", launch.words[0]),
                "CommandFailed",
                &cause,
            )
        })
    }
}

fn check(path: &str) -> Result<(), String> {
    let is_bare = !path.contains('/');
    Err(if path.is_empty() {
        "name the program to run".into()
    } else if placeholder(path).is_some() {
        "a job's arguments cannot choose the program; name it".into()
    } else if is_bare && !is_on_path(path) {
        format!("there is no program {path} on PATH; give its path, as in ./{path}")
    } else if !is_bare && !Path::new(path).is_file() {
        format!("there is no program {path}; check the path")
    } else if !is_bare && !can_run(path) {
        format!("{path} is not executable; run chmod +x on it")
    } else {
        return Ok(());
    })
}

/// The `N` of a word that is `{N}` or `--name={N}`, and what stands before it. Anywhere else an
/// argument could become part of a script.
fn placeholder(word: &str) -> Option<(&str, usize)> {
    let (option, number) = word.strip_suffix('}')?.split_once('{')?;
    let name = option
        .strip_prefix("--")
        .and_then(|it| it.strip_suffix('='));
    let is_name = |name: &str| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    (option.is_empty() || name.is_some_and(is_name)).then_some((option, number.parse().ok()?))
}

fn is_on_path(name: &str) -> bool {
    let folders = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    env::split_paths(&folders).any(|folder| can_run(folder.join(name)))
}

fn can_run(path: impl AsRef<Path>) -> bool {
    path.as_ref()
        .metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// A running command. Dropping it kills its whole process group.
pub(super) struct Process {
    child: Child,
    pub pipes: Pipes,
    /// A copy of its end of the input, which shows whether it has read all that it was sent.
    pub unread: Option<PipeReader>,
    /// The next wait for an exit that no pipe can announce.
    nap: Duration,
}

impl Process {
    fn start(launch: &Launch, variables: &[(&str, &str)]) -> io::Result<Self> {
        let (unread, input) = io::pipe()?;
        let mut pipes = Pipes::new(input.into())?;
        let mut pipe_for = |stream| -> io::Result<_> {
            let (ours, theirs) = io::pipe()?;
            pipes.add(stream, ours.into());
            Ok(Some(theirs.into()))
        };
        let descriptors = Descriptors {
            input: Some(unread.try_clone()?.into()),
            output: pipe_for(Stream::Output)?,
            errors: pipe_for(Stream::Errors)?,
            answers: pipe_for(Stream::Answers)?,
        };
        Ok(Self {
            child: launch.spawn(variables, descriptors, Signal::KILL)?,
            pipes,
            unread: Some(unread),
            nap: Duration::from_micros(50),
        })
    }

    pub(super) fn pid(&self) -> u32 {
        self.child.pid
    }

    pub(super) fn end(&mut self) -> Option<ExitStatus> {
        self.child.end()
    }

    pub(super) fn has_unread_input(&self) -> bool {
        self.pipes.has_unsent_input() || self.unread.as_ref().is_some_and(is_readable)
    }

    /// Waits for it to write, read or end.
    pub(super) fn listen(&mut self, timeout: Duration, on_line: Listener) {
        if self.pipes.is_open() {
            self.pipes.exchange(timeout, on_line);
        } else if !self.pipes.exchange(Duration::ZERO, on_line) {
            thread::sleep(self.nap.min(timeout));
            self.nap = self.nap.saturating_mul(2);
        }
    }

    /// Closes its input, and gives it until `deadline` to end by itself.
    pub(super) fn dismiss(mut self, deadline: Instant, on_line: Listener) {
        self.pipes.end_input();
        while self.end().is_none() && Instant::now() < deadline {
            self.listen(Duration::from_millis(10), on_line);
        }
        self.pipes.drain(on_line);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill();
    }
}
