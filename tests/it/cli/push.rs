//! `stdq push`

use stdq::json::Value;
use stdq::{Request, json};

use crate::support::{Finished, Program, Redis, example, stdq};

fn push(redis: &Redis, args: &[&str], input: &str) -> Finished {
    Finished::with_input(
        &mut stdq(redis, &[&["push"], args].concat()),
        input.as_bytes(),
    )
}

#[test]
fn one_job_is_pushed_now_or_later_and_its_jid_is_printed() {
    let redis = Redis::start();
    let jid = push(&redis, &["Job", "[1.50, \"a\"]", "-q", "mail"], "").success();
    let [job] = redis.jobs("queue:mail").try_into().unwrap();
    assert_eq!(
        (job["jid"].as_str(), job["args"].to_string()),
        (Some(jid.trim()), r#"[1.50,"a"]"#.into())
    );

    push(&redis, &["Job", "--in", "5m"], "").success();
    push(&redis, &["Job", "--at", "2100-01-01T01:00:00+01:00"], "").success();
    assert_eq!(
        redis.texts(&["ZRANGE", "schedule", "0", "-1", "WITHSCORES"])[3],
        "4102444800"
    );
}

#[test]
fn a_wrong_push_pushes_nothing() {
    let redis = Redis::start();
    for (args, expected) in [
        (&[][..], "give a class"),
        (&["Job", "a.png"], "must be a JSON array"),
        (&["Job", "{}"], "must be a JSON array"),
        (&["Job", "[1,", "2]"], "one JSON array in quotes"),
        (&["Job", "--at", "2100-01-01 09:00"], "with its zone"),
        (&["Job", "--in", "5m", "--at", "1"], "not both"),
        (&["Job", "--into", "nothing"], "does not exist"),
    ] {
        let error = push(&redis, args, "").complaint(2);
        assert!(error.contains(expected), "{args:?}: {error}");
    }
    assert!(redis.keys("*").is_empty());
}

#[test]
fn a_file_reads_as_people_save_it() {
    let redis = Redis::start();
    let lines = "\u{feff}{\"class\":\"A\",\"args\":[1],\"retry\":2,\"own\":1.0}\r\n\r\n  \r\n\
        {\"class\":\"B\",\"queue\":\"other\"}\r\n{\"class\":\"C\",\"at\":4102444800}";
    assert_eq!(
        push(
            &redis,
            &["--file", &redis.folder.write("jobs.jsonl", lines)],
            ""
        )
        .success(),
        "pushed 3 jobs\n"
    );
    let job = &redis.jobs("queue:default")[0];
    assert_eq!(
        (&job["retry"], job["own"].to_string()),
        (&json!(2), "1.0".into())
    );
    assert_eq!(
        (
            redis.jobs("queue:other").len(),
            redis.jobs("schedule").len()
        ),
        (1, 1)
    );
}

#[test]
fn a_bad_line_is_named_and_nothing_is_pushed() {
    let redis = Redis::start();
    let huge = format!(
        "{{\"class\":\"A\",\"args\":[\"{}\"]}}",
        "x".repeat(17 << 20)
    );
    for (line, cause) in [
        ("{oops", "expected a key"),
        ("[1]", "expected an object"),
        ("{\"args\":[]}", "class: missing"),
        ("{\"class\":\"A\",\"queue\":\"\"}", "queue"),
        ("{\"class\":\"A\",\"at\":\"tomorrow\"}", "at: expected"),
        (&huge, "16 MiB"),
    ] {
        let error = push(
            &redis,
            &["--file", "-"],
            &format!("{}\n{line}\n", "{\"class\":\"A\"}\n".repeat(1500)),
        )
        .complaint(2);
        assert!(
            error.contains("line 1502") && error.contains(cause),
            "{error}"
        );
    }
    assert!(redis.keys("*").is_empty());
}

#[test]
fn bad_syntax_has_one_position() {
    let redis = Redis::start();
    for file in [
        "{\"class\":\"A\"}\n\n{\"class\":\"A\",}\n",
        "\n[{\"class\":\"A\"},\r\n{\"class\":\"A\",}]",
    ] {
        let error = push(&redis, &["--file", "-"], file).complaint(2);
        assert!(error.contains("at line 3, column 14"), "{error}");
        assert_eq!(error.matches("line").count(), 1, "{error}");
    }
}

#[test]
fn a_file_can_be_one_array() {
    let redis = Redis::start();
    let array = "\u{feff}\r\n[\r\n  {\"class\": \"A\", \"args\": [ 1 ], \"retry\": 5.0},\r\n  {\"class\": \"B\"}\r\n]\r\n";
    let report = push(&redis, &["--file", "-"], array).success();
    assert_eq!(report, "pushed 2 jobs\n");
    let first = &redis.items("queue:default")[1];
    assert!(first.contains(r#""args":[1],"#), "{first}");
    assert!(first.ends_with(r#""retry":5}"#), "{first}");

    let error = push(&redis, &["--file", "-"], r#"[{"class": "A"}, {}]"#).complaint(2);
    assert!(
        error.contains("job 2 of the array: class: missing"),
        "{error}"
    );
    assert_eq!(redis.jobs("queue:default").len(), 2);
}

#[test]
fn spans_count_from_the_clock_of_redis() {
    let redis = Redis::start();
    let config = r#"{"jobs": {"Brief": {"expires_in": 60}}}"#;
    redis.folder.write("stdq.json", config);
    let now: f64 = redis.texts(&["TIME"])[0].parse().unwrap();
    let soon = (now + 60.0).to_string();
    for offset in ["-20m", "+20m"] {
        for args in [
            &["Job", "--in", "60"][..],
            &["Job", "--at", &soon],
            &["Brief"],
            &["Job", "-q", "plain"],
        ] {
            let mut command = stdq(&redis, &[&["push"], args].concat());
            command.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
            Finished::run(command.env("FAKETIME", offset)).success();
        }
    }
    let skewed: f64 = redis.jobs("queue:plain")[0]["created_at"].to().unwrap();
    assert!(skewed - now > 1000.0, "is libfaketime installed?");
    let scheduled = redis.texts(&["ZRANGE", "schedule", "0", "-1", "WITHSCORES"]);
    let scores = scheduled.chunks(2).map(|pair| pair[1].parse().unwrap());
    let mut times: Vec<f64> = scores.collect();
    for job in redis.jobs("queue:default") {
        times.push(job["stdq_expires_at"].to().unwrap());
    }
    assert_eq!(times.len(), 6);
    for time in times {
        assert!((60.0..300.0).contains(&(time - now)), "{}", time - now);
    }
}

#[test]
fn a_duplicate_says_so_and_prints_the_first_jid() {
    let redis = Redis::start();
    redis.folder.write(
        "stdq.json",
        r#"{"jobs": {"Job": {"unique": {"ttl": "10m", "by": "0"}}}}"#,
    );
    let (first, second) = (
        push(&redis, &["Job", "[1, 2]"], ""),
        push(&redis, &["Job", "[1, 3]"], ""),
    );
    assert!(second.err.contains("duplicate"));
    assert_eq!(second.success(), first.success());
}

#[test]
fn a_file_can_be_a_batch_with_callbacks() {
    let redis = Redis::start();
    let flags = [
        "--file",
        "-",
        "--batch",
        "pages",
        "--on-success",
        "EchoJob [\"bound\"]",
    ];
    let id = push(&redis, &flags, &"{\"class\":\"EchoJob\"}\n".repeat(3)).success();
    push(&redis, &["EchoJob", "--into", id.trim()], "").success();
    assert_eq!(redis.client().batch(id.trim()).unwrap().unwrap().pending, 4);
    let log = Finished::run(&mut example("jobs", &redis, &["work", "--until-empty"])).success();
    assert!(
        log.lines()
            .rfind(|line| line.contains("echo"))
            .unwrap()
            .ends_with("echo [\"bound\"]"),
        "{log}"
    );
}

#[test]
fn a_path_that_leads_to_nothing_gets_one_warning() {
    let redis = Redis::start();
    let config = r#"{"jobs": {"Sync": {"unique": {"until": "done", "ttl": 60, "by": "acount"}}}}"#;
    redis.folder.write("stdq.json", config);
    let line = |account| {
        format!(
            "{}\n",
            json!({"class": "Sync", "args": [{"account": account}]})
        )
    };
    let pushed = push(&redis, &["--file", "-"], &(line(1) + &line(2)));
    assert_eq!(pushed.err.lines().count(), 1, "{}", pushed.err);
    assert!(
        pushed.err.contains("Sync") && pushed.err.contains("acount"),
        "{}",
        pushed.err
    );
    assert_eq!(pushed.success(), "pushed 2 jobs\n");
}

#[test]
fn a_program_can_configure_the_client_of_its_commands() {
    let redis = Redis::start();
    let mut command = example("jobs", &redis, &["push", "EchoJob"]);
    Finished::run(command.env("TENANT", "acme")).success();
    assert_eq!(redis.jobs("queue:default")[0]["tenant"], json!("acme"));
}

#[test]
fn a_misplaced_or_misspelt_member_is_refused_with_the_right_spelling() {
    let redis = Redis::start();
    for (member, cure) in [
        (r#""in": "5m""#, r#"in: write "stdq": {"in": …}"#),
        (r#""delay": 5"#, r#"delay: write "stdq": {"in": …}"#),
        (r#""unique": true"#, r#"write "stdq": {"unique": …}"#),
        (r#""keep": "1h""#, r#"write "stdq": {"keep": …}"#),
        (r#""expiresIn": 5"#, r#"write "stdq": {"expires_in": …}"#),
        (r#""timeout": 5"#, r#"under "jobs""#),
        (r#""arguments": [1]"#, r#"arguments: write "args""#),
        (r#""Args": [1]"#, r#"Args: write "args""#),
        (r#""agrs": [1]"#, r#"write "args""#),
        (r#""queu": "a""#, r#"write "queue""#),
        (r#""retries": 0"#, r#"write "retry""#),
        (r#""retry": "never""#, "retry: expected a number"),
        (r#""retry": -1"#, "retry: expected a number"),
        (r#""retry_queue": 5"#, "retry_queue: expected the name"),
        (r#""args": [1], "args": [2]"#, "args: it is given twice"),
        (r#""at": 1, "stdq": {"in": 5}"#, "not both"),
        (r#""stdq": {"inn": 5}"#, "stdq: expected in or"),
    ] {
        let line = format!(r#"{{"class": "A", {member}}}"#);
        let error = push(&redis, &["--file", "-"], &line).complaint(2);
        assert!(error.contains(cure), "{member}: {error}");
    }
    assert!(redis.keys("*").is_empty());
}

#[test]
fn a_member_s_value_reads_as_it_was_meant_and_any_name_can_be_a_field() {
    let redis = Redis::start();
    let own = json!(
        Request::new("C", ())
            .field("in", "Paris")
            .field("at", "home")
    );
    let lines = format!(
        r#"{{"class": "A", "queue": " default ", "retry": "0", "dead": "false", "retry_for": "1h", "tags": "x", "orgs": 1}}
        {{"class": "B", "created_at": 1, "unique": "until_executed"}}
        {own}"#
    );
    push(&redis, &["--file", "-"], &lines).success();
    let [c, b, a] = redis.jobs("queue:default").try_into().unwrap();
    assert_eq!(
        json!([a["retry"], a["dead"], a["retry_for"], a["tags"], a["orgs"]]),
        json!([0, false, 3600, ["x"], 1])
    );
    assert_eq!(
        json!([b["unique"], c["in"], c["at"]]),
        json!(["until_executed", "Paris", "home"])
    );
}

#[test]
fn json_gives_each_job_s_jid_and_outcome() {
    let redis = Redis::start();
    let outcomes = |args: &[&str], input: &str| -> Vec<Value> {
        let out = push(&redis, &[args, &["--json"]].concat(), input).success();
        out.lines().map(|line| line.parse().unwrap()).collect()
    };
    let line = |second| json!({"class": "A", "args": [1, second], "stdq": {"unique": {"ttl": 60, "by": "0"}}});
    let both = outcomes(&["--file", "-"], &format!("{}\n{}", line(2), line(3)));
    let jid = &redis.jobs("queue:default")[0]["jid"];
    assert_eq!(
        both,
        ["pushed", "duplicate"].map(|outcome| json!({"jid": jid, "outcome": outcome}))
    );
    let member = &outcomes(&["B", "-q", "other", "--batch", "one"], "")[0];
    let batch = redis.client().batch(member["batch"].as_str().unwrap());
    assert_eq!(batch.unwrap().unwrap().pending, 1);

    let job = "Add=sh -c 'echo ok 5 >&3'";
    let _worker = Program::start(&mut stdq(&redis, &["work", "-q", "sums", "--job", job]));
    let ended = &outcomes(&["Add", "-q", "sums", "--wait"], "")[0];
    assert_eq!(
        json!([ended["state"], ended["result"]]),
        json!(["succeeded", 5])
    );
}

#[test]
fn a_stream_pushes_each_line_as_it_arrives_and_goes_on_past_a_bad_one() {
    let redis = Redis::start();
    let flags = ["push", "--file", "-", "--stream", "--json"];
    let mut pusher = Program::start(&mut stdq(&redis, &flags));
    pusher.feed("\u{feff}{\"class\":\"A\"}\r\n\n{\"class\":");
    pusher.out.await_text("pushed", 1);
    assert_eq!(redis.jobs("queue:default").len(), 1);
    pusher.feed(&format!("\"B\"}}\n{{oops\n{}\n", "x".repeat(17 << 20)));
    pusher.feed("{\"class\":\"C\"}");
    let ended = pusher.wait();
    let outcomes = ended.out.lines().map(|line| line.parse::<Value>().unwrap());
    let outcomes = Vec::from_iter(outcomes.map(|it| json!([it["line"], it["outcome"]])));
    assert_eq!(
        json!(outcomes),
        json!([
            [1, "pushed"],
            [3, "pushed"],
            [4, "refused"],
            [5, "refused"],
            [6, "pushed"]
        ])
    );
    assert!(ended.complaint(2).contains("refused 2 lines"));
    assert_eq!(redis.jobs("queue:default").len(), 3);
}
