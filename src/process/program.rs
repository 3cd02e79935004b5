//! A command's words, and the process that they start.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use super::guard::ending;
use super::pipes::{Listener, Pipes, Stream};
use crate::error::{Error, Result};
use crate::job::Failure;
use crate::json::Raw;
use crate::sys::process::{Tether, kill_group, spawn};
use crate::sys::signal::Signal;

pub(crate) struct Program {
    path: String,
    words: Vec<String>,
    environment: Vec<(&'static str, &'static str)>,
}

impl Program {
    /// Refuses a program that is not there to be run.
    pub(crate) fn new(
        mut words: Vec<String>,
        environment: Vec<(&'static str, &'static str)>,
    ) -> Result<Self> {
        let path = if words.is_empty() { String::new() } else { words.remove(0) };
        let on_path = || {
            let folders = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
            env::split_paths(&folders).any(|folder| can_run(&folder.join(&path)))
        };
        let problem = match path.contains('/') {
            _ if path.is_empty() => "name the program to run".into(),
            _ if placeholder(&path).is_some() => {
                "a job's arguments cannot choose the program; name it".into()
            }
            true if Path::new(&path).is_file() && !can_run(path.as_ref()) => {
                format!("{path} is not executable; run chmod +x on it")
            }
            true if !can_run(path.as_ref()) => format!("there is no program {path}; check the path"),
            false if !on_path() => {
                format!("there is no program {path} on PATH; give its path, as in ./{path}")
            }
            _ => return Ok(Self { path, words, environment }),
        };
        Err(Error::invalid(problem))
    }

    pub(super) fn has_placeholders(&self) -> bool {
        self.words.iter().any(|word| placeholder(word).is_some())
    }

    /// Starts it, with `args` in place of its placeholders. An empty variable is left unset.
    pub(super) fn start(&self, args: Raw, variables: &[(&str, &str)]) -> Result<Process, Failure> {
        let mut command = Command::new(&self.path);
        for word in &self.words {
            let missing =
                || Failure::of_class("ArgumentError", format!("the job has no argument for {word}"));
            match placeholder(word) {
                Some(index) => command.arg(&*args.items().nth(index).ok_or_else(missing)?.as_word()),
                None => command.arg(word),
            };
        }
        command.envs(self.environment.iter().copied()).env_remove("NOTIFY_SOCKET");
        for &(name, value) in variables {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        Process::start(command).map_err(|cause| {
            Failure::of_class("CommandFailed", format!("cannot start {}: {cause}", self.path))
        })
    }
}

fn placeholder(word: &str) -> Option<usize> {
    word.strip_prefix('{')?.strip_suffix('}')?.parse().ok()
}

fn can_run(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// A running command. Dropping it kills its whole process group.
pub(super) struct Process {
    child: Child,
    pub pipes: Pipes,
    /// The next wait for an exit that no pipe can announce.
    nap: Duration,
    _tether: Tether,
}

impl Process {
    fn start(mut command: Command) -> io::Result<Self> {
        let (input, output, errors, answers) = (io::pipe()?, io::pipe()?, io::pipe()?, io::pipe()?);
        let sources = [(Stream::Output, output.0), (Stream::Errors, errors.0), (Stream::Answers, answers.0)];
        let pipes = Pipes::new(input.1.into(), sources.map(|(stream, end)| (stream, end.into())).into())?;
        command.stdin(input.0).stdout(output.1).stderr(errors.1);
        let (child, _tether) = spawn(command, Some(answers.1.into()), Signal::KILL)?;
        Ok(Self { child, pipes, nap: Duration::from_micros(50), _tether })
    }

    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Once it has ended: whether it succeeded, and how it ended.
    pub(super) fn end(&mut self) -> Option<(bool, String)> {
        let ended = self.child.try_wait().transpose()?;
        Some(
            ended.map_or_else(
                |cause| (false, format!("was lost: {cause}")),
                |end| (end.success(), ending(end)),
            ),
        )
    }

    /// Waits for it to write, read or end.
    pub(super) fn listen(&mut self, timeout: Duration, hear: Listener) {
        if self.pipes.is_open() {
            self.pipes.exchange(timeout, hear);
        } else if !self.pipes.exchange(Duration::ZERO, hear) {
            thread::sleep(self.nap.min(timeout));
            self.nap = self.nap.saturating_mul(2);
        }
    }

    /// Closes its input, and gives it until `deadline` to end by itself.
    pub(super) fn dismiss(mut self, deadline: Instant, hear: Listener) {
        self.pipes.end_input();
        while self.end().is_none() && Instant::now() < deadline {
            self.listen(Duration::from_millis(10), hear);
        }
        self.pipes.drain(hear);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        kill_group(self.pid());
        // It may have left its group.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
