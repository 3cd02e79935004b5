//! Schedules: their times, and how workers fire them.

mod added;
mod changes;
mod command;
mod peers;
mod ticks;
mod times;

use std::time::{Duration, UNIX_EPOCH};

use stdq::Request;
use stdq::cron::Schedule;

use crate::support::{Finished, Redis, stdq};

fn now(redis: &Redis) -> i64 {
    redis.texts(&["TIME"])[0].parse().unwrap()
}

fn cron(redis: &Redis, words: &[&str]) -> Finished {
    Finished::run(stdq(redis, &["cron"]).args(words))
}

fn schedule(expression: &str, zone: &str) -> stdq::Result<Schedule> {
    Schedule::new(
        "tick",
        expression,
        Request::new("TickJob", ()).queue("ticks"),
    )?
    .zone(zone)
}

/// In seconds since 1970.
fn ticks_after(schedule: &Schedule, after: u64) -> impl Iterator<Item = u64> {
    let times = std::iter::successors(Some(UNIX_EPOCH + Duration::from_secs(after)), |time| {
        schedule.next_after(*time)
    });
    times
        .skip(1)
        .map(|time| time.duration_since(UNIX_EPOCH).unwrap().as_secs())
}

/// A zone's file that lists no change, and so has only its rule.
fn zone_file(rule: &str) -> Vec<u8> {
    let counts = [0u32, 0, 0, 0, 1, 1].map(u32::to_be_bytes).concat();
    let block = [&b"TZif2"[..], &[0; 15], &counts, &[0; 7]].concat();
    [&block[..], &block, b"\n", rule.as_bytes(), b"\n"].concat()
}
