//! Order per key.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use stdq::admin::{Action, Filter, Place};
use stdq::{Failure, Handlers, Job, Order, Unique};

use crate::support::{Redis, wait_until};

const HOUR: Duration = Duration::from_secs(3600);
/// Its arguments are a step and a key.
const EVENT: Job<(String, u32)> = Job::new("EventJob")
    .ordered_by("1")
    .backoff(|_| Duration::from_millis(1));

type Ended = Arc<Mutex<Vec<(String, u32)>>>;

/// A step's name says how its first run goes wrong.
fn handlers(job: &Job<(String, u32)>, ended: &Ended) -> Handlers<Ended> {
    Handlers::new(ended.clone()).on(job, |ended, cx, (step, key)| {
        match (&step[..], cx.attempt() + cx.snoozes()) {
            ("retry", 1) => return Err(Failure::retry("once")),
            ("snooze", 1) => return Err(Failure::snooze(Duration::from_millis(1))),
            ("kill", _) if cx.get("failed_at").is_none() => return Err(Failure::kill("for good")),
            ("discard", _) => return Err(Failure::discard("never")),
            _ => ended.lock().unwrap().push((step, key)),
        }
        Ok(())
    })
}

fn push(redis: &Redis, job: &Job<(String, u32)>, key: u32, steps: &[&str]) {
    let requests = steps.iter().map(|step| job.with((step.to_string(), key)));
    redis.client().push_all(requests).unwrap();
}

fn steps_of(ended: &Ended, key: u32) -> Vec<String> {
    let ended = ended.lock().unwrap();
    ended
        .iter()
        .filter(|(_, other)| *other == key)
        .map(|(step, _)| step.clone())
        .collect()
}

#[test]
fn each_key_keeps_its_order_across_workers_retries_and_snoozes() {
    let redis = Redis::start();
    let ended = Ended::default();
    for key in 0..50 {
        push(
            &redis,
            &EVENT,
            key,
            &["a", "retry", "b", "snooze", "kill", "c", "discard", "d"],
        );
    }
    assert_eq!(redis.number(&["LLEN", "queue:default"]), 50);
    let workers = [(); 2].map(|()| redis.worker(handlers(&EVENT, &ended)).0.start().unwrap());
    wait_until("every job to end", || ended.lock().unwrap().len() == 50 * 6);
    for worker in workers {
        worker.stop().unwrap();
    }
    for key in 0..50 {
        assert_eq!(
            steps_of(&ended, key),
            ["a", "retry", "b", "snooze", "c", "d"]
        );
    }
    assert_eq!(redis.leftovers(), [""; 0]);
}

#[test]
fn a_delayed_job_keeps_its_place_and_holds_up_only_its_key() {
    let redis = Redis::start();
    let ended = Ended::default();
    push(&redis, &EVENT, 1, &["a"]);
    redis
        .client()
        .push(EVENT.with(("late".into(), 1)).delay(HOUR))
        .unwrap();
    push(&redis, &EVENT, 1, &["b"]);
    push(&redis, &EVENT, 2, &["other"]);
    redis.drain(handlers(&EVENT, &ended));
    assert_eq!(ended.lock().unwrap().len(), 2);
    redis.make_due("schedule");
    redis.drain(handlers(&EVENT, &ended));
    assert_eq!(steps_of(&ended, 1), ["a", "late", "b"]);
}

#[test]
fn a_death_can_stop_its_key_until_an_operator_retries_or_deletes_the_job() {
    let job = EVENT.ordered(Order::by("1").stop_on_death());
    for (action, expected) in [
        (Action::Retry, &["kill", "next"][..]),
        (Action::Delete, &["next"]),
    ] {
        let redis = Redis::start();
        let ended = Ended::default();
        push(&redis, &job, 1, &["kill", "next"]);
        redis.drain(handlers(&job, &ended));
        assert_eq!(steps_of(&ended, 1), [""; 0]);
        assert_eq!(
            redis.texts(&["SMEMBERS", "stdq:orders:stopped"]),
            ["EventJob:1"]
        );
        redis
            .admin()
            .apply(&action, &Place::Dead, &Filter::new())
            .unwrap();
        redis.drain(handlers(&job, &ended));
        assert_eq!(steps_of(&ended, 1), expected);
        assert_eq!(redis.leftovers(), [""; 0]);
    }
}

#[test]
fn classes_can_share_an_order_and_a_duplicate_takes_no_place_in_it() {
    let order = Order::by("1").name("events");
    let first = EVENT.ordered(order).unique(Unique::until_done(HOUR));
    let second = Job::new("OtherJob").queue("other").ordered(order);
    let redis = Redis::start();
    push(&redis, &first, 1, &["a", "a"]);
    push(&redis, &second, 1, &["b"]);
    assert_eq!(redis.number(&["LLEN", "queue:other"]), 0);
    redis.drain(handlers(&first, &Ended::default()));
    let released = redis.jobs("queue:other");
    assert_eq!(released.len(), 1);
    assert!(!released[0]["enqueued_at"].is_null());
}

#[test]
fn a_wrong_path_is_warned_of_once() {
    let job = EVENT.ordered_by("tenant");
    let redis = Redis::start();
    push(&redis, &job, 1, &["a", "b"]);
    for _ in 0..2 {
        redis.call(&[
            "LPUSH",
            "queue:default",
            r#"{"class":"EventJob","args":["ruby",1]}"#,
        ]);
    }
    let log = redis.drain(handlers(&job, &Ended::default()));
    assert_eq!(
        log.matches(r#"EventJob: its arguments have nothing at the path "tenant""#)
            .count(),
        1,
        "{log}"
    );
}
