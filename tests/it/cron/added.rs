//! Schedules that are changed while workers run. To have a tick at once, a test backdates a schedule.

use std::collections::HashSet;
use std::time::Duration;

use stdq::cron::{Listing, Schedule};
use stdq::json::Value;
use stdq::testing::Harness;
use stdq::{Client, ErrorKind, Format, Handlers, Job, Request, Unique, Worker, WorkerHandle, json};

use super::now;
use crate::support::{Program, Redis, Transcript, stdq, wait_until};

const TICK: Job<u64> = Job::new("TickJob").queue("ticks");
const DAY: Duration = Duration::from_secs(86_400);

/// Its last tick is some time ago, and its next will not come during the test.
fn daily(redis: &Redis, name: &str, request: Request) -> Schedule {
    let hour = (now(redis) / 3600 + 12) % 24;
    let schedule = Schedule::new(name, &format!("0 {hour} * * *"), request);
    schedule.unwrap().catch_up(DAY)
}

fn every_second(name: &str, argument: u64) -> Schedule {
    Schedule::new(name, "@every 1s", TICK.with(argument)).unwrap()
}

/// Makes it as if these had been added three days ago, and no worker had run since.
fn backdate(redis: &Redis, names: &[impl AsRef<str>]) {
    let (then, mut connection) = ((now(redis) - 3 * 86_400).to_string(), redis.connect());
    for name in names.iter().map(AsRef::as_ref) {
        connection.call(&["HDEL", "stdq:cron", name]);
        connection.call(&["HSET", "stdq:cron:after", name, &then]);
        connection.call(&["ZADD", "stdq:cron:next", &then, name]);
    }
}

/// A worker that was told of no schedule.
fn work(redis: &Redis) -> (WorkerHandle, Transcript) {
    let (worker, log) = redis.worker(Handlers::new(()));
    (worker.start().unwrap(), log)
}

fn await_settled(redis: &Redis) {
    wait_until("no schedule to be due", || {
        redis.number(&["ZCOUNT", "stdq:cron:next", "-inf", &now(redis).to_string()]) == 0
    });
}

fn ticks_of(redis: &Redis, name: &str) -> Vec<Value> {
    let mut jobs = redis.jobs("queue:ticks");
    jobs.retain(|job| job["stdq_schedule"].as_str() == Some(name));
    jobs
}

#[test]
fn an_idle_worker_follows_each_change() {
    let redis = Redis::start();
    let (client, (worker, log)) = (redis.client(), work(&redis));
    let await_two_more = || log.await_text("cron witness:", log.count("cron witness:") + 2);
    let has_pushed = |argument: u64| {
        let jobs = ticks_of(&redis, "a");
        jobs.iter().any(|job| job["args"] == json!([argument]))
    };
    client.set_schedule(every_second("a", 1)).unwrap();
    wait_until("a tick", || has_pushed(1));
    client.set_schedule(every_second("witness", 0)).unwrap();

    assert!(client.pause_schedule("a").unwrap() && !client.pause_schedule("a").unwrap());
    client.set_schedule(every_second("a", 2)).unwrap();
    let at_the_pause = ticks_of(&redis, "a");
    await_two_more();
    assert_eq!(ticks_of(&redis, "a"), at_the_pause);

    assert!(client.resume_schedule("a").unwrap() && !client.resume_schedule("a").unwrap());
    wait_until("a tick of the new definition", || has_pushed(2));

    assert!(client.remove_schedule("a").unwrap() && !client.remove_schedule("a").unwrap());
    let at_the_removal = ticks_of(&redis, "a");
    await_two_more();
    assert_eq!(ticks_of(&redis, "a"), at_the_removal);

    client.remove_schedule("witness").unwrap();
    worker.stop().unwrap();
    let mut left = redis.keys("stdq:cron*");
    left.retain(|key| key != "stdq:cron:turn");
    assert_eq!(left, [""; 0]);
}

#[test]
fn many_workers_push_one_job_for_each_schedule_however_many_ticks_it_missed() {
    let redis = Redis::start();
    let client = redis.client();
    let names = Vec::from_iter((0..450).map(|number| format!("customer:{number}")));
    for name in &names {
        client
            .set_schedule(daily(&redis, name, TICK.with(1)))
            .unwrap();
    }
    backdate(&redis, &names);
    let workers = [(); 3].map(|()| work(&redis).0);
    wait_until("no schedule to be due", || {
        // As if each worker were too slow to keep its turn.
        redis.call(&["DEL", "stdq:cron:turn"]);
        redis.number(&["LLEN", "queue:ticks"]) >= 450
    });
    await_settled(&redis);
    for worker in workers {
        worker.stop().unwrap();
    }
    let jobs = redis.jobs("queue:ticks");
    let distinct =
        |field: &str| HashSet::<_>::from_iter(jobs.iter().map(|job| job[field].to_string()));
    assert_eq!(jobs.len(), 450);
    assert_eq!(
        [distinct("stdq_schedule").len(), distinct("jid").len()],
        [450; 2]
    );
}

