//! Running a job less often: once in a span, debounced, under a paused limit, and with few snoozes.

use std::time::Duration;

use stdq::{Batch, Failure, Handlers, Job, Limit, Unique, json};

use crate::support::{PROBE, Probe, Redis, wait_until};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_lock_until_its_ttl_outlasts_the_job_and_holds_up_no_later_batch() {
    let job = PROBE.unique(Unique::until_ttl(HOUR));
    let redis = Redis::start();
    let client = redis.client();
    let first = client.push(job.with("a".into())).unwrap();
    redis.drain(Probe::default().handlers(&job));
    let batch = Batch::new("late").on_success(PROBE.with("done".into()).queue("done"));
    let second = client.push_batch(batch, [job.with("a".into())]).unwrap();
    assert!(second[0].is_duplicate());
    assert_eq!(second[0].jid(), first.jid());
    assert_eq!(redis.number(&["LLEN", "queue:done"]), 1);
    assert!(redis.seconds_left("stdq:unique:ProbeJob:[\"a\"]") > 0);
}

#[test]
fn a_debounced_push_replaces_the_pending_job_and_moves_its_time() {
    const SAVE: Job<(u32, String)> = Job::new("SaveJob").unique(Unique::debounce(HOUR).by("0"));
    let redis = Redis::start();
    let client = redis.client();
    let batch = Batch::new("first").on_success(PROBE.with("done".into()).queue("done"));
    let first = client
        .push_batch(batch, [SAVE.with((1, "old".into()))])
        .unwrap();
    let second = client
        .push(SAVE.with((1, "new".into())).delay(HOUR * 2))
        .unwrap();
    assert!(second.is_duplicate());
    let pending = redis.jobs("schedule");
    assert_eq!(
        (pending.len(), &pending[0]["args"]),
        (1, &json!([1, "new"]))
    );
    assert_eq!(pending[0]["jid"].as_str(), first[0].jid());
    let in_90_minutes = redis.texts(&["TIME"])[0].parse::<u64>().unwrap() + 5400;
    assert_eq!(
        redis.number(&["ZCOUNT", "schedule", &in_90_minutes.to_string(), "inf"]),
        1
    );

    redis.make_due("schedule");
    redis.drain(Handlers::new(()).on(&SAVE, |_, _, _| Ok(())));
    assert_eq!(redis.number(&["LLEN", "queue:done"]), 1);
    assert_eq!(redis.keys("stdq:unique:*"), [""; 0]);
    assert!(
        !client
            .push(SAVE.with((1, "again".into())))
            .unwrap()
            .is_duplicate()
    );
}

#[test]
fn a_job_pauses_its_own_key_of_a_limit_and_the_pause_ends_by_itself() {
    for limit in [
        Limit::concurrent(5),
        Limit::per_process(5),
        Limit::rate(100, HOUR),
    ] {
        let job = PROBE.limit(limit.by("0"));
        let redis = Redis::start();
        let probe = Probe::default();
        let handlers = Handlers::new(probe.clone()).on(&job, |probe, cx, name| {
            if cx.get("busy").is_some() {
                cx.pause_limit(HOUR);
            }
            probe.run(cx, name)
        });
        let worker = redis.worker(handlers).0.start().unwrap();
        redis
            .client()
            .push(job.with("a".into()).field("busy", true))
            .unwrap();
        wait_until("the pause", || {
            redis.number(&["ZCARD", "stdq:limits:paused"]) == 1
        });
        redis
            .client()
            .push_all(["a", "b"].map(|name| job.with(name.into())))
            .unwrap();
        redis.await_waiting(1);
        assert_eq!(probe.await_started(2), ["a", "b"]);
        let paused = redis.texts(&["ZRANGE", "stdq:limits:paused", "0", "-1"]);
        redis.call(&["ZADD", "stdq:limits:paused", "1", &paused[0]]);
        assert_eq!(probe.await_started(3), ["a", "b", "a"]);
        worker.stop().unwrap();
    }
}

#[test]
fn snoozes_are_counted_and_one_too_many_is_a_failure() {
    let job = PROBE.max_snoozes(2).retries(0);
    let redis = Redis::start();
    let probe = Probe::default();
    redis.client().push(job.with("".into())).unwrap();
    redis.drain(Handlers::new(probe.clone()).on(&job, |probe, cx, _| {
        probe.stay(&cx.snoozes().to_string());
        Err(Failure::snooze(Duration::ZERO))
    }));
    assert_eq!(probe.started(), ["0", "1", "2"]);
    assert_eq!(
        redis.jobs("dead")[0]["error_class"],
        json!("TooManySnoozes")
    );
}
