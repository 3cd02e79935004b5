//! No job waits for a limit while it could run, and those that wait keep their queues' order.
//!
//! A limit's periodic review lets a job or two go each second whatever else is wrong. So these use
//! more jobs than that could free before a test gives up.

use std::time::Duration;

use stdq::{Job, Limit, Worker, WorkerHandle};

use crate::support::{PROBE, Probe, Redis, wait_until};

const HOUR: Duration = Duration::from_secs(3600);
const ONE_AT_A_TIME: Job<String> = PROBE.limit(Limit::concurrent(1));

/// The jobs are named `QUEUE NUMBER`.
fn push(redis: &Redis, queue: &'static str, count: usize) {
    let jobs = (0..count).map(|number| PROBE.with(format!("{queue} {number}")).queue(queue));
    redis.client().push_all(jobs).unwrap();
}

fn start(
    redis: &Redis,
    probe: &Probe,
    job: &Job<String>,
    settings: impl Fn(Worker) -> Worker,
) -> WorkerHandle {
    let (worker, _) = redis.worker(probe.handlers(job));
    settings(worker).start().unwrap()
}

fn count_of(queue: &str, names: &[String]) -> usize {
    names.iter().filter(|name| name.starts_with(queue)).count()
}

#[test]
fn the_waiting_jobs_of_a_paused_queue_are_passed_over() {
    let redis = Redis::start();
    let probe = Probe::holding("");
    let worker = start(&redis, &probe, &ONE_AT_A_TIME, |worker| {
        worker.queue("bulk").queue("live")
    });
    push(&redis, "bulk", 301);
    redis.await_waiting(300);
    redis.admin().pause("bulk").unwrap();
    push(&redis, "live", 150);
    redis.await_waiting(450);

    probe.let_go();
    assert_eq!(count_of("live", &probe.await_started(151)), 150);
    redis.admin().resume("bulk").unwrap();
    probe.await_started(451);
    worker.stop().unwrap();
    assert_eq!(probe.most_running(), 1);
}

#[test]
fn a_tenant_that_has_used_its_rate_keeps_no_other_from_a_free_slot() {
    let redis = Redis::start();
    let probe = Probe::holding("holder");
    let job = PROBE
        .limit(Limit::rate(5, HOUR).by("0"))
        .limit(Limit::concurrent(10));
    let worker = start(&redis, &probe, &job, |worker| worker.concurrency(15));
    let push_as = |tenant: &str, count| {
        let jobs = (0..count).map(|_| job.with(tenant.to_owned()));
        redis.client().push_all(jobs).unwrap();
    };
    push_as("holder that stays", 5);
    push_as("holder that also stays", 4);
    push_as("holder that leaves", 1);
    probe.await_started(10);
    push_as("large", 2000);
    redis.await_waiting(2000);
    push_as("small", 1);
    redis.await_waiting(2001);

    probe.hold_only(&["holder that stays", "holder that also stays"]);
    let started = probe.await_started(16);
    assert_eq!(count_of("large", &started), 5);
    assert_eq!(count_of("small", &started), 1);
    probe.let_go();
    worker.stop().unwrap();
}

/// Has jobs of `low` wait for one slot, then as many younger ones of `high`, and returns the order
/// in which they all start.
fn order_of_starts(each: usize, queues: impl Fn(Worker) -> Worker) -> Vec<String> {
    let redis = Redis::start();
    let probe = Probe::holding("");
    // With several tokens, one fetch can overtake another.
    let worker = start(&redis, &probe, &ONE_AT_A_TIME, |worker| {
        queues(worker).tokens(1)
    });
    push(&redis, "high", 1);
    probe.await_started(1);
    push(&redis, "low", each);
    redis.await_waiting(each as u64);
    push(&redis, "high", each);
    redis.await_waiting(2 * each as u64);

    probe.let_go();
    let started = probe.await_started(1 + 2 * each);
    worker.stop().unwrap();
    started[1..].to_vec()
}

#[test]
fn waiting_jobs_start_in_the_order_of_their_queues_and_then_of_their_age() {
    let names = |queue| (0..20).map(move |number| format!("{queue} {number}"));
    assert_eq!(
        order_of_starts(20, |worker| worker.queue("high").queue("low")),
        Vec::from_iter(names("high").chain(names("low")))
    );
}

#[test]
fn waiting_jobs_start_in_proportion_to_the_weights_of_their_queues() {
    let started = order_of_starts(200, |worker| {
        worker.weighted_queue("high", 3).weighted_queue("low", 1)
    });
    let high = count_of("high", &started[..200]);
    assert!((120..=180).contains(&high), "{high} of 200");
}

#[test]
fn a_limit_that_is_raised_or_removed_frees_its_waiting_jobs() {
    let once_an_hour = PROBE.limit(Limit::rate(1, HOUR));
    for changed in [
        PROBE.limit(Limit::rate(1000, HOUR)),
        PROBE.limit(Limit::rate(1000, HOUR).name("renamed")),
        PROBE.limit(Limit::rate(1, HOUR).by("0")),
        PROBE,
    ] {
        let redis = Redis::start();
        let probe = Probe::default();
        let old = start(&redis, &probe, &once_an_hour, |worker| worker);
        push(&redis, "default", 200);
        redis.await_waiting(199);
        old.stop().unwrap();

        let new = start(&redis, &probe, &changed, |worker| worker);
        probe.await_started(200);
        new.stop().unwrap();
    }
}

