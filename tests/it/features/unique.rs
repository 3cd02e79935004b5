//! Unique jobs.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use stdq::json::Value;
use stdq::{Handlers, Job, Pushed, Request, Unique, json};

use crate::support::{PROBE, Probe, Redis, ruby, wait_until};

const HOUR: Duration = Duration::from_secs(3600);
const UNTIL_DONE: Job<String> = PROBE.unique(Unique::until_done(HOUR));

#[test]
fn of_many_racing_pushes_one_is_accepted_and_the_others_name_it() {
    let redis = Redis::start();
    let push = || redis.client().push(UNTIL_DONE.with("a".into())).unwrap();
    let pushed = thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(push))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(
        pushed.iter().filter(|pushed| pushed.is_duplicate()).count(),
        7
    );
    let [job] = redis.jobs("queue:default").try_into().unwrap();
    assert!(
        pushed
            .iter()
            .all(|pushed| pushed.jid() == job["jid"].as_str())
    );
}

#[test]
fn jobs_are_compared_by_arguments_by_one_argument_or_by_a_key() {
    let redis = Redis::start();
    let job = |class, account, page| Request::new(class, (json!({"account": account}), page));
    let whole = Unique::until_done(HOUR);
    let by_account = Unique::until_done(HOUR).by("0.account");
    let (requests, duplicates): (Vec<_>, Vec<_>) = [
        (job("A", 1, 1).unique(whole), false),
        (job("A", 1, 2).unique(whole), false),
        (job("A", 1, 1).unique(whole), true),
        (job("B", 1, 1).unique(by_account), false),
        (job("B", 1, 2).unique(by_account), true),
        (job("B", 2, 2).unique(by_account), false),
        (job("B", 2, 3).unique(whole.by("account")), true),
        (job("B", 1, 1).unique(whole.by("0.misspelt")), false),
        (job("B", 2, 1).unique(whole.by("0.misspelt")), false),
        (job("C", 1, 1).unique(whole).unique_key("k"), false),
        (
            job("C", 2, 2).unique(whole).unique_key("k").delay(HOUR),
            true,
        ),
    ]
    .into_iter()
    .unzip();
    assert_eq!(
        Vec::from_iter(
            redis
                .client()
                .push_all(requests)
                .unwrap()
                .iter()
                .map(Pushed::is_duplicate)
        ),
        duplicates
    );
}

#[test]
fn until_done_lasts_through_a_retry_and_ends_with_success_or_death() {
    let redis = Redis::start();
    let probe = Probe::default();
    let push = |name: &str| {
        redis
            .client()
            .push(UNTIL_DONE.with(name.into()).retries(1))
            .unwrap()
            .is_duplicate()
    };
    assert!(!push("fine") && !push("bad!"));
    redis.drain(probe.handlers(&PROBE));
    assert!(!push("fine") && push("bad!"));
    redis.make_due("retry");
    redis.drain(probe.handlers(&PROBE));
    assert!(redis.keys("stdq:unique:*").is_empty());
}

#[test]
fn until_started_ends_at_the_start_and_leaves_the_next_lock_alone() {
    const JOB: Job<String> = PROBE.unique(Unique::until_started(HOUR));
    let redis = Redis::start();
    let probe = Probe::holding("");
    let push = || {
        redis
            .client()
            .push(JOB.with("a".into()))
            .unwrap()
            .is_duplicate()
    };
    assert!(!push() && push());
    let worker = redis
        .worker(probe.handlers(&JOB))
        .0
        .concurrency(1)
        .start()
        .unwrap();
    probe.await_started(1);
    assert!(!push());
    worker.quiet();
    probe.let_go();
    worker.stop().unwrap();
    assert!(push());
}

#[test]
fn a_lock_ends_after_its_ttl_counted_from_when_the_job_is_due() {
    let redis = Redis::start();
    let brief = || Request::new("Job", ()).unique(Unique::until_done(Duration::from_millis(20)));
    redis.client().push(brief()).unwrap();
    wait_until("the lock to end", || {
        !redis
            .client()
            .push(brief().delay(HOUR))
            .unwrap()
            .is_duplicate()
    });
    assert!(redis.seconds_left("stdq:unique:Job:[]") > 3000);
}

#[test]
fn a_lock_ends_although_ruby_has_rewritten_the_arguments() {
    const PRICE: Job<Value> = Job::new("PriceJob").unique(Unique::until_done(HOUR));
    let redis = Redis::start();
    redis
        .client()
        .push(PRICE.with("19.90".parse().unwrap()).delay(HOUR))
        .unwrap();
    redis.make_due("schedule");
    ruby(
        &redis,
        "require 'sidekiq/scheduled'; Sidekiq::Scheduled::Enq.new.enqueue_jobs",
    );
    assert_eq!(redis.jobs("queue:default")[0]["args"].to_string(), "[19.9]");
    redis.drain(Handlers::new(()).on(&PRICE, |_, _, _| Ok(())));
    assert!(redis.keys("stdq:unique:*").is_empty());
}

#[test]
fn equal_sets_are_equal_arguments() {
    let redis = Redis::start();
    let job = |_| {
        Request::new("Job", (HashSet::<u32>::from_iter(0..50),)).unique(Unique::until_done(HOUR))
    };
    redis.client().push_all((0..5).map(job)).unwrap();
    assert_eq!(redis.jobs("queue:default").len(), 1);
}