#[test]
fn only_a_tick_that_is_still_owed_is_caught_up() {
    let redis = Redis::start();
    let client = redis.client();
    let set = |name, argument| {
        client
            .set_schedule(daily(&redis, name, TICK.with(argument)))
            .unwrap()
    };
    let owing = ["set again", "replaced", "resumed", "added anew", "retimed"];
    for name in owing {
        set(name, 1);
    }
    let strict = daily(&redis, "too old", TICK.with(1)).catch_up(Duration::from_secs(60));
    client.set_schedule(strict).unwrap();
    backdate(&redis, &[&owing[..], &["too old"]].concat());

    set("new", 1);
    set("set again", 1);
    set("replaced", 2);
    client.pause_schedule("resumed").unwrap();
    client.resume_schedule("resumed").unwrap();
    client.remove_schedule("added anew").unwrap();
    set("added anew", 1);
    let hour = (now(&redis) / 3600 + 11) % 24;
    let retimed = Schedule::new("retimed", &format!("0 {hour} * * *"), TICK.with(1));
    client.set_schedule(retimed.unwrap().catch_up(DAY)).unwrap();
    let is_overdue = |name| client.schedule(name).unwrap().unwrap().is_unserved();
    assert!(is_overdue("too old") && !is_overdue("new"));

    let (worker, log) = work(&redis);
    await_settled(&redis);
    worker.stop().unwrap();
    assert_eq!(redis.jobs("queue:ticks").len(), 2);
    assert_eq!(ticks_of(&redis, "set again").len(), 1);
    assert_eq!(ticks_of(&redis, "replaced")[0]["args"], json!([2]));
    assert_eq!(log.count("is too old to catch up"), 1);
    assert!(!is_overdue("too old"));
}

#[test]
fn a_tick_has_its_zone_its_jobs_options_and_the_workers_middleware() {
    let redis = Redis::start();
    let job = TICK.retries(3).keep(DAY).ordered_by("0").expires_in(DAY);
    let request = job
        .unique(Unique::until_done(DAY))
        .with(7)
        .field("tenant", "acme");
    let schedule = Schedule::new("a", "@daily", request)
        .unwrap()
        .zone("Asia/Kolkata");
    let client = redis.client();
    client
        .set_schedule(schedule.unwrap().catch_up(DAY))
        .unwrap();
    backdate(&redis, &["a"]);
    let tracing = Client::builder().url(redis.url());
    let tracing = tracing.middleware(|request| Some(request.field("trace", 1)));
    let worker = Worker::new(tracing.build().unwrap(), Handlers::new(()));
    let worker = worker.log_to(Transcript::default()).start().unwrap();
    let job = redis.await_jobs("queue:ticks", 1).remove(0);
    worker.stop().unwrap();

    assert_eq!(
        redis.number(&["HGET", "stdq:cron", "a"]) % 86_400,
        18 * 3600 + 1800
    );
    assert_eq!(
        json!([job["retry"], job["tenant"], job["trace"]]),
        json!([3, "acme", 1])
    );
    for field in ["stdq_order", "stdq_unique", "stdq_expires_at"] {
        assert!(!job[field].is_null(), "{field} in {job}");
    }
    assert!(
        client
            .status(job["jid"].as_str().unwrap())
            .unwrap()
            .is_some()
    );
}

#[test]
fn a_tick_is_skipped_while_the_last_job_is_under_way() {
    let redis = Redis::start();
    let schedule = every_second("a", 1).skip_while_running(DAY);
    redis.client().set_schedule(schedule).unwrap();
    let (worker, log) = work(&redis);
    log.await_text("is skipped", 1);
    worker.stop().unwrap();
    assert_eq!(redis.jobs("queue:ticks").len(), 1);
}

