//! Changing a limit's count while workers run.

use std::time::Duration;

use stdq::admin::LimitOverride;
use stdq::json::Value;
use stdq::{Job, Limit, WorkerHandle, json};

use crate::support::{Finished, PROBE, Probe, Redis, stdq, wait_until};

const HOUR: Duration = Duration::from_secs(3600);

fn start(redis: &Redis, probe: &Probe, job: &Job<String>) -> WorkerHandle {
    let worker = redis.worker(probe.handlers(job)).0.concurrency(10).start();
    wait_until("its limits to be declared", || {
        !redis.keys("stdq:limits:declared").is_empty()
    });
    worker.unwrap()
}

fn push(redis: &Redis, name: &str, count: usize) {
    let jobs = (0..count).map(|_| PROBE.with(name.to_owned()));
    redis.client().push_all(jobs).unwrap();
}

fn of_class() -> LimitOverride {
    LimitOverride::of("ProbeJob")
}

#[test]
fn zero_holds_jobs_and_a_higher_count_lets_those_that_wait_start() {
    let kinds: [(_, fn(_, _) -> _); 3] = [
        (Limit::concurrent(1), LimitOverride::concurrent),
        (Limit::per_process(1), LimitOverride::per_process),
        (Limit::rate(1, HOUR), LimitOverride::rate),
    ];
    for (limit, count) in kinds {
        let (redis, probe) = (Redis::start(), Probe::holding(""));
        let worker = start(&redis, &probe, &PROBE.limit(limit));
        let admin = redis.admin();
        admin.set_limit(&count(of_class(), 0)).unwrap();
        push(&redis, "", 9);
        redis.await_waiting(9);
        let [shown] = admin.limits().unwrap().try_into().unwrap();
        assert_eq!(
            (shown.count, shown.configured, shown.waiting),
            (0, Some(1), 9)
        );
        assert!(shown.is_overridden && probe.started().is_empty());

        assert_eq!(admin.reset_limit(&of_class()).unwrap(), [shown.id]);
        probe.await_started(1);
        admin.set_limit(&count(of_class(), 4)).unwrap();
        probe.await_started(4);
        redis.await_waiting(5);
        worker.quiet();
        probe.let_go();
        worker.stop().unwrap();
        assert_eq!(probe.most_running(), 4);
    }
}

#[test]
fn the_override_of_one_key_beats_that_of_all_and_outlasts_its_reset() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let worker = start(
        &redis,
        &probe,
        &PROBE.limit(Limit::rate(2, HOUR).name("api").by("0")),
    );
    let admin = redis.admin();
    admin.set_limit(&LimitOverride::of("api").rate(1)).unwrap();
    let set = admin.set_limit(&of_class().key("big").rate(5)).unwrap();
    assert_eq!(set, [("rate:api:big".to_owned(), 5)]);
    push(&redis, "big", 10);
    push(&redis, "small", 10);
    redis.await_waiting(14);
    let shown = admin.limits().unwrap().into_iter();
    let counts = Vec::from_iter(shown.map(|it| format!("{} {}", it.id, it.count)));
    assert_eq!(
        counts,
        ["rate:api:* 1", "rate:api:big 5", "rate:api:small 1"]
    );

    assert_eq!(admin.reset_limit(&of_class()).unwrap(), ["rate:api:*"]);
    redis.await_waiting(13);
    admin.set_limit(&of_class().key("big").rate(10)).unwrap();
    assert_eq!(
        probe
            .await_started(12)
            .iter()
            .filter(|it| *it == "big")
            .count(),
        10
    );
    worker.stop().unwrap();
}

#[test]
fn the_command_sets_shows_and_resets_and_a_mistake_changes_nothing() {
    let redis = Redis::start();
    let config = r#"{"queue_limits": {"mail": {"concurrent": 2}}, "jobs": {
        "*": {"limit": {"concurrent": 1, "by": "0"}}, "Hook": {"limit":
        [{"rate": 2, "per": "1s"}, {"rate": 5, "per": "1h"}, {"concurrent": 3, "by": "0"}]}}}"#;
    redis.folder.write("stdq.json", config);
    let run = |line: &str| Finished::run(&mut stdq(&redis, &Vec::from_iter(line.split(' '))));
    for (line, cause) in [
        ("limit set Hok --rate 1", "Hok has no limit"),
        ("limit reset Hok", "Hok has no limit"),
        ("limit set Hook", "give a count"),
        ("limit set Hook --concurrent -1", "-1"),
        ("limit set Hook --concurrent many", "many"),
        ("limit set Hook --concurrent 1 --rate 1", "rate 5 per 3600s"),
        ("limit set Hook --rate 1 --per 1m", "no such rate limit"),
        (
            "limit set Hook --per-process 1",
            "no such per_process limit",
        ),
        ("limit set mail --key 7 --concurrent 1", "by a key"),
        ("limit set * --key 7 --concurrent 0", "each class apart"),
        ("limit reset Hook --rate 1", "takes no count"),
        ("limit Hook", "set NAME"),
    ] {
        let complaint = run(line).complaint(2);
        assert!(complaint.contains(cause), "{line}: {complaint}");
    }
    assert_eq!(redis.keys("*"), [""; 0]);

    for (line, output) in [
        (
            "limit set Hook --rate 9 --per 1s",
            "rate:Hook/1s now allows 9\n",
        ),
        (
            "limit set Hook --key 7 --concurrent 8",
            "concurrent:Hook:7 now allows 8\n",
        ),
        (
            "limit set mail --concurrent 0",
            "concurrent:queue/mail now allows 0, so its jobs wait\n",
        ),
        ("limit reset mail", "reset concurrent:queue/mail\n"),
        ("limit reset Hook", "reset rate:Hook/1s\n"),
    ] {
        assert_eq!(run(line).success(), output);
    }
    let shown: Value = run("stats limits --json").success().parse().unwrap();
    assert_eq!(
        [&shown["allowed"], &shown["overridden"]],
        [&json!(8), &json!(true)]
    );

    // An override can be ended after its limit has gone.
    run("limit set mail --concurrent 0").success();
    redis.folder.write("stdq.json", "{}");
    assert_eq!(
        run("limit reset mail").success(),
        "reset concurrent:queue/mail\n"
    );
    assert_eq!(
        run("limit reset Hook --key 7").success(),
        "reset concurrent:Hook:7\n"
    );
}
