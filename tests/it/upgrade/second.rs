//! What version 0.2.0 stored: layout 1, with orders, statuses and today's waiting lines.

use std::process::Command;
use std::{env, fs};

use stdq::{State, json};

use super::load;
use crate::support::{Finished, Program, Redis, beside, example, wait_until};

const CONFIG: &str = r#"{
    "lease": 1,
    "jobs": {
        "StubbornJob": {"limit": {"concurrent": 1, "rate": 9, "per": "1h", "per_process": 1}},
        "FailJob": {"retry": 1, "backoff": "1h", "keep": "36500d"},
        "Answer": {"command": ["sh", "-c", "echo ok $0 >&3", "{0}"], "keep": "36500d", "hide_args": true},
        "Pause": {"command": ["sh", "-c", "echo pause 36500d >&3"], "limit": {"concurrent": 1}},
        "Event": {"command": ["echo", "event", "{0}"], "ordered": true, "queue": "idle"},
        "Entry": {"command": ["false"], "ordered": {"on_death": "stop"}, "retry": 0},
        "Sync": {"command": ["echo", "sync"], "unique": {"ttl": "36500d"}, "queue": "idle"},
        "Once": {"command": ["true"], "unique": {"until": "ttl", "ttl": "36500d"}},
        "Digest": {"command": ["echo", "digest", "{0}"], "unique": {"debounce": "36500d", "by": "1"}},
        "Stale": {"command": ["echo", "stale"], "expires_in": 0.001, "queue": "idle"}
    },
    "cron": {"often": {"schedule": "* * * * * *", "class": "EchoJob", "args": ["tick"]}}
}"#;
const MEMBERS: &str = r#"{"class": "Answer", "args": [42], "jid": "answer"}
{"class": "Sync"}
{"class": "FailJob", "retry": 0}"#;

fn run(redis: &Redis, args: &[&str]) -> String {
    Finished::run(&mut example("jobs", redis, args)).success()
}

