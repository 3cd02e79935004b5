//! A worker's process and all its descendants, as `/proc` shows them.

use std::fs::{self, File};
use std::time::Duration;

use super::figures::Memory;
use crate::error::{Error, Result};
use crate::sys::family::family;
use crate::sys::launch::{Child, Descriptors, Launch};
use crate::sys::process::signal;
use crate::sys::signal::Signal;

/// The unit of times in `/proc`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// It is killed when it is dropped.
pub(super) struct Tree(Child);

impl Tree {
    /// In a group of its own, so that a Ctrl-C reaches only the benchmark, which then cleans up.
    pub(super) fn start(
        line: &[String],
        variables: &[(&'static str, &'static str)],
    ) -> Result<Self> {
        let launch = Launch {
            words: line.to_vec(),
            variables: variables.to_vec(),
        };
        let start = || {
            let descriptors = Descriptors {
                input: Some(File::open("/dev/null")?.into()),
                output: Some(File::options().write(true).open("/dev/null")?.into()),
                ..Descriptors::default()
            };
            launch.spawn(&[], descriptors, Signal::KILL)
        };
        start()
            .map(Self)
            .map_err(|cause| Error::cannot(&["start ", &line[0]].concat(), &cause))
    }

    pub(super) fn has_ended(&mut self) -> bool {
        self.0.end().is_some()
    }

    pub(super) fn memory(&self) -> Memory {
        let mut memory = Memory::default();
        for pid in family(self.0.pid) {
            let text = read(pid, "smaps_rollup");
            let kib = |label| numbers(text.split_once(label)?.1).next();
            memory.rss_kib += kib("\nRss:").unwrap_or(0);
            memory.pss_kib += kib("\nPss:").unwrap_or(0);
        }
        memory
    }

    pub(super) fn threads(&self) -> u64 {
        let threads = |pid| numbers(read(pid, "status").split_once("\nThreads:")?.1).next();
        family(self.0.pid).into_iter().filter_map(threads).sum()
    }

    /// User and system time so far, with that of the children that have been waited for.
    pub(super) fn cpu(&self) -> Duration {
        let ticks = |pid| {
            let stat = read(pid, "stat");
            numbers(stat.rsplit(')').next().unwrap_or_default())
                .skip(11)
                .take(4)
                .sum::<u64>()
        };
        CLOCK_TICK * family(self.0.pid).into_iter().map(ticks).sum::<u64>() as u32
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if !self.has_ended() {
            for pid in family(self.0.pid) {
                signal(pid, Signal::KILL);
            }
        }
        // A program that went into the background has left the family, but may be in the group.
        self.0.kill();
    }
}

/// A process that has ended reads as empty.
fn read(pid: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split_ascii_whitespace()
        .map(|word| word.parse().unwrap_or(0))
}
