//! Options hold for jobs from a client that does nothing but LPUSH and ZADD.

mod batches;
mod manual;
mod mishaps;
mod order;
mod races;
mod settings;
mod unique;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use stdq::json::Value;
use stdq::{Job, State, json};

use crate::support::{PATIENCE, PROBE, Probe, Redis, wait_for, wait_until};

const HOUR: Duration = Duration::from_secs(3600);
const OTHER: Job<String> = Job::new("OtherJob");

fn now() -> f64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap().as_secs_f64()
}

/// A payload as Sidekiq writes it, with these members added or replaced.
fn foreign(class: &str, argument: &str, more: Value) -> Value {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let jid = format!("{:024x}", COUNT.fetch_add(1, Relaxed));
    let job = json!({"class": class, "args": [argument], "queue": "default", "jid": jid, "enqueued_at": now()});
    let mut job = job.as_object().unwrap().clone();
    for (name, value) in more.as_object().unwrap().iter() {
        job.insert(name, value);
    }
    Value::Object(job)
}

fn probe_job(argument: &str) -> Value {
    foreign("ProbeJob", argument, json!({}))
}

fn lpush(redis: &Redis, jobs: impl IntoIterator<Item = Value>) {
    let jobs = Vec::from_iter(jobs.into_iter().map(|job| job.to_string()));
    for chunk in jobs.chunks(1000) {
        redis.call(&[&["LPUSH".into(), "queue:default".into()], chunk].concat());
    }
}

#[test]
fn a_kept_job_has_a_status_while_it_is_still_in_its_queue() {
    let (redis, probe) = (Redis::start(), Probe::holding("first"));
    let jobs = [("first", "1"), ("second", "2")];
    lpush(
        &redis,
        jobs.map(|(name, jid)| foreign("ProbeJob", name, json!({"jid": jid}))),
    );
    let worker = redis.worker(probe.handlers(&PROBE.keep(HOUR))).0;
    let worker = worker.concurrency(1).prefetch(0).start().unwrap();
    probe.await_started(1);

    let client = redis.client();
    let status = wait_for("a status", || client.status("2").unwrap());
    assert_eq!(status.state, State::Queued);
    assert_eq!(redis.jobs("queue:default")[0]["jid"], json!("2"));
    probe.let_go();
    assert_eq!(client.wait("2", PATIENCE).unwrap().state, State::Succeeded);
    worker.stop().unwrap();
}

#[test]
fn admitted_jobs_keep_their_places_among_the_others() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let names = Vec::from_iter((0..3000).map(|number| number.to_string()));
    let class = |number: usize| ["ProbeJob", "OtherJob"][usize::from(number % 7 != 3)];
    let jobs = names.iter().enumerate();
    lpush(
        &redis,
        jobs.map(|(number, name)| foreign(class(number), name, json!({}))),
    );
    let handlers = probe.handlers(&PROBE.keep(HOUR)).on(&OTHER, Probe::run);
    redis.drain_with(handlers, |worker| worker.concurrency(1));
    assert_eq!(probe.started(), names);
    assert_eq!(redis.keys("stdq:job:*").len(), 429);
}

#[test]
fn expiry_counts_from_the_payloads_own_time_or_from_when_it_was_due() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let aged = |name, time: f64| foreign("ProbeJob", name, json!({"enqueued_at": time}));
    let retried = json!({"enqueued_at": now() - 7200.0, "retry_count": 0});
    lpush(
        &redis,
        [
            aged("stale", now() - 7200.0),
            aged("stale in milliseconds", ((now() - 7200.0) * 1e3).round()),
            aged("fresh", now() - 60.0),
            foreign("ProbeJob", "retried", retried),
        ],
    );
    for (name, ago) in [("long overdue", 7200.0), ("just due", 1.0)] {
        let job = json!({"class": "ProbeJob", "args": [name], "jid": name, "created_at": 1});
        redis.call(&[
            "ZADD",
            "schedule",
            &(now() - ago).to_string(),
            &job.to_string(),
        ]);
    }
    let log = redis.drain(probe.handlers(&PROBE.expires_in(HOUR)));
    let mut started = probe.started();
    started.sort();
    assert_eq!(started, ["fresh", "just due", "retried"]);
    assert_eq!(log.matches("expired before it started").count(), 3);
    assert_eq!(redis.admin().stats().unwrap().expired, 3);
}

#[test]
fn a_job_that_only_looks_as_if_it_needed_admission_runs_with_its_arguments_whole() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let names = ["stdq", "ProbeJob", "stdq_order", "stdq_screened"];
    lpush(
        &redis,
        names.map(|name| foreign("OtherJob", name, json!({}))),
    );
    lpush(
        &redis,
        names.map(|name| foreign("ProbeJob", name, json!({}))),
    );
    redis.call(&["LPUSH", "queue:default", r#"{"stdq": oops"#, ""]);
    let job = PROBE.ordered(stdq::Order::all());
    let handlers = probe.handlers(&job).on(&OTHER, Probe::run);
    redis.drain_with(handlers, |worker| worker.concurrency(1));
    assert_eq!(probe.started(), [names, names].concat());
    assert_eq!(redis.items("dead").len(), 2);
}

#[test]
fn a_field_that_only_a_later_version_knows_puts_its_job_off_whole() {
    let (redis, probe) = (Redis::start(), Probe::default());
    lpush(
        &redis,
        [foreign("ProbeJob", "later", json!({"stdq_future": [1]}))],
    );
    let (worker, log) = redis.worker(probe.handlers(&PROBE.keep(HOUR)));
    let worker = worker.start().unwrap();
    log.await_text("only a later stdq knows its field stdq_future", 1);
    wait_until("the job", || redis.jobs("schedule").len() == 1);
    worker.stop().unwrap();
    let job = &redis.jobs("schedule")[0];
    assert_eq!(
        (&job["stdq_future"], &job["retry_count"]),
        (&json!([1]), &Value::Null)
    );
    assert_eq!(probe.started(), [""; 0]);
}

#[test]
fn a_large_backlog_is_admitted_in_bounded_calls_while_its_first_jobs_run() {
    let (redis, probe) = (Redis::start_logging_commands(), Probe::holding(""));
    lpush(
        &redis,
        (0..20_000).map(|number| probe_job(&number.to_string())),
    );
    let job = PROBE.keep(HOUR).unique(stdq::Unique::until_done(HOUR));
    let worker = redis.worker(probe.handlers(&job)).0.start().unwrap();
    probe.await_started(5);
    assert!(redis.keys("stdq:job:*").len() <= 1024);
    probe.let_go();
    probe.await_started(3000);
    worker.stop().unwrap();
    assert!(redis.most_commands_in_a_script() < 4000);
}
