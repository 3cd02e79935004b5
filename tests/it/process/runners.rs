//! Runners, the class `*`, and forwards.

use std::time::Duration;

use stdq::json;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

pub(super) fn source(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Gives every class to tests/apps/runner.py. The class `Timed` has a short timeout.
fn configure_runner(redis: &Redis, settings: Value) {
    let mut runner = settings.as_object().unwrap().clone();
    runner.insert(
        "command",
        json!(["python3", source("tests/apps/runner.py")]),
    );
    let config = json!({
        "runners": {"py": Value::Object(runner)},
        "jobs": {"*": {"runner": "py"}, "Timed": {"timeout": "100ms"}},
    });
    redis.folder.write("stdq.json", config.to_string());
}

fn work(redis: &Redis, flags: &[&str]) -> Program {
    Program::start(stdq(redis, &["work"]).args(flags))
}

fn distinct(mut pids: Vec<u32>) -> usize {
    pids.sort();
    pids.dedup();
    pids.len()
}

#[test]
fn the_example_runners_run_fail_time_out_and_leave_for_a_shutdown() {
    for (program, file) in [("python3", "runner.py"), ("node", "runner.js")] {
        let redis = Redis::start();
        let command = json!([program, source(&format!("docs/examples/{file}"))]);
        let config = json!({
            "runners": {"it": {"command": command, "threads": 4}},
            "jobs": {"*": {"runner": "it", "timeout": 600}},
        });
        let config = redis.folder.write("stdq.json", config.to_string());
        push(&redis, "CountJob", json!(["a b\u{2028}c"]));
        push(&redis, "CountJob", json!([5]));
        let stranger = Request::new("Stranger", ()).field("retry", false);
        redis.client().push(stranger).unwrap();
        push(&redis, "NapJob", json!([600]));
        let worker = work(&redis, &["-t", "600"]);
        worker.out.await_text("3 words", 1);
        worker.out.await_text(": start", 4);
        redis.await_jobs("retry", 1);
        redis.await_jobs("dead", 1);
        let log = stop(worker);
        assert!(!log.contains("killed"), "{log}");
        assert_eq!(redis.jobs("queue:default").len(), 1);
        assert_eq!(
            failures(&redis, "dead"),
            ["UnknownJob: runner it has no Stranger"]
        );

        let text = fs::read_to_string(&config).unwrap();
        fs::write(config, text.replace(":600", ":0.1")).unwrap();
        assert!(!drain(&redis).contains("killed"));
        assert!(failures(&redis, "retry").contains(&"Timeout: the job timed out".into()));
    }
}

#[test]
fn a_runner_s_processes_share_many_classes_and_hold_as_many_jobs_as_they_have_threads() {
    let redis = Redis::start();
    configure_runner(&redis, json!({"processes": 2, "threads": 4}));
    for class in ["A", "B", "C", "D", "E", "F", "G", "H", "I"] {
        push(&redis, class, json!(["await", "go"]));
    }
    let worker = work(&redis, &["--until-empty"]);
    worker.out.await_text("await in", 8);
    assert_eq!(children(worker.pid()).len(), 2);
    assert_eq!(worker.out.count("await in"), 8);
    redis.folder.write("go", "");
    let log = worker.wait().success();
    assert_eq!(log.matches(": done").count(), 9);
    assert_eq!(distinct(numbers_after("await in ", &log)), 2);
    assert_eq!(log.matches("leaving").count(), 2);
}

#[test]
fn the_example_runners_keep_a_result_and_fail_a_job_that_exits() {
    for (program, file) in [("python3", "runner.py"), ("node", "runner.js")] {
        let redis = Redis::start();
        let text = fs::read_to_string(source(&format!("docs/examples/{file}"))).unwrap();
        let text = text.replace(
            "= {\"Count",
            "= {\"ExitJob\": lambda stop: sys.exit(3), \"Count",
        );
        let config = json!({
            "runners": {"it": {"command": [program, redis.folder.write(file, text)]}},
            "jobs": {"*": {"runner": "it"}},
        });
        redis.folder.write("stdq.json", config.to_string());
        let greeting = Request::new("GreetJob", ("a  b".to_owned(),)).keep(HOUR);
        let pushed = redis.client().push(greeting).unwrap();
        push(&redis, "ExitJob", json!([]));
        drain(&redis);
        let jid = pushed.jid().unwrap();
        let status = Finished::run(&mut stdq(&redis, &["status", jid, "--json"])).success();
        assert!(status.contains(r#""hello, a  b""#), "{status}");
        if program == "python3" {
            assert_eq!(failures(&redis, "retry"), ["SystemExit: 3"]);
        }
    }
}

#[test]
fn a_job_counts_as_started_only_once_its_runner_has_room() {
    for other_classes in [json!({"runner": "py"}), json!({"command": "echo passed"})] {
        let redis = Redis::start();
        let config = json!({
            "runners": {"py": {"command": ["python3", source("tests/apps/runner.py")]}},
            "jobs": {
                "A": {"runner": "py"},
                "Rated": {"runner": "py", "limit": {"rate": 1, "per": "400ms"}},
                "*": other_classes,
            },
        });
        redis.folder.write("stdq.json", config.to_string());
        push(&redis, "A", json!(["await", "go"]));
        let worker = work(&redis, &["--until-empty"]);
        worker.out.await_text("await in", 1);
        let expiring = Request::new("A", ("late".to_owned(),));
        let expiring = expiring.expires_in(Duration::from_millis(200));
        redis.client().push(expiring).unwrap();
        for _ in 0..2 {
            push(&redis, "Rated", json!(["clock"]));
        }
        if other_classes["runner"].is_null() {
            push(&redis, "B", json!([]));
            worker.out.await_text("passed", 1);
        }
        // Both would have had their slots by the time that this is promoted.
        let marker = Request::new("A", ()).queue("other");
        redis
            .client()
            .push(marker.delay(Duration::from_secs(1)))
            .unwrap();
        redis.await_jobs("queue:other", 1);
        redis.folder.write("go", "");
        let log = worker.wait().success();
        assert!(log.contains("expired") && !log.contains("late in"), "{log}");
        let times = numbers_after("\nat ", &log);
        assert!(times[1] - times[0] > 100, "{log}");
    }
}

#[test]
fn a_job_whose_runner_is_full_goes_to_another_worker() {
    let redis = Redis::start();
    let config = json!({
        "runners": {"py": {"command": ["python3", source("tests/apps/runner.py")]}},
        "jobs": {"A": {"runner": "py"}, "*": {"command": "echo passed"}},
    });
    redis.folder.write("stdq.json", config.to_string());
    for _ in 0..2 {
        push(&redis, "A", json!(["await", "go"]));
    }
    push(&redis, "B", json!([]));
    let full = work(&redis, &[]);
    full.out.await_text("await in", 1);
    full.out.await_text("passed", 1);
    let idle = work(&redis, &[]);
    idle.out.await_text("await in", 1);
    redis.folder.write("go", "");
    stop(full);
    stop(idle);
}

#[test]
fn a_runner_s_own_payload_for_a_job_cannot_lose_its_place_in_an_order() {
    let redis = Redis::start();
    configure_runner(&redis, json!({}));
    let own = r#"failed 0 {"class":"A","args":["again"],"stdq_order":"other"}"#;
    let lines = [json!(["answer", own]), json!(["second"])];
    for args in lines {
        let job = Request::new("A", args.to::<Vec<Value>>().unwrap());
        redis
            .client()
            .push(job.ordered(stdq::Order::all()))
            .unwrap();
    }
    let worker = work(&redis, &[]);
    worker.out.await_text("second in", 1);
    let log = stop(worker);
    assert!(log.find("again in").unwrap() < log.find("second in").unwrap());
}

#[test]
fn a_job_s_line_has_its_id_its_fields_and_its_payload() {
    let redis = Redis::start();
    configure_runner(&redis, json!({}));
    let payload = "{\"class\": \"A\",\r\n \"args\": [\"show\"], \"jid\": \"j\", \"own\": 1}";
    redis.call(&["LPUSH", "queue:default", payload]);
    let log = drain(&redis);
    let line = log.lines().find(|line| line.starts_with('{')).unwrap();
    let job: Value = line.parse().unwrap();
    assert_eq!(job["payload"], payload.parse::<Value>().unwrap());
    assert_eq!(job["args"], json!(["show"]));
    assert_eq!(job["attempt"], json!(1));
    assert_eq!(job["queue"], json!("default"));
}

#[test]
fn a_runner_has_the_answers_of_a_command_and_can_decide_a_retry_itself() {
    let redis = Redis::start();
    configure_runner(&redis, json!({}));
    let own = r#"{"class":"A","args":[],"jid":"j","error_class":"Own","error_message":"mine"}"#;
    let answers = [
        json!(["answer", "save 4", "retry Slow: too slow"]),
        json!(["answer", "snooze 1h"]),
        json!(["answer", "discard no"]),
        json!(["answer", "kill bad"]),
        json!(["answer", format!("failed 3600 {own}")]),
        json!(["answer", format!("failed dead {own}")]),
        json!(["answer", format!("failed discard {own}")]),
        json!(["answer", "failed soon"]),
    ];
    for args in answers {
        push(&redis, "A", args);
    }
    drain(&redis);
    let retries = failures(&redis, "retry");
    assert!(retries[0].starts_with("BadAnswer: expected failed"));
    assert_eq!(retries[1..], ["Own: mine", "Slow: too slow"]);
    assert_eq!(failures(&redis, "dead"), ["Killed: bad", "Own: mine"]);
    assert_eq!(redis.jobs("schedule").len(), 1);
    let cursors = redis.jobs("retry");
    assert!(cursors.iter().any(|job| job["stdq_cursor"] == json!(4)));
}

#[test]
fn a_flood_of_answers_is_heard_in_order_and_one_that_comes_too_late_holds_nothing_up() {
    let redis = Redis::start();
    configure_runner(&redis, json!({}));
    let saves = (1..=200).map(|step| format!("save {step}"));
    let words = ["answer".to_owned()].into_iter().chain(saves);
    let words: Vec<_> = words
        .chain(["kill enough", "ok", "ok", "ok"].map(String::from))
        .collect();
    push(&redis, "A", json!(words));
    push(&redis, "A", json!(["nothing"]));
    assert!(drain(&redis).contains(": done"));
    assert_eq!(redis.jobs("dead")[0]["stdq_cursor"], json!(200));
}

#[test]
fn only_the_job_that_keeps_breaking_its_runner_is_dead() {
    let cases = [
        (json!(["crash"]), "exited with status 7"),
        (json!(["garble"]), "wrote nonsense"),
        (json!(["grow", 200]), "over twice its max_memory"),
    ];
    for (poison, cause) in cases {
        let redis = Redis::start();
        configure_runner(&redis, json!({"threads": 4, "max_memory": "60MB"}));
        for _ in 0..3 {
            let job = Request::new("A", ("await".to_owned(), "go".to_owned()));
            redis.client().push(job.field("retry", false)).unwrap();
        }
        let worker = work(&redis, &[]);
        worker.out.await_text("await in", 3);
        push(&redis, "A", poison);
        worker.out.await_text("await in", 4);
        redis.folder.write("go", "");
        let dead = redis.await_jobs("dead", 1);
        worker.out.await_text(": done", 3);
        assert_eq!(dead[0]["error_class"], json!("RunnerCrash"));
        assert!(dead[0]["error_message"].as_str().unwrap().contains(cause));
        stop(worker);
        assert_eq!(redis.jobs("dead").len(), 1);
        assert_eq!(redis.jobs("retry").len(), 0);
    }
}

#[test]
fn a_job_that_ignores_its_timeout_has_its_runner_killed_and_the_others_run_again() {
    let redis = Redis::start();
    configure_runner(&redis, json!({"threads": 2}));
    push(&redis, "A", json!(["await", "go"]));
    push(&redis, "Timed", json!(["await", "never"]));
    let worker = work(&redis, &[]);
    worker.out.await_text("ignoring timeout", 1);
    worker.out.await_text("await in", 3);
    redis.folder.write("go", "");
    worker.out.await_text(": done", 1);
    stop(worker);
    assert_eq!(failures(&redis, "retry"), ["Timeout: the job timed out"]);
}

#[test]
fn a_runner_that_hangs_is_replaced_though_no_job_has_a_timeout() {
    let redis = Redis::start();
    configure_runner(&redis, json!({"threads": 2, "hang_timeout": "1s"}));
    push(&redis, "A", json!(["await", "go"]));
    let worker = work(&redis, &[]);
    signal(await_number(&worker, "await in "), "STOP");
    worker.out.await_text("await in", 2);
    redis.folder.write("go", "");
    worker.out.await_text(": done", 1);
    assert!(stop(worker).contains("since it hung"));
    assert_eq!(redis.jobs("retry").len(), 0);
}

#[test]
fn a_hang_fails_only_a_job_that_was_alone_and_discards_none() {
    let redis = Redis::start();
    configure_runner(&redis, json!({"threads": 2}));
    let push_once = |what: &str| {
        let job = Request::new("Timed", (what.to_owned(),));
        redis.client().push(job.field("retry", false)).unwrap();
    };
    let worker = work(&redis, &[]);
    push_once("freeze");
    worker.out.await_text("freeze in", 1);
    push_once("nothing");
    let dead = redis.await_jobs("dead", 1);
    worker.out.await_text(": done", 1);
    stop(worker);
    assert_eq!(dead[0]["args"], json!(["freeze"]));
    assert_eq!(failures(&redis, "dead"), ["Timeout: the job timed out"]);
}

#[test]
fn a_runner_that_is_too_large_from_the_start_takes_no_job() {
    let redis = Redis::start();
    configure_runner(&redis, json!({"max_memory": "1MB"}));
    push(&redis, "A", json!(["await", "never"]));
    let finished = work(&redis, &[]).wait();
    assert_eq!(finished.code, Some(1));
    assert!(finished.err.contains("over twice its max_memory"));
    assert_eq!(redis.jobs("queue:default").len(), 1);
}

#[test]
fn a_job_that_ignores_a_shutdown_is_put_back_once_its_runner_is_dead() {
    let redis = Redis::start();
    configure_runner(&redis, json!({}));
    push(&redis, "A", json!(["await", "never"]));
    let worker = work(&redis, &["-t", "0.3"]);
    let runner = await_number(&worker, "await in ");
    let log = stop(worker);
    assert!(log.contains("ignoring shutdown"), "{log}");
    assert!(log.contains("ignoring deadline"), "{log}");
    await_end(runner);
    assert!(redis.jobs("queue:default")[0]["retry_count"].is_null());
}

#[test]
fn a_runner_dies_with_its_worker() {
    let redis = Redis::start();
    configure_runner(&redis, json!({}));
    push(&redis, "A", json!(["await", "never"]));
    let worker = work(&redis, &[]);
    let runner = await_number(&worker, "await in ");
    signal(runner, "STOP");
    worker.signal("KILL");
    await_end(runner);
}

#[test]
fn a_runner_that_is_worn_out_finishes_its_jobs_and_is_replaced() {
    for (settings, job) in [
        (json!({"max_jobs": 1}), json!(["grow", 0])),
        (json!({"max_memory": "60MB"}), json!(["grow", 70])),
    ] {
        let redis = Redis::start();
        configure_runner(&redis, settings);
        push(&redis, "A", job.clone());
        push(&redis, "A", job);
        let log = drain(&redis);
        assert_eq!(log.matches(": done").count(), 2, "{log}");
        assert_eq!(distinct(numbers_after("grow in ", &log)), 2, "{log}");
    }
}

#[test]
fn idle_runners_and_persistent_commands_exit_and_come_back() {
    let script = "while read job; do echo show in $$; echo ok >&3; done";
    for is_runner in [true, false] {
        let redis = Redis::start();
        if is_runner {
            configure_runner(&redis, json!({"idle_timeout": "100ms"}));
        } else {
            let command = json!(["sh", "-c", script]);
            let job = json!({"command": command, "persistent": true, "idle_timeout": "100ms"});
            configure(&redis, job);
        }
        let worker = work(&redis, &[]);
        for round in 1..=2 {
            push(&redis, "A", json!(["show"]));
            worker.out.await_text(": done", round);
            await_end(await_number(&worker, "show in "));
        }
    }
}

#[test]
fn a_runner_that_cannot_start_stops_the_worker_before_it_takes_a_job() {
    for (script, patience, why) in [
        (
            "echo no such module >&2; exit 3",
            600,
            "exited with status 3",
        ),
        (
            "echo no such module >&2; sleep 600",
            2,
            "did not read its input",
        ),
    ] {
        let redis = Redis::start();
        let config = json!({
            "runners": {"it": {"command": ["sh", "-c", script], "processes": 3, "start_timeout": patience}},
            "jobs": {"A": {"runner": "it"}},
        });
        redis.folder.write("stdq.json", config.to_string());
        push(&redis, "A", json!([]));
        let finished = work(&redis, &[]).wait();
        assert_eq!(finished.code, Some(1));
        assert_eq!(finished.err.matches("no such module").count(), 1);
        assert!(finished.err.contains(why), "{}", finished.err);
        assert_eq!(redis.keys("stdq:held:*"), [""; 0]);
        assert_eq!(redis.jobs("queue:default").len(), 1);
    }
}

#[test]
fn mistakes_about_runners_and_forwards_are_named() {
    let redis = Redis::start();
    for (config, complaint) in [
        (
            json!({"jobs": {"A": {"runner": "py"}}}),
            "under \"runners\"",
        ),
        (json!({"runners": {"py": {}}}), "give it a \"command\""),
        (
            json!({"runners": {"py": {"command": "cat {0}"}}}),
            "remove {N}",
        ),
        (
            json!({"runners": {"py": {"command": "cat", "threads": 0}}}),
            "from 1 to 1000",
        ),
        (
            json!({"jobs": {"A": {"command": "cat", "forward": "b"}}}),
            "only one of",
        ),
        (
            json!({"jobs": {"A": {"forward": "default"}}}),
            "also serves",
        ),
        (
            json!({"jobs": {"A": {"forward": "b", "max_jobs": 1}}}),
            "for a \"command\"",
        ),
    ] {
        redis.folder.write("stdq.json", config.to_string());
        let error = work(&redis, &[]).wait().complaint(2);
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn other_classes_are_forwarded_untouched_and_a_loop_ends_in_the_dead_set() {
    let redis = Redis::start();
    let config = json!({"jobs": {"A": {"command": "true"}, "*": {"forward": "ruby"}}});
    redis.folder.write("stdq.json", config.to_string());
    push(&redis, "A", json!([]));
    let payload = r#"{"class":"Old","args":[1.50],"queue":"default","retry":false,"jid":"j"}"#;
    redis.call(&["LPUSH", "queue:default", payload]);
    assert_eq!(drain(&redis).matches(": done").count(), 1);
    let moved =
        r#"{"class":"Old","args":[1.50],"queue":"ruby","retry":false,"jid":"j","stdq_forwards":1}"#;
    assert_eq!(redis.items("queue:ruby"), [moved]);
    assert_eq!(redis.number(&["SISMEMBER", "queues", "ruby"]), 1);

    let back = json!({"jobs": {"Old": {"forward": "default"}}});
    let back = redis.folder.write("back.json", back.to_string());
    let _workers = [work(&redis, &[]), work(&redis, &["-C", &back, "-qruby"])];
    let dead = redis.await_jobs("dead", 1);
    assert_eq!(dead[0]["error_class"], json!("ForwardLoop"));
}