#[test]
fn one_that_cannot_be_fired_keeps_its_tick_and_holds_up_no_other() {
    let redis = Redis::start();
    let client = redis.client();
    let abroad = Schedule::new("abroad", "@daily Asia/Tokyo", TICK.with(1)).unwrap();
    client.set_schedule(abroad.catch_up(DAY)).unwrap();
    for (name, queue) in [
        ("blocked", "taken"),
        ("garbled", "ticks"),
        ("sound", "ticks"),
    ] {
        let request = TICK.with(1).queue(queue);
        client.set_schedule(daily(&redis, name, request)).unwrap();
    }
    backdate(&redis, &["abroad", "blocked", "garbled", "sound"]);
    redis.call(&["SET", "queue:taken", "oops"]);
    redis.call(&["HSET", "stdq:cron:added", "garbled", "{"]);
    redis.folder.write("stdq.json", r#"{"cron": {}}"#);

    let without_zones = Program::start(stdq(&redis, &["work"]).env("TZDIR", redis.folder.path()));
    for line in [
        "cron abroad: there is no zone",
        "queue:taken holds",
        "cron garbled:",
        "pushed",
    ] {
        without_zones.out.await_text(line, 1);
    }
    await_settled(&redis);
    drop(without_zones);
    assert_eq!(redis.jobs("queue:ticks").len(), 1);

    assert!(client.remove_schedule("garbled").unwrap());
    redis.call(&["DEL", "queue:taken"]);
    redis.make_due("stdq:cron:next");
    let (worker, _) = work(&redis);
    redis.await_jobs("queue:taken", 1);
    redis.await_jobs("queue:ticks", 2);
    worker.stop().unwrap();
}

#[test]
fn a_full_redis_refuses_a_new_schedule_and_delays_a_tick() {
    let redis = Redis::start();
    let client = redis.client();
    for name in ["kept", "removed"] {
        client
            .set_schedule(daily(&redis, name, TICK.with(1)))
            .unwrap();
    }
    backdate(&redis, &["kept"]);
    redis.call(&["CONFIG", "SET", "maxmemory", "1"]);
    let refusal = client.set_schedule(every_second("new", 1)).unwrap_err();
    assert!(refusal.to_string().contains("OOM"), "{refusal}");
    assert!(
        client.pause_schedule("removed").unwrap() && client.remove_schedule("removed").unwrap()
    );
    let (worker, log) = work(&redis);
    log.await_text("OOM", 1);
    redis.call(&["CONFIG", "SET", "maxmemory", "0"]);
    redis.await_jobs("queue:ticks", 1);
    worker.stop().unwrap();
}

#[test]
fn a_configured_schedule_can_be_paused_but_not_replaced_or_removed() {
    let redis = Redis::start();
    let client = redis.client();
    client
        .set_schedule(daily(&redis, "own", TICK.with(9)))
        .unwrap();
    let (worker, log) = redis.worker(Handlers::new(()));
    let own = [every_second("own", 1), every_second("witness", 0)];
    let worker = worker.cron(own).unwrap().start().unwrap();
    log.await_text("it replaces the added schedule of that name", 1);
    assert_eq!(client.schedules("own", 0, 9).unwrap().len(), 1);

    let refusals = [
        client.set_schedule(every_second("own", 2)).unwrap_err(),
        client.remove_schedule("own").unwrap_err(),
    ];
    for refusal in refusals {
        assert_eq!(refusal.kind(), ErrorKind::Invalid);
        assert!(
            refusal.to_string().contains("own is configured"),
            "{refusal}"
        );
    }
    client.pause_schedule("own").unwrap();
    let at_the_pause = ticks_of(&redis, "own").len();
    log.await_text("cron witness:", log.count("cron witness:") + 2);
    assert_eq!(ticks_of(&redis, "own").len(), at_the_pause);
    client.resume_schedule("own").unwrap();
    wait_until("a tick", || ticks_of(&redis, "own").len() > at_the_pause);
    worker.stop().unwrap();

    // Once no worker has it, its name can be freed.
    let published = redis.call(&["HGET", "stdq:schedules", "own"]);
    let stale = published
        .as_str()
        .unwrap()
        .replace("\"seen\":", "\"seen\":1,\"was\":");
    redis.call(&["HSET", "stdq:schedules", "own", &stale]);
    assert!(client.remove_schedule("own").unwrap());
    client.set_schedule(every_second("own", 2)).unwrap();
}

#[test]
fn schedules_that_are_not_due_cost_a_worker_nothing() {
    let commands_of_a_tick = |others: u64| {
        let redis = Redis::start();
        let client = redis.client();
        let names = Vec::from_iter((0..=others).map(|number| number.to_string()));
        let later = (now(&redis) + 3600).to_string();
        for name in &names {
            client
                .set_schedule(daily(&redis, name, TICK.with(1)))
                .unwrap();
            redis.call(&["ZADD", "stdq:cron:next", &later, name]);
        }
        backdate(&redis, &["0"]);
        redis.call(&["CONFIG", "RESETSTAT"]);
        let (worker, log) = work(&redis);
        log.await_text("pushed", 1);
        worker.stop().unwrap();
        let stats = redis.call(&["INFO", "stats"]);
        let count = |name: &str| -> u64 {
            let mut lines = stats.as_str().unwrap().lines();
            lines
                .find_map(|line| line.strip_prefix(name)?.parse().ok())
                .unwrap()
        };
        (
            count("total_commands_processed:"),
            count("total_net_output_bytes:"),
        )
    };
    let (alone, among_many) = (commands_of_a_tick(0), commands_of_a_tick(1000));
    assert!(
        among_many.0 < alone.0 + 200 && among_many.1 < alone.1 + 4000,
        "{alone:?} and {among_many:?}"
    );
}

#[test]
fn a_success_after_a_removal_leaves_no_record_for_long() {
    let redis = Redis::start();
    let client = redis.client();
    for name in ["a", "b", "c"] {
        client
            .set_schedule(daily(&redis, name, TICK.with(1)))
            .unwrap();
    }
    backdate(&redis, &["a", "c"]);
    let (worker, _) = work(&redis);
    redis.await_jobs("queue:ticks", 2);
    worker.stop().unwrap();
    client.remove_schedule("a").unwrap();
    redis.drain(Handlers::new(()).on(&TICK, |_, _, _| Ok(())));
    assert!(
        client
            .schedule("c")
            .unwrap()
            .unwrap()
            .last_success()
            .is_some()
    );
    client.remove_schedule("b").unwrap();
    assert_eq!(redis.texts(&["HKEYS", "stdq:cron:succeeded"]), ["c"]);
}

#[test]
fn listings_page_and_filter() {
    let redis = Redis::start();
    let client = redis.client();
    let names = Vec::from_iter((0..450).map(|number| format!("n{number:03}")));
    for (number, name) in names.iter().enumerate() {
        let description = if number % 100 == 7 { "\"Über\"" } else { "" };
        let schedule = daily(&redis, name, TICK.with(1)).description(description);
        client.set_schedule(schedule).unwrap();
    }
    let page = |text, skip, limit| {
        let page = client.schedules(text, skip, limit).unwrap();
        Vec::from_iter(page.iter().map(Listing::name).map(String::from))
    };
    assert_eq!(page("", 0, usize::MAX), names);
    assert_eq!(page("", 195, 210), names[195..405]);
    assert_eq!(page("tickjob", 448, 9), names[448..]);
    assert_eq!(page("\"über", 1, 3), ["n107", "n207", "n307"]);
    assert!(page("", usize::MAX, 1).is_empty() && page("", 0, 0).is_empty());
}

#[test]
fn resque_has_them_too_but_for_what_its_format_cannot_carry() {
    let redis = Redis::start();
    let client = Client::builder().url(redis.url()).format(Format::Resque);
    let client = client.build().unwrap();
    let refusal = client.set_schedule(every_second("a", 1).skip_while_running(DAY));
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("Resque's format cannot")
    );
    assert_eq!(redis.keys("*"), [""; 0]);

    client.set_schedule(every_second("a", 1)).unwrap();
    let log = Transcript::default();
    let worker = Worker::new(client, Handlers::new(())).log_to(log.clone());
    let worker = worker.start().unwrap();
    log.await_text("pushed", 1);
    worker.stop().unwrap();
    assert_eq!(
        redis.items("resque:queue:ticks")[0],
        r#"{"class":"TickJob","args":[1],"stdq_schedule":"a"}"#
    );
}

