//! `Context::block_on`

use std::future::{pending, poll_fn};
use std::sync::mpsc;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use stdq::admin::{Action, Filter, Place};
use stdq::testing::{Ending, Harness};
use stdq::{Context, Handlers, Job, JobResult, json};

use crate::support::Redis;

const JOB: Job<()> = Job::new("Job");

struct LogsItsDrop<'a>(&'a Context<'a>);

impl Drop for LogsItsDrop<'_> {
    fn drop(&mut self) {
        self.0.log("dropped");
    }
}

fn wait_for_ever(_: &(), cx: &Context, (): ()) -> JobResult {
    cx.block_on(async {
        let _held = LogsItsDrop(cx);
        cx.log("waiting");
        pending().await
    })?
}

#[test]
fn a_future_is_polled_again_when_another_thread_wakes_it() {
    let handlers = Handlers::new(()).on(&JOB, |_, cx, ()| {
        let mut polls = 0;
        let third_poll = poll_fn(|task| {
            polls += 1;
            let waker = task.waker().clone();
            thread::spawn(|| waker.wake()).join().unwrap();
            // Blocking code may park the thread, and that must not lose the wake.
            thread::park_timeout(Duration::ZERO);
            if polls < 3 {
                Poll::Pending
            } else {
                Poll::Ready(polls)
            }
        });
        Ok(cx.set_result(cx.block_on(third_poll)?)?)
    });
    let ran = Harness::new(handlers).unwrap().run(JOB.with(())).unwrap();
    assert_eq!(ran.result(), Some(&json!(3)));
}

#[test]
fn a_timeout_ends_a_future_that_sleeps_and_one_that_spins() {
    let job = JOB.timeout(Duration::from_millis(20));
    let spin = |_: &(), cx: &Context, ()| {
        cx.block_on(poll_fn(|task| {
            task.waker().wake_by_ref();
            Poll::Pending
        }))?
    };
    for handlers in [
        Handlers::new(()).on(&job, wait_for_ever),
        Handlers::new(()).on(&job, spin),
    ] {
        let ran = Harness::new(handlers).unwrap().run(job.with(())).unwrap();
        assert_eq!(ran.ending(), Ending::Retried);
        assert_eq!(ran.failure().unwrap().class(), "Timeout");
    }
}

#[test]
fn deleting_the_job_drops_its_future() {
    let redis = Redis::start();
    redis.client().push(JOB.with(())).unwrap();
    let (worker, log) = redis.worker(Handlers::new(()).on(&JOB, wait_for_ever));
    let worker = worker.start().unwrap();
    log.await_text("waiting", 1);
    let deleted = redis
        .admin()
        .apply(&Action::Delete, &Place::Held, &Filter::new());
    assert_eq!(deleted.unwrap(), 1);
    log.await_text("cancelled", 1);
    worker.stop().unwrap();
    assert_eq!(log.count("dropped"), 1);
    assert!(redis.items("retry").is_empty() && redis.items("queue:default").is_empty());
}

#[test]
fn the_shutdown_deadline_drops_the_future_and_puts_the_job_back() {
    let redis = Redis::start();
    redis.client().push(JOB.with(())).unwrap();
    let pushed = redis.items("queue:default");
    let (worker, log) = redis.worker(Handlers::new(()).on(&JOB, wait_for_ever));
    let worker = worker.shutdown_timeout(Duration::ZERO).start().unwrap();
    log.await_text("waiting", 1);
    worker.stop().unwrap();
    assert_eq!(log.count("dropped"), 1);
    assert_eq!(redis.items("queue:default"), pushed);
}

#[test]
fn a_future_may_finish_while_a_shutdown_waits() {
    let (redis, (started, has_started)) = (Redis::start(), mpsc::channel());
    redis.client().push(JOB.with(())).unwrap();
    let (worker, log) = redis.worker(Handlers::new(started).on(&JOB, |started, cx, ()| {
        started.send(())?;
        crate::support::wait_until("the shutdown", || cx.checkpoint().is_err());
        cx.block_on(async { Ok(()) })?
    }));
    let worker = worker.start().unwrap();
    has_started.recv().unwrap();
    worker.stop().unwrap();
    assert_eq!(log.count(": done"), 1, "{}", log.text());
}
