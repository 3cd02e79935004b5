//! Servers that are unfit, full or strict, and the ways to reach one.

mod cluster;
#[cfg(feature = "openssl")]
mod tls;
mod urls;

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::thread;

use stdq::{Client, ErrorKind, Job};

use super::proxy::Proxy;
use super::{NUMBER, Runs, SECOND, mock, push_numbers, statistic};
use crate::support::{Finished, Folder, PATIENCE, Redis, stdq, wait_until};

/// Why a worker does not start.
#[track_caller]
fn refusal(url: &str) -> String {
    let error = Runs::default()
        .worker(Client::new(url).unwrap())
        .0
        .start()
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
    error.to_string()
}

#[test]
fn a_wrong_or_missing_password_is_an_error_at_start() {
    let redis = Redis::start();
    redis.call(&["CONFIG", "SET", "requirepass", "right"]);
    assert!(refusal(&redis.url()).contains("wants a password"));
    let wrong = format!("unix://:s3cret@{}", redis.socket());
    let message = refusal(&wrong);
    assert!(
        message.contains("password is wrong") && !message.contains("s3cret"),
        "{message}"
    );
    let mut command = crate::support::example("chaos", &redis, &["work", "--redis", &wrong]);
    assert!(
        Finished::run(&mut command)
            .complaint(1)
            .contains("password is wrong")
    );
    Finished::run(&mut stdq(
        &redis,
        &["push", "Job", "--redis", &wrong.replace("s3cret", "right")],
    ))
    .success();
}

#[test]
fn a_server_that_is_too_old_is_an_error_at_start() {
    for greeting in [
        "-ERR unknown command `HELLO`, with args beginning with: `2`, `AUTH`, `default`, `s3cret`\r\n",
        "*4\r\n$6\r\nserver\r\n$5\r\nredis\r\n$7\r\nversion\r\n$6\r\n6.2.14\r\n",
    ] {
        let folder = Folder::new();
        let message = refusal(&mock(&folder, greeting).replace("://", "://:s3cret@"));
        assert!(
            message.contains("needs Redis 7.0") && !message.contains("s3cret"),
            "{message}"
        );
    }
}

/// Dragonfly has the first of these errors for a script's `#!lua` line, and the second for its keys.
#[test]
fn a_server_that_cannot_run_the_scripts_is_an_error_at_start() {
    let no_load = "-ERR @user_script:2: unexpected symbol near '#'\r\n";
    let no_keys = "-ERR script tried accessing undeclared key, key: stdq:leases\r\n";
    for answer in [no_load, no_keys] {
        let folder = Folder::new();
        let socket = folder.file("mock.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                thread::spawn(move || refuse_scripts(&client, answer));
            }
        });
        let message = refusal(&format!("unix://{socket}"));
        assert!(message.contains("server cannot run stdq's"), "{message}");
    }
}

/// Gives `answer` to any request that is about a script, and an empty list to the others.
fn refuse_scripts(mut client: &UnixStream, answer: &str) -> io::Result<()> {
    let text = |line: Vec<u8>| String::from_utf8_lossy(&line).trim_end().to_owned();
    let mut lines = BufReader::new(client).split(b'\n').map(|it| it.map(text));
    while let Some(line) = lines.next() {
        // A request starts with its count of words, and then its command's length.
        let count = line?.strip_prefix('*').map(str::parse::<u32>);
        if !matches!(count, Some(Ok(_))) {
            continue;
        }
        let reply = match lines.nth(1).transpose()?.as_deref() {
            Some("EVALSHA") if answer.contains('#') => "-NOSCRIPT\r\n",
            Some("SCRIPT" | "EVALSHA") => answer,
            _ => "*0\r\n",
        };
        client.write_all(reply.as_bytes())?;
    }
    Ok(())
}

