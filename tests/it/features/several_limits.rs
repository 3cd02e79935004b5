//! Every limit that a class lists applies, even beside another of its kind.

use std::time::Duration;

use stdq::{Handlers, Job, Limit};

use crate::support::{Finished, PROBE, Probe, Redis, stdq};

const HOUR: Duration = Duration::from_secs(3600);

fn push(redis: &Redis, names: &[&str]) {
    let jobs = names.iter().map(|name| PROBE.with(name.to_string()));
    redis.client().push_all(jobs).unwrap();
}

#[test]
fn both_rates_apply_in_either_order() {
    let (short, long) = (Limit::rate(2, HOUR), Limit::rate(5, 24 * HOUR));
    for job in [
        PROBE.limit(short).limit(long),
        PROBE.limit(long).limit(short),
    ] {
        let (redis, probe) = (Redis::start(), Probe::default());
        push(&redis, &[""; 10]);
        let worker = redis.worker(probe.handlers(&job)).0.start().unwrap();
        for waiting in [8, 6, 5] {
            redis.await_waiting(waiting);
            redis.make_due("stdq:slots:rate:ProbeJob/3600s");
        }
        probe.await_started(5);
        worker.stop().unwrap();
        assert_eq!((probe.started().len(), redis.waiting()), (5, 5));
        // The longer has the key that it would have alone, which earlier releases also count in.
        assert_eq!(redis.number(&["ZCARD", "stdq:slots:rate:ProbeJob"]), 5);
    }
}

#[test]
fn a_limit_for_each_key_holds_beside_one_for_all() {
    let job = PROBE
        .limit(Limit::concurrent(1).by("0"))
        .limit(Limit::concurrent(2));
    let (redis, probe) = (Redis::start(), Probe::holding(""));
    push(&redis, &["a", "a", "a"]);
    let worker = redis.worker(probe.handlers(&job)).0.start().unwrap();
    redis.await_waiting(2);
    push(&redis, &["b", "c", "d"]);
    redis.await_waiting(4);
    probe.await_started(2);
    probe.let_go();
    probe.await_started(6);
    worker.stop().unwrap();
    assert_eq!(probe.most_running(), 2);
}

#[test]
fn limits_by_different_arguments_count_apart_though_their_keys_are_equal() {
    const PAY: Job<(u32, u32)> = Job::new("PayJob")
        .limit(Limit::rate(1, HOUR).by("0"))
        .limit(Limit::rate(1, HOUR).by("1"))
        .limit(Limit::rate(9, HOUR).by("1"));
    let (redis, probe) = (Redis::start(), Probe::default());
    let handlers = Handlers::new(probe.clone());
    let handlers = handlers.on(&PAY, |probe, cx, (from, to)| {
        probe.run(cx, format!("{from}{to}"))
    });
    let jobs = [(1, 2), (2, 1), (1, 3), (3, 2)].map(|pair| PAY.with(pair));
    redis.client().push_all(jobs).unwrap();
    let worker = redis.worker(handlers).0.concurrency(1).start().unwrap();
    redis.await_waiting(2);
    assert_eq!(probe.await_started(2), ["12", "21"]);
    worker.stop().unwrap();
}

#[test]
fn the_config_file_lists_several_rates_and_too_many_limits_are_refused() {
    let redis = Redis::start();
    let configure = |limits: &str| {
        let job = format!(r#"{{"command": ["true"], "limit": [{limits}]}}"#);
        let config = format!(r#"{{"jobs": {{"ProbeJob": {job}}}}}"#);
        redis.folder.write("stdq.json", config);
    };
    configure(r#"{"rate": 2, "per": "1h"}, {"rate": 5, "per": "1d"}"#);
    push(&redis, &[""; 10]);
    let _worker = crate::support::Program::start(&mut stdq(&redis, &["work"]));
    redis.await_waiting(8);

    configure(&[r#"{"rate": 2}"#; 9].join(","));
    let complaint = Finished::run(&mut stdq(&redis, &["work"])).complaint(2);
    assert!(complaint.contains("stdq.json:1: limit: it can have at most 8"));
    let job = (0..9).fold(PROBE, |job, _| job.limit(Limit::concurrent(1)));
    let refusal = redis.worker(Probe::default().handlers(&job)).0.start();
    assert!(refusal.unwrap_err().to_string().contains("at most 8"));
}
