//! Pushing a job to the front of its queue.

use std::time::Duration;

use stdq::admin::LimitOverride;
use stdq::json::ToJson;
use stdq::testing::Harness;
use stdq::{Handlers, Job, Limit, Request, WorkerHandle};

use crate::support::{Finished, PROBE, Probe, Redis, stdq, wait_until};

const HOUR: Duration = Duration::from_secs(3600);
/// Its arguments are a key and a name.
const EVENT: Job<(u32, String)> = Job::new("EventJob");
const ORDERED: Job<(u32, String)> = EVENT.ordered_by("0");

fn event(job: &Job<(u32, String)>, key: u32, name: &str) -> Request {
    job.with((key, name.to_owned()))
}

fn handlers(probe: &Probe, job: &Job<(u32, String)>) -> Handlers<Probe> {
    Handlers::new(probe.clone()).on(job, |probe, cx, (_, name)| probe.run(cx, name))
}

fn order_of_runs(redis: &Redis, job: &Job<(u32, String)>) -> String {
    let probe = Probe::default();
    redis.drain_with(handlers(&probe, job), |it| it.concurrency(1).prefetch(0));
    probe.started().join(" ")
}

#[test]
fn it_runs_next_whatever_its_options_and_those_of_one_push_keep_their_order() {
    for job in [EVENT, EVENT.keep(HOUR)] {
        let redis = Redis::start();
        let [a, b, c, d, e] = ["a", "b", "c", "d", "e"].map(|name| event(&job, 0, name));
        let from_an_outbox = e.front().to_json().to::<Request>().unwrap();
        redis
            .client()
            .push_all([a, b.front(), c.front(), d])
            .unwrap();
        redis.client().push(from_an_outbox).unwrap();
        assert_eq!(order_of_runs(&redis, &job), "e b c a d");
    }
}

#[test]
fn it_never_overtakes_its_own_key_but_passes_others_once_its_turn_has_come() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let jobs = [
        event(&ORDERED, 1, "first"),
        event(&ORDERED, 2, "other"),
        event(&ORDERED, 3, "last"),
        event(&ORDERED, 1, "second").front(),
        event(&ORDERED, 4, "urgent").front(),
    ];
    redis.client().push_all(jobs.clone()).unwrap();
    assert_eq!(
        order_of_runs(&redis, &ORDERED),
        "urgent first second other last"
    );

    let harness = Harness::new(handlers(&probe, &ORDERED)).unwrap();
    harness.client().push_all(jobs).unwrap();
    harness.drain();
    assert_eq!(probe.started().join(" "), "urgent first second other last");
}

#[test]
fn it_does_not_overtake_its_key_where_a_producer_does_not_know_of_the_order() {
    for second in [EVENT, ORDERED] {
        let redis = Redis::start();
        redis.client().push(event(&EVENT, 1, "first")).unwrap();
        redis
            .client()
            .push(event(&second, 1, "second").front())
            .unwrap();
        assert_eq!(order_of_runs(&redis, &ORDERED), "first second");
    }
}

#[test]
fn it_goes_ahead_of_the_jobs_that_wait_for_its_limit() {
    let (redis, probe) = (Redis::start(), Probe::holding(""));
    let job = PROBE.limit(Limit::concurrent(1));
    let worker = redis.worker(probe.handlers(&job)).0.start().unwrap();
    redis
        .client()
        .push_all(vec![job.with("usual".into()); 9])
        .unwrap();
    redis.await_waiting(8);
    redis
        .client()
        .push(job.with("urgent".into()).front())
        .unwrap();
    redis.await_waiting(9);
    probe.let_go();
    assert_eq!(probe.await_started(10)[1], "urgent");
    worker.stop().unwrap();
}

/// Starts a worker with one thread, whose first job runs while the others wait for their limit.
fn start_with_backlog(redis: &Redis, probe: &Probe, job: &Job<String>) -> WorkerHandle {
    let worker = redis.worker(probe.handlers(job)).0;
    let worker = worker.concurrency(1).prefetch(0).start().unwrap();
    let (admin, limit) = (redis.admin(), LimitOverride::of(job.class()));
    wait_until("its limit to be declared", || {
        admin.set_limit(&limit.clone().concurrent(0)).is_ok()
    });
    let jobs = vec![job.with("usual".into()); 9];
    redis.client().push_all(jobs).unwrap();
    redis.await_waiting(9);
    admin.reset_limit(&limit).unwrap();
    probe.await_started(1);
    worker
}

#[test]
fn it_is_fetched_though_waiting_jobs_could_keep_every_thread_busy() {
    let (redis, probe) = (Redis::start(), Probe::holding(""));
    let job = PROBE.limit(Limit::concurrent(1));
    let worker = start_with_backlog(&redis, &probe, &job);
    let urgent = job.with("urgent".into()).front();
    redis.client().push(urgent).unwrap();
    probe.let_go();
    assert_eq!(probe.await_started(10)[1], "urgent");
    worker.stop().unwrap();
}

#[test]
fn it_goes_ahead_of_other_keys_that_wait_for_a_limit_which_they_share() {
    let (redis, probe) = (Redis::start(), Probe::holding(""));
    let job = EVENT
        .limit(Limit::concurrent(1))
        .limit(Limit::concurrent(5).by("0"));
    let worker = redis.worker(handlers(&probe, &job)).0.start().unwrap();
    for key in 0..6 {
        redis.client().push(event(&job, key, "usual")).unwrap();
        probe.await_started(1);
        redis.await_waiting(key.into());
    }
    let urgent = event(&job, 5, "urgent").front();
    redis.client().push(urgent).unwrap();
    redis.await_waiting(6);
    probe.let_go();
    assert_eq!(probe.await_started(7)[1], "urgent");
    worker.stop().unwrap();
}

#[test]
fn its_retry_waits_behind_the_others() {
    let (redis, probe) = (Redis::start(), Probe::holding("usual"));
    let job = PROBE.limit(Limit::concurrent(1));
    let worker = redis.worker(probe.handlers(&job)).0.start().unwrap();
    let client = redis.client();
    client.push(job.with("urgent!".into()).front()).unwrap();
    redis.await_jobs("retry", 1);
    client.push_all(vec![job.with("usual".into()); 3]).unwrap();
    redis.await_waiting(2);
    redis.make_due("retry");
    redis.await_waiting(3);
    probe.let_go();
    assert_eq!(probe.await_started(5)[4], "urgent!");
    worker.stop().unwrap();
}

#[test]
fn the_flag_works_in_either_format_and_is_refused_beside_a_delay() {
    let redis = Redis::start();
    let push = |words: &[&str]| Finished::run(stdq(&redis, &["push"]).args(words));
    for (format, list, front) in [
        ("sidekiq", "queue:default", 1),
        ("resque", "resque:queue:default", 0),
    ] {
        push(&["Usual", "--format", format]).success();
        push(&["Urgent", "--front", "--format", format]).success();
        assert_eq!(redis.jobs(list)[front]["class"].as_str(), Some("Urgent"));
    }
    let complaint = push(&["Urgent", "--front", "--in", "5m"]).complaint(2);
    assert!(complaint.contains("front cannot be delayed"), "{complaint}");
}
