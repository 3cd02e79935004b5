//! A command for each job.

use stdq::{Batch, json};

use super::*;

/// Says which process is its grandchild, and waits for it.
const FAMILY: &str = "sleep 600 & echo grandchild $!; wait";

fn script(redis: &Redis, text: &str) {
    configure(redis, json!({"command": ["sh", "-c", text, "sh", "{0}"]}));
}

#[test]
fn a_command_gets_its_arguments_as_words_and_as_input_with_no_shell() {
    let redis = Redis::start();
    let args = r#"["a b; $(touch owned)",{"z":1.0,"a":null},9007199254740993]"#;
    let jid = push(&redis, "A", args.parse().unwrap());
    let show =
        r#"printf '<%s>' "$@"; echo; cat; echo $STDQ_JID $STDQ_CLASS $STDQ_QUEUE $STDQ_ATTEMPT"#;
    redis.folder.write("show me", show);
    let job = "A=sh 'show me' {0} {1}  {2} x{0} '' --size={2}";
    let log = Finished::run(&mut stdq(&redis, &["work", "--until-empty", "--job", job])).success();

    let words = r#"<a b; $(touch owned)><{"z":1.0,"a":null}><9007199254740993><x{0}><><--size=9007199254740993>"#;
    for line in [words, args, &format!("{jid} A default 1")] {
        assert!(
            log.contains(&format!("jid={jid}: {line}\n")),
            "{line} in {log}"
        );
    }
    assert_eq!(redis.number(&["GET", "stat:processed"]), 1);
}

