//! `stdq cron add`, `rm`, `pause` and `resume`.

use stdq::json;
use stdq::json::Value;

use super::cron;
use crate::support::{Finished, Program, Redis, stdq, wait_until};

const CONFIG: &str = r#"{
    "jobs": {"DigestJob": {"queue": "mail", "retry": 2}},
    "cron": {"nightly": {"schedule": "0 3 * * *", "class": "ReportJob"}}
}"#;

fn listed(redis: &Redis, flags: &[&str]) -> Vec<Value> {
    let lines = cron(redis, &[&["--json"], flags].concat()).success();
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

fn names(redis: &Redis, flags: &[&str]) -> Vec<String> {
    let name = |row: &Value| row["name"].to().unwrap();
    listed(redis, flags).iter().map(name).collect()
}

#[test]
fn a_schedule_is_added_run_paused_replaced_and_removed() {
    let redis = Redis::start();
    redis.folder.write("stdq.json", CONFIG);
    let said = |words: &[&str]| cron(&redis, words).success();
    let flags = [
        "--zone",
        "Asia/Tokyo",
        "--description",
        "weekly",
        "--skip-while-running=2h",
    ];
    let added = said(
        &[
            &["add", "digest", "0 8 * * mon", "DigestJob", "[42]"],
            &flags[..],
        ]
        .concat(),
    );
    assert!(added.starts_with("added digest; its next tick") && added.ends_with(" 08:00 +09:00\n"));

    let jid = said(&["run", "digest"]);
    let job = redis.jobs("queue:mail").remove(0);
    assert_eq!(
        json!([job["jid"], job["args"], job["retry"]]),
        json!([jid.trim(), [42], 2])
    );
    assert!(
        cron(&redis, &["run", "digest"])
            .complaint(1)
            .contains(jid.trim())
    );

    assert_eq!(said(&["pause", "digest"]), "paused digest\n");
    assert_eq!(
        said(&["add", "digest", "@daily", "DigestJob", "-q", "low"]),
        "replaced digest, which is still paused\n"
    );
    let row = listed(&redis, &["--paused"]).remove(0);
    assert_eq!(
        json!([row["schedule"], row["queue"], row["added"], row["next_at"]]),
        json!(["@daily", "low", true, null])
    );
    assert!(said(&["resume", "digest"]).starts_with("resumed digest; its next tick"));

    assert_eq!(names(&redis, &[]), ["nightly", "digest"]);
    assert_eq!(names(&redis, &["-n", "1"]), ["nightly"]);
    assert_eq!(names(&redis, &["--skip", "1"]), ["digest"]);
    assert_eq!(names(&redis, &["--text", "report"]), ["nightly"]);
    assert_eq!(said(&["rm", "digest"]), "removed digest\n");

    // No worker has published it yet.
    said(&["pause", "nightly"]);
    assert_eq!(names(&redis, &["--paused"]), ["nightly"]);
    said(&["resume", "nightly"]);
    assert!(names(&redis, &["--paused"]).is_empty());
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let redis = Redis::start();
    redis.folder.write("stdq.json", CONFIG);
    cron(&redis, &["add", "digest", "@yearly", "A"]).success();
    let state = || (redis.keys("*"), redis.call(&["HGETALL", "stdq:cron:added"]));
    let before = state();
    for (line, cause) in [
        ("add|digest|0 24 * * *|A", "the hour takes 0 to 23"),
        ("add|digest|0 0 30 feb *|A", "0 0 30 feb *"),
        ("add|digest|0|8|*|*|*|A", "an expression in quotes"),
        (
            "add|digest|@daily|A|--zone|Mars/Olympus",
            "there is no zone Mars/Olympus",
        ),
        ("add|digest|@daily|A|7", "must be a JSON array"),
        ("add|digest|@daily|", "a job needs a class"),
        ("add|digest|@daily|A|-q|", "a queue's name"),
        (
            "add|digest|@daily|A|--catch-up|soon",
            "--catch-up: expected",
        ),
        (
            "add|digest|@daily|A|--skip-while-running=maybe",
            "--skip-while-running: expected",
        ),
        ("add||@daily|A", "name must be 1 to 255 bytes"),
        ("add|nightly|@daily|A", "nightly is configured"),
        ("rm|nightly", "nightly is configured"),
        ("rm|digets", "the nearest is digest"),
        ("pause|digets", "the nearest is digest"),
        ("resume|other", "there is no schedule other"),
        ("rm|digest|--text|a", "--text is only for listing"),
        ("pause|digest|--zone|UTC", "--zone is only for `cron add`"),
    ] {
        let complaint = cron(&redis, &Vec::from_iter(line.split('|'))).complaint(2);
        assert!(complaint.contains(cause), "{line}: {complaint}");
    }
    assert_eq!(state(), before);
}

#[test]
fn values_read_as_they_were_meant() {
    let redis = Redis::start();
    let add = |words: &[&str]| cron(&redis, &[&["add"], words].concat()).success();
    add(&["a", "@daily Asia/Tokyo", "A", "--zone", "asia/tokyo"]);
    add(&["a", "@Every 5m", "A"]);
    let lock_after = |flag| {
        add(&["a", "@daily", "A", flag]);
        cron(&redis, &["run", "a"]).success();
        let job = redis.jobs("queue:default").remove(0);
        redis.call(&["FLUSHALL"]);
        job["stdq_unique"]["ttl"].clone()
    };
    assert_eq!(lock_after("--skip-while-running=1"), json!(86_400_000));
    assert!(lock_after("--skip-while-running=0").is_null());
}

#[test]
fn stats_counts_the_schedules_and_the_paused_ones() {
    let redis = Redis::start();
    redis.folder.write("stdq.json", CONFIG);
    let run = |words: &[&str]| Finished::run(&mut stdq(&redis, words)).success();
    assert!(!run(&["stats"]).contains("SCHEDULES"));
    let worker = Program::start(&mut stdq(&redis, &["work"]));
    wait_until("the schedule to be published", || {
        redis.number(&["HLEN", "stdq:schedules"]) == 1
    });
    drop(worker);
    for name in ["a", "b"] {
        run(&["cron", "add", name, "@yearly", "A"]);
    }
    for name in ["a", "nightly"] {
        run(&["cron", "pause", name]);
    }
    assert!(run(&["stats"]).contains("  SCHEDULES  PAUSED SCHEDULES\n"));
    let stats: Value = run(&["stats", "--json"]).parse().unwrap();
    assert_eq!(
        json!([stats["schedules"], stats["paused_schedules"]]),
        json!([3, 2])
    );
}
