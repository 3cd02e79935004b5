//! Limits on how many jobs run.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use stdq::admin::{Action, Admin, Filter, Place};
use stdq::{Handlers, Job, Limit, Request, json};

use crate::support::{PROBE, Probe, Redis, wait_until};

const HOUR: Duration = Duration::from_secs(3600);

fn push(redis: &Redis, count: usize) {
    redis
        .client()
        .push_all((0..count).map(|number| PROBE.with(format!("held {number}"))))
        .unwrap();
}

/// Has one job of each queue wait for `concurrent:ProbeJob`, in this order, as a worker of the
/// first release leaves them.
fn line_up(redis: &Redis, queues: [&str; 2]) {
    for (rank, queue) in ["1", "2"].into_iter().zip(queues) {
        let member = format!(
            "{queue}\n\n{}",
            json!({"class": "ProbeJob", "args": [queue]})
        );
        redis.call(&["ZADD", "stdq:waiting:concurrent:ProbeJob", rank, &member]);
    }
}

#[test]
fn a_fleet_limit_holds_across_workers_and_blocks_no_other_class() {
    const OTHER: Job<String> = Job::new("OtherJob");
    let redis = Redis::start();
    let probe = Probe::holding("held");
    let other = Probe::default();
    let workers = [(); 2].map(|()| {
        let other = other.clone();
        let handlers = probe.handlers(&PROBE.limit(Limit::concurrent(3)));
        redis
            .worker(handlers.on(&OTHER, move |_, cx, name| other.run(cx, name)))
            .0
            .start()
            .unwrap()
    });
    push(&redis, 200);
    redis.client().push(OTHER.with("free".into())).unwrap();
    other.await_started(1);
    redis.await_waiting(197);

    probe.let_go();
    probe.await_started(200);
    wait_until("the limit's keys to go", || {
        redis.keys("stdq:*concurrent*").is_empty() && redis.keys("stdq:limits").is_empty()
    });
    for worker in &workers {
        worker.stop().unwrap();
    }
    assert_eq!((probe.most_running(), probe.started().len()), (3, 200));
    assert_eq!(redis.number(&["GET", "stat:processed"]), 201);
}

#[test]
fn a_process_limit_counts_each_worker_apart() {
    let redis = Redis::start();
    let probes = [Probe::holding(""), Probe::holding("")];
    push(&redis, 30);
    let start = |probe: &Probe| {
        let worker = redis
            .worker(probe.handlers(&PROBE.limit(Limit::per_process(2))))
            .0
            .start()
            .unwrap();
        probe.await_started(2);
        worker
    };
    let workers = probes.each_ref().map(start);
    for probe in &probes {
        probe.let_go();
    }
    wait_until("every job to start", || {
        probes
            .iter()
            .map(|probe| probe.started().len())
            .sum::<usize>()
            == 30
    });
    for worker in &workers {
        worker.stop().unwrap();
    }
    assert_eq!(probes.each_ref().map(Probe::most_running), [2, 2]);
}

#[test]
fn a_limit_can_count_by_an_argument_and_be_shared_by_classes() {
    const LIMIT: Limit = Limit::concurrent(1).name("api").by("0");
    const TWIN: Job<String> = Job::new("TwinJob").limit(LIMIT);
    let redis = Redis::start();
    let probe = Probe::holding("");
    let requests = [
        PROBE.with("a".into()),
        TWIN.with("a".into()),
        TWIN.with("b".into()),
    ];
    redis.client().push_all(requests).unwrap();
    let worker = redis
        .worker(probe.handlers(&PROBE.limit(LIMIT)).on(&TWIN, Probe::run))
        .0
        .start()
        .unwrap();
    redis.await_waiting(1);
    assert!(probe.await_started(2).contains(&"b".to_owned()));
    probe.let_go();
    probe.await_started(3);
    worker.stop().unwrap();
}

#[test]
fn forty_jobs_at_a_rate_spend_no_attempt_and_keep_their_options() {
    const INTERVAL: Duration = Duration::from_millis(200);
    const CALL: Job<u32> = Job::new("CallJob").limit(Limit::rate(5, INTERVAL));
    let redis = Redis::start();
    let (sender, ran) = mpsc::channel();
    redis
        .client()
        .push_all((0..40).map(|number| CALL.with(number).retries(0).field("own", "kept")))
        .unwrap();
    let start = Instant::now();
    redis.drain(Handlers::new(sender).on(&CALL, |ran, cx, _| {
        Ok(ran.send((Instant::now(), cx.attempt(), cx.get("own")))?)
    }));

    let mut runs: Vec<_> = ran.try_iter().collect();
    runs.sort_by_key(|run| run.0);
    assert_eq!(runs.len(), 40);
    for (index, (time, attempt, own)) in runs.into_iter().enumerate() {
        assert!(
            time - start >= INTERVAL * (index as u32 / 5),
            "job {index} ran too early"
        );
        assert_eq!((attempt, own), (1, Some(json!("kept"))));
    }
}

