//! A key's jobs run in the order in which they entered the queue.

use std::time::Duration;

use stdq::{Context, Handlers, Job, JobResult, Order, Request, json};

use super::{HOUR, OTHER, foreign, lpush, now, probe_job};
use crate::support::{PROBE, Probe, Redis, wait_until};

const EVENT: Job<(u32, u32)> = Job::new("Ledger::EventJob");
const IN_ORDER: Job<String> = PROBE.ordered(Order::all());

/// Notes its start and its end, so that an overlap shows as well as a wrong order.
fn note(probe: &Probe, _: &Context, (key, step): (u32, u32)) -> JobResult {
    probe.stay(&format!("{key} {step} began"));
    probe.stay(&format!("{key} {step} ended"));
    Ok(())
}

fn assert_in_order_on_four_workers(job: Job<(u32, u32)>, more: stdq::json::Value) {
    const KEYS: u32 = 7;
    const STEPS: u32 = 150;
    let (redis, probe) = (Redis::start(), Probe::default());
    let workers = [(); 4].map(|()| {
        let handlers = Handlers::new(probe.clone()).on(&job, note);
        redis.worker(handlers).0.start().unwrap()
    });
    let event = |number: u32| {
        let mut members = more.as_object().unwrap().clone();
        members.insert("args", [number % KEYS, number / KEYS]);
        foreign(job.class(), "", stdq::json::Value::Object(members))
    };
    lpush(&redis, (0..KEYS * STEPS).map(event));
    let notes = probe.await_started(2 * (KEYS * STEPS) as usize);
    for key in 0..KEYS {
        let own = notes.iter().filter(|it| it.starts_with(&format!("{key} ")));
        let expected =
            (0..STEPS).flat_map(|step| ["began", "ended"].map(|it| format!("{key} {step} {it}")));
        assert_eq!(Vec::from_iter(own.cloned()), Vec::from_iter(expected));
    }
    wait_until("the keys to end", || redis.keys("stdq:orders").is_empty());
    for worker in workers {
        worker.stop().unwrap();
    }
}

#[test]
fn by_the_option_of_their_class() {
    assert_in_order_on_four_workers(EVENT.ordered_by("0"), json!({}));
}

#[test]
fn by_their_own_member() {
    assert_in_order_on_four_workers(EVENT, json!({"stdq": {"ordered": {"by": "0"}}}));
}

#[test]
fn whether_or_not_their_client_knows_the_option_and_whether_or_not_a_worker_runs() {
    let redis = Redis::start();
    let client = redis.client();
    for round in 0..2 {
        let (probe, names) = (
            Probe::default(),
            Vec::from_iter((0..12).map(|n| n.to_string())),
        );
        for (number, name) in names.iter().enumerate() {
            match (number + round) % 4 {
                0 => lpush(&redis, [probe_job(name)]),
                1 | 2 => drop(client.push(IN_ORDER.with(name.clone())).unwrap()),
                _ => drop(client.push(Request::new("ProbeJob", name.clone())).unwrap()),
            }
        }
        redis.drain(probe.handlers(&IN_ORDER));
        assert_eq!((probe.started(), probe.most_running()), (names, 1));
    }
}

#[test]
fn a_scheduled_job_takes_its_place_when_it_enters_the_queue() {
    let (redis, probe) = (Redis::start(), Probe::holding("first"));
    lpush(&redis, [probe_job("first")]);
    let worker = redis.worker(probe.handlers(&IN_ORDER)).0.start().unwrap();
    probe.await_started(1);
    redis.call(&[
        "ZADD",
        "schedule",
        &now().to_string(),
        &probe_job("second").to_string(),
    ]);
    wait_until("its turn", || redis.admin().stats().unwrap().ordered == 1);
    assert_eq!(probe.started(), ["first"]);
    probe.let_go();
    assert_eq!(probe.await_started(2), ["first", "second"]);
    worker.stop().unwrap();
}

#[test]
fn an_active_job_goes_by_its_inner_class_and_arguments() {
    let (redis, probe) = (Redis::start(), Probe::holding("a"));
    let wrapped = |name: &str| {
        let inner = json!({"job_class": "ProbeJob", "arguments": [name]});
        foreign("Sidekiq::ActiveJob::Wrapper", "", json!({"args": [inner]}))
    };
    lpush(&redis, ["a", "a", "b"].map(wrapped));
    let worker = redis.worker(probe.handlers(&PROBE.ordered_by("0")));
    let worker = worker.0.start().unwrap();
    probe.await_started(2);
    assert_eq!(redis.number(&["LLEN", "stdq:order:ProbeJob:a"]), 1);
    probe.let_go();
    probe.await_started(3);
    worker.stop().unwrap();
}

#[test]
fn a_later_push_does_not_pass_one_that_waits_behind_another_client_s_jobs() {
    type Change = fn(Request) -> Request;
    let changes: [Change; 3] = [
        |job| job,
        |job| job.queue("urgent"),
        |job| job.delay(Duration::from_millis(1)),
    ];
    for change in changes {
        let (redis, probe) = (Redis::start(), Probe::default());
        let client = redis.client();
        lpush(&redis, [probe_job("0")]);
        client.push(IN_ORDER.with("1".into())).unwrap();
        lpush(&redis, [foreign("OtherJob", "other", json!({}))]);
        client.push(change(IN_ORDER.with("2".into()))).unwrap();
        client.push(IN_ORDER.with("3".into())).unwrap();

        let handlers = probe.handlers(&IN_ORDER).on(&OTHER, |_, _, _| Ok(()));
        let worker = redis.worker(handlers).0.queue("urgent").queue("default");
        let worker = worker.start().unwrap();
        assert_eq!(probe.await_started(4), ["0", "1", "2", "3"]);
        worker.stop().unwrap();
        assert_eq!(redis.keys("stdq:orders:deferred"), [""; 0]);
    }
}

#[test]
fn a_job_that_follows_through_another_queue_keeps_its_own_queue_and_its_delay() {
    let (redis, probe) = (Redis::start(), Probe::default());
    lpush(&redis, [probe_job("0")]);
    let later = IN_ORDER.with("2".into()).queue("unserved").delay(HOUR);
    let jobs = [IN_ORDER.with("1".into()), later];
    redis.client().push_all(jobs).unwrap();
    redis.drain(probe.handlers(&IN_ORDER));

    assert_eq!(probe.started(), ["0", "1"]);
    assert_eq!(redis.jobs("schedule")[0]["queue"], json!("unserved"));
    let scheduled = redis.texts(&["ZRANGE", "schedule", "0", "0", "WITHSCORES"]);
    assert!(scheduled[1].parse::<f64>().unwrap() > now() + 3000.0);
}

#[test]
fn no_job_is_left_for_admission_while_a_worker_runs_that_would_not_admit_it() {
    let redis = Redis::start();
    redis.call(&["ZADD", "stdq:leases", "99999999999", "older"]);
    lpush(&redis, [probe_job("0")]);
    let jobs = ["1", "2"].map(|name| IN_ORDER.with(name.into()));
    redis.client().push_all(jobs).unwrap();
    assert_eq!(redis.number(&["LLEN", "queue:default"]), 2);
    assert_eq!(redis.admin().stats().unwrap().ordered, 1);
}
