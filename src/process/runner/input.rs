//! What a process is sent.
//!
//! A sender writes its own line, so that the process has it at once. It never waits for the
//! process: what does not fit joins a backlog, which another thread writes.

use std::collections::VecDeque;
use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::sys::io::{Interest, wait};
use crate::util::threads::lock;

/// Dropping it ends the process's input, once all that was sent has been written.
pub(super) struct Input(Arc<Backlog>);

#[derive(Default)]
pub(super) struct Backlog {
    socket: OnceLock<UnixStream>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    unsent: VecDeque<u8>,
    has_ended: bool,
}

impl Input {
    pub(super) fn new() -> (Self, Arc<Backlog>) {
        let backlog = Arc::<Backlog>::default();
        (Self(backlog.clone()), backlog)
    }

    pub(super) fn send(&self, line: &str) {
        let mut state = lock(&self.0.state);
        let mut rest = line.as_bytes();
        if state.unsent.is_empty() {
            rest = &rest[self.0.write_what_fits(rest)..];
        }
        if !rest.is_empty() {
            state.unsent.extend(rest);
            self.0.changed.notify_one();
        }
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        lock(&self.0.state).has_ended = true;
        self.0.changed.notify_one();
    }
}

impl Backlog {
    /// Serves until the input ends. The socket must not block.
    pub(super) fn write_to(&self, socket: UnixStream) {
        let socket = self.socket.get_or_init(|| socket);
        let is_idle = |state: &mut State| state.unsent.is_empty() && !state.has_ended;
        loop {
            let waited = self.changed.wait_while(lock(&self.state), is_idle);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            if state.unsent.is_empty() {
                break;
            }
            let count = self.write_what_fits(state.unsent.as_slices().0);
            state.unsent.drain(..count);
            if state.unsent.is_empty() {
                // A large job's room is not kept.
                state.unsent.shrink_to_fit();
            } else {
                drop(state);
                wait(&mut [Interest::write(socket)], Duration::MAX);
            }
        }
        let _ = socket.shutdown(Shutdown::Write);
    }

    /// The result is how many of the bytes are done with, which is all if the process has gone.
    fn write_what_fits(&self, bytes: &[u8]) -> usize {
        let Some(mut socket) = self.socket.get() else {
            return 0;
        };
        match socket.write(bytes).map_err(|cause| cause.kind()) {
            Ok(count) => count,
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => 0,
            Err(_) => bytes.len(),
        }
    }
}
