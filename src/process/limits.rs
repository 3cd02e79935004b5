//! When a job's process must be killed.

use std::time::{Duration, Instant};

use crate::handler::Context;
use crate::job::Failure;
use crate::sys::family::family_bytes;

/// How often a job's process is checked, and how often if it has a memory limit.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const MEMORY_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Limits<'a> {
    cx: &'a Context<'a>,
    memory_checked: Instant,
}

impl<'a> Limits<'a> {
    pub(super) fn new(cx: &'a Context<'a>) -> Self {
        Self {
            cx,
            memory_checked: Instant::now(),
        }
    }

    /// How long the process may be left alone.
    pub(super) fn pause(&self) -> Duration {
        let options = self.cx.options;
        let interval = match options.memory_limit {
            Some(_) => MEMORY_INTERVAL,
            None => CHECK_INTERVAL,
        };
        let elapsed = self.cx.started.elapsed();
        match options.timeout {
            Some(limit) if limit > elapsed => interval.min(limit - elapsed),
            _ => interval,
        }
    }

    /// The failure for which the process must be killed now.
    pub(super) fn breach(&mut self, pid: Option<u32>) -> Option<Failure> {
        match self.cx.reason_to_kill() {
            Some(reason) => Some(self.cx.interrupt(reason).into()),
            None => self.memory_breach(pid?),
        }
    }

    pub(super) fn memory_breach(&mut self, pid: u32) -> Option<Failure> {
        let limit = self.cx.options.memory_limit? / 1024;
        if self.memory_checked.elapsed() < MEMORY_INTERVAL {
            return None;
        }
        self.memory_checked = Instant::now();
        let used = family_bytes(pid) / 1024;
        let message = || format!("the job used {used} KiB, over its memory limit of {limit} KiB");
        (used > limit).then(|| Failure::of_class("MemoryLimit", message()))
    }
}
