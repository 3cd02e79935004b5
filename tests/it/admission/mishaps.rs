//! Admission of jobs that have been through it in part, and beside keys of the wrong type.

use std::time::Duration;

use stdq::{Batch, Job, Order, Request, Unique, json};

use super::{HOUR, OTHER, foreign, lpush, probe_job};
use crate::support::{PROBE, Probe, Redis};

const UNIQUE: Job<String> = PROBE.unique(Unique::until_done(HOUR));
const IN_ORDER: Job<String> = PROBE.ordered(Order::all());

#[test]
fn a_burial_whose_hook_fails_harms_no_other_job() {
    let (redis, probe) = (Redis::start(), Probe::default());
    redis.call(&["SET", "stdq:orders", "x"]);
    let wrong = json!({"stdq_order": {"key": "k"}, "stdq": {"nope": 1}});
    lpush(&redis, [probe_job("a"), foreign("OtherJob", "", wrong)]);
    redis.drain(probe.handlers(&UNIQUE));
    assert_eq!(
        (probe.started().concat(), redis.items("dead").len()),
        ("a".into(), 1)
    );
}

#[test]
fn a_step_that_fails_after_others_doubles_no_ordered_job() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let batch = Batch::new("open");
    let settings = json!({"batch": batch.id(), "unique": {"ttl": "1h"}});
    let unserved = OTHER.with(String::new()).queue("unserved");
    redis.client().push_batch(batch, [unserved]).unwrap();

    let member = |jid| foreign("OtherJob", "", json!({"jid": jid, "stdq": settings}));
    lpush(&redis, ["0", "1", "2", "3", "4", "5"].map(probe_job));
    lpush(&redis, [member("original"), member("duplicate")]);
    redis.call(&["SET", "stdq:stands-in:original", "x"]);
    redis.drain(probe.handlers(&IN_ORDER).on(&OTHER, |_, _, _| Ok(())));
    assert_eq!(probe.started().concat(), "012345");
}

#[test]
fn a_copy_of_a_member_does_not_end_its_batch() {
    let (redis, probe) = (Redis::start(), Probe::holding("a"));
    let (client, batch) = (redis.client(), Batch::new("twins"));
    let id = batch.id().to_owned();
    let member = Request::new("ProbeJob", "a".to_owned());
    client.push_batch(batch, [member]).unwrap();
    lpush(&redis, redis.jobs("queue:default"));

    let (worker, log) = redis.worker(probe.handlers(&UNIQUE));
    let worker = worker.start().unwrap();
    log.await_text("dropped as a duplicate", 1);
    assert_eq!(client.batch(&id).unwrap().unwrap().pending, 1);
    probe.let_go();
    worker.stop().unwrap();
}

#[test]
fn an_ordered_job_of_a_debounced_class_dies_and_frees_its_key() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let jobs = ["a", "b"].map(|name| IN_ORDER.with(name.into()));
    redis.client().push_all(jobs).unwrap();
    redis.drain(probe.handlers(&PROBE.unique(Unique::debounce(Duration::from_secs(60)))));
    let causes = redis.items("dead").concat();
    assert_eq!(causes.matches("both ordered and debounced").count(), 2);
    assert_eq!(redis.keys("stdq:orders"), [""; 0]);
}

#[test]
fn a_job_stays_in_the_queue_that_it_was_moved_to() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let job = PROBE.keep(HOUR).with("a".into()).queue("old");
    redis.client().push(job).unwrap();
    redis.call(&["RENAME", "queue:old", "queue:default"]);
    redis.drain(probe.handlers(&UNIQUE));
    assert_eq!(probe.started(), ["a"]);
}

#[test]
fn an_opt_out_outlasts_its_admission_by_a_worker_without_the_option() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let settings = json!({"stdq": {"unique": false, "in": "1h"}});
    lpush(
        &redis,
        [(); 2].map(|()| foreign("ProbeJob", "a", settings.clone())),
    );
    redis.drain(probe.handlers(&PROBE));
    redis.make_due("schedule");
    redis.drain(probe.handlers(&UNIQUE));
    assert_eq!(probe.started(), ["a", "a"]);
}
