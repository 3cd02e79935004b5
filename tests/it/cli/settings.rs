//! What a user has set is read as it was meant, and then obeyed or refused by name.

use std::time::Duration;

use stdq::{Client, Job, Request, json};

use crate::support::{Finished, Redis, example, stdq};

#[test]
fn values_read_as_people_write_them() {
    let redis = Redis::start();
    let config = r#"{
        "queues": [["critical", 3], "default"], "no_scheduler": "yes", "lease": "1 minute",
        "jobs": {
            "A": {"command": "true", "timeout": "1h30m", "memory_limit": "1.5GB", "unique": true},
            "B": {"unique": "10 min"}
        },
        "cron": {
            "a": {"schedule": "@every 30 minutes", "zone": "utc", "class": "C"},
            "b": {"schedule": "0 3 * * *", "zone": "europe/berlin", "class": "C"}
        }
    }"#;
    redis.folder.write("stdq.json", config);
    let run = |args: &[&str]| Finished::run(&mut stdq(&redis, args));
    for class in ["A", "B"] {
        let push = || run(&["push", class, "--in", "1h30m"]);
        assert_eq!(push().success(), push().success());
    }
    let now: f64 = redis.texts(&["TIME"])[0].parse().unwrap();
    let first = redis.texts(&["ZRANGE", "schedule", "0", "0", "WITHSCORES"]);
    let delay = first[1].parse::<f64>().unwrap() - now;
    assert!((5300.0..5402.0).contains(&delay), "{delay}");
    let log = run(&["work", "--until-empty"]).success();
    assert!(log.contains("runs critical,default on"), "{log}");
}

#[test]
fn a_setting_that_would_be_ignored_is_refused_by_name() {
    let redis = Redis::start();
    let url = |rest: &str| format!("{}?{rest}", redis.url());
    let twice = "the URL gives it twice";
    for (args, config, expected) in [
        (
            &["push", "A", "-qa", "-qb"][..],
            "",
            "--queue is given twice",
        ),
        (
            &["work", "-Ca.json", "-Cb.json"],
            "",
            "--config is given twice",
        ),
        (
            &["work", "--on-death=A", "--on-death=B"],
            "",
            "--on-death is given twice",
        ),
        (
            &["work", "--job=A=true", "--job=A=false"],
            "",
            "--job is given twice for A",
        ),
        (&["work", "--allow-host=a"], "", "is for --metrics"),
        (&["work", "--namespace=app\n"], "", "no space around it"),
        (
            &["work"],
            r#"{"jobs": {"EchoJob": {"max_jobs": 5}}}"#,
            "max_jobs: it is for a class with",
        ),
        (
            &["work"],
            r#"{"jobs": {"EchoJob": {"isolate": false, "memory_limit": "1GB"}}}"#,
            "needs \"isolate\"",
        ),
        #[cfg(feature = "ruby")]
        (&["work", "--ruby-processes=2"], "", "is for a Ruby app"),
        (&["work", "-q", "a,3,5"], "", "a whole weight"),
        (
            &["work", "-qa,3", "-qa,5"],
            "",
            "the queue a is given twice",
        ),
        (&["work", "-v", "--log-level=off"], "", "not both"),
        (&["work", "--redis", &url("db=1&db=2")], "", twice),
        (
            &["work", "--redis", "unix://:a@/none?password=b"],
            "",
            twice,
        ),
        (
            &["work", "--redis", &url("ssl_check_hostname=true")],
            "",
            "rediss://",
        ),
        (
            &["work"],
            r#"{"concurrency": []}"#,
            "expected a single value",
        ),
        (
            &["work"],
            r#"{"jobs": {"A": {"limit": {"concurrent": 1, "per": "1h"}}}}"#,
            "per: it is",
        ),
        (
            &["work"],
            r#"{"jobs": {"A": {"retry": 3, "retry_for": "1h"}}}"#,
            "not both",
        ),
    ] {
        redis.folder.write("stdq.json", config);
        let error = Finished::run(&mut example("jobs", &redis, args)).complaint(2);
        assert!(error.contains(expected), "{args:?} {config}: {error}");
    }
    assert!(redis.keys("*").is_empty());

    let builder = Client::builder().url(redis.url());
    let error = builder
        .connector(|socket, _| Ok(socket))
        .build()
        .unwrap_err();
    assert!(error.to_string().contains("Unix socket"), "{error}");
}

