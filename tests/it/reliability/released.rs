//! The release's workers and producers beside today's, as in a rolling restart. `tests/released`
//! builds the release and runs these.

use std::process::Command;

use stdq::Batch;

use super::app::{FLAKY, GATED, ORDERED, QUICK, RESUMABLE};
use super::chaos::{Disruption, Kind, Scenario, Transport, Version};
use super::journal::Journal;
use crate::support::{Finished, Program, Redis, stdq, wait_until};

const CONFIG: &str = r#"{
    "lease": 1,
    "jobs": {
        "GatedJob": {"limit": {"concurrent": 2}},
        "QuickJob": {"limit": {"rate": 3, "per": "1h"}},
        "RubyJob": {"unique": {"ttl": "1h"}}
    }
}"#;
const BOTH_WAYS: [[Version; 2]; 2] = [
    [Version::Released, Version::Current],
    [Version::Current, Version::Released],
];

fn app(version: Version, redis: &Redis, args: &[&str]) -> Command {
    redis.folder.write("stdq.json", CONFIG);
    version.command(redis, args)
}

fn start_worker(version: Version, redis: &Redis) -> Program {
    let worker = Program::start(&mut app(version, redis, &["work"]));
    worker.out.await_text("threads, from Redis", 1);
    worker
}

#[test]
#[ignore = "tests/released runs it"]
fn a_fleet_of_both_versions_keeps_every_invariant_through_kills() {
    Scenario {
        workers: [
            Version::Released,
            Version::Released,
            Version::Current,
            Version::Current,
        ],
        disruptions: &[
            Disruption::KillWorker,
            Disruption::TermWorker,
            Disruption::StopWorker,
            Disruption::CutConnections,
        ],
        mix: &[
            (Kind::Slow, 12),
            (Kind::Flaky, 8),
            (Kind::Doomed, 2),
            (Kind::Delayed, 4),
            (Kind::Unique, 4),
            (Kind::Limited, 10),
            (Kind::Resumable, 6),
            (Kind::Expired, 1),
            (Kind::NotExpired, 4),
        ],
        config: r#""jobs": {}"#,
        transport: Transport::Plain,
        jobs: 4000,
        faults: 16,
        seed: 1,
    }
    .run();
}

#[test]
#[ignore = "tests/released runs it"]
fn both_versions_count_the_same_slots_and_a_new_worker_finishes_what_is_left() {
    for [first, second] in BOTH_WAYS {
        let redis = Redis::start();
        let client = redis.client();
        let batch = Batch::new("across versions").on_success(FLAKY.with(100));
        let id = batch.id().to_owned();
        client
            .push_batch(batch, (0..6).map(|id| GATED.with(id)))
            .unwrap();
        let doomed = start_worker(first, &redis);
        redis.await_waiting(4);

        // The first worker takes no more, so these meet the limit in the second.
        doomed.signal("TSTP");
        doomed.out.await_text("quiet", 1);
        let survivor = start_worker(second, &redis);
        let members = (6..10).map(|member| GATED.with(member).batch(&id));
        client.push_all(members).unwrap();
        redis.await_waiting(8);
        assert_eq!(Journal::await_ids(&redis, "began", 2).len(), 2, "{first:?}");

        drop(doomed);
        survivor.out.await_text("recovered 2 jobs", 1);
        let _successor = start_worker(Version::Current, &redis);
        redis.folder.write("gate", "");
        let expected = Vec::from_iter((0..10).chain([100]));
        assert_eq!(Journal::await_ids(&redis, "done", 11), expected);
        wait_until("the limit to be forgotten", || {
            redis.keys("stdq:*concurrent*").is_empty()
        });
    }
}

#[test]
#[ignore = "tests/released runs it"]
fn both_versions_count_the_same_starts_under_a_rate() {
    for [first, second] in BOTH_WAYS {
        let redis = Redis::start();
        let client = redis.client();
        client.push_all([0, 1].map(|id| QUICK.with(id))).unwrap();
        Finished::run(&mut app(first, &redis, &["work", "--until-empty"])).success();

        client.push_all((2..6).map(|id| QUICK.with(id))).unwrap();
        let _worker = start_worker(second, &redis);
        redis.await_waiting(3);
        assert_eq!(Journal::await_ids(&redis, "done", 3).len(), 3, "{first:?}");
    }
}

#[test]
#[ignore = "tests/released runs it"]
fn a_cursor_that_one_version_saved_is_resumed_by_the_other() {
    for [first, second] in BOTH_WAYS {
        let redis = Redis::start();
        redis
            .client()
            .push_all((0..50).map(|id| RESUMABLE.with(id)))
            .unwrap();
        let doomed = start_worker(first, &redis);
        Journal::await_ids(&redis, "saved0", 1);
        drop(doomed);
        Finished::run(&mut app(second, &redis, &["work", "--until-empty"])).success();

        let mut done = Journal::await_ids(&redis, "done", 50);
        done.dedup();
        assert_eq!(done, Vec::from_iter(0..50));
        let journal = Journal::read(&redis);
        let mut saved = Vec::new();
        for entry in journal.entries() {
            assert!(entry.event != "step0" || !saved.contains(&entry.id));
            if entry.event == "saved0" {
                saved.push(entry.id);
            }
        }
    }
}

#[test]
#[ignore = "tests/released runs it"]
fn a_unique_job_that_one_version_pushed_is_a_duplicate_to_the_other() {
    const ARGUMENTS: [&str; 3] = [r#"[7]"#, r#"["é",1.5,null]"#, r#"[{"a":1,"b":[2]}]"#];
    for versions in BOTH_WAYS {
        let redis = Redis::start();
        for version in versions {
            for args in ARGUMENTS {
                Finished::run(&mut app(version, &redis, &["push", "RubyJob", args])).success();
            }
        }
        assert_eq!(redis.jobs("queue:default").len(), ARGUMENTS.len());
    }
}

/// The way back, as docs/checking.md gives it.
#[test]
#[ignore = "tests/released runs it"]
fn the_release_runs_every_job_after_a_rollback() {
    let redis = Redis::start();
    let client = redis.client();
    client.push_all((0..10).map(|id| GATED.with(id))).unwrap();
    let ordered = (101..104).map(|id| ORDERED.with((id, 0)).queue("later"));
    client.push_all(ordered).unwrap();
    let worker = start_worker(Version::Current, &redis);
    redis.await_waiting(8);
    worker.signal("TERM");
    redis.folder.write("gate", "");
    worker.wait().success();

    Finished::run(&mut stdq(&redis, &["recover", "--all"])).success();
    let later = redis.jobs("queue:later").into_iter().rev();
    let ids = later.map(|job| job["args"][0].to::<u32>().unwrap());
    assert_eq!(Vec::from_iter(ids), [101, 102, 103]);
    let flags = ["work", "--until-empty", "-q", "default", "-q", "later"];
    let mut released = app(Version::Released, &redis, &flags);
    Finished::run(released.args(["--job", "OrderedJob=true"])).success();
    assert_eq!(
        Journal::await_ids(&redis, "done", 10),
        Vec::from_iter(0..10)
    );
    assert_eq!(redis.number(&["GET", "stat:processed"]), 13);
}
