//! The stated limits: just below one all is well, and past it comes a clear refusal.

use std::sync::mpsc;
use std::time::Duration;

use stdq::json::Value;
use stdq::{Batch, Client, ErrorKind, Handlers, Job, Unique};

use super::{NUMBER, Runs, mock, push_numbers};
use crate::support::{Folder, PATIENCE, Redis};

const MAX_PAYLOAD: usize = 16 * 1024 * 1024;
const ANY: Job<Value> = Job::new("AnyJob");

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

fn payload(argument: &str) -> String {
    format!(r#"{{"class":"AnyJob","args":[{argument}]}}"#)
}

fn payload_of_size(size: usize) -> String {
    payload(&format!("\"{}\"", "x".repeat(size - payload("\"\"").len())))
}

#[test]
fn a_push_past_a_limit_is_an_error() {
    let redis = Redis::start();
    let too_deep = (0..256).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
    for (argument, limit) in [
        (Value::String("x".repeat(MAX_PAYLOAD)), "16 MiB"),
        (too_deep, "256"),
    ] {
        let error = redis.client().push(ANY.with(argument)).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains(limit),
            "{error}"
        );
    }
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn a_payload_past_a_limit_goes_to_the_dead_set_as_it_is() {
    let redis = Redis::start();
    let runs = Runs::default();
    let unfit = [
        payload_of_size(MAX_PAYLOAD + 1),
        payload(&nested(255)),
        nested(1_000_000),
        String::new(),
    ];
    for (number, unfit) in (0..).zip(&unfit) {
        redis.call(&["LPUSH", "queue:default", unfit]);
        push_numbers(&redis.client(), number..number + 1);
    }
    let (worker, log) = runs.worker(redis.client());
    let worker = worker.start().unwrap();
    runs.await_each_once(&redis, 0..4);
    worker.stop().unwrap();

    let dead = redis.items("dead");
    assert!(dead.len() == unfit.len() && unfit.iter().all(|unfit| dead.contains(unfit)));
    assert_eq!(
        (log.count("16 MiB"), log.count("goes to the dead set")),
        (2, 4),
        "{}",
        log.text()
    );
}

#[test]
fn a_payload_at_a_limit_runs() {
    let redis = Redis::start();
    let (sender, ran) = mpsc::channel();
    redis.call(&[
        "LPUSH",
        "queue:default",
        &payload_of_size(MAX_PAYLOAD),
        &payload(&nested(254)),
    ]);
    let handlers =
        Handlers::new(sender).on(
            &ANY,
            |ran, _, any| Ok(ran.send(any.as_str().map(str::len))?),
        );
    let worker = redis.worker(handlers).0.concurrency(1).start().unwrap();
    let lengths = [(); 2].map(|()| ran.recv_timeout(PATIENCE).unwrap());
    assert_eq!(lengths, [Some(MAX_PAYLOAD - payload("\"\"").len()), None]);
    worker.stop().unwrap();
}

/// Work that grew with the square of the keys would take far longer than any test waits.
#[test]
fn a_number_of_70_000_digits_can_be_a_jobs_key() {
    let number = "7".repeat(70_000);
    let unique = ANY.unique(Unique::until_done(PATIENCE));
    for job in [unique, ANY.ordered(stdq::Order::by("0"))] {
        let redis = Redis::start();
        let foreign = format!(r#"{{"class":"AnyJob","args":[{number}]}}"#);
        redis.call(&["LPUSH", "queue:default", &foreign]);
        redis.drain(Handlers::new(()).on(&job, |_, _, _| Ok(())));
        let stats = redis.admin().stats().unwrap();
        assert_eq!((stats.processed, stats.dead), (1, 0));
    }
}

#[test]
fn objects_with_100_000_keys_are_pushed_run_and_retried() {
    let redis = Redis::start();
    let members = Vec::from_iter((0..100_000).map(|key| format!(r#""key{key}":{key}"#))).join(",");
    redis
        .client()
        .push(ANY.with(format!("{{{members}}}").parse().unwrap()))
        .unwrap();
    let wide = format!(r#"{{{members},"class":"AnyJob","args":[{{{members}}}]}}"#);
    redis.call(&["LPUSH", "queue:default", &wide]);
    let count_keys = |_: &(), _: &stdq::Context, any: Value| {
        Err(format!("{} keys", any.as_object().unwrap().iter().len()).into())
    };
    let worker = redis
        .worker(Handlers::new(()).on(&ANY, count_keys))
        .0
        .scheduler(false)
        .start()
        .unwrap();
    super::await_drained(&redis);
    worker.stop().unwrap();

    let retries = redis.items("retry");
    assert!(
        retries.len() == 2
            && retries
                .iter()
                .all(|job| job.contains("100000 keys") && job.contains(&members))
    );
}

#[test]
fn a_reply_past_a_limit_is_an_error() {
    for (reply, cause) in [
        ("*1\r\n".repeat(100_000), "deeper than the limit of 16"),
        ("|0\r\n".repeat(100_000), "deeper than the limit of 16"),
        ("$536870913\r\n".into(), "limit of 512 MiB"),
        ("*9223372036854775807\r\n".into(), "limit of 512 MiB"),
        ("+".repeat(100_000), "over 64 KiB"),
        (
            "HTTP/1.1 400 Bad Request\r\n".into(),
            "does not speak Redis's protocol",
        ),
        // If lengths were believed, these would take 512 MiB, and 16 times 32 GiB.
        ("$536870912\r\nshort".into(), "closed"),
        ("%536870912\r\n".repeat(16), "closed"),
    ] {
        let folder = Folder::new();
        let error = Client::new(&mock(&folder, reply))
            .unwrap()
            .push(NUMBER.with(0))
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_job_that_its_error_pushes_past_the_limit_frees_its_lock_and_its_batch() {
    const HUGE: Job<String> = Job::new("HugeJob")
        .retries(1)
        .backoff(|_| Duration::ZERO)
        .unique(Unique::until_done(Duration::from_secs(3600)));
    let redis = Redis::start();
    let job = HUGE.with("x".repeat(MAX_PAYLOAD - 400)).unique_key("huge");
    let batch = Batch::new("").on_complete(NUMBER.with(0).queue("callbacks"));
    redis.client().push_batch(batch, [job]).unwrap();
    redis.drain(Handlers::new(()).on(&HUGE, |_, _, _| Err("e".repeat(1000).into())));

    assert_eq!(redis.number(&["ZCARD", "dead"]), 1);
    assert_eq!(redis.keys("stdq:unique:*"), [""; 0]);
    assert_eq!(redis.jobs("queue:callbacks").len(), 1);
}