#[test]
fn data_in_a_newer_layout_is_left_alone() {
    let (redis, runs) = (Redis::start(), Runs::blocked());
    push_numbers(&redis.client(), 0..2);
    let (worker, log) = runs.worker(redis.client());
    let worker = worker.concurrency(1).lease(SECOND).start().unwrap();
    runs.await_count(1);
    redis.call(&["SET", "stdq:layout", "2"]);
    runs.release();
    log.await_text("upgrade stdq", 1);
    assert!(refusal(&redis.url()).contains("layout 2"));
    assert_eq!(
        redis.client().push(NUMBER.with(9)).unwrap_err().kind(),
        ErrorKind::Refused
    );
    assert_eq!(
        (
            redis.number(&["LLEN", "queue:default"]),
            log.count("upgrade stdq")
        ),
        (1, 1)
    );

    redis.call(&["SET", "stdq:layout", "1"]);
    runs.await_each_once(&redis, 0..2);
    worker.stop().unwrap();
}

#[test]
fn a_full_redis_still_takes_retries_and_drains() {
    const FAILING: Job<u32> = Job::new("FailingJob").queue("failing");
    let (redis, runs) = (Redis::start(), Runs::default());
    redis
        .client()
        .push_all((0..500).map(|number| FAILING.with(number)))
        .unwrap();
    push_numbers(&redis.client(), 0..500);
    redis.call(&["CONFIG", "SET", "maxmemory", "1"]);
    let error = redis.client().push(NUMBER.with(0)).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Refused && error.to_string().contains("maxmemory"),
        "{error}"
    );

    let (worker, log) = redis.worker(
        runs.handlers()
            .on(&FAILING, |_, _, _| Err("it broke".into())),
    );
    let worker = worker.scheduler(false).start().unwrap();
    redis.await_jobs("retry", 500);
    runs.await_each_once(&redis, 0..500);
    worker.stop().unwrap();
    assert_eq!(log.count("ERROR"), 0, "{}", log.text());
}

#[test]
fn a_policy_that_can_delete_jobs_stops_a_worker_unless_it_is_allowed() {
    for (policy, limit, flag, starts) in [
        ("allkeys-lru", "1gb", "--allow-eviction=no", false),
        ("allkeys-random", "1gb", "--allow-eviction", true),
        ("allkeys-lru", "0", "--allow-eviction=no", true),
        ("volatile-lru", "1gb", "--allow-eviction=no", true),
    ] {
        let redis = Redis::start_with(&["--maxmemory-policy", policy, "--maxmemory", limit]);
        let work = ["work", "--until-empty", "--job=A=true", flag];
        let ended = Finished::run(&mut stdq(&redis, &work));
        if starts {
            assert!(!ended.success().contains("WARN"));
        } else {
            assert!(ended.complaint(1).contains("--allow-eviction"));
            assert_eq!(redis.keys("*process*"), [""; 0]);
        }
    }
}

#[test]
fn such_a_policy_also_stops_a_worker_that_started_before_redis() {
    let mut redis = Redis::start_with(&["--maxmemory-policy", "allkeys-lfu", "--maxmemory", "1gb"]);
    redis.kill();
    let (worker, log) = Runs::default().worker(redis.client());
    let worker = worker.start().unwrap();
    redis.restart();
    log.await_text("stopped", 1);
    let error = worker.wait().unwrap_err().to_string();
    assert!(error.contains("allkeys-lfu can delete jobs"), "{error}");
}

#[test]
fn a_queue_of_the_wrong_type_is_named_once_and_the_others_run() {
    let (redis, runs) = (Redis::start(), Runs::default());
    redis.call(&["SET", "queue:broken", "not a list"]);
    assert!(
        redis
            .client()
            .push(NUMBER.with(9).queue("broken"))
            .unwrap_err()
            .to_string()
            .contains("WRONGTYPE")
    );
    redis
        .client()
        .push(NUMBER.with(9).queue("broken").delay(SECOND / 100))
        .unwrap();
    let (worker, log) = runs.worker(redis.client());
    let worker = worker.queue("broken").queue("default").start().unwrap();
    for number in 0..20 {
        push_numbers(&redis.client(), number..number + 1);
        runs.await_each_once(&redis, 0..number + 1);
    }
    redis.await_jobs("dead", 1);
    worker.stop().unwrap();
    assert_eq!(
        log.count("its key queue:broken is not a list"),
        1,
        "{}",
        log.text()
    );
}

