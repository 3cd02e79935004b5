//! Beside Resque, with keys as Resque 3.0 and resque-scheduler 5.0 write them.

use stdq::Format;
use stdq::admin::{Action, Filter, Place};

use super::{admin, attempt, client, default_queue, json_lines, numbers, run};
use crate::support::Redis;

fn failure(number: usize, exception: &str) -> String {
    format!(
        r#"{{"failed_at":"2026/01/31 09:30:00 UTC","payload":{{"class":"A","args":[{number},1.0]}},"exception":"{exception}","error":"bad","backtrace":[],"worker":"host1:22:low","queue":"low"}}"#
    )
}

#[test]
fn failures_are_listed_and_retried_as_the_payload_that_failed() {
    let redis = Redis::start();
    let failures: Vec<_> = (0..100)
        .map(|number| failure(number, ["Timeout", "Boom"][number % 2]))
        .collect();
    redis.call(
        &[
            &["RPUSH".to_owned(), "resque:failed".to_owned()],
            &failures[..],
        ]
        .concat(),
    );
    redis.call(&["ZADD", "resque:stdq:dead", "1", "{oops"]);
    let admin = admin(&redis, Format::Resque);
    assert_eq!(admin.stats().unwrap().dead, 101);
    let last = &admin
        .list(&Place::Dead, &Filter::new().reverse().limit(1))
        .unwrap()[0];
    assert_eq!(
        (&*last.args_text(), last.worker(), last.queue().as_deref()),
        ("[99,1.0]", Some("host1:22:low"), Some("low"))
    );
    assert_eq!(
        last.at(),
        Some(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_769_851_800))
    );

    assert_eq!(
        run(&redis, "--format resque retry dead --error Timeout"),
        "enqueued 50 jobs\n"
    );
    assert_eq!(
        redis.items("resque:queue:low")[1],
        r#"{"class":"A","args":[2,1.0]}"#
    );
    assert_eq!(
        redis.items("resque:failed"),
        Vec::from_iter(failures.into_iter().skip(1).step_by(2))
    );
    assert_eq!(
        run(&redis, "--format resque rm dead --all"),
        "deleted 51 jobs\n"
    );
}

#[test]
fn equal_payloads_share_an_id_and_a_limit_takes_one_of_them() {
    let redis = Redis::start();
    ["[1]", "[2]", "[1]", "[1]"]
        .iter()
        .for_each(|args| drop(run(&redis, &format!("--format resque push A {args}"))));
    let id = json_lines(&redis, "--format resque ls queue:default")[0]["stdq_id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        run(&redis, &format!("--format resque kill --jid {id} -n 1")),
        "killed 1 job\n"
    );
    assert_eq!(
        numbers(
            &admin(&redis, Format::Resque),
            &default_queue(),
            &Filter::new()
        ),
        [2, 1, 1]
    );
    let killed = &redis.jobs("resque:failed")[0];
    assert_eq!(
        ["payload", "exception", "queue"].map(|name| killed[name].to_string()),
        [r#"{"class":"A","args":[1]}"#, "\"Killed\"", "\"default\""]
    );
    assert_eq!(
        run(
            &redis,
            &format!("--format resque move queue:default --jid {id} --to low")
        ),
        "moved 2 jobs\n"
    );
    assert_eq!(
        redis.items("resque:queue:low"),
        [r#"{"class":"A","args":[1]}"#; 2]
    );
}

#[test]
fn delayed_jobs_leave_none_of_the_schedulers_keys_behind() {
    let redis = Redis::start();
    let at = |number: u32| {
        std::time::UNIX_EPOCH
            + std::time::Duration::from_secs(4_000_000_000 + u64::from(number.max(60)))
    };
    client(&redis, Format::Resque)
        .push_all((0..100).map(|n| stdq::Request::new("A", n).at(at(n))))
        .unwrap();
    let admin = admin(&redis, Format::Resque);
    assert_eq!(admin.stats().unwrap().scheduled, 100);
    assert_eq!(
        numbers(&admin, &Place::Schedule, &Filter::new().skip(59).limit(4)),
        [59, 60, 61, 62]
    );

    assert_eq!(
        admin
            .apply(
                &Action::Move("low".into()),
                &Place::Schedule,
                &Filter::new()
            )
            .unwrap(),
        100
    );
    assert_eq!(
        admin
            .list(&Place::Schedule, &Filter::new().reverse())
            .unwrap()[0]
            .at(),
        Some(at(99))
    );
    assert_eq!(
        admin
            .apply(&Action::Retry, &Place::Schedule, &Filter::new().text("7"))
            .unwrap(),
        19
    );
    assert_eq!(
        redis.items("resque:queue:low")[0],
        r#"{"class":"A","args":[7]}"#
    );
    assert_eq!(
        admin
            .apply(&Action::Delete, &Place::Schedule, &Filter::new())
            .unwrap(),
        81
    );
    assert_eq!(redis.keys("*"), ["resque:queue:low", "resque:queues"]);
}

#[test]
fn rubys_workers_are_shown_and_what_resque_lacks_is_said() {
    let (redis, id) = (Redis::start(), "host1:22462:default,low");
    let work = r#"{"queue":"default","run_at":"2026-01-31T09:30:00Z","payload":{"class":"SlowJob","args":[300]}}"#;
    redis.call(&["SADD", "resque:workers", id]);
    redis.call(&[
        "MSET",
        &format!("resque:worker:{id}"),
        work,
        &format!("resque:worker:{id}:started"),
        "2026-01-31 09:00:00 +0000",
    ]);
    redis.call(&[
        "HSET",
        "resque:workers:heartbeat",
        id,
        "2026-01-31T09:30:05+00:00",
    ]);
    assert_eq!(
        run(&redis, "--format resque stats processes --json").trim_end(),
        concat!(
            r#"{"id":"host1:22462:default,low","busy":1,"threads":1,"rss":null,"quiet":false,"stopping":false,"not_responding":true,"#,
            r#""beat_at":1769851805.0,"queues":["default","low"],"tag":"","runners":[],"runtime":"resque","#,
            r#""started_at":1769850000.0,"host":"host1","pid":22462}"#
        )
    );
    assert!(run(&redis, "--format resque ls running").contains("SlowJob"));
    for line in ["ls retry", "stats batches", "stats locks", "stop host1"] {
        assert!(
            attempt(&redis, &format!("--format resque {line}"))
                .complaint(2)
                .contains("Resque"),
            "{line}"
        );
    }
}