#[test]
fn the_harness_says_what_to_use_instead() {
    let harness = Harness::new(Handlers::new(())).unwrap();
    let refusal = harness.client().set_schedule(every_second("a", 1));
    assert!(refusal.unwrap_err().to_string().contains("testing::Server"));
}

#[test]
fn a_tick_that_failed_is_kept_though_its_job_is_replaced_or_middleware_panicked() {
    let redis = Redis::start();
    let client = redis.client();
    let blocked = daily(&redis, "blocked", TICK.with(1).queue("taken"));
    let mended = daily(&redis, "blocked", TICK.with(1));
    client.set_schedule(blocked).unwrap();
    let unlucky = daily(&redis, "unlucky", Request::new("BadJob", ()).queue("ticks"));
    client.set_schedule(unlucky).unwrap();
    backdate(&redis, &["blocked", "unlucky"]);
    redis.call(&["SET", "queue:taken", "oops"]);

    let panicking = Client::builder().url(redis.url()).middleware(|request| {
        assert_ne!(request.class(), "BadJob");
        Some(request)
    });
    let worker = Worker::new(panicking.build().unwrap(), Handlers::new(()));
    let worker = worker.log_to(Transcript::default()).start().unwrap();
    await_settled(&redis);
    worker.stop().unwrap();

    client.set_schedule(mended).unwrap();
    redis.make_due("stdq:cron:next");
    let (worker, _) = work(&redis);
    await_settled(&redis);
    worker.stop().unwrap();
    let counts = ["blocked", "unlucky"].map(|name| ticks_of(&redis, name).len());
    assert_eq!(counts, [1, 1]);
}