#[test]
fn a_large_rate_lets_all_its_jobs_go_when_its_interval_is_over() {
    let redis = Redis::start();
    let probe = Probe::default();
    let limited = PROBE.limit(Limit::rate(1200, HOUR));
    push(&redis, 2500);
    let worker = redis.worker(probe.handlers(&limited)).0.start().unwrap();
    redis.await_waiting(1300);

    redis.make_due("stdq:slots:rate:ProbeJob");
    redis.await_waiting(100);
    probe.await_started(2400);
    worker.stop().unwrap();
    assert_eq!(probe.started().len(), 2400);
}

#[test]
fn equal_waiting_jobs_stay_apart_and_a_failure_frees_its_slot() {
    let redis = Redis::start();
    let probe = Probe::holding("");
    for _ in 0..5 {
        redis.call(&[
            "LPUSH",
            "queue:default",
            r#"{"class":"ProbeJob","args":["bad!"]}"#,
        ]);
    }
    let worker = redis
        .worker(probe.handlers(&PROBE.limit(Limit::concurrent(1))))
        .0
        .start()
        .unwrap();
    redis.await_waiting(4);
    probe.let_go();
    redis.await_jobs("retry", 5);
    worker.stop().unwrap();
}

#[test]
fn the_slot_of_a_job_that_is_no_longer_held_is_freed() {
    let redis = Redis::start();
    let probe = Probe::default();
    redis.call(&[
        "ZADD",
        "stdq:slots:concurrent:ProbeJob",
        "inf",
        "stdq:held:gone:1:abc\n7:default",
    ]);
    redis
        .client()
        .push(Request::new("ProbeJob", "a".to_owned()))
        .unwrap();
    redis.drain(probe.handlers(&PROBE.limit(Limit::concurrent(1))));
    assert_eq!(probe.started(), ["a"]);
}

#[test]
fn a_waiting_job_that_has_expired_passes_its_turn_on() {
    const EXPIRE_THE_WAITING: &str = "local line = redis.call('KEYS', 'stdq:line:*')[1] \
        for _, job in ipairs(redis.call('ZRANGE', line, 0, -1)) do \
        local rank = redis.call('ZSCORE', line, job) redis.call('ZREM', line, job) \
        redis.call('ZADD', line, rank, (job:gsub('4000000000', '1'))) end";
    for limit in [Limit::concurrent(1), Limit::rate(1, HOUR)] {
        let redis = Redis::start();
        let probe = Probe::holding("held");
        let (worker, _) = redis.worker(probe.handlers(&PROBE.limit(limit)));
        let worker = worker.start().unwrap();
        push(&redis, 1);
        probe.await_started(1);
        let late = PROBE.with("late".into());
        let late = late.field("stdq_expires_at", 4_000_000_000_u64);
        redis.client().push_all(vec![late; 200]).unwrap();
        redis.await_waiting(200);
        redis.client().push(PROBE.with("live".into())).unwrap();
        redis.await_waiting(201);

        redis.call(&["EVAL", EXPIRE_THE_WAITING, "0"]);
        redis.make_due("stdq:slots:rate:ProbeJob");
        probe.let_go();
        assert_eq!(probe.await_started(2)[1], "live");
        worker.stop().unwrap();
        assert_eq!(redis.number(&["GET", "stdq:stat:expired"]), 200);
    }
}

#[test]
fn a_waiting_job_whose_queue_is_no_list_holds_up_no_other() {
    let redis = Redis::start();
    let probe = Probe::default();
    redis.call(&["SET", "queue:broken", "oops"]);
    line_up(&redis, ["broken", "default"]);
    redis.call(&["ZADD", "stdq:limits", "0", "concurrent 1 ProbeJob"]);
    let worker = redis
        .worker(probe.handlers(&PROBE.limit(Limit::concurrent(1))))
        .0
        .start()
        .unwrap();
    assert_eq!(probe.await_started(1), ["default"]);
    worker.stop().unwrap();
    redis.await_waiting(1);
}

#[test]
fn retrying_the_waiting_jobs_has_them_ask_under_the_limit_as_it_is_now() {
    let redis = Redis::start();
    let probe = Probe::default();
    let retry = || {
        Admin::new(redis.client())
            .apply(&Action::Retry, &Place::Waiting, &Filter::new())
            .unwrap()
    };
    push(&redis, 2001);
    let worker = redis
        .worker(probe.handlers(&PROBE.limit(Limit::rate(1, HOUR))))
        .0
        .start()
        .unwrap();
    redis.await_waiting(2000);
    assert_eq!(retry(), 2000);
    redis.await_waiting(2000);
    worker.stop().unwrap();

    assert_eq!(retry(), 2000);
    redis.drain(probe.handlers(&PROBE));
    assert_eq!(probe.started().len(), 2001);
}
