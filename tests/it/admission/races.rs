//! Admission beside other changes to the front of its queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use stdq::{Handlers, Job, Order, Unique, Worker, json};

use super::{HOUR, foreign, lpush, now, probe_job};
use crate::reliability::proxy::Proxy;
use crate::support::{PATIENCE, PROBE, Probe, Redis, Transcript, wait_until};

const UNIQUE: Job<String> = PROBE.unique(Unique::until_done(HOUR));
const IN_ORDER: Job<String> = PROBE.ordered(Order::all());

#[test]
fn a_job_that_two_workers_admit_at_once_runs() {
    for job in [UNIQUE, IN_ORDER] {
        let (redis, probe) = (Redis::start(), Probe::default());
        lpush(&redis, [probe_job("only")]);
        let [writes, may_write] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
        let proxies = [(); 2].map(|()| Proxy::before(&redis));
        let workers = proxies.each_ref().map(|proxy| {
            let (writes, may_write) = (writes.clone(), may_write.clone());
            proxy.set_rule(move |request| {
                if request.contains("EVALSHA") && request.contains("link_admitted") {
                    writes.fetch_add(1, SeqCst);
                    wait_until("both to have read", || may_write.load(SeqCst) > 0);
                }
                None
            });
            let worker = Worker::new(proxy.client(PATIENCE), probe.handlers(&job));
            let worker = worker.concurrency(1).log_to(Transcript::default());
            worker.start().unwrap()
        });
        wait_until("both to have read", || writes.load(SeqCst) >= 2);

        // No fetch can come between the two writes, and a worker stops only after its own.
        redis.admin().pause("default").unwrap();
        may_write.store(1, SeqCst);
        for worker in workers {
            worker.stop().unwrap();
        }
        redis.admin().resume("default").unwrap();
        redis.drain(probe.handlers(&job));
        assert_eq!(probe.started(), ["only"]);
    }
}

#[test]
fn a_job_that_an_admission_releases_to_the_front_runs() {
    const EVENT: Job<(u32, String)> = Job::new("EventJob").ordered_by("0");
    let (redis, probe) = (Redis::start(), Probe::default());
    let event = |key, name: &str| EVENT.with((key, name.to_owned()));
    let urgent = event(2, "urgent").front();
    let jobs = [event(1, "same"), event(2, "same"), urgent];
    redis.client().push_all(jobs).unwrap();

    let job = EVENT.unique(Unique::until_done(HOUR).by("1"));
    let handlers = Handlers::new(probe.clone()).on(&job, |it, cx, (_, name)| it.run(cx, name));
    redis.drain_with(handlers, |worker| worker.concurrency(1));
    let mut started = probe.started();
    started.sort();
    assert_eq!(started, ["same", "urgent"]);
}

#[test]
fn an_ordered_job_that_jumped_its_queue_goes_back_to_its_own_place() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let start = now() - 100.0;
    for number in 0..9 {
        let time = json!({"enqueued_at": start + f64::from(number)});
        let job = foreign("ProbeJob", &number.to_string(), time).to_string();
        let jumping = job.replacen('{', r#"{"stdq_front":true,"#, 1);
        match number {
            0 | 3 | 4 | 8 => redis.call(&["RPUSH", "queue:default", &jumping]),
            _ => redis.call(&["LPUSH", "queue:default", &job]),
        };
    }
    redis.drain(probe.handlers(&IN_ORDER));
    assert_eq!(probe.started().concat(), "012345678");
}

#[test]
fn a_job_for_the_front_that_comes_after_its_equal_has_ended_runs() {
    let (redis, probe) = (Redis::start(), Probe::holding("hold"));
    lpush(&redis, ["u", "hold", "x", "y"].map(probe_job));
    let worker = redis.worker(probe.handlers(&UNIQUE)).0;
    let worker = worker.concurrency(1).prefetch(0).start().unwrap();
    probe.await_started(2);
    wait_until("its trace", || redis.keys("stdq:traces:*").len() == 1);

    // As Sidekiq's fetch does.
    redis.call(&["RPOP", "queue:default"]);
    redis.client().push(PROBE.with("u".into()).front()).unwrap();
    probe.let_go();
    wait_until("the last", || probe.started().contains(&"y".into()));
    worker.stop().unwrap();
    assert_eq!(probe.started(), ["u", "hold", "u", "y"]);
}
