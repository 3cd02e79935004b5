//! A payload's own member `stdq`.

use stdq::json::Value;
use stdq::{Batch, State, Unique, json};

use super::{HOUR, foreign, lpush, now, probe_job};
use crate::support::{PROBE, Probe, Redis};

fn with(name: &str, settings: Value) -> Value {
    foreign("ProbeJob", name, json!({"stdq": settings, "jid": name}))
}

#[test]
fn each_setting_is_obeyed() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let client = redis.client();
    let batch = Batch::new("open");
    let id = batch.id().to_owned();
    let far = PROBE.with("member".into()).queue("unserved");
    client.push_batch(batch, [far]).unwrap();
    let same = json!({"unique": {"ttl": "10m"}, "unique_key": "same"});
    let stale = json!({"stdq": {"expires_in": "1m"}, "enqueued_at": now() - 61.0});
    lpush(
        &redis,
        [
            with("later", json!({"in": "5m", "unique": {"ttl": "10m"}})),
            with("kept", json!({"keep": 600})),
            with("one", same.clone()),
            with("twin", same),
            with("joined", json!({"batch": id.clone()})),
            foreign("ProbeJob", "stale", stale),
        ],
    );
    redis.drain_with(probe.handlers(&PROBE), |worker| worker.concurrency(1));

    assert_eq!(probe.started(), ["kept", "one", "joined"]);
    let due: f64 = redis.texts(&["ZRANGE", "schedule", "0", "0", "WITHSCORES"])[1]
        .parse()
        .unwrap();
    assert!((now() + 200.0..now() + 300.0).contains(&due));
    assert_eq!(redis.jobs("schedule")[0]["stdq"], Value::Null);
    assert_eq!(
        client.status("kept").unwrap().unwrap().state,
        State::Succeeded
    );
    assert_eq!(client.batch(&id).unwrap().unwrap().total, 2);
}

#[test]
fn a_job_can_opt_out_of_its_class_s_option() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let free = || foreign("ProbeJob", "a", json!({"stdq": {"unique": false}}));
    lpush(&redis, [free(), free()]);
    redis.drain(probe.handlers(&PROBE.unique(Unique::until_done(HOUR))));
    assert_eq!(probe.started(), ["a", "a"]);
}

#[test]
fn a_wrong_one_sends_its_job_to_the_dead_set_with_the_cause_and_holds_up_no_other() {
    let wrong = [
        (json!({"in": "soon"}), "stdq.in"),
        (json!({"uniqe": true}), "uniqe"),
        (json!({"command": "rm"}), "command"),
        (json!({"limit": {"concurrent": 1}}), "limit"),
        (json!({"ordered": {"on_death": "halt"}}), "skip or stop"),
        (json!({"batch": "nowhere"}), "batch does not exist"),
        (json!({"unique_key": "k"}), "is not unique"),
        (json!("5m"), "an object"),
    ];
    let (redis, probe) = (Redis::start(), Probe::default());
    for (settings, cause) in &wrong {
        lpush(
            &redis,
            [
                with(cause, settings.clone()),
                probe_job("plain"),
                with("x", json!({})),
            ],
        );
    }
    let log = redis.drain(probe.handlers(&PROBE));
    assert_eq!(probe.started().len(), 2 * wrong.len());
    assert_eq!(log.matches("its options are wrong").count(), wrong.len());
    for (job, (settings, cause)) in redis.jobs("dead").iter().zip(&wrong) {
        assert!(
            job["error_message"].as_str().unwrap().contains(cause),
            "{job}"
        );
        assert_eq!(&job["stdq"], settings);
    }
}

#[test]
fn its_name_may_have_an_escape() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let job = r#"{"class":"ProbeJob","args":["a"],"std\u0071":{"in":"1h"}}"#;
    redis.call(&["LPUSH", "queue:default", job]);
    redis.drain(probe.handlers(&PROBE));
    assert_eq!(
        (redis.jobs("schedule").len(), probe.started().len()),
        (1, 0)
    );
}

#[test]
fn nothing_is_written_while_a_wrong_one_cannot_be_buried() {
    let (redis, probe) = (Redis::start(), Probe::default());
    redis.call(&["SET", "dead", "x"]);
    let ordered = |name| with(name, json!({"ordered": {}}));
    let wrong = with("wrong", json!({"in": "soon"}));
    lpush(&redis, [ordered("a"), ordered("b"), wrong, ordered("c")]);
    let (worker, log) = redis.worker(probe.handlers(&PROBE));
    let worker = worker.start().unwrap();
    log.await_text("cannot admit the jobs of default", 1);
    redis.call(&["DEL", "dead"]);
    assert_eq!(probe.await_started(3), ["a", "b", "c"]);
    worker.stop().unwrap();
    assert_eq!(redis.keys("stdq:order:*"), [""; 0]);
}
