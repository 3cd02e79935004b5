//! The limits of a queue, whose jobs wait in the queue itself.

use std::time::{Duration, Instant};

use stdq::admin::LimitOverride;
use stdq::{Job, Limit, Worker, WorkerHandle};

use crate::support::{Finished, PROBE, Probe, Program, Redis, stdq, wait_until};

const HOUR: Duration = Duration::from_secs(3600);

fn worker(redis: &Redis, probe: &Probe, job: &Job<String>, limit: Limit) -> Worker {
    let (worker, _) = redis.worker(probe.handlers(job));
    worker
        .queue("mail")
        .queue("default")
        .queue_limit("mail", limit)
}

fn start(redis: &Redis, probe: &Probe, limit: Limit) -> WorkerHandle {
    worker(redis, probe, &PROBE, limit).start().unwrap()
}

fn push(redis: &Redis, queue: &'static str, name: &str, count: usize) {
    let jobs = (0..count).map(|_| PROBE.with(name.to_owned()).queue(queue));
    redis.client().push_all(jobs).unwrap();
}

fn await_queued(redis: &Redis, count: i64) {
    wait_until("the queue's size", || {
        redis.number(&["LLEN", "queue:mail"]) == count
    });
}

#[test]
fn its_jobs_wait_in_the_queue_while_others_are_served_and_nothing_polls() {
    let (redis, probe) = (Redis::start(), Probe::holding("mail"));
    let workers = [(); 2].map(|()| start(&redis, &probe, Limit::concurrent(2)));
    push(&redis, "mail", "mail", 300);
    push(&redis, "default", "other", 300);
    probe.await_started(302);
    assert_eq!(
        (redis.number(&["LLEN", "queue:mail"]), redis.waiting()),
        (298, 0)
    );
    let [shown] = redis.admin().limits().unwrap().try_into().unwrap();
    assert_eq!(
        (&*shown.id, shown.used, shown.waiting),
        ("concurrent:queue/mail", 2, 298)
    );
    // Only a fetch reads from a list.
    wait_until("two seconds with no fetch", || {
        redis.call(&["CONFIG", "RESETSTAT"]);
        let start = Instant::now();
        wait_until("time to pass", || start.elapsed().as_secs() >= 2);
        !redis
            .call(&["INFO", "commandstats"])
            .to_string()
            .contains("cmdstat_lrange")
    });

    probe.hold_only(&["last"]);
    probe.await_started(600);
    push(&redis, "mail", "last", 5);
    await_queued(&redis, 3);
    probe.let_go();
    probe.await_started(605);
    for worker in workers {
        worker.stop().unwrap();
    }
}

#[test]
fn a_rate_spaces_the_starts_across_workers() {
    const INTERVAL: Duration = Duration::from_millis(100);
    let (redis, probe) = (Redis::start(), Probe::default());
    let workers = [(); 2].map(|()| start(&redis, &probe, Limit::rate(5, INTERVAL)));
    let pushed = Instant::now();
    push(&redis, "mail", "", 50);
    probe.await_started(50);
    assert!(pushed.elapsed() >= 9 * INTERVAL);
    for worker in workers {
        worker.stop().unwrap();
    }
}

#[test]
fn another_worker_takes_each_slot_that_a_quiet_or_a_dead_one_leaves() {
    let (redis, probe) = (Redis::start(), Probe::holding(""));
    let slot = "stdq:held:gone:1:abc\n7:mail";
    redis.call(&["ZADD", "stdq:slots:concurrent:queue/mail", "inf", slot]);
    redis.call(&["ZADD", "stdq:limits", "0", "concurrent 1 queue/mail"]);
    push(&redis, "mail", "", 200);
    let started = Instant::now();
    let leaving = start(&redis, &probe, Limit::concurrent(1));
    probe.await_started(1);
    let staying = start(&redis, &probe, Limit::concurrent(1));
    push(&redis, "default", "", 8);
    probe.await_started(9);
    leaving.quiet();
    probe.let_go();
    probe.await_started(208);
    assert!(started.elapsed().as_secs() < 25, "it took the slow poll");
    leaving.stop().unwrap();
    staying.stop().unwrap();
}

#[test]
fn a_job_that_waits_for_its_class_gives_back_the_slots_of_its_queue() {
    let job = PROBE.limit(Limit::concurrent(1).by("0"));
    for limit in [Limit::concurrent(2), Limit::rate(2, HOUR)] {
        let (redis, probe) = (Redis::start(), Probe::holding(""));
        push(&redis, "mail", "a", 20);
        push(&redis, "mail", "b", 1);
        push(&redis, "mail", "c", 3);
        let worker = worker(&redis, &probe, &job, limit).start().unwrap();
        assert_eq!(probe.await_started(2), ["a", "b"]);
        assert_eq!(
            (redis.waiting(), redis.number(&["LLEN", "queue:mail"])),
            (19, 3)
        );

        // Those that wait for their class need the queue's slots again.
        let count = |count| match limit == Limit::concurrent(2) {
            true => LimitOverride::of("mail").concurrent(count),
            false => LimitOverride::of("mail").rate(count),
        };
        redis.admin().set_limit(&count(0)).unwrap();
        probe.let_go();
        wait_until("both to end", || {
            redis.number(&["GET", "stat:processed"]) == 2
        });
        assert_eq!(probe.started().len(), 2);
        redis.admin().set_limit(&count(100)).unwrap();
        probe.await_started(24);
        worker.stop().unwrap();
    }
}

#[test]
fn the_config_file_gives_them_in_either_format_and_mistakes_are_named() {
    let redis = Redis::start();
    let configure = |limits: &str| {
        let jobs = r#""jobs": {"Mail": {"command": ["true"], "queue": "mail"}}"#;
        redis.folder.write(
            "stdq.json",
            format!(r#"{{{jobs}, "queue_limits": {limits}}}"#),
        );
    };
    configure(r#"{"mail": {"concurrent": 2, "rate": 3, "per": "1h"}}"#);
    for (format, prefix) in [("sidekiq", ""), ("resque", "resque:")] {
        for _ in 0..5 {
            Finished::run(&mut stdq(&redis, &["push", "Mail", "--format", format])).success();
        }
        let _worker = Program::start(&mut stdq(&redis, &["work", "--format", format]));
        let number = |command, key| redis.number(&[command, &format!("{prefix}{key}")]);
        wait_until("three jobs", || number("GET", "stat:processed") == 3);
        assert_eq!(number("LLEN", "queue:mail"), 2);
    }
    for (limits, cause) in [
        (r#"{"mail": {"concurrent": 0}}"#, "above zero"),
        (r#"{"mail": {"concurrent": 1, "by": "0"}}"#, "no \"by\""),
        (r#"{"mail*": {"concurrent": 1}}"#, "pattern"),
        (r#"{"mail": {"concurent": 1}}"#, "concurent"),
    ] {
        configure(limits);
        let complaint = Finished::run(&mut stdq(&redis, &["work"])).complaint(2);
        assert!(complaint.contains(cause), "{complaint}");
    }
}
