//! The life of one of a runner's processes, from its launch to its end.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::exchange::Event;
use super::input::Backlog;
use super::member::{Member, Stage};
use super::pool::{Departure, Loss, Pool};
use super::pulse::Pulse;
use super::{Channels, Handle, Launched, Protocol, notice};
use crate::clock::Seconds;
use crate::job::MAX_PAYLOAD;
use crate::process::blame;
use crate::sys::family::family_bytes;
use crate::sys::io::is_readable;
use crate::util::threads::spawn;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How often a process is checked while it starts or exits.
const BRIEFLY: Duration = Duration::from_millis(5);
/// How long a process gets to exit once its input has ended, or else once its answers have.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
const CRASH_TIMEOUT: Duration = Duration::from_secs(1);
/// A process that is killed after this long a silence had hung as a whole.
const SILENCE_OF_A_HANG: Duration = Duration::from_secs(1);
/// An answer can hold a whole payload and its error.
const MAX_LINE: usize = 2 * MAX_PAYLOAD;
/// This much room is kept from one answer to the next.
const USUAL_LINE: usize = 1024;

struct Monitor<'a> {
    pool: &'a Pool,
    id: u32,
    handle: Box<dyn Handle>,
    /// When its input was ended.
    dismissed: Option<Instant>,
}

pub(super) fn run(pool: &Pool, id: u32, backlog: Arc<Backlog>) {
    let departure = match pool.launcher.launch() {
        Ok(Launched { handle, channels }) => {
            let mut monitor = Monitor {
                pool,
                id,
                handle,
                dismissed: None,
            };
            let Err(departure) = monitor.follow(channels, backlog);
            departure
        }
        Err(cause) => cannot_start(cause),
    };
    // The process is dead by now, so no job that is put back can still be running in it.
    pool.remove(id, departure);
}

