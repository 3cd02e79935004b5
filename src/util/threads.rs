//! Threads and locks, in the few forms that stdq uses.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use crate::error::{Error, Result};

/// Users' code never runs under these locks, so a poisoned one still guards sound data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until `ready` says so or the time is up, whichever is first.
pub(crate) fn wait_for<'a, T>(
    changed: &Condvar,
    guard: MutexGuard<'a, T>,
    timeout: Duration,
    ready: &dyn Fn(&T) -> bool,
) -> MutexGuard<'a, T> {
    let waited = changed.wait_timeout_while(guard, timeout, |state| !ready(state));
    waited.unwrap_or_else(PoisonError::into_inner).0
}

/// The body is boxed so that the binary holds one copy of the spawning code.
pub(crate) fn spawn(name: &str, body: Box<dyn FnOnce() + Send>) -> Result<JoinHandle<()>> {
    let spawned = Builder::new().name(name.to_owned()).spawn(body);
    spawned.map_err(|cause| Error::cannot("start a thread", &cause))
}

/// What a background loop sleeps on: it can be woken for an early turn, or closed for good.
#[derive(Default)]
pub(crate) struct Wakeup {
    state: Mutex<WakeupState>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) enum WakeupState {
    #[default]
    Idle,
    Woken,
    Closed,
}

impl Wakeup {
    pub(crate) fn wake(&self) {
        self.raise(WakeupState::Woken);
    }

    pub(crate) fn close(&self) {
        self.raise(WakeupState::Closed);
    }

    fn raise(&self, next: WakeupState) {
        let mut state = lock(&self.state);
        if *state < next {
            *state = next;
            self.changed.notify_all();
        }
    }

    pub(crate) fn peek(&self) -> WakeupState {
        *lock(&self.state)
    }

    /// Sleeps, and says what ended the sleep. A wake counts once, even if it came earlier.
    pub(crate) fn wait(&self, timeout: Duration) -> WakeupState {
        let is_raised = |state: &WakeupState| *state != WakeupState::Idle;
        let mut state = wait_for(&self.changed, lock(&self.state), timeout, &is_raised);
        let found = *state;
        if found == WakeupState::Woken {
            *state = WakeupState::Idle;
        }
        found
    }
}
