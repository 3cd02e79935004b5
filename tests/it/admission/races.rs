//! Admission beside other changes to the front of its queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use stdq::{Handlers, Job, Order, Unique, Worker, json};

use super::{HOUR, OTHER, foreign, lpush, now, probe_job};
use crate::reliability::proxy::Proxy;
use crate::support::{Connection, PATIENCE, PROBE, Probe, Redis, Transcript, wait_until};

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

#[test]
fn a_push_to_the_front_between_the_read_and_the_write_does_not_undo_an_admission() {
    let (redis, probe) = (Redis::start(), Probe::default());
    lpush(&redis, [probe_job("kept")]);
    let (proxy, socket) = (Proxy::before(&redis), redis.socket());
    proxy.set_rule(move |request| {
        if request.contains("EVALSHA") && request.contains("link_admitted") {
            let job = foreign("OtherJob", "", json!({})).to_string();
            let mut other = Connection::open(&socket).unwrap();
            other.call(&["RPUSH", "queue:default", &job]);
        }
        None
    });
    let handlers = probe.handlers(&PROBE.keep(HOUR));
    let worker = Worker::new(
        proxy.client(PATIENCE),
        handlers.on(&OTHER, |_, _, _| Ok(())),
    );
    let worker = worker.log_to(Transcript::default()).start().unwrap();
    assert_eq!(probe.await_started(1), ["kept"]);
    worker.stop().unwrap();
}

#[test]
fn the_times_of_other_classes_do_not_let_an_ordered_job_pass_its_key() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let ahead = || foreign("OtherJob", "", json!({"enqueued_at": now() + 60.0}));
    let aged = |name| foreign("ProbeJob", name, json!({"enqueued_at": now() - 1.0}));
    lpush(&redis, [aged("0"), ahead(), ahead(), ahead(), aged("1")]);
    redis.client().push(PROBE.with("2".into()).front()).unwrap();
    redis.drain(probe.handlers(&IN_ORDER).on(&OTHER, |_, _, _| Ok(())));
    assert_eq!(probe.started().concat(), "012");
}

#[test]
fn a_job_that_the_screen_has_missed_is_admitted_before_those_behind_it() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let first = foreign("ProbeJob", "0", json!({"stdq_order": null}));
    lpush(&redis, [first, probe_job("1"), probe_job("2")]);
    redis.drain_with(probe.handlers(&IN_ORDER), |worker| worker.concurrency(1));
    assert_eq!(probe.started().concat(), "012");
}

/// Another worker could fetch the jobs behind it meanwhile.
#[test]
fn an_ordered_job_that_carries_anothers_mark_is_not_fetched_unadmitted() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let carrying = |name, mark| foreign("ProbeJob", name, json!({"parent": {"stdq_order": mark}}));
    let marks = [("0", json!({"key": "k"})), ("1", json!(false))];
    for (count, (name, mark)) in (1..).zip(marks) {
        lpush(&redis, [carrying(name, mark)]);
        assert_eq!(returns_while_running(&redis, &probe, &IN_ORDER, count), 0);
    }
}

#[test]
fn a_push_does_not_pass_an_ordered_job_that_carries_anothers_mark() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let nested = json!({"parent": {"stdq_order": {"key": "k"}}});
    lpush(&redis, [foreign("ProbeJob", "0", nested)]);
    redis.client().push(IN_ORDER.with("1".into())).unwrap();
    redis.drain(probe.handlers(&IN_ORDER));
    assert_eq!(probe.started().concat(), "01");
}

#[test]
fn a_key_that_is_an_object_does_not_stop_the_fetch() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let job = PROBE.ordered(Order::all().name(r#"{"id":"x"}"#));
    redis.client().push(job.with("0".into())).unwrap();
    let (proxy, looks) = (Proxy::before(&redis), Arc::new(AtomicUsize::new(0)));
    let count = looks.clone();
    proxy.set_rule(move |request| {
        count.fetch_add(usize::from(request.contains("use_screens")), SeqCst);
        None
    });
    let worker = Worker::new(proxy.client(PATIENCE), probe.handlers(&job));
    let worker = worker.log_to(Transcript::default()).start().unwrap();
    probe.await_started(1);
    worker.stop().unwrap();
    assert_eq!(looks.load(SeqCst), 0);
}

#[test]
fn ordered_jobs_whose_marks_only_look_nested_run_in_their_order() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let job = PROBE.ordered(Order::all().name("a}b"));
    let names = ["0", "1", "2"].map(String::from);
    let pushed = names.iter().map(|name| job.with(name.clone()));
    redis.client().push_all(pushed).unwrap();
    redis.drain(probe.handlers(&job));
    assert_eq!(probe.started(), names);
}

