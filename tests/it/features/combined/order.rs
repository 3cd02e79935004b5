//! However a key's first job ends, the next one follows, and none overtakes it meanwhile.

use std::time::Duration;

use stdq::admin::{Action, Place};
use stdq::{Batch, Handlers, Job, Limit, Order, Request, Unique};

use super::{HOUR, LAST_STRIKE, act_on_all, crash_under_next_job, names_in, push};
use crate::support::{PROBE, Probe, Redis};

const STEP: Job<String> = PROBE.ordered(Order::all().name("steps"));

fn push_steps(redis: &Redis, names: &[&str]) {
    let steps = names.iter().map(|name| STEP.with(name.to_string()));
    redis.client().push_all(steps).unwrap();
}

fn drain(redis: &Redis) -> Vec<String> {
    let probe = Probe::default();
    redis.drain(probe.handlers(&STEP));
    probe.started()
}

#[test]
fn a_first_job_that_ends_unrun_lets_its_key_go_on() {
    let other = |class| Request::new(class, 1).ordered(Order::all().name("steps"));
    let first = || STEP.with("first".into());
    let leave: fn(&Redis) = |_| {};
    let cases = [
        ("expired", first().expires_in(Duration::ZERO), leave),
        ("unknown", other("UnknownJob").no_retry(), leave),
        ("unfit", other("ProbeJob").no_retry(), leave),
        ("blamed", first(), |redis| {
            crash_under_next_job(redis, LAST_STRIKE)
        }),
        ("deleted", first(), |redis| {
            act_on_all(redis, Action::Delete, Place::Queue("default".into()));
        }),
        ("deleted while delayed", first().delay(HOUR), |redis| {
            act_on_all(redis, Action::Delete, Place::Schedule);
        }),
        (
            "due for a key that is no list",
            first().queue("broken").delay(HOUR),
            |redis| {
                redis.call(&["SET", "queue:broken", "no list"]);
                redis.make_due("schedule");
            },
        ),
    ];
    for (case, request, meanwhile) in cases {
        let redis = Redis::start();
        push(&redis, request);
        push_steps(&redis, &["second", "third"]);
        meanwhile(&redis);
        assert_eq!(drain(&redis), ["second", "third"], "{case}");
        assert_eq!(redis.keys("stdq:order*"), [""; 0], "{case}");
    }
}

#[test]
fn a_recovered_job_keeps_its_place() {
    let redis = Redis::start();
    push_steps(&redis, &["a", "b", "c"]);
    crash_under_next_job(&redis, "");
    assert_eq!(drain(&redis), ["a", "b", "c"]);
}

#[test]
fn a_dead_job_that_is_retried_goes_behind_the_rest_of_its_key() {
    let redis = Redis::start();
    push(&redis, STEP.with("dies!".into()).retries(0));
    push(&redis, STEP.with("delayed".into()).delay(HOUR));
    push_steps(&redis, &["last"]);
    assert_eq!(drain(&redis), ["dies!"]);
    assert_eq!(act_on_all(&redis, Action::Retry, Place::Dead), 1);
    assert_eq!(drain(&redis), [""; 0]);
    redis.make_due("schedule");
    assert_eq!(drain(&redis), ["delayed", "last", "dies!"]);
}

#[test]
fn a_paused_queue_holds_up_the_key_of_its_job_and_no_other() {
    let redis = Redis::start();
    push_steps(&redis, &["a"]);
    push(&redis, STEP.with("b".into()).queue("paused"));
    push_steps(&redis, &["c"]);
    redis.admin().pause("paused").unwrap();
    let probe = Probe::default();
    let (worker, _) = redis.worker(probe.handlers(&STEP));
    let worker = worker.queue("paused").queue("default").start().unwrap();
    redis.await_jobs("queue:paused", 1);
    push(&redis, PROBE.ordered_by("0").with("free".into()));
    assert_eq!(probe.await_started(2), ["a", "free"]);

    redis.admin().resume("paused").unwrap();
    assert_eq!(probe.await_started(4), ["a", "free", "b", "c"]);
    worker.stop().unwrap();
}

#[test]
fn keys_keep_their_order_while_they_share_a_limit_across_workers() {
    const EVENT: Job<(u32, u32)> = Job::new("EventJob")
        .ordered_by("0")
        .limit(Limit::concurrent(2))
        .limit(Limit::rate(100, Duration::from_millis(100)));
    let redis = Redis::start();
    let probe = Probe::default();
    let events = (0..20).flat_map(|step| (0..10).map(move |key| EVENT.with((key, step))));
    redis.client().push_all(events).unwrap();
    let workers = [(); 2].map(|()| {
        let handlers = Handlers::new(probe.clone()).on(&EVENT, |probe, cx, (key, step)| {
            probe.run(cx, format!("{key} {step:02}"))
        });
        redis.worker(handlers).0.start().unwrap()
    });
    let started = probe.await_started(200);
    for worker in workers {
        worker.stop().unwrap();
    }
    assert!(probe.most_running() <= 2);
    for key in '0'..='9' {
        assert!(
            started
                .iter()
                .filter(|name| name.starts_with(key))
                .is_sorted()
        );
    }
}

#[test]
fn a_batch_waits_for_members_that_are_behind_others() {
    let redis = Redis::start();
    push(&redis, STEP.with("ahead".into()).delay(HOUR));
    let batch = Batch::new("").on_success(PROBE.with("done".into()).queue("callbacks"));
    let members = ["a", "b"].map(|name| STEP.with(name.into()));
    redis.client().push_batch(batch, members).unwrap();
    assert_eq!(drain(&redis), [""; 0]);
    assert_eq!(names_in(&redis, "callbacks"), [""; 0]);
    redis.make_due("schedule");
    assert_eq!(drain(&redis), ["ahead", "a", "b"]);
    assert_eq!(names_in(&redis, "callbacks"), ["done"]);
}

#[test]
fn a_follow_up_goes_to_the_end_of_its_order() {
    let redis = Redis::start();
    push_steps(&redis, &["a", "b"]);
    let probe = Probe::default();
    redis.drain(Handlers::new(probe.clone()).on(&STEP, |probe, cx, name| {
        if name.len() < 3 {
            cx.then(STEP.with(format!("{name}+")))?;
        }
        probe.run(cx, name)
    }));
    assert_eq!(probe.started(), ["a", "b", "a+", "b+", "a++", "b++"]);
}

#[test]
fn a_job_cannot_be_both_ordered_and_debounced() {
    let job = STEP.unique(Unique::debounce(HOUR)).with("a".into());
    let error = Redis::start().client().push(job).unwrap_err();
    assert!(error.to_string().contains("debounced"), "{error}");
}

#[test]
fn a_next_job_whose_queue_is_no_list_dies_and_lets_its_key_go_on() {
    let redis = Redis::start();
    push_steps(&redis, &["a"]);
    push(&redis, STEP.with("b".into()).queue("broken"));
    push_steps(&redis, &["c"]);
    redis.call(&["SET", "queue:broken", "no list"]);
    assert_eq!(drain(&redis), ["a", "c"]);
    assert_eq!(redis.jobs("dead").len(), 1);
}
