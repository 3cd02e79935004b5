//! A worker that a program embeds, with its config file and its endpoints.

use std::io::{Read, Write};
use std::net::TcpStream;

use stdq::{Handlers, Job, Worker, json};

use super::between;
use crate::support::{Redis, Transcript, wait_until};

const JOB: Job<()> = Job::new("Job").queue("mail");

fn configured(redis: &Redis, members: &str) -> stdq::Result<Worker> {
    // Either would beat the file, and lead to a Redis that is not this test's.
    for variable in ["REDIS_URL", "REDIS_PROVIDER"] {
        assert!(std::env::var_os(variable).is_none(), "unset {variable}");
    }
    let text = format!("{{\"redis\": {},\n{members}}}", json!(redis.url()));
    let handlers = Handlers::new(()).on(&JOB, |_, _, ()| Err("declined".into()));
    Worker::from_config_file(redis.folder.write("jobs.json", text), handlers)
}

#[test]
fn it_obeys_the_file_and_serves_its_endpoints_until_it_stops() {
    let (redis, log) = (Redis::start(), Transcript::default());
    let members =
        r#""namespace": "app", "concurrency": 7, "metrics": 0, "jobs": {"Job": {"retry": 0}}"#;
    let worker = configured(&redis, members).unwrap();
    worker.client().push(JOB.with(())).unwrap();
    let worker = worker.log_to(log.clone()).start().unwrap();
    log.await_text("on 7 threads", 1);
    redis.await_jobs("app:dead", 1);

    log.await_text("at http://", 1);
    let address = between(&log.text(), "at http://", "/").to_owned();
    let get = |path: &str| {
        let (mut socket, mut reply) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(socket, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        socket.read_to_string(&mut reply).unwrap();
        reply
    };
    wait_until("health", || get("/healthz").starts_with("HTTP/1.1 200"));
    for report in [get("/metrics"), worker.metrics()] {
        assert!(report.contains("\nstdq_worker_can_fetch 1\n"), "{report}");
        assert!(report.contains("\nstdq_dead_jobs 1\n"), "{report}");
    }
    worker.stop().unwrap();
    assert!(TcpStream::connect(&address).is_err());
    assert!(worker.metrics().contains("\nstdq_worker_can_fetch 0\n"));
}

#[test]
fn methods_come_after_the_file() {
    let redis = Redis::start();
    for (members, expected) in [
        (r#""concurrency": 7"#, "runs slow on 2 threads"),
        (r#""queues": ["fast"]"#, "runs fast,slow on 2 threads"),
    ] {
        let log = Transcript::default();
        let worker = configured(&redis, members).unwrap().log_to(log.clone());
        let worker = worker.concurrency(2).queue("slow").start().unwrap();
        worker.stop().unwrap();
        assert!(log.text().contains(expected), "{}", log.text());
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let error = configured(&Redis::start(), r#""concurency": 7"#).unwrap_err();
    assert!(
        error.to_string().contains("jobs.json:2: concurency"),
        "{error}"
    );
}
