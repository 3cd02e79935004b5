//! `stdq cron`, and the config file's `cron`.

use stdq::json;
use stdq::json::Value;

use super::{cron, zone_file};
use crate::support::{Finished, Program, Redis, example, stdq, wait_until};

const CONFIG: &str = r#"{"cron": {
    "nightly": {"schedule": "0 3 * * *", "zone": "Asia/Kolkata", "class": "ReportJob", "args": [1, "a"]},
    "alone": {"schedule": "@yearly", "class": "SweepJob", "queue": "low", "skip_while_running": true},
}}"#;

#[test]
fn it_lists_and_runs_schedules_from_the_file_or_from_workers() {
    let redis = Redis::start();
    assert!(cron(&redis, &[]).success().starts_with("no schedules"));
    let path = redis.folder.write("stdq.json", CONFIG);
    assert!(
        cron(&redis, &[])
            .success()
            .ends_with(" 03:00 +05:30  yes\n")
    );
    let jid = cron(&redis, &["run", "nightly"]).success();
    assert_eq!(
        redis.jobs("queue:default")[0]["jid"].as_str(),
        Some(jid.trim())
    );

    let _worker = Program::start(&mut stdq(&redis, &["work"]));
    wait_until("the schedules to be published", || {
        redis.number(&["HLEN", "stdq:schedules"]) == 2
    });
    std::fs::remove_file(path).unwrap();
    let listed: Vec<Value> = cron(&redis, &["--json"])
        .success()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert_eq!(
        (&listed[0]["name"], &listed[1]["args"]),
        (&json!("alone"), &json!([1, "a"]))
    );
    assert_eq!(listed[1]["no_worker"], json!(false));
    assert_eq!(
        listed[1]["next_at"].to::<u64>().unwrap() % 86_400,
        21 * 3600 + 1800
    );

    let jid = cron(&redis, &["run", "alone"]).success();
    assert!(
        cron(&redis, &["run", "alone"])
            .complaint(1)
            .contains(jid.trim())
    );
    assert_eq!(redis.jobs("queue:low").len(), 1);
    assert!(
        cron(&redis, &["run", "nighty"])
            .complaint(2)
            .contains("the nearest is nightly")
    );
    assert!(cron(&redis, &["nightly"]).complaint(2).contains("run NAME"));
}

#[test]
fn a_schedule_that_the_release_published_is_run_with_its_lock() {
    let redis = Redis::start();
    let payload =
        json!({"class": "A", "args": [], "stdq_unique": {"until": "done", "key": "cron:a"}});
    let definition = json!({
        "schedule": "@daily", "zone": "UTC", "payload": payload.to_string(), "queue": "low",
        "lock_ms": 600_000, "since": 1, "seen": 1
    });
    redis.call(&["HSET", "stdq:schedules", "a", &definition.to_string()]);
    let jid = cron(&redis, &["run", "a"]).success();
    assert!(
        cron(&redis, &["run", "a"])
            .complaint(1)
            .contains(jid.trim())
    );
}

#[test]
fn with_resque_it_pushes_resques_payload() {
    let redis = Redis::start();
    redis.folder.write(
        "stdq.json",
        r#"{"format": "resque", "cron": {"a": {"schedule": "@daily", "class": "A"}}}"#,
    );
    cron(&redis, &["run", "a"]).success();
    assert_eq!(
        redis.items("resque:queue:default"),
        [r#"{"class":"A","args":[],"stdq_schedule":"a"}"#]
    );
}

#[test]
fn a_mistake_in_the_file_stops_the_worker_and_names_its_line() {
    let redis = Redis::start();
    redis.folder.write("Cut", &zone_file("UTC0")[..60]);
    redis
        .folder
        .write("Odd", zone_file("CET-1CEST,M3.6.0,M10.5.0"));
    for (members, cause) in [
        (r#""class": "A""#, "give it a \"schedule\""),
        (r#""schedule": "@daily""#, "give it a \"class\""),
        (
            r#""schedule": "0 24 * * *", "class": "A""#,
            "the hour takes 0 to 23",
        ),
        (
            r#""schedule": "@daily", "class": "A", "zones": "UTC""#,
            "the nearest is \"zone\"",
        ),
        (
            r#""schedule": "@daily", "class": "A", "args": 1"#,
            "expected an array",
        ),
        (
            r#""schedule": "@daily", "class": "A", "skip_while_running": "maybe""#,
            "true, false or a time",
        ),
        (
            r#""schedule": "@daily", "class": "A", "zone": "Europe/Berlin""#,
            "install tzdata",
        ),
        (
            r#""schedule": "@daily", "class": "A", "zone": "Cut""#,
            "is not a TZif file",
        ),
        (
            r#""schedule": "@daily", "class": "A", "zone": "Odd""#,
            "is not a TZif file",
        ),
    ] {
        redis.folder.write(
            "stdq.json",
            format!("{{\"cron\": {{\n\"a\": {{{members}}}}}}}"),
        );
        let complaint =
            Finished::run(stdq(&redis, &["work"]).env("TZDIR", redis.folder.path())).complaint(2);
        assert!(
            complaint.contains("stdq.json:2") && complaint.contains(cause),
            "{complaint}"
        );
    }
}

#[test]
fn utc_needs_no_zone_files() {
    let redis = Redis::start();
    redis.folder.write(
        "stdq.json",
        r#"{"cron": {"a": {"schedule": "@daily", "class": "A"}}}"#,
    );
    let listed = Finished::run(stdq(&redis, &["cron"]).env("TZDIR", redis.folder.path())).success();
    assert!(listed.contains(" 00:00 +00:00"), "{listed}");
}

#[test]
fn a_built_in_schedule_is_listed_and_run_until_the_config_file_replaces_it() {
    let redis = Redis::start();
    let run = |args: &[&str]| {
        Finished::run(example("jobs", &redis, args).env("ECHO_AT", "@yearly")).success()
    };
    assert!(run(&["cron"]).contains("@yearly"));
    run(&["cron", "run", "echo"]);
    assert_eq!(
        redis.jobs("queue:default")[0]["class"].as_str(),
        Some("EchoJob")
    );

    redis.folder.write(
        "stdq.json",
        r#"{"cron": {"echo": {"schedule": "@monthly", "class": "EchoJob"}}}"#,
    );
    let listing = run(&["cron"]);
    assert!(
        listing.contains("@monthly") && !listing.contains("@yearly"),
        "{listing}"
    );
}

#[test]
fn a_schedule_in_seconds_ticks_again_and_again_with_its_description_and_wrapper() {
    let redis = Redis::start();
    let config = r#"{"cron": {"often": {
        "schedule": "* * * * * * Asia/Tokyo", "description": "keeps the cache warm", "class": "WarmJob", "active_job": true
    }}}"#;
    let path = redis.folder.write("worker.json", config);
    let _worker = Program::start(&mut stdq(&redis, &["work", "-C", &path]));
    wait_until("two ticks", || redis.jobs("queue:default").len() >= 2);
    assert_eq!(redis.jobs("queue:default")[0]["wrapped"], json!("WarmJob"));
    let listed: Value = cron(&redis, &["--json"]).success().parse().unwrap();
    assert_eq!(listed["description"], json!("keeps the cache warm"));
    assert_eq!(listed["zone"], json!("Asia/Tokyo"));
}