#[test]
fn a_flag_for_the_log_level_beats_verbose_in_the_file() {
    let redis = Redis::start();
    redis.folder.write("stdq.json", r#"{"verbose": true}"#);
    let args = ["work", "--until-empty", "--log-level", "off"];
    assert_eq!(
        Finished::run(&mut example("jobs", &redis, &args)).success(),
        ""
    );
}

#[test]
fn a_rust_producer_reaches_the_keys_that_a_worker_in_its_environment_reads() {
    let redis = Redis::start();
    let produce = || {
        let mut command = example("jobs", &redis, &[]);
        command.env("PRODUCE", "1");
        command
    };
    let named = redis
        .folder
        .write("app.json", "\u{feff}{\"namespace\": \"app\", // ours\r\n}");
    Finished::run(produce().env("STDQ_CONFIG", &named)).success();
    assert_eq!(redis.jobs("app:queue:default").len(), 1);

    redis.folder.write("stdq.json", r#"{"namespace": "here"}"#);
    Finished::run(&mut produce()).success();
    Finished::run(produce().env("STDQ_NAMESPACE", "variable")).success();
    assert_eq!(
        redis.keys("*queue:default"),
        ["app", "here", "variable"].map(|prefix| format!("{prefix}:queue:default"))
    );

    let error = Finished::run(produce().env("STDQ_CONFIG", "missing.json")).complaint(1);
    assert!(error.contains("cannot read missing.json"), "{error}");
}

#[test]
fn the_workers_file_overrides_a_class_s_retry_options_but_not_those_of_one_push() {
    const FAIL: Job<u32> = Job::new("Fail");
    let redis = Redis::start();
    let config =
        r#"{"jobs": {"Fail": {"command": "false", "retry": 0, "dead": true, "backoff": [0]}}}"#;
    redis.folder.write("stdq.json", config);
    let stored = json!(FAIL.retries(3).with(2)).to_string();
    let requests = [
        FAIL.retries(3).dead(false).with(0),
        FAIL.retry_for(Duration::from_secs(3600)).with(1),
        json::parse::<Request>(&stored).unwrap(),
        FAIL.retries(3).with(3).retries(2),
    ];
    redis.client().push_all(requests).unwrap();
    Finished::run(&mut stdq(&redis, &["work", "--until-empty"])).success();
    let mut retries = Vec::from_iter(redis.jobs("dead").iter().map(|job| {
        let number = |value: &json::Value| value.to::<u32>().unwrap();
        (number(&job["args"][0]), number(&job["retry_count"]))
    }));
    retries.sort();
    assert_eq!(retries, [(0, 0), (1, 0), (2, 0), (3, 2)]);
}

#[test]
#[cfg(feature = "ruby")]
fn sidekiq_s_yaml_is_known_by_its_ending_in_any_case() {
    let redis = Redis::start();
    redis.folder.write("sidekiq.YML", ":queues: [shouted]");
    redis.folder.write("app.rb", "require 'sidekiq'");
    let work = [
        "work",
        "--until-empty",
        "-r",
        "./app.rb",
        "-C",
        "sidekiq.YML",
    ];
    let log = Finished::run(&mut stdq(&redis, &work)).success();
    assert!(log.contains("runs shouted on"), "{log}");
}

#[test]
fn a_command_that_loads_no_app_says_that_it_does_not_read_sidekiq_s_yaml() {
    let redis = Redis::start();
    redis.folder.write("sidekiq.yml", ":queues: [default]");
    let recover = ["recover", "--all", "-C", "sidekiq.yml"];
    let complaint = Finished::run(&mut stdq(&redis, &recover)).complaint(2);
    assert!(
        complaint.contains("`recover` does not read Sidekiq's YAML"),
        "{complaint}"
    );
}