#[test]
fn what_version_0_2_0_stored_opens_whole() {
    let redis = load(include_str!("layout-1-0.2.0.jsonl"));
    let without_cron = CONFIG.split("\"cron\"").next().unwrap();
    redis.folder.write("stdq.json", format!("{without_cron}}}"));
    redis.folder.write("gate", "");
    let (client, admin) = (redis.client(), redis.admin());

    let status = client.status("answer").unwrap().unwrap();
    assert_eq!(
        (status.state, status.result),
        (State::Succeeded, Some(json!(42)))
    );
    let batch = client.batch(&redis.items("stdq:batches")[0]);
    let batch = batch.unwrap().unwrap();
    assert_eq!([batch.total, batch.pending, batch.failed], [3, 1, 1]);
    let results = client.batch_results(&batch.id).unwrap();
    assert_eq!(results, [("answer".to_owned(), json!(42))]);
    let stats = admin.stats().unwrap();
    assert_eq!(
        [stats.waiting, stats.ordered, stats.stopped_keys],
        [1, 3, 1]
    );
    let limits = admin.limits().unwrap();
    assert!(
        limits
            .iter()
            .any(|limit| limit.id == "concurrent:StubbornJob" && limit.used == 1)
    );
    assert!(run(&redis, &["cron"]).contains("often"));

    // Each of these meets a lock that the release took.
    let stored = || ["queue:idle", "queue:default", "schedule"].map(|key| redis.items(key).len());
    let before = stored();
    run(&redis, &["push", "Sync"]);
    run(&redis, &["push", "Once"]);
    run(&redis, &["push", "Digest", r#"["new", 7]"#]);
    assert_eq!(stored(), before);

    redis.make_due("schedule");
    redis.make_due("retry");
    let log = run(
        &redis,
        &["work", "--until-empty", "-q", "default", "-q", "idle"],
    );
    let lines_with = |part: &str| Vec::from_iter(log.lines().filter(|line| line.contains(part)));
    let events = lines_with(": event ")
        .into_iter()
        .map(|line| line.rsplit(' ').next().unwrap());
    assert_eq!(Vec::from_iter(events), ["1", "2", "3"], "{log}");
    let once = [
        "digest new",
        ": sync",
        "[\"complete\"]",
        "expired",
        "fail, dead",
    ];
    assert_eq!(once.map(|part| lines_with(part).len()), [1; 5], "{log}");
    assert_eq!(
        lines_with("StubbornJob")
            .iter()
            .filter(|it| it.ends_with("done"))
            .count(),
        2
    );
    assert_eq!(lines_with("step").len(), 2, "{log}");
    assert_eq!(redis.keys("stdq:held:*"), [""; 0]);
    assert_eq!(redis.texts(&["HKEYS", "stdq:orders"]), ["Entry"]);
    assert_eq!(redis.items("stdq:limits:paused"), ["concurrent:Pause"]);
}

/// Has the example `jobs` of a release, which `STDQ_RELEASED_APP` names, leave every kind of key
/// behind a killed worker. It writes them to `STDQ_FIXTURE`.
#[test]
#[ignore = "records a new fixture"]
fn record() {
    let redis = Redis::start();
    redis.folder.write("stdq.json", CONFIG);
    redis.folder.write("members", MEMBERS);
    let program = env::var("STDQ_RELEASED_APP").unwrap();
    let release = |args: &[&str]| -> Command { beside(&redis, program.as_ref(), args) };
    let callbacks = [
        "--on-complete",
        r#"EchoJob ["complete"]"#,
        "--on-success",
        "FailJob",
    ];
    for job in [
        &["Sync"][..],
        &[&["--file", "members", "--batch", "members"][..], &callbacks].concat(),
        &["Event", "[1]"],
        &["Event", "[2]"],
        &["Event", "[3]"],
        &["Entry"],
        &["Entry"],
        &["Once"],
        &["Pause"],
        &["Stale"],
        &["Stale", "-q", "default"],
        &["Digest", r#"["old", 7]"#],
        &["FailJob"],
        &["StubbornJob", r#"["gate"]"#],
        &["StubbornJob", r#"["gate"]"#],
        &["CountJob", r#"[5, 3, "gate"]"#],
    ] {
        Finished::run(&mut release(&[&["push"], job].concat())).success();
    }
    Finished::run(&mut release(&["pause", "unserved"])).success();
    let worker = Program::start(&mut release(&["work", "-q", "default", "--lease", "1h"]));
    worker.out.await_text("step 3", 1);
    let kinds = "line:* stands-in:* batch:*:results batch:*:failed orders:stopped limits:paused \
        cron:succeeded stat:expired stat:classes hidden";
    wait_until("every kind of key", || {
        let exists = |kind| !redis.keys(&format!("stdq:{kind}")).is_empty();
        kinds.split(' ').all(exists)
    });
    worker.signal("KILL");
    worker.wait();
    // As they will be by the time that anyone reads this.
    redis.make_due("stdq:leases");

    let line = |key: &String| {
        let kind = redis.call(&["TYPE", key]);
        let value = match kind.as_str().unwrap() {
            "string" => json!([redis.call(&["GET", key])]),
            "list" => redis.call(&["LRANGE", key, "0", "-1"]),
            "set" => redis.call(&["SMEMBERS", key]),
            "hash" => redis.call(&["HGETALL", key]),
            _ => redis.call(&["ZRANGE", key, "0", "-1", "WITHSCORES"]),
        };
        format!(
            "{}\n",
            json!([key, kind, redis.number(&["PTTL", key]), value])
        )
    };
    let fixture: String = redis.keys("*").iter().map(line).collect();
    assert_eq!(load(&fixture).keys("*"), redis.keys("*"));
    fs::write(env::var("STDQ_FIXTURE").unwrap(), fixture).unwrap();
}
