//! Batches.

use std::time::Duration;

use stdq::{Batch, ErrorKind, Job, Request};

use crate::support::{Finished, PROBE, Probe, Redis, example};

fn job(name: &str) -> Request {
    PROBE.with(name.into()).retries(1)
}

fn batch(name: &str) -> Batch {
    Batch::new(name)
        .on_complete(job(&format!("{name} complete")))
        .on_success(job(&format!("{name} success")))
}

fn progress(redis: &Redis, id: &str) -> [u64; 3] {
    let status = redis.client().batch(id).unwrap().unwrap();
    [status.total, status.pending, status.failed]
}

fn drain(redis: &Redis) -> Vec<String> {
    let probe = Probe::default();
    redis.drain_with(probe.handlers(&PROBE), |worker| {
        worker.concurrency(1).prefetch(0)
    });
    probe.started()
}

#[test]
fn both_callbacks_follow_the_last_member() {
    let redis = Redis::start();
    let batch = batch("all");
    let id = batch.id().to_owned();
    redis
        .client()
        .push_batch(batch, (0..2500).map(|_| job("member")))
        .unwrap();
    assert_eq!(progress(&redis, &id), [2500, 2500, 0]);
    assert_eq!(
        drain(&redis)[2499..],
        ["member", "all complete", "all success"]
    );
    assert_eq!(progress(&redis, &id), [2500, 0, 0]);
    assert!((1..=86_400).contains(&redis.seconds_left(&format!("stdq:batch:{id}"))));
}

#[test]
fn a_death_completes_a_batch_and_a_later_success_of_that_job_makes_it_succeed() {
    let redis = Redis::start();
    let batch = batch("all");
    let id = batch.id().to_owned();
    redis
        .client()
        .push_batch(batch, [job("fine"), job("bad!")])
        .unwrap();
    assert_eq!(
        (drain(&redis), progress(&redis, &id)),
        (vec!["fine".into(), "bad!".into()], [2, 1, 0])
    );
    redis.make_due("retry");
    assert_eq!(
        (drain(&redis), progress(&redis, &id)),
        (vec!["bad!".into(), "all complete".into()], [2, 0, 1])
    );
    assert!(
        redis
            .keys("stdq:batch:*")
            .iter()
            .all(|key| redis.seconds_left(key) > 0)
    );

    redis.call(&[
        "LPUSH",
        "queue:default",
        &redis.items("dead")[0].replace("bad!", "mended"),
    ]);
    assert_eq!(drain(&redis), ["mended", "all success"]);
}

#[test]
fn a_member_that_runs_twice_counts_once() {
    let redis = Redis::start();
    redis
        .client()
        .push_batch(batch("all"), [job("twice"), job("last")])
        .unwrap();
    let members = redis.items("queue:default");
    redis.call(&["RPUSH", "queue:default", &members[1]]);
    assert_eq!(
        drain(&redis),
        ["twice", "twice", "last", "all complete", "all success"]
    );
    redis.call(&["RPUSH", "queue:default", &members[0]]);
    assert_eq!(drain(&redis), ["last"]);
}

#[test]
fn members_add_members_and_nest_batches() {
    const GROW: Job<()> = Job::new("GrowJob");
    let redis = Redis::start();
    let probe = Probe::default();
    redis
        .client()
        .push_batch(batch("outer"), [GROW.with(())])
        .unwrap();
    let handlers = probe.handlers(&PROBE).on(&GROW, |_, cx, ()| {
        let outer = cx.batch().unwrap();
        cx.client().push(job("added").batch(&outer))?;
        Ok(cx
            .client()
            .push_batch(batch("inner").inside(outer), [job("leaf")])
            .map(drop)?)
    });
    redis.drain_with(handlers, |worker| worker.concurrency(1).prefetch(0));
    assert_eq!(
        probe.started(),
        [
            "added",
            "leaf",
            "inner complete",
            "inner success",
            "outer complete",
            "outer success"
        ]
    );
}

#[test]
fn a_failure_in_a_nested_batch_keeps_its_parent_from_succeeding() {
    let redis = Redis::start();
    let outer = batch("outer");
    let inner = batch("inner").inside(outer.id());
    redis.client().push_batch(outer, [job("first")]).unwrap();
    redis
        .client()
        .push_batch(inner, [job("bad!").no_retry()])
        .unwrap();
    assert_eq!(
        drain(&redis),
        ["first", "bad!", "inner complete", "outer complete"]
    );
}

