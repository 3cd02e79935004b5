//! A Redis that is full, and a dead set that is large.

use std::time::Duration;

use stdq::admin::{Action, Filter, Place};
use stdq::{Batch, Handlers, Job, Order, Request, State, Unique, json};

use crate::support::{Finished, PATIENCE, PROBE, Probe, Program, Redis, stdq, wait_until};

const HOUR: Duration = Duration::from_secs(3600);

fn used_memory(redis: &Redis) -> u64 {
    let info = redis.call(&["INFO", "memory"]);
    let mut lines = info.as_str().unwrap().lines();
    lines
        .find_map(|line| line.strip_prefix("used_memory:"))
        .unwrap()
        .parse()
        .unwrap()
}

/// Has Redis evict every key that it may.
fn squeeze(redis: &Redis) {
    redis.call(&[
        "CONFIG",
        "SET",
        "maxmemory-policy",
        "volatile-lru",
        "maxmemory",
        "1",
    ]);
    wait_until("the evictions", || {
        redis
            .call(&["INFO", "keyspace"])
            .to_string()
            .contains("expires=0")
    });
    redis.call(&["CONFIG", "SET", "maxmemory", "0"]);
}

#[test]
fn no_lock_batch_status_or_result_can_be_evicted() {
    let (redis, probe) = (Redis::start(), Probe::holding("slow"));
    let client = redis.client();
    let job = PROBE.unique(Unique::until_done(HOUR)).keep(HOUR);
    let handlers = Handlers::new(probe.clone()).on(&job, |probe, cx, name| {
        cx.set_result(&name)?;
        probe.run(cx, name)
    });
    let worker = redis.worker(handlers).0.start().unwrap();
    let outside = client.push(job.with("slow".into())).unwrap();
    let batch = Batch::new("all").on_success(Request::new("Done", ()).queue("done"));
    let id = batch.id().to_owned();
    let members = ["quick", "slow", "slow too"].map(|name| job.with(name.into()));
    let pushed = client.push_batch(batch, members).unwrap();
    client.wait(pushed[0].jid().unwrap(), PATIENCE).unwrap();

    squeeze(&redis);
    assert_eq!(
        client.push(job.with("slow".into())).unwrap().jid(),
        outside.jid()
    );
    assert_eq!(client.batch(&id).unwrap().unwrap().pending, 2);
    probe.let_go();
    redis.await_jobs("queue:done", 1);
    squeeze(&redis);
    assert_eq!(client.batch_results(&id).unwrap().len(), 3);
    let status = client.status(pushed[0].jid().unwrap()).unwrap().unwrap();
    assert_eq!(status.result, Some(json!("quick")));
    worker.stop().unwrap();
}

#[test]
fn a_key_counts_as_gone_at_its_deadline_and_a_worker_deletes_it() {
    let redis = Redis::start();
    let client = redis.client();
    let job = PROBE.unique(Unique::until_ttl(HOUR)).keep(HOUR);
    let batch = Batch::new("brief");
    let id = batch.id().to_owned();
    let members = (0..1500).map(|number| job.with(number.to_string()));
    let pushed = client.push_batch(batch, members).unwrap();
    redis.drain(Probe::default().handlers(&job));

    redis.make_due("stdq:deadlines");
    assert_eq!(client.status(pushed[0].jid().unwrap()).unwrap(), None);
    assert_eq!(client.batch(&id).unwrap(), None);
    assert!(client.push(PROBE.with("x".into()).batch(&id)).is_err());
    let worker = redis
        .worker(Probe::default().handlers(&job))
        .0
        .start()
        .unwrap();
    wait_until("the sweep", || {
        ["unique:*", "job:*", "batch:*", "deadlines"]
            .iter()
            .all(|kind| redis.keys(&format!("stdq:{kind}")).is_empty())
    });
    worker.stop().unwrap();
}

