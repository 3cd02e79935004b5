//! No job is lost: not to a crash, a cut connection, an outage or a failover.

mod access;
mod chaos;
mod clocks;
mod costs;
mod crashes;
mod cuts;
mod full;
mod incidental;
mod large;
mod model;
mod outages;
mod panics;
mod released;
mod replication;
mod servers;
mod sizes;
mod small_vm;
mod unrun;
mod wrong_types;

#[path = "../../apps/chaos.rs"]
#[allow(dead_code)]
mod app;
mod journal;
mod life;
pub mod proxy;
mod sentinels;

use std::io::{Read, Write};
use std::ops::Range;
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use stdq::{Client, Handlers, Job, Worker};

use crate::support::{Folder, Redis, Transcript, wait_until};

const NUMBER: Job<u32> = Job::new("NumberJob");
const SECOND: Duration = Duration::from_secs(1);

/// The numbers of the jobs that have started, in any worker of this process.
#[derive(Clone, Default)]
struct Runs {
    started: Arc<Mutex<Vec<u32>>>,
    blocked: Arc<AtomicBool>,
}

impl Runs {
    /// Its jobs go on running until `release`.
    fn blocked() -> Self {
        Self {
            blocked: Arc::new(true.into()),
            ..Self::default()
        }
    }

    fn release(&self) {
        self.blocked.store(false, SeqCst);
    }

    fn handlers(&self) -> Handlers<Self> {
        self.handlers_of(&NUMBER)
    }

    fn handlers_of(&self, job: &Job<u32>) -> Handlers<Self> {
        Handlers::new(self.clone()).on(job, |runs, _, number| {
            runs.started.lock().unwrap().push(number);
            wait_until("the job's release", || !runs.blocked.load(SeqCst));
            Ok(())
        })
    }

    fn worker(&self, client: Client) -> (Worker, Transcript) {
        let log = Transcript::default();
        (
            Worker::new(client, self.handlers()).log_to(log.clone()),
            log,
        )
    }

    fn sorted(&self) -> Vec<u32> {
        let mut numbers = self.started.lock().unwrap().clone();
        numbers.sort();
        numbers
    }

    #[track_caller]
    fn await_count(&self, count: usize) {
        wait_until(&format!("{count} runs"), || {
            self.started.lock().unwrap().len() >= count
        });
    }

    /// Waits until Redis has recorded the end of these jobs, each of which must have run once.
    #[track_caller]
    fn await_each_once(&self, redis: &Redis, numbers: Range<u32>) {
        self.await_count(numbers.len());
        await_drained(redis);
        assert_eq!(self.sorted(), Vec::from_iter(numbers));
    }
}

fn push_numbers(client: &Client, numbers: Range<u32>) {
    client
        .push_all(numbers.map(|number| NUMBER.with(number)))
        .unwrap();
}

/// Waits until no job is in the default queue or held, as one command sees it.
#[track_caller]
fn await_drained(redis: &Redis) {
    let script =
        "return redis.call('EXISTS', 'queue:default', unpack(redis.call('KEYS', 'stdq:held:*')))";
    wait_until("every job to be settled", || {
        redis.number(&["EVAL", script, "0"]) == 0
    });
}

/// Leaves what a dead worker would: one held job of the queue `orphans`, and a lease that ended
/// at this second of 1970.
fn plant_orphan(redis: &Redis, lease_end: &str) {
    redis.call(&[
        "HSET",
        "stdq:held:gone",
        "1:orphans",
        r#"{"class":"LifeJob","args":["orphan"],"jid":"o"}"#,
    ]);
    redis.call(&["ZADD", "stdq:leases", lease_end, "gone"]);
}

/// Waits until some worker has swept for dead workers.
#[track_caller]
fn await_sweep(redis: &Redis) {
    plant_orphan(redis, "1");
    wait_until("a sweep", || redis.number(&["DEL", "queue:orphans"]) == 1);
}

/// One number from a line of `INFO`, such as `calls` in `cmdstat_get`, or 0 if there is none.
fn statistic(redis: &Redis, line: &str, name: &str) -> u64 {
    let info = redis.call(&["INFO", "everything"]);
    let fields = info
        .as_str()
        .unwrap()
        .lines()
        .find_map(|each| each.strip_prefix(line)?.strip_prefix(':'));
    let value = fields.and_then(|all| {
        all.split(',')
            .find_map(|each| each.strip_prefix(name)?.strip_prefix('='))
    });
    value.map_or(0, |number| number.parse().unwrap())
}

/// The URL of a server that answers whatever it is first asked with these bytes.
fn mock(folder: &Folder, answer: impl Into<Vec<u8>>) -> String {
    let path = folder.file("mock.sock");
    let answer = answer.into();
    let listener = UnixListener::bind(&path).unwrap();
    thread::spawn(move || -> io::Result<()> {
        let (mut client, _) = listener.accept()?;
        client
            .read(&mut [0; 1024])
            .and_then(|_| client.write_all(&answer))
    });
    format!("unix://{path}")
}

/// The text of the manual's code block that contains `mark`.
fn from_the_manual(mark: &str) -> &'static str {
    let mut blocks = concat!(
        include_str!("../../../docs/security.md"),
        include_str!("../../../docs/redis.md")
    )
    .split("```")
    .skip(1)
    .step_by(2);
    blocks
        .find(|block| block.contains(mark))
        .unwrap()
        .split_once('\n')
        .unwrap()
        .1
}
