//! A worker's main job: fetching, running and settling.

use std::sync::mpsc;

use stdq::{Handlers, Job};

use crate::support::{PATIENCE, Redis};

const NUMBER: Job<u32> = Job::new("NumberJob");

#[test]
fn runs_every_job_once_and_leaves_nothing_behind() {
    let redis = Redis::start();
    redis.client().push_all((0..5000).map(|number| NUMBER.with(number))).unwrap();
    let (sender, ran) = mpsc::channel();
    let (worker, _) = redis.worker(Handlers::new(sender).on(&NUMBER, |ran, _, number| Ok(ran.send(number)?)));
    let worker = worker.start().unwrap();
    let mut numbers: Vec<_> = (0..5000).map(|_| ran.recv_timeout(PATIENCE).unwrap()).collect();
    worker.stop().unwrap();

    numbers.extend(ran.try_iter());
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..5000));
    assert_eq!(redis.keys("stdq:*"), ["stdq:layout"]);
    assert_eq!(redis.number(&["GET", "stat:processed"]), 5000);
}