#[test]
fn pushes_delete_old_locks_where_no_worker_of_stdq_s_runs() {
    let redis = Redis::start();
    let push = |name: &str| {
        redis
            .client()
            .push(PROBE.unique(Unique::until_ttl(HOUR)).with(name.into()))
    };
    push("a").unwrap();
    push("b").unwrap();
    redis.make_due("stdq:deadlines");
    assert!(!push("a").unwrap().is_duplicate());
    assert_eq!(
        redis.keys("stdq:unique:*"),
        [r#"stdq:unique:ProbeJob:["a"]"#]
    );
    assert!(push("a").unwrap().is_duplicate());
}

#[test]
fn the_way_back_gives_each_key_its_deadline_as_a_ttl() {
    let redis = Redis::start();
    let member = PROBE
        .unique(Unique::until_done(HOUR))
        .keep(HOUR)
        .with("a".into());
    redis
        .client()
        .push_batch(Batch::new("open"), [member])
        .unwrap();
    Finished::run(&mut stdq(&redis, &["recover", "--all"])).success();
    let keys = ["unique", "job", "batch"]
        .map(|kind| redis.keys(&format!("stdq:{kind}:*")))
        .concat();
    assert_eq!(keys.len(), 4);
    assert!(keys.iter().all(|key| redis.number(&["TTL", key]) > 3000));
}

#[test]
fn follow_ups_wait_for_room_while_the_jobs_that_make_it_run() {
    const FAN_OUT: Job<u32> = Job::new("FanOutJob");
    const LEAF: Job<String> = Job::new("LeafJob");
    const LIMIT: u64 = 4 << 20;
    let redis = Redis::start_with(&["--maxmemory", &LIMIT.to_string()]);
    redis
        .client()
        .push_all((0..100).map(|n| FAN_OUT.with(n)))
        .unwrap();
    let leaves = Probe::holding("");
    let handlers = Handlers::new(()).on(&FAN_OUT, |_, cx, number| {
        let leaf = |leaf| LEAF.with(format!("{number} {leaf:4000}")).queue("leaves");
        Ok((0..50).try_for_each(|number| cx.then(leaf(number)))?)
    });
    let (worker, log) = redis.worker(handlers);
    let worker = worker.start().unwrap();
    log.await_text("Redis is full, so the jobs of FanOutJob wait", 1);
    assert!(used_memory(&redis) < 2 * LIMIT);

    leaves.let_go();
    let drainer = redis
        .worker(leaves.handlers(&LEAF))
        .0
        .queue("leaves")
        .start()
        .unwrap();
    let mut names = leaves.await_started(5000);
    worker.stop().unwrap();
    drainer.stop().unwrap();
    names.sort();
    names.dedup();
    assert_eq!((names.len(), leaves.started().len()), (5000, 5000));
    assert_eq!(redis.number(&["GET", "stat:processed"]), 5100);
}

#[test]
fn no_dead_job_is_deleted_for_their_number() {
    let redis = Redis::start();
    let client = redis.client();
    client
        .push_all((0..12_000).map(|n| PROBE.with(n.to_string())))
        .unwrap();
    let queue = Place::Queue("default".into());
    redis
        .admin()
        .apply(&Action::Kill, &queue, &Filter::new())
        .unwrap();
    client.push(PROBE.with("last!".into()).retries(0)).unwrap();
    redis.drain(Probe::default().handlers(&PROBE));
    assert_eq!(redis.number(&["ZCARD", "dead"]), 12_001);
}

#[test]
fn a_trim_is_logged_and_counted_and_ends_what_the_job_held() {
    let job = PROBE.ordered(Order::all().stop_on_death()).retries(0);
    for (flag, value, cause) in [
        ("--dead-max-jobs", "1", "dead_max_jobs is 1"),
        ("--dead-max-age", "1h", "3600"),
    ] {
        let (redis, probe) = (Redis::start(), Probe::default());
        let jobs = ["first!", "next"].map(|name| job.with(name.into()));
        redis.client().push_all(jobs).unwrap();
        redis.drain(probe.handlers(&job));
        let first = redis.items("dead").remove(0);
        let two_hours_ago = redis.texts(&["TIME"])[0].parse::<i64>().unwrap() - 7200;
        redis.call(&[
            "ZADD",
            "dead",
            &two_hours_ago.to_string(),
            &first,
            "4000000000",
            "recent",
        ]);

        let worker = Program::start(&mut stdq(
            &redis,
            &["work", flag, value, "--job", "ProbeJob=echo ran {0}"],
        ));
        worker.out.await_text("deleted 1 dead job for good", 1);
        worker.out.await_text(cause, 1);
        worker.out.await_text("ran next", 1);
        assert_eq!(redis.items("dead"), ["recent"]);
        assert_eq!(redis.number(&["GET", "stdq:stat:trimmed"]), 1);
    }
}

#[test]
fn a_result_that_is_too_large_does_not_undo_the_success() {
    let redis = Redis::start();
    let config = json!({"jobs": {"Big": {"keep": "1h", "command": ["sh", "-c", "printf 'ok \"%300000s\"\\n' x >&3"]}}});
    redis.folder.write("stdq.json", config.to_string());
    let worker = Program::start(&mut stdq(&redis, &["work"]));
    let complaint = Finished::run(&mut stdq(&redis, &["push", "Big", "--wait"])).complaint(1);
    assert!(
        complaint.contains("succeeded, but left no result: ResultTooLarge"),
        "{complaint}"
    );
    let jid = redis.keys("stdq:job:*")[0].replace("stdq:job:", "");
    let status = redis.client().status(&jid).unwrap().unwrap();
    assert_eq!((status.state, status.result), (State::Succeeded, None));
    worker.out.await_text("done", 1);
    assert_eq!(
        (worker.out.count("start"), redis.jobs("retry").len()),
        (1, 0)
    );
}
