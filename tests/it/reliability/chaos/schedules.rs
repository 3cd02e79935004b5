//! Schedules that are added, replaced, paused and removed during the faults. Each has one tick in
//! the run, so its jobs can be counted however late they come.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use stdq::cron::Schedule;
use stdq::{Client, Request};

use crate::support::{Dice, Redis, wait_for, wait_until};

const QUEUE: &str = "changed-ticks";
const BETWEEN_CHANGES: Duration = Duration::from_millis(40);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Kept,
    /// It is given other arguments again and again, until after its tick.
    Rewritten,
    Resumed,
    Paused,
    Removed,
}

#[derive(Debug)]
pub struct Added {
    name: String,
    tick: u64,
    fate: Fate,
    /// Otherwise a fault held up its changes until its tick, which may or may not count.
    was_in_time: bool,
}

pub struct Changer {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Vec<Added>>,
}

impl Changer {
    pub fn start(redis: &Redis, mut dice: Dice) -> Self {
        let (client, (stop, stopped)) = (redis.client(), mpsc::channel());
        let thread = thread::spawn(move || {
            let mut all = Vec::<Added>::new();
            while stopped.recv_timeout(BETWEEN_CHANGES) == Err(RecvTimeoutError::Timeout) {
                all.push(Added::new(&client, all.len(), &mut dice));
                let recent = all.iter().rev().take_while(|it| it.tick >= now());
                for added in recent.filter(|it| it.fate == Fate::Rewritten) {
                    added.set(&client, all.len());
                }
            }
            all
        });
        Self { stop, thread }
    }

    /// Waits until the workers have dealt with every tick.
    pub fn finish(self, redis: &Redis) -> Vec<Added> {
        drop(self.stop);
        let all = self.thread.join().unwrap();
        let last = all.last().unwrap().tick.max(now()).to_string();
        wait_until("the last tick", || {
            redis.number(&["ZCOUNT", "stdq:cron:next", "-inf", &last]) == 0
        });
        all
    }
}

impl Added {
    fn new(client: &Client, number: usize, dice: &mut Dice) -> Self {
        use Fate::*;
        let mut added = Self {
            name: format!("changed:{number}"),
            tick: now() + 2,
            fate: dice.pick(&[Kept, Rewritten, Resumed, Paused, Removed]),
            was_in_time: false,
        };
        let name = &added.name;
        added.set(client, number);
        if matches!(added.fate, Paused | Resumed) {
            wait_for("a pause", || client.pause_schedule(name).ok());
        }
        if added.fate == Resumed {
            wait_for("a resumption", || client.resume_schedule(name).ok());
        }
        if added.fate == Removed {
            wait_for("a removal", || client.remove_schedule(name).ok());
        }
        added.was_in_time = now() < added.tick;
        added
    }

    fn set(&self, client: &Client, argument: usize) {
        let (second, minute, hour) = (self.tick % 60, self.tick / 60 % 60, self.tick / 3600 % 24);
        let request = Request::new("TickJob", argument).queue(QUEUE);
        let expression = format!("{second} {minute} {hour} * * *");
        let schedule = Schedule::new(&self.name, &expression, request).unwrap();
        wait_for("a schedule to be set", || {
            client.set_schedule(schedule.clone()).ok()
        });
    }
}

/// Checks that each tick that counts has one job and no other has any, removes the schedules, and
/// returns the number of jobs.
pub fn each_tick_has_one_job(redis: &Redis, all: &[Added]) -> usize {
    let (client, jobs) = (redis.client(), redis.jobs(&format!("queue:{QUEUE}")));
    let mut counts = vec![0; all.len()];
    for job in &jobs {
        let name = job["stdq_schedule"].as_str().unwrap();
        counts[name["changed:".len()..].parse::<usize>().unwrap()] += 1;
    }
    for (added, count) in all.iter().zip(counts) {
        let expected = match added.fate {
            _ if !added.was_in_time => 0..=1,
            Fate::Paused | Fate::Removed => 0..=0,
            _ => 1..=1,
        };
        assert!(expected.contains(&count), "{count} jobs for {added:?}");
        client.remove_schedule(&added.name).unwrap();
    }
    assert!(!jobs.is_empty());
    redis.call(&["DEL", &format!("queue:{QUEUE}"), "stdq:cron:turn"]);
    jobs.len()
}

/// Redis runs on this machine, so it has this clock.
fn now() -> u64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap().as_secs()
}
