//! Locks that last for their ttl, debounced jobs and paused limits, beside retries and crashes.

use stdq::admin::{Action, Place};
use stdq::{Batch, Failure, Handlers, Job, Limit, State, Unique};

use super::{HOUR, act_on_all, crash_under_next_job, push};
use crate::support::{PROBE, Probe, Redis};

#[test]
fn a_lock_until_its_ttl_outlasts_a_crash_a_retry_and_a_death() {
    let job = PROBE.unique(Unique::until_ttl(HOUR)).retries(1);
    let redis = Redis::start();
    let is_locked = || {
        redis
            .client()
            .push(job.with("a!".into()))
            .unwrap()
            .is_duplicate()
    };
    assert!(!is_locked());
    crash_under_next_job(&redis, "");
    for place in ["retry", "dead"] {
        redis.make_due("retry");
        redis.drain(Probe::default().handlers(&job));
        assert_eq!(redis.items(place).len(), 1);
        assert!(is_locked(), "in {place}");
    }
}

const SAVE: Job<(u32, String)> = Job::new("SaveJob").unique(Unique::debounce(HOUR).by("0"));

fn saving(probe: &Probe) -> Handlers<Probe> {
    Handlers::new(probe.clone()).on(&SAVE, |probe, cx, (_, text)| probe.run(cx, text))
}

#[test]
fn a_push_during_a_debounced_run_is_not_lost_and_is_debounced_in_its_turn() {
    let redis = Redis::start();
    let probe = Probe::holding("running");
    push(&redis, SAVE.with((1, "running".into())));
    redis.make_due("schedule");
    let worker = redis.worker(saving(&probe)).0.start().unwrap();
    probe.await_started(1);
    push(&redis, SAVE.with((1, "second".into())));
    probe.let_go();
    worker.stop().unwrap();

    push(&redis, SAVE.with((1, "third".into())));
    redis.make_due("schedule");
    redis.drain(saving(&probe));
    assert_eq!(probe.started(), ["running", "third"]);
    assert_eq!(redis.leftovers(), [""; 0]);
}

#[test]
fn a_push_is_not_lost_to_a_debounced_job_that_has_failed_or_was_deleted() {
    for is_deleted in [false, true] {
        let redis = Redis::start();
        let probe = Probe::default();
        push(&redis, SAVE.with((1, "old!".into())));
        if is_deleted {
            act_on_all(&redis, Action::Delete, Place::Schedule);
        }
        redis.make_due("schedule");
        redis.drain(saving(&probe));
        push(&redis, SAVE.with((1, "new".into())));
        redis.make_due("schedule");
        redis.drain(saving(&probe));
        assert_eq!(probe.started().last().unwrap(), "new");
    }
}

#[test]
fn a_pause_holds_for_other_workers_and_classes_however_its_job_ends() {
    const LIMIT: Limit = Limit::concurrent(5).name("partner").by("0");
    const CALL: Job<String> = Job::new("CallJob").limit(LIMIT);
    let endings: [fn() -> Failure; 3] = [
        || Failure::retry("429"),
        || Failure::snooze(HOUR),
        || Failure::kill("429"),
    ];
    for ending in endings {
        let redis = Redis::start();
        push(&redis, CALL.with("busy".into()));
        redis.drain(Handlers::new(()).on(&CALL, move |_, cx, _| {
            cx.pause_limit(HOUR);
            Err(ending())
        }));

        let probe = Probe::default();
        let (worker, _) = redis.worker(probe.handlers(&PROBE.limit(LIMIT)));
        let worker = worker.scheduler(false).start().unwrap();
        let jobs = ["busy"; 200].into_iter().chain(["free"]);
        redis
            .client()
            .push_all(jobs.map(|name| PROBE.with(name.into())))
            .unwrap();
        redis.await_waiting(200);
        assert_eq!(probe.await_started(1), ["free"]);
        redis.make_due("stdq:limits:paused");
        probe.await_started(201);
        worker.stop().unwrap();
    }
}

#[test]
fn a_pause_holds_back_the_job_that_waits_for_the_slot_of_the_one_that_paused() {
    let job = PROBE.limit(Limit::concurrent(1));
    let redis = Redis::start();
    let probe = Probe::holding("");
    let handlers = Handlers::new(probe.clone()).on(&job, |probe, cx, name| {
        probe.stay(&name);
        cx.pause_limit(HOUR);
        Err(Failure::retry("429"))
    });
    let worker = redis.worker(handlers).0.start().unwrap();
    redis
        .client()
        .push_all(vec![job.with("a".into()); 3])
        .unwrap();
    redis.await_waiting(2);
    probe.let_go();
    redis.await_jobs("retry", 1);
    assert_eq!(redis.waiting(), 2);
    worker.stop().unwrap();
    assert_eq!(probe.started().len(), 1);
}

#[test]
fn a_batch_whose_member_duplicates_a_dead_job_does_not_succeed() {
    let job = PROBE.unique(Unique::until_ttl(HOUR)).retries(0);
    let (redis, probe) = (Redis::start(), Probe::default());
    push(&redis, job.with("a!".into()));
    redis.drain(probe.handlers(&job));

    let batch = Batch::new("again")
        .on_success(PROBE.with("success".into()))
        .on_complete(PROBE.with("complete".into()));
    let pushed = redis.client().push_batch(batch, [job.with("a!".into())]);
    assert!(pushed.unwrap()[0].is_duplicate());
    redis.drain(probe.handlers(&PROBE));
    assert_eq!(probe.started(), ["a!", "complete"]);
}

#[test]
fn a_status_follows_a_debounced_job_that_a_plain_push_has_replaced() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let client = redis.client();
    let kept = client
        .push(SAVE.with((1, "old".into())).keep(HOUR))
        .unwrap();
    push(&redis, SAVE.with((1, "new".into())));
    redis.make_due("schedule");
    redis.drain(saving(&probe));
    assert_eq!(probe.started(), ["new"]);
    let status = client.status(kept.jid().unwrap()).unwrap().unwrap();
    assert_eq!(status.state, State::Succeeded);
}
