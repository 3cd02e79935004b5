//! Whether a process still reads its input. A space shows that, and means nothing to JSON.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::member::Member;
use crate::sys::io::is_readable;

const PROBE_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Pulse {
    /// A copy of the process's own end of its input.
    unread: UnixStream,
    last_sign_of_life: Instant,
    last_probe: Instant,
}

impl Pulse {
    pub(super) fn new(unread: UnixStream) -> Self {
        Self {
            unread,
            last_sign_of_life: Instant::now(),
            last_probe: Instant::now(),
        }
    }

    pub(super) fn note_sign_of_life(&mut self) {
        self.last_sign_of_life = Instant::now();
    }

    /// Notes whether it has read all that it was sent, and if it has jobs, sends it a space to read.
    pub(super) fn probe(&mut self, member: &Member) {
        if member.exchanges.is_empty() {
            self.note_sign_of_life();
        } else if !is_readable(&self.unread) {
            self.note_sign_of_life();
            if self.last_probe.elapsed() >= PROBE_INTERVAL {
                self.last_probe = Instant::now();
                member.send(" ");
            }
        }
    }

    pub(super) fn silence(&self) -> Duration {
        self.last_sign_of_life.elapsed()
    }
}