#[test]
fn a_failure_says_how_the_command_ended_and_quotes_its_last_errors() {
    let redis = Redis::start();
    script(&redis, r#"eval "$1""#);
    let scripts = [
        "echo out; echo one >&2; printf two >/dev/stderr; exit 3",
        "kill -SEGV $$",
        "echo ok >&3; false",
    ];
    scripts
        .iter()
        .for_each(|script| _ = push(&redis, "A", json!([script])));
    push(&redis, "A", json!([]));
    push(&redis, "A", json!(["a\u{0}b"]));
    drain(&redis);
    let failures = failures(&redis, "retry");
    let starts = [
        "ArgumentError: the job has no argument for {0}",
        "CommandFailed: cannot start sh: nul byte",
        "CommandFailed: exited with status 1",
        "CommandFailed: exited with status 3: one\ntwo",
        "CommandFailed: was killed by signal 11 (SIGSEGV)",
    ];
    assert_eq!(failures.len(), starts.len());
    failures
        .iter()
        .zip(starts)
        .for_each(|(failure, start)| assert!(failure.starts_with(start), "{failure}"));
}

#[test]
fn answers_on_descriptor_three_decide_a_job() {
    let redis = Redis::start();
    script(&redis, r#"echo kill printed; printf '%s\r\n' "$1" >&3"#);
    for answer in [
        "ok",
        "retry later on",
        "discard old",
        "kill beyond help",
        "snooze 1h",
        "snooze long",
    ] {
        push(&redis, "A", json!([answer]));
    }
    assert!(drain(&redis).contains("fail, discarded: Discarded: old"));
    let retries = failures(&redis, "retry");
    assert!(
        retries[0].starts_with("BadAnswer: expected ok, ")
            && retries[0].ends_with("found snooze long")
    );
    assert_eq!(retries[1..], ["Error: later on"]);
    assert_eq!(failures(&redis, "dead"), ["Killed: beyond help"]);
    assert_eq!(redis.jobs("schedule")[0]["args"], json!(["snooze 1h"]));
}

#[test]
fn a_wrong_command_is_refused_before_any_job_is_taken() {
    let redis = Redis::start();
    push(&redis, "A", json!([]));
    redis.folder.write("plain", "");
    for (job, cure) in [
        ("A=no-such-program", "no program no-such-program on PATH"),
        ("A=./missing", "there is no program ./missing"),
        ("A=./plain", "chmod +x"),
        ("A={0}", "cannot choose the program"),
        ("A=", "name the program"),
        ("A=sh -c 'true", "a closing quote"),
        ("true", "expected CLASS=COMMAND"),
    ] {
        let complaint = Finished::run(&mut stdq(&redis, &["work", "--job", job])).complaint(2);
        assert!(complaint.contains(cure), "{complaint}");
    }
    for (job, cure) in [
        (
            json!({"command": ["./missing"]}),
            "stdq.json:1: command: there is no program",
        ),
        (
            json!({"command": "cat {0}", "persistent": true}),
            "remove {N}",
        ),
        (
            json!({"command": "cat", "max_jobs": 5}),
            "it needs \"persistent\": true",
        ),
    ] {
        configure(&redis, job);
        let complaint = Finished::run(&mut stdq(&redis, &["work"])).complaint(2);
        assert!(complaint.contains(cure), "{complaint}");
    }
    assert_eq!(redis.jobs("queue:default").len(), 1);
}

#[test]
fn a_program_that_cannot_start_is_a_failure_and_one_that_can_inherits_nothing_odd() {
    let redis = Redis::start();
    let path = redis.folder.write("script", "#!/no/such/interpreter\n");
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    ["A", "B"]
        .into_iter()
        .for_each(|class| _ = push(&redis, class, json!([])));
    let look = "B=sh -c 'echo ${STDQ_CURSOR-none} $KEPT; ls /proc/self/fd | wc -l; kill -PIPE $$'";
    let mut work = stdq(
        &redis,
        &["work", "--until-empty", "--job=A=./script", "--job", look],
    );
    let log = Finished::run(work.env("STDQ_CURSOR", "stale").env("KEPT", "kept")).success();
    let inherited = Finished::run(Command::new("ls").arg("/proc/self/fd"))
        .success()
        .lines()
        .count();
    assert!(
        log.contains(": none kept\n") && log.contains(&format!(": {}\n", inherited + 1)),
        "{log}"
    );
    let failures = failures(&redis, "retry");
    assert!(
        failures[0].contains("cannot start ./script: No such file"),
        "{failures:?}"
    );
    assert!(failures[1].contains("SIGPIPE"), "{failures:?}");
}

#[test]
fn ignored_input_and_a_flood_of_output_block_nothing() {
    let redis = Redis::start();
    let flood = "head -c 100000000 /dev/zero | tr '\\0' x >&2; echo end >&2; grep VmHWM /proc/$PPID/status >peak; false";
    configure(&redis, json!({"command": ["sh", "-c", flood]}));
    push(&redis, "A", json!(["x".repeat(1_000_000)]));
    Finished::run(&mut stdq(
        &redis,
        &["work", "--until-empty", "--log-level=warn"],
    ))
    .success();

    let failure = &failures(&redis, "retry")[0];
    assert!(
        failure.len() < 2100 && failure.ends_with("end"),
        "{failure}"
    );
    let peak = fs::read_to_string(redis.folder.file("peak")).unwrap();
    assert!(
        peak.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u32>()
            .unwrap()
            < 30_000,
        "{peak}"
    );
}

#[test]
fn a_large_input_arrives_whole_while_output_is_read() {
    let redis = Redis::start();
    configure(&redis, json!({"command": "tee copy"}));
    let args = json!(["é".repeat(300_000)]);
    push(&redis, "A", args.clone());
    drain(&redis);
    assert!(fs::read_to_string(redis.folder.file("copy")).unwrap() == format!("{args}\n"));
}

#[test]
fn a_timeout_kills_the_whole_group_even_if_it_floods_or_closes_its_pipes() {
    let redis = Redis::start();
    configure(
        &redis,
        json!({"command": ["sh", "-c", "{0}"], "timeout": "1s"}),
    );
    for script in [
        "sleep 600 & echo $! >grandchild; wait",
        "yes",
        "exec sleep 600 <&- >&- 2>&- 3>&-",
    ] {
        push(&redis, "A", json!([script]));
    }
    let worker = Program::start(&mut stdq(&redis, &["work", "--log-level=warn"]));
    redis.await_jobs("retry", 3);
    assert!(
        failures(&redis, "retry")
            .iter()
            .all(|failure| failure.ends_with("the job timed out"))
    );
    await_end(
        fs::read_to_string(redis.folder.file("grandchild"))
            .unwrap()
            .trim()
            .parse()
            .unwrap(),
    );
    stop(worker);
}

#[test]
fn a_job_ends_with_its_command_and_takes_its_leftovers_along() {
    let redis = Redis::start();
    script(&redis, "sleep 600 & echo grandchild $!");
    push(&redis, "A", json!([0]));
    let worker = Program::start(&mut stdq(&redis, &["work"]));
    worker.out.await_text(": done", 1);
    await_end(await_number(&worker, "grandchild "));
}

#[test]
fn the_memory_limit_counts_grandchildren() {
    let redis = Redis::start();
    let eat = "python3 -c 'import time; kept = b\"x\" * 200_000_000; time.sleep(600)'; true";
    configure(
        &redis,
        json!({"command": ["sh", "-c", eat], "memory_limit": "50MB"}),
    );
    push(&redis, "A", json!([]));
    drain(&redis);
    let failure = &failures(&redis, "retry")[0];
    assert!(
        failure.starts_with("MemoryLimit: ") && failure.ends_with("limit of 51200 KiB"),
        "{failure}"
    );
}

#[test]
fn usr1_fails_a_command_and_the_deadline_puts_one_back() {
    let redis = Redis::start();
    script(&redis, FAMILY);
    (0..2).for_each(|number| _ = push(&redis, "A", json!([number])));
    let worker = Program::start(&mut stdq(&redis, &["work", "-c1", "-t", "0.2"]));
    worker.out.await_text("grandchild", 1);
    worker.signal("USR1");
    worker.out.await_text("grandchild", 2);
    numbers_after("grandchild ", &stop(worker))
        .into_iter()
        .for_each(await_end);

    assert!(failures(&redis, "retry")[0].ends_with("killed on USR1"));
    let queued = redis.await_jobs("queue:default", 1);
    assert_eq!(
        (&queued[0]["args"], &queued[0]["retry_count"]),
        (&json!([1]), &Value::Null)
    );
}

#[test]
fn a_command_may_finish_during_a_shutdown() {
    let redis = Redis::start();
    script(&redis, "echo waiting; until [ -e go ]; do sleep 0.02; done");
    push(&redis, "A", json!([0]));
    let worker = Program::start(&mut stdq(&redis, &["work", "-t", "60"]));
    worker.out.await_text("waiting", 1);
    worker.signal("TERM");
    worker.out.await_text("stopping", 1);
    redis.folder.write("go", "");
    assert!(worker.wait().success().contains(": done"));
}

#[test]
fn no_grandchild_outlives_a_killed_worker() {
    let redis = Redis::start();
    script(&redis, &format!("trap '' HUP TERM IO; {FAMILY}"));
    push(&redis, "A", json!([0]));
    let worker = Program::start(&mut stdq(&redis, &["work"]));
    let grandchild = await_number(&worker, "grandchild ");
    worker.signal("KILL");
    await_end(grandchild);
}

#[test]
fn the_manuals_script_resumes_from_its_cursor() {
    let redis = Redis::start();
    let job = concat!(
        "A=",
        env!("CARGO_MANIFEST_DIR"),
        "/docs/examples/resumable.sh {0}"
    );
    push(&redis, "A", json!([1000]));
    let first_step = || {
        let worker = Program::start(&mut stdq(&redis, &["work", "-t0", "--job", job]));
        worker.out.await_text(": step ", 3);
        numbers_after(": step ", &stop(worker))[0]
    };
    assert_eq!(first_step(), 0);
    let cursor = redis.jobs("queue:default")[0]["stdq_cursor"]
        .to::<u32>()
        .unwrap();
    assert!(cursor >= 2);
    assert_eq!(first_step(), cursor);
}

#[test]
fn a_commands_own_push_reaches_the_workers_redis_namespace_and_batch() {
    let redis = Redis::start();
    let client = stdq::Client::builder()
        .url(redis.url())
        .namespace("app")
        .build()
        .unwrap();
    client
        .push_batch(
            Batch::new("").on_success(Request::new("C", ())),
            [Request::new("A", ())],
        )
        .unwrap();
    let job = format!(
        r#"A=sh -c '"$0" push B --into "$STDQ_BATCH"' '{}'"#,
        env!("CARGO_BIN_EXE_stdq")
    );
    let mut work = stdq(
        &redis,
        &[
            "work",
            "--until-empty",
            "--namespace=app",
            "--redis",
            &redis.url(),
        ],
    );
    work.args(["--job", &job, "--job=B=true", "--job=C=true"]);
    let log = Finished::run(work.env("REDIS_URL", "unix:///nowhere")).success();
    let done = log.lines().filter(|line| line.ends_with(": done"));
    let classes: String = done
        .map(|line| &line.split("class=").nth(1).unwrap()[..1])
        .collect();
    assert!(matches!(&*classes, "ABC" | "BAC"), "{log}");
}

#[test]
fn a_commands_own_push_goes_by_the_workers_config_file() {
    let redis = Redis::start();
    let first =
        json!({"command": ["sh", "-c", "cd / && \"$0\" push Next", env!("CARGO_BIN_EXE_stdq")]});
    let config = json!({"jobs": {"A": first, "Next": {"queue": "images"}}});
    redis.folder.write("other.json", config.to_string());
    push(&redis, "A", json!([]));
    Finished::run(&mut stdq(
        &redis,
        &["work", "-C", "other.json", "--until-empty"],
    ))
    .success();
    assert_eq!(redis.jobs("queue:images")[0]["class"], json!("Next"));
}

#[test]
fn a_retry_can_name_its_class_and_a_cursor_must_fit_the_environment() {
    let redis = Redis::start();
    configure(&redis, json!({"command": ["sh", "-c", "tr -d '[]\"' >&3"]}));
    let huge = format!("save {}", "1".repeat(140_000));
    for answer in [
        "retry Net::ReadTimeout: too slow",
        "retry no such host: a",
        &huge,
    ] {
        push(&redis, "A", json!([answer]));
    }
    drain(&redis);
    let expected = [
        "BadAnswer: a cursor is over the limit of 64 KiB",
        "Error: no such host: a",
        "Net::ReadTimeout: too slow",
    ];
    assert_eq!(failures(&redis, "retry"), expected);
}
