//! Redis's clock is stepped, as by NTP or after a failover.

use std::time::Duration;

use stdq::Job;

use super::{NUMBER, Runs, push_numbers};
use crate::support::{Folder, Redis, wait_until};

const BRIEF: Job<u32> = NUMBER.expires_in(Duration::from_secs(30));

#[test]
fn a_fresh_job_is_not_discarded_after_the_clock_steps_back() {
    let (folder, runs) = (Folder::new(), Runs::default());
    let redis = Redis::start_with_clock(&folder.write("offset", "+0"));
    let now = || redis.texts(&["TIME"])[0].parse::<i64>().unwrap();
    let worker = runs.worker(redis.client()).0.start().unwrap();
    push_numbers(&redis.client(), 0..1);
    runs.await_each_once(&redis, 0..1);

    for step in 1..=3 {
        let before = now();
        folder.write("offset", format!("-{}", 600 * step));
        wait_until("the clock to step", || now() < before - 300);
        redis.client().push(BRIEF.with(step)).unwrap();
        super::await_drained(&redis);
        assert_eq!(runs.sorted(), Vec::from_iter(0..=step));
    }
    worker.stop().unwrap();
}
