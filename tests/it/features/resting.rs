//! Limits under which nothing can run cost Redis next to nothing, and keep nothing that it may evict.

use std::time::Duration;

use stdq::admin::LimitOverride;
use stdq::{Handlers, Job, Limit, WorkerHandle};

use crate::support::{PROBE, Probe, Redis, wait_until};

const HOUR: Duration = Duration::from_secs(3600);
const HOURLY: Job<String> = PROBE.limit(Limit::rate(1, HOUR).by("0"));

/// The first job of each key pauses its limit, if it is given a span.
fn start(redis: &Redis, probe: &Probe, job: &Job<String>, pause: Option<Duration>) -> WorkerHandle {
    let handlers = Handlers::new(probe.clone()).on(job, move |probe, cx, name| {
        pause.inspect(|span| cx.pause_limit(*span));
        probe.run(cx, name)
    });
    let (worker, _) = redis.worker(handlers);
    worker.log_level(stdq::LogLevel::Warn).start().unwrap()
}

fn push_for_each_key(redis: &Redis, keys: usize) {
    let jobs = (0..keys).map(|key| PROBE.with(key.to_string()));
    redis.client().push_all(jobs).unwrap();
}

/// Has one job of each key run, and another wait.
fn leave_waiting(redis: &Redis, keys: usize) {
    push_for_each_key(redis, keys);
    wait_until("the first jobs", || {
        redis.number(&["GET", "stat:processed"]) == keys as i64
    });
    push_for_each_key(redis, keys);
    let lists = ["ZCARD", "stdq:waitlists:queue:default"];
    wait_until("the second jobs", || redis.number(&lists) == keys as i64);
}

/// What Redis runs in one to two seconds.
fn commands(redis: &Redis) -> u64 {
    let second = || redis.texts(&["TIME"])[0].parse::<u64>().unwrap();
    redis.call(&["CONFIG", "RESETSTAT"]);
    let (start, mut own) = (second(), 0);
    wait_until("time to pass", || {
        own += 1;
        second() > start + 1
    });
    let info = redis.call(&["INFO", "stats"]);
    let mut lines = info.as_str().unwrap().lines();
    let total = lines.find_map(|line| line.strip_prefix("total_commands_processed:"));
    total.unwrap().parse::<u64>().unwrap() - own
}

/// `STDQ_TEST_KEYS` sets another number of keys.
#[test]
fn thousands_of_keys_that_wait_for_an_hour_cause_hardly_a_command() {
    let keys = std::env::var("STDQ_TEST_KEYS").map_or(2000, |text| text.parse().unwrap());
    let paused = PROBE.limit(Limit::concurrent(5).by("0"));
    for (job, pause) in [(paused, Some(HOUR)), (HOURLY, None)] {
        let (redis, probe) = (Redis::start(), Probe::default());
        let worker = start(&redis, &probe, &job, pause);
        leave_waiting(&redis, keys);
        wait_until("Redis to be left in peace", || commands(&redis) < 100);
        println!("{} commands in over a second", commands(&redis));
        worker.stop().unwrap();
        assert_eq!(probe.started().len(), keys);
    }
}

#[test]
fn resting_jobs_are_woken_by_a_deploy_or_an_override_that_raises_their_limit() {
    for is_a_deploy in [true, false] {
        let (redis, probe) = (Redis::start(), Probe::default());
        let old = start(&redis, &probe, &HOURLY, None);
        leave_waiting(&redis, 1500);
        let soon = (redis.texts(&["TIME"])[0].parse::<u64>().unwrap() + 600).to_string();
        let resting = ["ZCOUNT", "stdq:waitlists:queue:default", &soon, "inf"];
        wait_until("all to rest", || redis.number(&resting) == 1500);

        let raised = PROBE.limit(Limit::rate(2, HOUR).by("0"));
        let new = is_a_deploy.then(|| start(&redis, &probe, &raised, None));
        if !is_a_deploy {
            let change = LimitOverride::of("ProbeJob").rate(2);
            redis.admin().set_limit(&change).unwrap();
        }
        probe.await_started(3000);
        for worker in new.into_iter().chain([old]) {
            worker.stop().unwrap();
        }
    }
}

#[test]
fn slots_and_pauses_have_no_ttl_and_go_when_they_have_ended() {
    let (redis, probe) = (Redis::start(), Probe::default());
    // As an earlier release leaves them.
    let kept = ["stdq:slots:rate:ProbeJob:0", "stdq:limits:paused"];
    for key in kept {
        redis.call(&["ZADD", key, "1", "ended"]);
        redis.call(&["EXPIRE", key, "600"]);
    }
    let worker = start(&redis, &probe, &HOURLY, Some(HOUR));
    push_for_each_key(&redis, 3);
    wait_until("the pauses", || {
        redis.number(&["ZCOUNT", kept[1], "2", "inf"]) == 3
    });
    worker.stop().unwrap();
    let keys = [redis.keys("stdq:slots:*"), redis.keys("stdq:limits*")].concat();
    assert!(kept.iter().all(|key| keys.contains(&key.to_string())));
    for key in &keys {
        assert_eq!(redis.number(&["TTL", key]), -1, "{key}");
    }

    let (redis, moment) = (Redis::start(), Duration::from_millis(50));
    let brief = PROBE.limit(Limit::rate(1, moment).by("0"));
    let worker = start(&redis, &probe, &brief, Some(moment));
    push_for_each_key(&redis, 300);
    probe.await_started(303);
    wait_until("their keys to go", || {
        redis.keys("stdq:slots:*").is_empty()
            && redis.keys("stdq:limits*") == ["stdq:limits:declared"]
    });
    worker.stop().unwrap();
}