#[test]
fn a_worker_with_a_higher_limit_fills_it_while_the_old_one_finishes() {
    let redis = Redis::start();
    let probe = Probe::holding("");
    let old = start(&redis, &probe, &ONE_AT_A_TIME, |worker| worker);
    push(&redis, "default", 20);
    redis.await_waiting(19);
    old.quiet();

    let raised = PROBE.limit(Limit::concurrent(4));
    let new = start(&redis, &probe, &raised, |worker| worker);
    probe.await_started(4);
    redis.await_waiting(16);
    probe.let_go();
    probe.await_started(20);
    old.stop().unwrap();
    new.stop().unwrap();
    assert_eq!(probe.most_running(), 4);
}

#[test]
fn workers_of_different_queues_do_not_block_each_other_under_a_process_limit() {
    let redis = Redis::start();
    let job = PROBE.limit(Limit::per_process(1).name("memory"));
    let stuck = Probe::holding("");
    let stuck_worker = start(&redis, &stuck, &job, |worker| worker.queue("a"));
    push(&redis, "a", 201);
    redis.await_waiting(200);
    let free = Probe::holding("");
    let free_worker = start(&redis, &free, &job, |worker| worker.queue("b"));
    push(&redis, "b", 201);
    redis.await_waiting(400);

    free.let_go();
    free.await_started(201);
    stuck.let_go();
    stuck.await_started(201);
    stuck_worker.stop().unwrap();
    free_worker.stop().unwrap();
    assert_eq!([stuck.most_running(), free.most_running()], [1, 1]);
}

#[test]
fn a_slot_passes_between_workers_that_share_no_queue() {
    let redis = Redis::start();
    let probe = Probe::holding("");
    let workers =
        ["a", "b"].map(|queue| start(&redis, &probe, &ONE_AT_A_TIME, |worker| worker.queue(queue)));
    push(&redis, "unserved", 1);
    push(&redis, "a", 150);
    push(&redis, "b", 150);
    redis.await_waiting(299);

    probe.let_go();
    probe.await_started(300);
    for worker in workers {
        worker.stop().unwrap();
    }
    assert_eq!(probe.most_running(), 1);
}

#[test]
fn the_waiting_jobs_of_a_worker_that_has_left_hold_up_no_other() {
    let redis = Redis::start();
    let probe = Probe::holding("");
    let stays = start(&redis, &probe, &ONE_AT_A_TIME, |worker| worker.queue("b"));
    let leaves = start(&redis, &probe, &ONE_AT_A_TIME, |worker| worker.queue("a"));
    push(&redis, "b", 1);
    probe.await_started(1);
    push(&redis, "a", 300);
    redis.await_waiting(300);
    leaves.stop().unwrap();
    push(&redis, "b", 150);
    redis.await_waiting(450);

    probe.let_go();
    wait_until("the jobs that have a worker", || {
        count_of("b", &probe.started()) == 151
    });
    stays.stop().unwrap();
}

#[test]
fn many_lines_behind_a_full_per_process_limit_hide_no_other() {
    const GPU: Limit = Limit::per_process(1).name("gpu");
    let redis = Redis::start();
    let probe = Probe::holding("gpu");
    let rated = PROBE.limit(Limit::rate(1, Duration::from_millis(50)));
    let mut handlers = probe.handlers(&rated);
    for number in 0..60 {
        let job = stdq::Job::new(format!("Gpu{number}").leak()).limit(GPU);
        handlers = handlers.on(&job, Probe::run);
        redis.client().push(job.with("gpu".into())).unwrap();
    }
    let worker = redis.worker(handlers).0.start().unwrap();
    redis.await_waiting(59);
    redis
        .client()
        .push_all((0..4).map(|_| rated.with("rated".into())))
        .unwrap();
    assert_eq!(probe.await_started(5)[1..], ["rated"; 4]);
    probe.let_go();
    worker.stop().unwrap();
}

#[test]
fn a_short_interval_does_not_end_the_slots_of_a_long_one_that_shares_its_name() {
    let redis = Redis::start();
    let probe = Probe::default();
    let slow = PROBE.limit(Limit::rate(2, Duration::from_secs(3600)).name("shared"));
    let quick =
        stdq::Job::new("QuickJob").limit(Limit::rate(10, Duration::from_millis(1)).name("shared"));
    redis
        .client()
        .push_all([slow.with("a".into()), quick.with("b".into())])
        .unwrap();
    redis.drain(probe.handlers(&slow).on(&quick, Probe::run));
    let in_50_minutes = (redis.texts(&["TIME"])[0].parse::<u64>().unwrap() + 3000).to_string();
    let rates = redis.number(&["ZCOUNT", "stdq:limits:rates", &in_50_minutes, "inf"]);
    assert_eq!(rates, 1);
}