#[test]
fn an_empty_batch_calls_back_at_once_and_a_callback_never_expires() {
    let redis = Redis::start();
    let overdue = job("none success").expires_in(Duration::ZERO);
    redis
        .client()
        .push_batch(batch("none").on_success(overdue), [])
        .unwrap();
    assert_eq!(drain(&redis), ["none complete", "none success"]);
}

#[test]
fn a_wrong_batch_is_refused_whole() {
    let redis = Redis::start();
    let client = redis.client();
    for (error, cause) in [
        (
            client.push(job("a").batch("nothing")).map(drop),
            "does not exist",
        ),
        (
            client
                .push_batch(batch("a").inside("nothing"), [job("a")])
                .map(drop),
            "does not exist",
        ),
        (
            client
                .push_batch(batch("a"), [job("a"), job("b").queue("")])
                .map(drop),
            "queue",
        ),
        (
            client
                .push_batch(batch("a"), std::iter::repeat(job("a")))
                .map(drop),
            "100,000",
        ),
        (
            client
                .push_batch(batch("a").on_success(job("a").delay(Duration::MAX)), [])
                .map(drop),
            "delayed",
        ),
    ] {
        let error = error.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains(cause),
            "{error}"
        );
    }
    assert!(redis.keys("*").is_empty());
    assert_eq!(client.batch("nothing").unwrap(), None);
}

#[test]
fn a_call_with_one_job_that_redis_would_refuse_pushes_none() {
    let redis = Redis::start();
    let client = redis.client();
    let later = || job("later").delay(Duration::from_secs(60));
    for key in ["queue:broken", "schedule"] {
        redis.call(&["SET", key, "oops"]);
    }
    for bad in [job("b").queue("broken"), later()] {
        client
            .push_batch(batch("all"), [job("a"), bad.clone(), job("c")])
            .unwrap_err();
        client.push_all([job("a"), bad, job("c")]).unwrap_err();
    }
    client
        .push_all([job("a"), job("b").batch("nothing"), job("c")])
        .unwrap_err();
    assert_eq!(redis.keys("*"), ["queue:broken", "schedule"]);

    let error = client
        .push_all(std::iter::repeat_n(job("a"), 1500).chain([later()]))
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Partial && error.to_string().starts_with("after 1000 jobs"),
        "{error}"
    );
    assert_eq!(redis.number(&["LLEN", "queue:default"]), 1000);
}

#[test]
fn a_member_pushed_with_no_usable_jid_gets_one() {
    let redis = Redis::start();
    let members = [
        job("null").field("jid", None::<u8>),
        job("empty").field("jid", ""),
    ];
    redis.client().push_batch(batch("all"), members).unwrap();
    assert_eq!(
        drain(&redis),
        ["null", "empty", "all complete", "all success"]
    );
}

#[test]
fn a_member_or_a_callback_that_no_queue_can_take_dies_and_ends_in_its_batch() {
    let redis = Redis::start();
    let outer = batch("outer");
    let inner = Batch::new("inner")
        .inside(outer.id())
        .on_complete(job("callback").queue("broken"));
    let members = ["due", "nameless", "recovered"].map(|name| job(name).queue("broken"));
    redis.client().push_batch(outer, members).unwrap();
    redis.client().push_batch(inner, [job("leaf")]).unwrap();
    let [recovered, nameless, due] = redis.items("queue:broken").try_into().unwrap();
    redis.call(&["SET", "queue:broken", "oops"]);
    redis.call(&[
        "ZADD",
        "schedule",
        "0",
        &due,
        "0",
        &nameless.replace("broken", ""),
    ]);
    redis.call(&["HSET", "stdq:held:gone", "1:broken", &recovered]);
    redis.call(&["ZADD", "stdq:leases", "0", "gone"]);
    assert_eq!(drain(&redis), ["leaf", "outer complete"]);
    assert_eq!(redis.jobs("dead").len(), 4);
}

#[test]
fn the_pipeline_example_fans_out_and_in() {
    let redis = Redis::start();
    for (name, text) in [
        ("a.md", "one two"),
        ("b.md", "three"),
        ("c.txt", "not a page"),
    ] {
        redis.folder.write(name, text);
    }
    Finished::run(&mut example(
        "pipeline",
        &redis,
        &["push", "FolderJob", r#"[".", "counts"]"#],
    ))
    .success();
    let log = Finished::run(&mut example("pipeline", &redis, &["work", "--until-empty"])).success();
    assert_eq!(log.matches(": 3 words").count(), 1, "{log}");
}