#[test]
fn a_job_whose_retry_has_no_place_goes_to_the_dead_set() {
    let redis = Redis::start();
    redis.call(&["SET", "retry", "not a sorted set"]);
    redis
        .client()
        .push(stdq::Request::new("UnknownJob", ()))
        .unwrap();
    let pushed = redis.items("queue:default");
    let (worker, log) = Runs::default().worker(redis.client());
    let worker = worker.start().unwrap();
    redis.await_jobs("dead", 1);
    worker.stop().unwrap();
    assert_eq!((redis.items("dead"), log.count("cannot ack")), (pushed, 1));
}

#[test]
fn a_job_on_any_of_several_idle_queues_wakes_the_worker_without_a_poll() {
    let redis = Redis::start();
    let runs = Runs::default();
    let proxy = Proxy::before(&redis);
    let reads = Arc::new(Mutex::new(Vec::new()));
    let seen = reads.clone();
    proxy.set_rule(move |request| {
        if request.lines().nth(2) == Some("EXISTS") {
            seen.lock().unwrap().push(request.to_owned());
        }
        None
    });
    let count = |key: &str| {
        let reads = reads.lock().unwrap();
        let is_of_key = |read: &&String| read.lines().any(|word| word == key);
        reads.iter().filter(is_of_key).count()
    };
    let queues = ["first", "second", "third", "last"];
    let mut worker = runs.worker(proxy.client(PATIENCE)).0;
    for name in queues {
        worker = worker.queue(name);
    }
    let worker = worker.start().unwrap();
    for (number, queue) in (0..).zip(queues.into_iter().rev()) {
        let key = format!("queue:{queue}");
        wait_until("the queue to be armed", || count(&key) > 0);
        let armed = count(&key);
        let job = NUMBER.with(number).queue(queue);
        redis.client().push(job).unwrap();
        runs.await_each_once(&redis, 0..number + 1);
        wait_until("the queue to be armed again", || count(&key) > armed);
    }
    // Every poll reads the schedule too.
    assert_eq!(count("schedule"), 1);
    worker.stop().unwrap();
}

#[test]
fn a_server_that_refuses_tracking_is_polled() {
    let (redis, runs) = (Redis::start(), Runs::default());
    redis.call(&["ACL", "SETUSER", "default", "-client"]);
    let (worker, log) = runs.worker(redis.client());
    let worker = worker.log_level(stdq::LogLevel::Debug).start().unwrap();
    log.await_text("so the worker polls", 1);
    for number in 0..4 {
        redis
            .client()
            .push(NUMBER.with(number).delay(SECOND / 50 * (number % 2)))
            .unwrap();
        runs.await_each_once(&redis, 0..number + 1);
    }
    worker.stop().unwrap();
    assert_eq!(log.count("WARN") + log.count("ERROR"), 0, "{}", log.text());
}

#[test]
fn a_server_that_closes_idle_connections_goes_unnoticed() {
    let (redis, runs) = (Redis::start_with(&["--timeout", "1"]), Runs::default());
    let (worker, log) = runs.worker(redis.client());
    let worker = worker.start().unwrap();
    wait_until("the watcher to be cut off", || {
        statistic(&redis, "cmdstat_client|tracking", "calls") > 1
    });
    assert_eq!(log.count("WARN") + log.count("ERROR"), 0, "{}", log.text());
    push_numbers(&redis.client(), 0..10);
    runs.await_each_once(&redis, 0..10);
    worker.stop().unwrap();
}
