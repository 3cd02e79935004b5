//! Expiry, and jobs that resume from a cursor.

use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use stdq::{Batch, Handlers, Job, Request, Unique};

use crate::support::{Finished, PROBE, Probe, Program, Redis, example, wait_until};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_job_past_its_deadline_is_dropped_logged_counted_and_untied() {
    let redis = Redis::start();
    let probe = Probe::default();
    let late = PROBE
        .with("late".into())
        .expires_in(Duration::ZERO)
        .unique(Unique::until_done(HOUR));
    let batch = Batch::new("").on_complete(PROBE.with("complete".into()));
    redis
        .client()
        .push_batch(batch, [late, PROBE.with("in time".into()).expires_in(HOUR)])
        .unwrap();
    let log = redis.drain(probe.handlers(&PROBE));
    assert_eq!(probe.started(), ["in time", "complete"]);
    assert_eq!(
        (
            log.matches("expired").count(),
            redis.number(&["GET", "stdq:stat:expired"])
        ),
        (1, 1)
    );
    assert!(redis.keys("stdq:unique:*").is_empty());
}

#[test]
fn the_deadline_counts_from_when_the_job_is_due_and_ends_with_its_start() {
    let redis = Redis::start();
    let probe = Probe::default();
    redis
        .client()
        .push(PROBE.with("bad!".into()).delay(HOUR).expires_in(HOUR))
        .unwrap();
    let deadline = SystemTime::UNIX_EPOCH
        + Duration::from_secs_f64(redis.jobs("schedule")[0]["stdq_expires_at"].to().unwrap());
    assert!(deadline > SystemTime::now() + HOUR);
    redis.make_due("schedule");
    redis.drain(probe.handlers(&PROBE));
    assert_eq!(
        redis.jobs("retry")[0]["stdq_expires_at"],
        stdq::json!(false)
    );
}

#[test]
fn a_retry_continues_from_the_cursor() {
    const WALK: Job<()> = Job::new("WalkJob").backoff(|_| Duration::ZERO);
    let redis = Redis::start();
    let (sender, steps) = mpsc::channel();
    redis.client().push(WALK.with(())).unwrap();
    redis.drain(Handlers::new(sender).on(&WALK, |steps, cx, ()| {
        let step = cx.cursor()?.unwrap_or(0);
        steps.send(step)?;
        cx.save_cursor(step + 1)?;
        if step < 2 {
            Err("more to do".into())
        } else {
            Ok(())
        }
    }));
    assert_eq!(Vec::from_iter(steps.try_iter()), [0, 1, 2]);
}

#[test]
fn a_shutdown_and_a_crash_continue_from_the_cursor() {
    let redis = Redis::start();
    Finished::run(&mut example(
        "jobs",
        &redis,
        &["push", "CountJob", r#"[5, 3, "gate"]"#],
    ))
    .success();
    let work = || {
        Program::start(&mut example(
            "jobs",
            &redis,
            &["work", "--lease", "1", "--until-empty"],
        ))
    };
    for (signal, steps) in [("TERM", 4), ("KILL", 1)] {
        let worker = work();
        worker.out.await_text("step 3", 1);
        worker.signal(signal);
        assert_eq!(worker.wait().out.matches("step").count(), steps, "{signal}");
    }
    redis.folder.write("gate", "");
    assert_eq!(work().wait().success().matches("step").count(), 2);
    wait_until("no key to be left", || redis.leftovers().is_empty());
}

#[test]
fn a_job_that_has_started_does_not_expire_after_a_shutdown_or_a_crash() {
    let redis = Redis::start();
    redis
        .client()
        .push(Request::new("StubbornJob", "gate".to_owned()).expires_in(HOUR))
        .unwrap();
    for signal in ["TERM", "KILL"] {
        let worker = Program::start(&mut example("jobs", &redis, &["work", "-t", "0"]));
        worker.out.await_text(": start", 1);
        worker.signal(signal);
        worker.wait();
        let place = redis.keys("stdq:held:*").pop();
        let left = place.map_or_else(
            || redis.items("queue:default"),
            |held| redis.texts(&["HVALS", &held]),
        );
        assert!(
            left.len() == 1 && left[0].contains(r#""stdq_expires_at":false"#),
            "{signal}: {left:?}"
        );
    }
}

#[test]
fn a_job_that_is_recovered_from_a_crash_counts_as_started() {
    let redis = Redis::start();
    let probe = Probe::default();
    let job = r#"{"class":"ProbeJob","args":["recovered"],"stdq_expires_at":1}"#;
    redis.call(&["HSET", "stdq:held:gone", "1:default", job]);
    redis.call(&["ZADD", "stdq:leases", "0", "gone"]);
    redis.drain(probe.handlers(&PROBE));
    assert_eq!(probe.started(), ["recovered"]);
}
