//! `Stdq::Batch`

use stdq::json::Value;
use stdq::{Batch, Request, Unique, json};

use super::{HOUR, foreign, lpush};
use crate::support::{PROBE, Probe, Redis};

fn job(name: &str) -> Value {
    json!({"class": "ProbeJob", "args": [name]})
}

fn batch(jid: &str, object: Value) -> Value {
    foreign("Stdq::Batch", "", json!({"jid": jid, "args": [object]}))
}

#[test]
fn it_makes_a_batch_under_its_jid_once_however_often_it_runs() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let object = json!({
        "description": "pages", "jobs": [job("1"), job("2"), job("2")],
        "on_success": {"class": "OtherJob", "args": ["success"]},
        "on_complete": {"class": "OtherJob", "args": ["complete"]}
    });
    lpush(
        &redis,
        [batch("book", object.clone()), batch("book", object)],
    );
    let handlers = probe.handlers(&PROBE.unique(Unique::until_done(HOUR)));
    redis.drain_with(handlers.on(&super::OTHER, Probe::run), |it| {
        it.concurrency(1)
    });

    assert_eq!(probe.started(), ["1", "2", "complete", "success"]);
    let status = redis.client().batch("book").unwrap().unwrap();
    assert_eq!(
        (&*status.description, status.total, status.pending),
        ("pages", 2, 0)
    );
}

#[test]
fn as_a_member_of_another_it_nests() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let inner = json!({"jobs": [job("leaf")], "on_success": job("inner")});
    let inner = json!({"class": "Stdq::Batch", "args": [inner]});
    lpush(
        &redis,
        [batch(
            "outer",
            json!({"jobs": [inner], "on_success": job("outer")}),
        )],
    );
    redis.drain(probe.handlers(&PROBE));
    assert_eq!(probe.started(), ["leaf", "inner", "outer"]);
}

#[test]
fn a_wrong_one_dies_with_the_cause_and_pushes_nothing() {
    for (object, cause) in [
        (json!({"jobs": [job("1"), {"args": []}]}), "jobs[1].class"),
        (
            json!({"jobs": [job("1")], "on_sucess": job("2")}),
            "on_sucess",
        ),
        (json!({"description": "none"}), "jobs"),
        (json!("pages"), "must be an object"),
    ] {
        let (redis, probe) = (Redis::start(), Probe::default());
        lpush(&redis, [batch("bad", object)]);
        redis.drain(probe.handlers(&PROBE));
        let message = redis.jobs("dead")[0]["error_message"].to_string();
        assert!(message.contains(cause), "{message}");
        assert_eq!(
            (probe.started().len(), redis.keys("stdq:batch*").len()),
            (0, 0)
        );
    }
}

#[test]
fn one_without_a_jid_makes_one_batch() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let object = json!({"jobs": [job("1")], "on_success": job("success")});
    lpush(&redis, [json!({"class": "Stdq::Batch", "args": [object]})]);
    let worker = redis.worker(probe.handlers(&PROBE)).0.start().unwrap();
    assert_eq!(probe.await_started(2), ["1", "success"]);
    worker.stop().unwrap();
    assert_eq!(redis.number(&["ZCARD", "stdq:batches"]), 1);
}

#[test]
fn a_member_whose_batch_has_expired_is_still_admitted() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let member = Request::new("ProbeJob", "member".to_owned());
    let pushed = redis.client().push_batch(Batch::new("old"), [member]);
    pushed.unwrap();
    redis.make_due("stdq:deadlines");
    redis.drain(probe.handlers(&PROBE.keep(HOUR)));
    assert_eq!(probe.started(), ["member"]);
}
