//! `stdq check`

use super::{attempt, json_lines, run};
use crate::support::{Finished, Redis, stdq};

const CONFIG: &str = r#"{"jobs": {"MailJob": {"command": "true", "queue": "mail"}}}"#;

fn durable() -> Redis {
    let redis = Redis::start_on_tcp(&["--appendonly", "yes"]);
    redis.folder.write("stdq.json", CONFIG);
    redis
}

/// The lines of a check that failed, without those that say that all is well.
#[track_caller]
fn findings(finished: Finished) -> Vec<String> {
    assert_eq!(finished.code, Some(1), "{}{}", finished.out, finished.err);
    let lines = finished.out.lines().filter(|line| !line.starts_with("ok"));
    lines
        .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
        .collect()
}

#[test]
fn a_sound_setup_passes_and_nothing_is_changed() {
    let redis = durable();
    run(&redis, "push MailJob");
    let before = (redis.keys("*"), redis.items("queue:mail"));
    let lines = json_lines(&redis, "check --strict");
    let subjects = lines.iter().map(|line| line["subject"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(subjects),
        [
            "config",
            "acl",
            "redis",
            "eviction",
            "persistence",
            "queues",
            "classes"
        ]
    );
    assert_eq!((redis.keys("*"), redis.items("queue:mail")), before);
}

#[test]
fn a_mistake_in_the_config_is_a_fault_and_the_server_is_still_checked() {
    let redis = durable();
    redis.call(&[
        "CONFIG",
        "SET",
        "maxmemory-policy",
        "allkeys-lru",
        "maxmemory",
        "1gb",
    ]);
    let found = findings(attempt(&redis, "check --job A=./missing"));
    assert!(
        found[0].starts_with("fault config") && found[0].contains("./missing"),
        "{found:?}"
    );
    assert!(found[1].starts_with("fault eviction the policy allkeys-lru"));

    redis.folder.write("stdq.json", r#"{"concurency": 1}"#);
    assert!(
        attempt(&redis, "check")
            .complaint(1)
            .contains("no such key")
    );
}

#[test]
fn a_warning_fails_only_a_strict_check() {
    let redis = Redis::start();
    redis.folder.write("stdq.json", CONFIG);
    assert!(run(&redis, "check").contains("appendonly is off"));
    assert_eq!(findings(attempt(&redis, "check --strict")).len(), 1);
}

#[test]
fn a_redis_that_is_away_full_or_of_a_newer_layout_is_a_fault() {
    let mut redis = durable();
    redis.call(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(findings(attempt(&redis, "check"))[0].contains("% of maxmemory is used"));
    redis.call(&["CONFIG", "SET", "maxmemory", "0"]);
    redis.call(&["SET", "stdq:layout", "2"]);
    assert!(findings(attempt(&redis, "check"))[0].contains("upgrade stdq"));
    redis.kill();
    assert!(findings(attempt(&redis, "check"))[0].starts_with("fault redis cannot connect"));
}

#[test]
fn jobs_that_nothing_would_run_are_named() {
    let redis = durable();
    for line in [
        "MailJob",
        "LostJob -q mail",
        "MailJob -q typo",
        "MailJob -q held",
    ] {
        run(&redis, &format!("push {line}"));
    }
    run(&redis, "pause held");
    assert_eq!(
        findings(attempt(&redis, "check")),
        [
            "warning queues held has 1 job and is paused",
            "fault queues typo has 1 job, and neither a running worker nor this one serves it",
            "fault classes mail has jobs with no handler: LostJob",
        ]
    );
    run(&redis, "check -q mail -q ty* --job LostJob=true");
    let groups = r#"{"groups": {"a": {"queues": "mail"}, "b": {"queues": "typo"}}}"#;
    redis.folder.write("stdq.json", groups);
    run(&redis, "check --job MailJob=true --job LostJob=true");
}

#[test]
fn it_asks_for_exactly_the_commands_of_the_manuals_acl() {
    let redis = durable();
    let manual = include_str!("../../../docs/security.md");
    let rules = manual.split("ACL SETUSER worker").nth(1).unwrap();
    let rules = rules.split("```").next().unwrap().replace(['\'', '\\'], "");
    let rules: Vec<_> = rules.split_whitespace().collect();
    let for_reading = ["+hlen", "+hvals", "+mget", "+zscan"];
    let url = redis.url().replace("//", "//worker:PASSWORD@");
    let check_with = |more: &str| {
        redis.call(
            &[
                &["ACL", "SETUSER", "worker", "reset"],
                &rules[..],
                &for_reading,
                &[more],
            ]
            .concat(),
        );
        Finished::run(&mut stdq(&redis, &["check", "--strict", "--redis", &url]))
    };
    assert!(!check_with("on").success().contains("PASSWORD"));
    for command in rules.iter().filter_map(|rule| rule.strip_prefix('+')) {
        let found = findings(check_with(&format!("-{command}"))).join("\n");
        let name = command.split('|').next().unwrap();
        assert!(found.to_lowercase().contains(name), "{command}: {found}");
    }
}

#[test]
fn limits_for_a_misspelt_queue_get_a_warning() {
    let redis = durable();
    let limits = r#"{"queue_limits": {"mail": {"concurrent": 1}, "mial": {"concurrent": 1}}, "#;
    let config = CONFIG.replacen('{', limits, 1);
    redis.folder.write("stdq.json", config);
    assert_eq!(
        findings(attempt(&redis, "check --strict")),
        ["warning queues mial has limits, but there is no such queue"]
    );
}
