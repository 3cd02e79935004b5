//! Of equal jobs that wait together, or arrive while one is under way, one runs.

use std::time::Duration;

use stdq::{Batch, Handlers, Job, Request, State, Unique, json};

use super::{HOUR, OTHER, foreign, lpush, now, probe_job};
use crate::support::{PATIENCE, PROBE, Probe, Redis, wait_until};

const UNIQUE: Job<String> = PROBE.unique(Unique::until_done(HOUR));

fn runs_of(probe: &Probe, name: &str) -> usize {
    probe.started().iter().filter(|it| *it == name).count()
}

#[test]
fn duplicates_are_dropped_logged_and_counted() {
    let (redis, probe) = (Redis::start(), Probe::default());
    lpush(&redis, ["a", "b", "a", "a", "b"].map(probe_job));
    redis.call(&[
        "LPUSH",
        "queue:default",
        r#"{"class":"ProbeJob","args":["a"]}"#,
    ]);
    let log = redis.drain(probe.handlers(&UNIQUE));
    assert_eq!((runs_of(&probe, "a"), runs_of(&probe, "b")), (1, 1));
    assert_eq!(log.matches("dropped as a duplicate of").count(), 4);
    assert_eq!(redis.number(&["GET", "stdq:stat:duplicates"]), 4);
    assert_eq!(redis.keys("stdq:unique:*"), [""; 0]);
}

#[test]
fn however_far_apart_they_wait() {
    for job in [UNIQUE, PROBE.unique(Unique::until_started(HOUR))] {
        let (redis, probe) = (Redis::start(), Probe::default());
        lpush(&redis, [probe_job("a")]);
        lpush(
            &redis,
            (0..8000).map(|_| foreign("OtherJob", "other", json!({}))),
        );
        lpush(&redis, [probe_job("a")]);
        redis.drain(probe.handlers(&job).on(&OTHER, Probe::run));
        assert_eq!((runs_of(&probe, "a"), runs_of(&probe, "other")), (1, 8000));
    }
}

#[test]
fn one_that_arrives_while_the_only_thread_runs_its_equal_is_dropped_and_a_later_one_runs() {
    let (redis, probe) = (Redis::start(), Probe::holding(""));
    lpush(&redis, [probe_job("a")]);
    let worker = redis.worker(probe.handlers(&UNIQUE).on(&OTHER, Probe::run));
    let worker = worker.0.concurrency(1).prefetch(0).start().unwrap();
    probe.await_started(1);
    lpush(
        &redis,
        [foreign("OtherJob", "held", json!({})), probe_job("a")],
    );
    probe.hold_only(&["held"]);
    probe.await_started(2);
    wait_until("the ack", || redis.keys("stdq:unique:*").is_empty());

    // By its own clock this one was there long before.
    let late = json!({"enqueued_at": 1, "created_at": 1, "jid": "late"});
    lpush(&redis, [foreign("ProbeJob", "a", late), probe_job("end")]);
    probe.let_go();
    assert_eq!(probe.await_started(4), ["a", "held", "a", "end"]);
    assert_eq!(redis.number(&["GET", "stdq:stat:duplicates"]), 1);
    worker.stop().unwrap();
}

#[test]
fn one_that_arrives_after_its_equal_runs_whatever_was_done_to_the_queue_meanwhile() {
    let meddlings: [&[&[&str]]; 3] = [
        &[&["DEL", "queue:default"]],
        &[&["RPOP", "queue:default", "2"]],
        &[],
    ];
    for (meddling, push) in meddlings.into_iter().zip(["LPUSH", "LPUSH", "RPUSH"]) {
        let (redis, probe) = (Redis::start(), Probe::holding(""));
        let other = |name| foreign("OtherJob", name, json!({}));
        lpush(
            &redis,
            [probe_job("a"), other("held"), other("x"), other("y")],
        );
        let worker = redis.worker(probe.handlers(&UNIQUE).on(&OTHER, Probe::run));
        let worker = worker.0.concurrency(1).prefetch(0).start().unwrap();
        probe.hold_only(&["held"]);
        probe.await_started(2);
        wait_until("the trace", || redis.keys("stdq:traces:*").len() == 1);

        for command in meddling {
            redis.call(command);
        }
        redis.call(&[push, "queue:default", &probe_job("a").to_string()]);
        lpush(&redis, [other("z"), other("end")]);
        probe.let_go();
        wait_until("the end", || runs_of(&probe, "end") == 1);
        assert_eq!(runs_of(&probe, "a"), 2, "{meddling:?}");
        worker.stop().unwrap();
    }
}

