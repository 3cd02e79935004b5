//! What a released version left in Redis must open, whole, in every later one.
//!
//! Each `.jsonl` file has one key a line, as `[key, type, milliseconds to live, value]`, and must
//! never change. A new release gets a file of its own from `record`.

mod second;

use std::process::Command;

use stdq::Request;
use stdq::json::Value;

use crate::support::{Finished, Redis, example};

const CONFIG: &str = r#"{
    "lease": 1,
    "jobs": {
        "StubbornJob": {"limit": {"concurrent": 1, "rate": 9, "per": "1h", "per_process": 1}},
        "FailJob": {"retry": 1, "backoff": "1h"}
    },
    "cron": {"minutely": {"schedule": "* * * * *", "class": "EchoJob", "queue": "unserved"}}
}"#;
/// Each format, and its namespace.
const FORMATS: [(&str, &str); 2] = [("sidekiq", ""), ("resque", "resque:")];

fn app(redis: &Redis, format: &str, args: &[&str]) -> Command {
    redis.folder.write("stdq.json", CONFIG);
    example("jobs", redis, &[args, &["--format", format]].concat())
}

fn load(fixture: &str) -> Redis {
    let redis = Redis::start();
    for line in fixture.lines() {
        let (key, kind, ttl, value): (String, String, i64, Value) =
            stdq::json::parse(line).unwrap();
        let bytes = |item: &Value| {
            item.to::<String>()
                .map(String::into_bytes)
                .or(item.to())
                .unwrap()
        };
        let mut items: Vec<Vec<u8>> = value.as_array().unwrap().iter().map(bytes).collect();
        let write = match &kind[..] {
            "string" => "SET",
            "list" => "RPUSH",
            "set" => "SADD",
            "hash" => "HSET",
            _ => {
                items.reverse();
                "ZADD"
            }
        };
        redis.call(&[vec![write.into(), key.clone().into()], items].concat());
        if ttl > 0 {
            redis.call(&["PEXPIRE", &key, &ttl.to_string()]);
        }
    }
    redis
}

#[test]
fn layout_1_opens_whole() {
    let redis = load(include_str!("layout-1.jsonl"));
    redis.folder.write("gate", "");
    let unique = stdq::Unique::until_done(std::time::Duration::from_secs(1));
    assert!(
        redis
            .client()
            .push(Request::new("EchoJob", "unique".to_owned()).unique(unique))
            .unwrap()
            .is_duplicate()
    );
    let outer = redis.items("stdq:batches").into_iter().find_map(|id| {
        redis
            .client()
            .batch(&id)
            .unwrap()
            .filter(|batch| batch.description == "outer")
    });
    assert_eq!(
        outer.map(|batch| [batch.total, batch.pending, batch.failed]),
        Some([4, 2, 1])
    );

    for (format, prefix) in FORMATS {
        assert!(
            Finished::run(&mut app(&redis, format, &["ls", "dead"]))
                .success()
                .contains("FailJob"),
            "{format}"
        );
        ["schedule", "retry", "delayed_queue_schedule"]
            .iter()
            .for_each(|set| redis.make_due(&format!("{prefix}{set}")));
        let log = Finished::run(&mut app(
            &redis,
            format,
            &["work", "--until-empty", "-q", "default", "-q", "idle"],
        ))
        .success();
        let count = |part: &str| log.matches(part).count();
        let done = |class: &str| {
            log.lines()
                .filter(|line| line.contains(class) && line.ends_with("done"))
                .count()
        };
        assert_eq!(
            [
                count("echo [\"queued\"]"),
                count("echo [\"later\"]"),
                count("fail, dead")
            ],
            [1; 3],
            "{log}"
        );
        assert_eq!(
            [done("StubbornJob"), done("CountJob"), count("step")],
            [2, 1, 2],
            "{log}"
        );
        if format == "sidekiq" {
            assert_eq!(
                ["unique", "inner success", "outer complete", "expired"].map(count),
                [1; 4],
                "{log}"
            );
        }
    }
    for kind in ["held:*", "leases", "epochs", "waiting:*", "unique:*"] {
        assert_eq!(redis.keys(&format!("*stdq:{kind}")), [""; 0]);
    }
}