#[test]
fn a_worker_that_starts_later_fetches_no_job_of_an_admitted_class_unawares() {
    let (redis, probe) = (Redis::start(), Probe::default());
    lpush(&redis, [probe_job("first")]);
    redis.drain(probe.handlers(&UNIQUE));

    lpush(&redis, [probe_job("second")]);
    assert_eq!(returns_while_running(&redis, &probe, &UNIQUE, 2), 0);
}

/// How many syncs put a job back in its queue, until so many have started in all.
fn returns_while_running(redis: &Redis, probe: &Probe, job: &Job<String>, started: usize) -> usize {
    let (proxy, returned) = (Proxy::before(redis), Arc::new(AtomicUsize::new(0)));
    let count = returned.clone();
    proxy.set_rule(move |request| {
        let is_a_return = request.contains("EVALSHA") && request.contains("count_return");
        count.fetch_add(usize::from(is_a_return), SeqCst);
        None
    });
    let worker = Worker::new(proxy.client(PATIENCE), probe.handlers(job));
    let worker = worker.log_to(Transcript::default()).start().unwrap();
    probe.await_started(started);
    worker.stop().unwrap();
    returned.load(SeqCst)
}

#[test]
fn reading_ahead_does_not_pass_a_job_that_has_come_to_the_front_meanwhile() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let job = |number: u32| {
        let time = json!({"enqueued_at": 1000 + number, "jid": format!("job{number}")});
        foreign("ProbeJob", &number.to_string(), time).to_string()
    };
    redis.call(&["LPUSH", "queue:default", &job(0)]);
    let (proxy, socket, stage) = (Proxy::before(&redis), redis.socket(), AtomicUsize::new(0));
    proxy.set_rule(move |request| {
        let push = |command, job: &str| {
            let mut other = Connection::open(&socket).unwrap();
            other.call(&[command, "queue:default", job]);
        };
        let first_admits = |jid, number| {
            request.contains("link_admitted")
                && request.contains(jid)
                && stage.fetch_max(number, SeqCst) < number
        };
        if first_admits("job0", 1) {
            push("LPUSH", &job(1));
        } else if first_admits("job1", 2) {
            push("RPUSH", &job(2).replacen('{', r#"{"stdq_front":true,"#, 1));
            push("LPUSH", &job(3));
        }
        None
    });
    let worker = Worker::new(proxy.client(PATIENCE), probe.handlers(&IN_ORDER));
    let worker = worker.log_to(Transcript::default()).start().unwrap();
    assert_eq!(probe.await_started(4).concat(), "0123");
    worker.stop().unwrap();
}

#[test]
fn a_job_for_the_front_of_another_queue_does_not_pass_its_key() {
    let (redis, probe) = (Redis::start(), Probe::default());
    lpush(&redis, [probe_job("0")]);
    let urgent = IN_ORDER.with("2".into()).queue("other").front();
    for job in [IN_ORDER.with("1".into()), urgent] {
        redis.client().push(job).unwrap();
    }
    redis.drain_with(probe.handlers(&IN_ORDER), |worker| {
        worker.queue("default").queue("other")
    });
    assert_eq!(probe.started().concat(), "012");
}

#[test]
fn a_job_that_jumped_its_queue_finds_its_place_however_much_was_pushed_since() {
    let (redis, probe) = (Redis::start(), Probe::default());
    redis.client().push(PROBE.with("0".into()).front()).unwrap();
    let (later, long) = (json!({"enqueued_at": now() + 1.0}), "x".repeat(10_000));
    lpush(&redis, [foreign("ProbeJob", "1", later.clone())]);
    let others = (0..100).map(|_| foreign("OtherJob", &long, later.clone()));
    lpush(&redis, others);
    redis.drain(probe.handlers(&IN_ORDER).on(&OTHER, |_, _, _| Ok(())));
    assert_eq!(probe.started().concat(), "01");
}
