//! Where one job's thread hears from the monitor of its process.
//!
//! An `mpsc` channel would do, but it is over-aligned, and making one for each job leaves tens of
//! KiB of splinters in each thread's cache under glibc's allocator.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::exchange::Event;
use crate::util::threads::{lock, wait_for};

/// It holds one event, so a process that answers faster than its job can listen has to wait.
#[derive(Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    event: Option<Event>,
    is_closed: bool,
    /// Waking nobody would still cost every job a system call.
    sender_waits: bool,
}

impl Inbox {
    /// Waits for room, so the caller must not hold the pool's lock.
    pub(super) fn send(&self, event: Event) {
        let mut state = lock(&self.state);
        while state.event.is_some() && !state.is_closed {
            state.sender_waits = true;
            state = self
                .changed
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
        }
        state.sender_waits = false;
        state.event = Some(event);
        drop(state);
        self.changed.notify_all();
    }

    pub(super) fn receive(&self, timeout: Duration) -> Option<Event> {
        let has_one = |state: &State| state.event.is_some();
        let mut state = wait_for(&self.changed, lock(&self.state), timeout, &has_one);
        self.wake_the_sender(&state);
        state.event.take()
    }

    /// The job listens no more.
    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        state.is_closed = true;
        self.wake_the_sender(&state);
    }

    fn wake_the_sender(&self, state: &State) {
        if state.sender_waits {
            self.changed.notify_all();
        }
    }
}
