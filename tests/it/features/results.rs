//! The status, progress and result of a kept job.

use std::time::Duration;

use stdq::{Batch, Client, Failure, Handlers, Job, Limit, Progress, State, Status, json};

use crate::support::{PATIENCE, PROBE, Probe, Redis, wait_for, wait_until};

const HOUR: Duration = Duration::from_secs(3600);
const DOUBLE: Job<u64> = Job::new("DoubleJob").keep(HOUR);

fn doubling(job: &Job<u64>) -> Handlers<()> {
    Handlers::new(()).on(job, |_, cx, number| {
        cx.set_result(number * 2)?;
        match number {
            0 => Err(Failure::kill("zero")),
            1 if cx.attempt() == 1 => Err(Failure::retry("not yet")),
            _ => Ok(()),
        }
    })
}

fn push(client: &Client, request: stdq::Request) -> String {
    client.push(request).unwrap().jid().unwrap().to_owned()
}

fn status(client: &Client, jid: &str) -> Status {
    client.status(jid).unwrap().unwrap()
}

#[test]
fn a_result_stays_for_as_long_as_the_job_is_kept() {
    let redis = Redis::start();
    let client = redis.client();
    let jid = push(&client, DOUBLE.with(21));
    assert_eq!(status(&client, &jid).state, State::Queued);
    redis.drain(doubling(&DOUBLE));
    let ended = client.wait(&jid, PATIENCE).unwrap();
    assert_eq!(
        (ended.state, ended.result),
        (State::Succeeded, Some(json!(42)))
    );
    assert_eq!((&*ended.class, &*ended.queue), ("DoubleJob", "default"));
    assert!((3500..=3600).contains(&redis.seconds_left(&format!("stdq:job:{jid}"))));
}

#[test]
fn a_job_that_is_not_kept_has_no_status_and_leaves_no_key() {
    let redis = Redis::start();
    let job = Job::new("DoubleJob");
    let jid = push(&redis.client(), job.with(21));
    redis.drain(doubling(&job));
    assert_eq!(redis.client().status(&jid).unwrap(), None);
    let error = redis.client().wait(&jid, PATIENCE).unwrap_err();
    assert!(error.to_string().contains("is not kept"), "{error}");
    assert_eq!(redis.leftovers(), [""; 0]);
}

#[test]
fn a_failed_attempt_leaves_its_error_and_no_result() {
    let redis = Redis::start();
    let client = redis.client();
    let [dead, retried] = [0, 1].map(|number| push(&client, DOUBLE.with(number)));
    redis.drain(doubling(&DOUBLE));
    for (jid, state, message) in [
        (&dead, State::Dead, "zero"),
        (&retried, State::Retrying, "not yet"),
    ] {
        let found = client.wait(jid, Duration::ZERO).unwrap();
        assert_eq!(
            (found.state, found.error_message.as_deref(), found.result),
            (state, Some(message), None)
        );
    }
    redis.make_due("retry");
    redis.drain(doubling(&DOUBLE));
    let found = status(&client, &retried);
    assert_eq!(
        (found.state, found.error_message, found.result),
        (State::Succeeded, None, Some(json!(2)))
    );
}

#[test]
fn the_status_follows_a_job_through_a_limit_an_order_and_a_delay() {
    let redis = Redis::start();
    let client = redis.client();
    let probe = Probe::holding("");
    let job = PROBE.keep(HOUR).limit(Limit::concurrent(1));
    let (worker, _) = redis.worker(probe.handlers(&job));
    let worker = worker.start().unwrap();
    let ordered = job.ordered_by("0");
    let running = push(&client, ordered.with("a".into()));
    probe.await_started(1);
    let behind = push(&client, ordered.with("a".into()));
    let limited = push(&client, job.with("b".into()));
    let delayed = push(&client, job.with("c".into()).delay(HOUR));
    redis.await_waiting(1);
    let states = || [&running, &behind, &limited, &delayed].map(|jid| status(&client, jid).state);
    let expected = [
        State::Running,
        State::Waiting,
        State::Waiting,
        State::Scheduled,
    ];
    wait_until("each job's state", || states() == expected);

    probe.hold_only(&["b"]);
    probe.await_started(2);
    wait_until("the start", || {
        status(&client, &limited).state == State::Running
    });
    probe.let_go();
    assert_eq!(
        client.wait(&behind, PATIENCE).unwrap().state,
        State::Succeeded
    );
    worker.stop().unwrap();
}

#[test]
fn progress_shows_while_the_job_runs_and_a_job_that_is_put_back_is_queued() {
    let redis = Redis::start();
    let client = redis.client();
    let handlers = Handlers::new(()).on(&DOUBLE, |_, cx, total| {
        cx.progress(3, total);
        Err(wait_for("the shutdown", || cx.checkpoint().err()).into())
    });
    let worker = redis.worker(handlers).0.start().unwrap();
    let jid = push(&client, DOUBLE.with(10));
    let progress = wait_for("progress", || status(&client, &jid).progress);
    assert_eq!(progress, Progress { done: 3, total: 10 });
    worker.stop().unwrap();
    assert_eq!(status(&client, &jid).state, State::Queued);
}

#[test]
fn a_worker_keeps_a_job_that_ruby_pushed() {
    let redis = Redis::start();
    redis.call(&[
        "LPUSH",
        "queue:default",
        r#"{"class":"DoubleJob","args":[4],"jid":"ruby"}"#,
    ]);
    redis.drain(doubling(&DOUBLE));
    assert_eq!(status(&redis.client(), "ruby").result, Some(json!(8)));
}

#[test]
fn a_result_over_the_limit_is_an_error() {
    let redis = Redis::start();
    let jid = push(&redis.client(), DOUBLE.with(256 * 1024));
    redis.drain(Handlers::new(()).on(&DOUBLE, |_, cx, size| {
        Ok(cx.set_result("x".repeat(size as usize))?)
    }));
    let message = status(&redis.client(), &jid).error_message.unwrap();
    assert!(message.contains("256 KiB"), "{message}");
}

#[test]
fn a_callback_reads_the_results_of_members_that_are_not_kept() {
    const SUM: Job<String> = Job::new("SumJob").keep(HOUR);
    let redis = Redis::start();
    let client = redis.client();
    let member = Job::new("DoubleJob");
    let batch = Batch::new("sum");
    let sum = SUM.with(batch.id().to_owned()).field("jid", "sum");
    client
        .push_batch(
            batch.on_complete(sum),
            (2..=1000).chain([0]).map(|number| member.with(number)),
        )
        .unwrap();
    redis.drain(doubling(&member).on(&SUM, |_, cx, batch| {
        let results = cx.client().batch_results(&batch)?;
        Ok(cx.set_result(
            results
                .iter()
                .flat_map(|(_, result)| result.to::<u64>())
                .sum::<u64>(),
        )?)
    }));
    assert_eq!(status(&client, "sum").result, Some(json!(1000 * 1001 - 2)));
}