#[test]
fn a_job_that_stdq_pushed_and_one_that_it_did_not_are_equal() {
    let (redis, probe) = (Redis::start(), Probe::holding("a"));
    let worker = redis.worker(probe.handlers(&UNIQUE)).0.start().unwrap();
    lpush(&redis, [probe_job("a")]);
    probe.await_started(1);
    assert!(
        redis
            .client()
            .push(UNIQUE.with("a".into()))
            .unwrap()
            .is_duplicate()
    );
    probe.let_go();
    worker.stop().unwrap();
}

#[test]
fn the_status_and_the_batch_of_a_duplicate_follow_the_job_that_runs() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let client = redis.client();
    let unaware = || Request::new("ProbeJob", "a".to_owned());
    let batch = Batch::new("twins").on_success(OTHER.with("success".into()));
    let id = batch.id().to_owned();
    let pushed = client.push_batch(batch, [unaware(), unaware()]).unwrap();
    redis.drain(probe.handlers(&UNIQUE.keep(HOUR)).on(&OTHER, Probe::run));

    assert_eq!(probe.started(), ["a", "success"]);
    let batch = client.batch(&id).unwrap().unwrap();
    assert_eq!([batch.total, batch.pending, batch.failed], [1, 0, 0]);
    let status = client.wait(pushed[1].jid().unwrap(), PATIENCE).unwrap();
    assert_eq!(status.state, State::Succeeded);
}

#[test]
fn a_burst_of_debounced_jobs_runs_once_with_the_last_arguments() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let job = PROBE.unique(Unique::debounce(Duration::from_secs(3600)).by("1"));
    let equal = |name| foreign("ProbeJob", "", json!({"args": [name, 7]}));
    lpush(&redis, ["first", "second", "last"].map(equal));
    redis.drain(probe.handlers(&job));
    let scheduled = redis.jobs("schedule");
    assert_eq!(
        (scheduled.len(), &scheduled[0]["args"]),
        (1, &json!(["last", 7]))
    );
    assert_eq!(probe.started(), [""; 0]);
}

#[test]
fn a_debounced_job_that_waited_in_its_queue_does_not_replace_a_later_one() {
    const SAVE: Job<(String, u32)> = Job::new("SaveJob").unique(Unique::debounce(HOUR).by("1"));
    let redis = Redis::start();
    let old = json!({"args": ["old", 7], "enqueued_at": now() - 60.0});
    lpush(&redis, [foreign("SaveJob", "", old)]);
    redis.client().push(SAVE.with(("new".into(), 7))).unwrap();
    redis.drain(Handlers::new(()).on(&SAVE, |_, _, _| Ok(())));
    let scheduled = redis.jobs("schedule");
    assert_eq!(scheduled.last().unwrap()["args"], json!(["new", 7]));
}

#[test]
fn the_name_of_a_mark_among_the_arguments_is_no_mark() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let job = || foreign("ProbeJob", "a", json!({"extra": {"stdq_unique": 1}}));
    lpush(&redis, [job(), job()]);
    redis.drain(probe.handlers(&UNIQUE));
    assert_eq!(probe.started(), ["a"]);
}

#[test]
fn a_lock_of_the_wrong_type_kills_its_own_job_and_holds_up_no_other() {
    let (redis, probe) = (Redis::start(), Probe::default());
    redis.client().push(UNIQUE.with("b".into())).unwrap();
    let lock = redis.keys("stdq:unique:*").remove(0);
    redis.call(&["DEL", "queue:default", &lock]);
    redis.call(&["LPUSH", &lock, "x"]);
    lpush(&redis, ["a", "b", "c"].map(probe_job));
    redis.drain_with(probe.handlers(&UNIQUE), |worker| worker.concurrency(1));
    assert_eq!(probe.started(), ["a", "c"]);
    let cause = redis.jobs("dead")[0]["error_message"].to_string();
    assert!(cause.contains("wrong kind of value"), "{cause}");
}

#[test]
fn traces_go_once_their_queue_has_passed_them() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let worker = redis.worker(probe.handlers(&UNIQUE)).0.start().unwrap();
    for round in 1..=5 {
        let job = |number| probe_job(&format!("{round} {number}"));
        lpush(&redis, (0..1000).map(job));
        probe.await_started(round * 1000);
    }
    worker.stop().unwrap();
    let hashes = redis.keys("stdq:traces:*");
    let traces: i64 = hashes.iter().map(|it| redis.number(&["HLEN", it])).sum();
    assert!(traces <= 2000, "{traces}");
}
