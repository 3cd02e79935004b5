//! Writes the log on a thread of its own, so that a full disk or a stuck pipe holds up no job.

use std::io::{self, Write};
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::error::Result;
use crate::util::threads::{lock, spawn, wait_for};

const CAPACITY: usize = 32 * 1024;
/// How long a reader may stall before lines are dropped instead of waited for.
const PATIENCE: Duration = Duration::from_millis(250);
/// After a write, lines gather for this long, so that a busy worker makes few system calls.
const GATHER: Duration = Duration::from_millis(2);

pub(super) struct Outlet(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    filled: Condvar,
    drained: Condvar,
}

#[derive(Default)]
struct State {
    lines: String,
    dropped: u64,
    asleep: bool,
    closed: bool,
}

impl Outlet {
    pub(super) fn start(sink: Box<dyn Write + Send>) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let outlet = Self(shared.clone());
        spawn("log", Box::new(move || shared.drain_into(sink)))?;
        Ok(outlet)
    }

    /// Adds a line. Returns how many were dropped just before it.
    pub(super) fn append(&self, compose: &dyn Fn(&mut String)) -> u64 {
        let has_room = |state: &State| state.lines.len() < CAPACITY;
        let mut state = lock(&self.0.state);
        if !has_room(&state) && state.dropped == 0 {
            self.0.filled.notify_one();
            state = wait_for(&self.0.drained, state, PATIENCE, &has_room);
        }
        if !has_room(&state) {
            state.dropped += 1;
            return 0;
        }
        compose(&mut state.lines);
        if mem::take(&mut state.asleep) {
            self.0.filled.notify_one();
        }
        mem::take(&mut state.dropped)
    }

    pub(super) fn flush(&self) {
        drop(wait_for(
            &self.0.drained,
            lock(&self.0.state),
            PATIENCE,
            &|state| state.asleep,
        ));
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.flush();
        lock(&self.0.state).closed = true;
        self.0.filled.notify_one();
    }
}

impl Shared {
    fn drain_into(&self, mut sink: Box<dyn Write + Send>) {
        let mut batch = String::new();
        let mut state = lock(&self.state);
        while !(state.closed && state.lines.is_empty()) {
            if state.lines.is_empty() {
                // An idle worker keeps no buffers.
                state.lines = String::new();
                batch = String::new();
                state.asleep = true;
                self.drained.notify_all();
                state = wait_for(&self.filled, state, Duration::MAX, &|s| {
                    !s.asleep || s.closed
                });
                continue;
            }
            mem::swap(&mut batch, &mut state.lines);
            drop(state);
            self.drained.notify_all();
            // There is nowhere to report a log that cannot be written. A user's sink that panics
            // loses these lines, and is given the next.
            let write = || write_whole_lines(&mut *sink, batch.as_bytes());
            let _ = catch_unwind(AssertUnwindSafe(write));
            batch.clear();
            state = wait_for(&self.filled, lock(&self.state), GATHER, &|s| {
                s.lines.len() >= CAPACITY
            });
        }
    }
}

/// A pipe keeps a write in one piece only up to 4 KiB, and a swarm's workers share one pipe.
fn write_whole_lines(sink: &mut dyn Write, mut lines: &[u8]) -> io::Result<()> {
    while !lines.is_empty() {
        let last_end = lines[..lines.len().min(4096)]
            .iter()
            .rposition(|&byte| byte == b'\n');
        let (piece, rest) = lines.split_at(last_end.map_or(lines.len(), |end| end + 1));
        sink.write_all(piece)?;
        lines = rest;
    }
    sink.flush()
}
