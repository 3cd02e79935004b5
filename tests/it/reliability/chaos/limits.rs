//! Limits that are overridden and reset during the faults: a class's, and a queue's.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::{fs, time::Duration};

use stdq::admin::{Admin, LimitOverride};

use super::load::{Kind, Load};
use crate::reliability::journal::Journal;
use crate::support::{Dice, Redis, wait_for};

/// The name of each limit, a kind of job that it holds, and its configured count.
const LIMITS: [(&str, Kind, usize); 2] =
    [("slow", Kind::Slow, 6), ("LimitedJob", Kind::Limited, 2)];
const BETWEEN_CHANGES: Duration = Duration::from_millis(400);

/// A stretch of the journal, in bytes, all through which the limits had these counts.
pub struct Stretch {
    bytes: Range<usize>,
    counts: [usize; 2],
}

pub struct Overrider {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Vec<Stretch>>,
}

impl Overrider {
    pub fn start(redis: &Redis, mut dice: Dice) -> Self {
        let (admin, journal) = (redis.admin(), redis.folder.file("journal"));
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let written = || fs::metadata(&journal).map_or(0, |file| file.len() as usize);
            let mut stretches = Vec::new();
            let mut goes_on = true;
            while goes_on {
                let counts = LIMITS.map(|(.., configured)| dice.pick(&[0, 1, configured]));
                change(&admin, counts);
                let start = written();
                goes_on = stopped.recv_timeout(BETWEEN_CHANGES) == Err(RecvTimeoutError::Timeout);
                let bytes = start..written();
                stretches.push(Stretch { bytes, counts });
            }
            change(&admin, LIMITS.map(|(.., configured)| configured));
            stretches
        });
        Self { stop, thread }
    }

    pub fn finish(self) -> Vec<Stretch> {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}

fn change(admin: &Admin, counts: [usize; 2]) {
    for ((name, _, configured), count) in LIMITS.into_iter().zip(counts) {
        let limit = LimitOverride::of(name);
        wait_for("Redis to take a change of a limit", || {
            match count == configured {
                true => admin.reset_limit(&limit).ok().map(drop),
                false => admin
                    .set_limit(&limit.clone().concurrent(count as u32))
                    .ok()
                    .map(drop),
            }
        });
    }
}

/// No job starts beyond a limit's count, but for those that had their slots before it was lowered.
/// It returns how many jobs started under an override.
pub fn each_count_holds(redis: &Redis, load: &Load, stretches: &[Stretch]) -> usize {
    let (journal, text) = (
        Journal::read(redis),
        fs::read(redis.folder.file("journal")).unwrap(),
    );
    let starts = text.iter().enumerate().filter(|(_, byte)| **byte == b'\n');
    let line_starts = Vec::from_iter(starts.map(|(at, _)| at));
    let dead = redis.jobs("dead").into_iter();
    let dead = HashSet::<u32>::from_iter(dead.map(|job| job["args"][0].to().unwrap()));
    let mut overridden = 0;
    for (index, (name, kind, configured)) in LIMITS.into_iter().enumerate() {
        let entries = journal.entries().filter(|it| {
            load.jobs
                .get(it.id as usize)
                .is_some_and(|job| job.kind == kind)
        });
        let entries = Vec::from_iter(entries.filter(|it| !dead.contains(&it.id)));
        // Only the worker of a job's last run surely kept its lease.
        let mut last_runs = HashMap::new();
        for entry in &entries {
            let last = last_runs.entry(entry.id).or_insert(entry.run);
            *last = entry.run.max(*last);
        }
        let (mut running, mut beyond) = (HashSet::new(), vec![0; stretches.len()]);
        for entry in entries.iter().filter(|it| last_runs[&it.id] == it.run) {
            running.remove(&entry.id);
            if entry.event != "began" {
                continue;
            }
            assert!(
                running.len() < configured,
                "{name}: {entry:?} beside {running:?}"
            );
            let at = line_starts[entry.place - 1];
            if let Some(number) = stretches.iter().position(|it| it.bytes.contains(&at)) {
                let count = stretches[number].counts[index];
                overridden += usize::from(count < configured);
                beyond[number] += usize::from(running.len() >= count);
                assert!(beyond[number] <= configured, "{name} at {count}: {entry:?}");
            }
            running.insert(entry.id);
        }
    }
    overridden
}
