//! Results, progress, ordered keys, limits, runners and hidden arguments, on the pages and in listings.

use std::time::Duration;

use stdq::{Failure, Handlers, Job, Limit, Order, Request, Unique, json};

use super::{Site, add_worker};
use crate::support::{Finished, PATIENCE, Probe, Program, Redis, stdq, wait_until};

const HOUR: Duration = Duration::from_secs(3600);

fn run(redis: &Redis, words: &[&str]) -> Finished {
    Finished::run(&mut stdq(redis, words))
}

#[test]
fn a_kept_job_shows_its_progress_and_then_its_result_or_its_error() {
    const SUM: Job<String> = Job::new("SumJob").keep(HOUR);
    let redis = Redis::start();
    let probe = Probe::holding("slow");
    let [slow, needless] = ["slow", "needless"].map(|name| {
        let pushed = redis.client().push(SUM.with(name.into())).unwrap();
        format!("job?id={}", pushed.jid().unwrap())
    });
    let handlers = Handlers::new(probe.clone()).on(&SUM, |probe, cx, name| {
        if name == "needless" {
            return Err(Failure::discard("nothing to add"));
        }
        cx.progress(3, 10);
        probe.stay(&name);
        cx.set_result(json!({"sum": "<b>55"}))?;
        Ok(())
    });
    let worker = redis.worker(handlers).0.start().unwrap();
    let site = Site::start(&redis, &[]);
    wait_until("the progress", || {
        site.page("busy").text().contains("3 of 10")
    });
    site.page(&slow).says("State running Progress 3 of 10");
    assert!(
        run(&redis, &["stats", "running"])
            .success()
            .contains(" 3/10 ")
    );

    probe.let_go();
    worker.stop().unwrap();
    site.page(&slow)
        .says("State succeeded")
        .says(r#"Result {"sum":"<b>55"}"#);
    site.page(&needless)
        .says("State dead")
        .says("nothing to add");
}

#[test]
fn a_stopped_key_is_announced_and_its_button_skips_only_the_job_that_was_shown() {
    const STEP: Job<u32> = Job::new("StepJob")
        .retries(0)
        .ordered(Order::all().stop_on_death());
    let redis = Redis::start();
    redis
        .client()
        .push_all((0..3).map(|n| STEP.with(n)))
        .unwrap();
    let fail_one = || redis.drain(Handlers::new(()).on(&STEP, |_, _, _| Err("it broke".into())));
    let site = Site::start(&redis, &[]);
    site.page("ordered").says("queued").never_says("Proceed");

    fail_one();
    let keys = site.follow(site.page("").says("In order 2"), "1 ordered key");
    site.follow(keys.says("StepJob stopped"), "StepJob")
        .says("[1]")
        .says("2 in all");
    let stale = site.page("ordered");
    site.press(&keys, "Proceed", "").says("The key goes on");
    fail_one();
    site.press(&stale, "Proceed", "")
        .says("the key has gone on meanwhile");
    assert!(
        site.page("metrics")
            .body
            .contains("\nstdq_stopped_keys 1\n")
    );
    assert_eq!(redis.admin().stats().unwrap().ordered, 1);
}

#[test]
fn limits_read_true_and_a_queue_tells_of_its_waiting_jobs() {
    const CALL: Job<()> = Job::new("CallJob").limit(Limit::rate(1, HOUR));
    const HEAVY: Job<u32> = Job::new("HeavyJob").limit(Limit::per_process(1));
    let redis = Redis::start();
    let probe = Probe::holding("heavy");
    let jobs = [CALL.with(()), CALL.with(()), HEAVY.with(1), HEAVY.with(2)];
    redis.client().push_all(jobs).unwrap();
    let workers = [(); 2].map(|()| {
        let handlers = Handlers::new(probe.clone())
            .on(&CALL, |_, cx, ()| {
                cx.pause_limit(HOUR);
                Ok(())
            })
            .on(&HEAVY, |probe, _, number| {
                probe.stay(&format!("heavy {number}"));
                Ok(())
            });
        redis.worker(handlers).0.start().unwrap()
    });
    probe.await_started(2);
    redis.await_waiting(1);
    let site = Site::start(&redis, &[]);
    wait_until("the pause", || {
        site.page("limits").text().contains("rate paused for")
    });
    site.page("limits")
        .says("per_process 1 in each worker 2 in all 0")
        .says("1 per 1 h 1 1");
    site.follow(&site.page("queues"), "1 more waiting for a limit")
        .says("CallJob");
    let metrics = site.page("metrics").body;
    assert!(metrics.contains("stdq_queue_waiting_jobs{queue=\"default\"} 1\n"));
    assert!(!metrics.contains("stdq_queue_waiting_latency_seconds{queue=\"default\"} 0\n"));
    probe.let_go();
    for worker in workers {
        worker.stop().unwrap();
    }
}

#[test]
fn a_worker_shows_its_runners() {
    let redis = Redis::start();
    let config = r#"{"runners": {"py": {"command": "cat", "processes": 2, "threads": 8}}, "jobs": {"*": {"runner": "py"}}}"#;
    redis.folder.write("stdq.json", config);
    let _worker = Program::start(&mut stdq(&redis, &["work"]));
    let site = Site::start(&redis, &[]);
    wait_until("the runner", || {
        site.page("busy").text().contains("runners: py (2 × 8)")
    });
    assert!(
        run(&redis, &["stats", "processes"])
            .success()
            .contains("py (2 × 8)")
    );
}

#[test]
fn hidden_arguments_are_on_no_page_and_in_no_listing() {
    const SECRET: &str = "4111-1111";
    const MARKED: Job<String> = Job::new("MarkedJob").hide_args();
    let redis = Redis::start();
    // A class is hidden by its payloads, by its workers, or by the reader's own config.
    redis.client().push(MARKED.with(SECRET.into())).unwrap();
    redis.call(&["SADD", "stdq:hidden", "Cards::PublishedJob"]);
    let config = r#"{"jobs": {"ConfiguredJob": {"hide_args": true}},
        "cron": {"a": {"schedule": "@yearly", "class": "ConfiguredJob", "args": ["4111-1111"]}}}"#;
    redis.folder.write("stdq.json", config);
    for class in ["Cards::PublishedJob", "ConfiguredJob"] {
        let job = Request::new(class, SECRET.to_owned()).unique(Unique::until_done(10 * PATIENCE));
        redis.client().push(job).unwrap();
    }
    add_worker(&redis, "web-1", "8.1.7", "mail");
    let in_ruby = json!({"class": "ConfiguredJob", "args": [SECRET], "jid": "j"}).to_string();
    redis.call(&[
        "HSET",
        "web-1:work",
        "t",
        &json!({"payload": in_ruby}).to_string(),
    ]);
    let _worker = Program::start(&mut stdq(&redis, &["work", "-q", "none"]));
    wait_until("the schedule", || !redis.keys("stdq:schedules").is_empty());

    let site = Site::start(&redis, &[]);
    let mut shown = Vec::new();
    for class in ["MarkedJob", "Cards::PublishedJob", "ConfiguredJob"] {
        let job = site.follow(&site.page("jobs?in=queue:default"), class);
        shown.push(site.follow(&job, "All of it, as stored").body);
        shown.push(job.body);
    }
    shown.extend(["search", "busy", "locks", "cron"].map(|page| site.page(page).body));
    for words in [
        &["ls"][..],
        &["stats"],
        &["stats", "locks"],
        &["cron", "--json"],
    ] {
        shown.push(run(&redis, words).success());
    }
    for text in shown {
        assert!(text.contains("hidden") && !text.contains(SECRET), "{text}");
    }
    site.page(&format!("search?text={SECRET}"))
        .says("No job matches");
    assert_eq!(
        run(&redis, &["rm", "anywhere", "--text", SECRET]).success(),
        "deleted 0 jobs\n"
    );
    assert!(
        run(&redis, &["ls", "--json"])
            .complaint(1)
            .contains("left out 3")
    );

    site.press(&site.page("locks"), "Release", "")
        .says("The lock is released.");
    assert_eq!(redis.keys("stdq:unique:*").len(), 1);
    run(&redis, &["move", "queue:default", "--all", "--to", "other"]).success();
    let saved = run(&redis, &["ls", "--json", "--show-args"]).success();
    assert_eq!(
        saved.matches(&format!("\"args\":[\"{SECRET}\"]")).count(),
        3
    );
}

#[test]
fn with_resque_hidden_arguments_are_not_in_a_failures_record() {
    let redis = Redis::start();
    let failure = r#"{"payload":{"class":"CardJob","args":["4111-1111"]},"exception":"Declined","queue":"a"}"#;
    redis.call(&["RPUSH", "resque:failed", failure]);
    redis.call(&["SADD", "resque:stdq:hidden", "*"]);
    let site = Site::start(&redis, &["--format", "resque"]);
    let job = site.follow(&site.page("dead"), "CardJob");
    site.press(job.says("Declined").never_says("4111"), "Retry", "");
    assert_eq!(
        redis.jobs("resque:queue:a")[0]["args"],
        json!(["4111-1111"])
    );
}