impl Monitor<'_> {
    fn follow(
        &mut self,
        channels: Channels,
        backlog: Arc<Backlog>,
    ) -> Result<std::convert::Infallible, Departure> {
        let Channels {
            input,
            unread,
            answers,
        } = channels;
        self.await_start(&input, &unread)?;
        // Every job that it was given would be blamed for its size.
        self.memory_used()
            .map_err(|how| Departure::FailedToStart(format!("{how}, as it started")))?;
        answers
            .set_read_timeout(Some(CHECK_INTERVAL))
            .map_err(cannot_start)?;
        input.set_nonblocking(true).map_err(cannot_start)?;
        let write = move || backlog.write_to(input);
        spawn("runner input", Box::new(write))
            .map_err(|error| Departure::NoRoom(error.to_string()))?;
        self.pool.note_ready(self.id, self.handle.pid());

        let mut answers = BufReader::new(answers);
        let mut line = Vec::new();
        let mut pulse = Pulse::new(unread);
        let mut checked = Instant::now();
        loop {
            let room = (MAX_LINE - line.len()) as u64;
            match answers.by_ref().take(room).read_until(b'\n', &mut line) {
                Ok(_) if line.ends_with(b"\n") => {
                    self.deliver(&String::from_utf8_lossy(line.trim_ascii()))?;
                    line.clear();
                    line.shrink_to(USUAL_LINE);
                    pulse.note_sign_of_life();
                }
                Ok(_) if line.len() == MAX_LINE => {
                    return Err(crash("wrote an answer of over 32 MiB".into()));
                }
                // Something that it started may hold the descriptor open after it has gone.
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                    if self.handle.end().is_some() && !is_readable(answers.get_ref()) {
                        return Err(self.await_exit());
                    }
                }
                _ => return Err(self.await_exit()),
            }
            if checked.elapsed() >= CHECK_INTERVAL / 2 {
                checked = Instant::now();
                self.check_pulse(&mut pulse)?;
                self.check_lifetime()?;
            }
        }
    }

    /// A process has started once it reads a space ahead of the first job.
    fn await_start(
        &mut self,
        mut input: &UnixStream,
        unread: &UnixStream,
    ) -> Result<(), Departure> {
        input.write_all(b" ").map_err(cannot_start)?;
        let limit = self.pool.settings.start_timeout;
        let began = Instant::now();
        while is_readable(unread) {
            if let Some(status) = self.handle.end() {
                let ending = blame::ending(status);
                return Err(Departure::FailedToStart(format!("{ending} as it started")));
            }
            if began.elapsed() > limit {
                let how = format!("did not read its input within {} s", Seconds(limit));
                return Err(Departure::FailedToStart(how));
            }
            if self.member(|member| member.input.is_none())? {
                return Err(Departure::Dismissed);
            }
            thread::sleep(BRIEFLY);
        }
        Ok(())
    }

    fn deliver(&self, line: &str) -> Result<(), Departure> {
        if line.is_empty() {
            return Ok(());
        }
        let (id, answer) = line.split_once(' ').unwrap_or_default();
        let id = id.parse().ok();
        let is_adapter = self.pool.settings.protocol != Protocol::Public;
        if id.is_none() && is_adapter && notice::hear(self.pool, self.id, line).is_some() {
            return Ok(());
        }
        let find = |member: &mut Member| {
            let (_, inbox) = member.exchanges.iter().find(|(own, _)| Some(*own) == id)?;
            Some(inbox.clone())
        };
        let stray = || crash(format!("wrote {line:.200}, which answers none of its jobs"));
        match self.member(find)? {
            Some(inbox) => inbox.send(Event::Answer(answer.to_owned())),
            // Whoever asked it a question has stopped waiting.
            None if is_adapter && id.is_some() => {}
            None => return Err(stray()),
        }
        Ok(())
    }

    fn check_pulse(&self, pulse: &mut Pulse) -> Result<(), Departure> {
        let (must_be_killed, jobs) = self.member(|member| {
            pulse.probe(member);
            (member.must_be_killed, member.exchanges.len())
        })?;
        let patience = if must_be_killed {
            Some(SILENCE_OF_A_HANG)
        } else {
            self.pool.settings.hang_timeout
        };
        if patience.is_some_and(|limit| pulse.silence() > limit) {
            let had_one_job = jobs == 1;
            Err(Departure::Lost(Loss::Hung { had_one_job }))
        } else if must_be_killed {
            Err(Departure::Lost(Loss::Killed))
        } else {
            Ok(())
        }
    }

    fn check_lifetime(&mut self) -> Result<(), Departure> {
        let lifetime = self.pool.settings.lifetime;
        self.member(|member| {
            let timeout = lifetime.idle_timeout;
            let idle = member.last_active.elapsed();
            if member.exchanges.is_empty() && timeout.is_some_and(|timeout| idle >= timeout) {
                member.retire();
            }
        })?;
        if self.is_overdue() {
            return Err(crash("did not exit at the end of its input".into()));
        }
        match lifetime.max_memory {
            Some(limit) => self.check_memory(limit),
            None => Ok(()),
        }
    }

    /// Past its limit a process may finish its jobs, but past twice that it is an error.
    fn memory_used(&mut self) -> Result<u64, String> {
        let Some(limit) = self.pool.settings.lifetime.max_memory else {
            return Ok(0);
        };
        match self.handle.pid().map_or(0, family_bytes) {
            used if used / 2 <= limit => Ok(used),
            used => Err(format!(
                "grew to {} KiB, over twice its max_memory",
                used / 1024
            )),
        }
    }

    fn check_memory(&mut self, limit: u64) -> Result<(), Departure> {
        let used = self.memory_used().map_err(crash)?;
        let kib = used / 1024;
        // A process that has yet to run a job would only be replaced by one as large.
        let retire = |member: &mut Member| {
            let is_due = used > limit && member.stage == Stage::Serving && member.jobs_taken > 0;
            if is_due {
                member.retire();
            }
            is_due
        };
        if self.member(retire)? {
            self.pool
                .note(&format!("has grown to {kib} KiB, and is being replaced"));
        }
        Ok(())
    }

    fn is_overdue(&mut self) -> bool {
        if let Ok(true) = self.member(|member| member.input.is_none()) {
            self.dismissed.get_or_insert_with(Instant::now);
        }
        self.dismissed.is_some_and(|at| at.elapsed() > EXIT_TIMEOUT)
    }

    /// For a process that answers no more.
    fn await_exit(&mut self) -> Departure {
        let began = Instant::now();
        let mut status = self.handle.end();
        while status.is_none() && !self.is_overdue() {
            if self.dismissed.is_none() && began.elapsed() > CRASH_TIMEOUT {
                break;
            }
            thread::sleep(BRIEFLY);
            status = self.handle.end();
        }
        let was_to_go = |it: &mut Member| it.is_stopping || it.input.is_none();
        match self.member(|member| (was_to_go(member), member.exchanges.is_empty())) {
            Ok((true, true)) => return Departure::Dismissed,
            Ok((true, false)) if status.is_some_and(|status| status.success()) => {
                return Departure::Lost(Loss::Killed);
            }
            _ => {}
        }
        let how = status.map_or("closed descriptor 3".into(), blame::ending);
        Departure::Lost(Loss::Crashed { how, status })
    }

    fn member<T>(&self, act: impl FnOnce(&mut Member) -> T) -> Result<T, Departure> {
        let result = self.pool.with_member(self.id, act);
        result.ok_or(Departure::Dismissed)
    }
}

fn crash(how: String) -> Departure {
    Departure::Lost(Loss::Crashed { how, status: None })
}

fn cannot_start(cause: io::Error) -> Departure {
    let how = format!("cannot start: {cause}");
    if blame::is_shortage(&cause) {
        Departure::NoRoom(how)
    } else {
        Departure::FailedToStart(how)
    }
}
