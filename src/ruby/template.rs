//! A Ruby that has loaded the app, and only forks. Its side is `Stdq::Template` in fork.rb.

use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use crate::process::runner::{Channels, Handle, Launched};
use crate::sys::handover;
use crate::sys::io::is_readable;
use crate::sys::signal::Signal;

/// How long the template gets to say that it has killed a fork.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Template {
    handle: Box<dyn Handle>,
    requests: UnixStream,
}

impl Template {
    pub(super) fn new(ruby: Launched) -> Self {
        Self {
            handle: ruby.handle,
            requests: ruby.channels.input,
        }
    }

    pub(super) fn has_ended(&mut self) -> bool {
        self.handle.end().is_some()
    }

    /// Hands over a fork's input, its answers, and the socket on which the template reports on it.
    pub(super) fn fork(&self) -> io::Result<Launched> {
        let (channels, [input, answers]) = Channels::new()?;
        let (reports, their_reports) = UnixStream::pair()?;
        reports.set_read_timeout(Some(PATIENCE))?;
        for socket in [input, answers, their_reports] {
            if let Err(cause) = handover::send(&self.requests, socket) {
                // It would take the next fork's sockets for the rest of this one's.
                let _ = self.requests.shutdown(Shutdown::Write);
                return Err(cause);
            }
        }
        let fork = Fork {
            reports: BufReader::new(reports),
            pid: None,
            status: None,
        };
        Ok(Launched {
            handle: Box::new(fork),
            channels,
        })
    }
}

/// The template writes two lines: the fork's pid, and later its wait status.
struct Fork {
    reports: BufReader<UnixStream>,
    pid: Option<u32>,
    status: Option<ExitStatus>,
}

impl Fork {
    fn read_report(&mut self) {
        let mut line = String::new();
        let _ = self.reports.read_line(&mut line);
        match line.trim().parse() {
            Ok(pid) if self.pid.is_none() => self.pid = Some(pid),
            Ok(status) => self.status = Some(ExitStatus::from_raw(status as i32)),
            // The template has died, and its forks with it.
            Err(_) => self.status = Some(ExitStatus::from_raw(Signal::KILL.number())),
        }
    }

    fn has_report(&self) -> bool {
        !self.reports.buffer().is_empty() || is_readable(self.reports.get_ref())
    }
}

impl Handle for Fork {
    fn pid(&mut self) -> Option<u32> {
        self.end();
        self.pid
    }

    fn end(&mut self) -> Option<ExitStatus> {
        while self.status.is_none() && self.has_report() {
            self.read_report();
        }
        self.status
    }
}

/// The template kills a fork whose socket is shut. Being its parent, it knows that the id is good.
impl Drop for Fork {
    fn drop(&mut self) {
        let _ = self.reports.get_ref().shutdown(Shutdown::Write);
        while self.status.is_none() {
            self.read_report();
        }
    }
}
