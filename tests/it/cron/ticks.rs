//! Workers firing ticks. To have one soon, a test makes up a zone whose midnight is about to come.

use std::sync::mpsc;
use std::time::Duration;

use stdq::cron::Schedule;
use stdq::json::Value;
use stdq::{Client, Format, Handlers, Job, Worker, json};

use super::{now, schedule, zone_file};
use crate::support::{PATIENCE, Program, Redis, Transcript, stdq, wait_until};

/// Writes a config file with one schedule, in a zone where it is 00:00 at `midnight`.
fn configure(redis: &Redis, midnight: i64, expression: &str, catch_up: &str) {
    let behind = midnight % 86_400;
    redis.folder.write(
        "Here",
        zone_file(&format!(
            "HERE{}:{}:{}",
            behind / 3600,
            behind / 60 % 60,
            behind % 60
        )),
    );
    let tick =
        json!({"schedule": expression, "zone": "Here", "class": "TickJob", "catch_up": catch_up});
    let jobs = json!({"TickJob": {"queue": "ticks", "retry": 3}});
    redis.folder.write(
        "stdq.json",
        json!({"cron": {"tick": tick}, "jobs": jobs}).to_string(),
    );
}

fn work(redis: &Redis) -> Program {
    Program::start(stdq(redis, &["work", "-v"]).env("TZDIR", redis.folder.path()))
}

fn definition(redis: &Redis) -> Value {
    redis
        .call(&["HGET", "stdq:schedules", "tick"])
        .as_str()
        .map_or(Value::Null, |text| text.parse().unwrap())
}

/// Makes it as if workers had had this schedule for two days, and were now all down.
fn remember(redis: &Redis, expression: &str, zone: &str) {
    let definition = json!({
        "schedule": expression, "zone": zone, "payload": r#"{"class":"TickJob","args":[]}"#, "queue": "ticks",
        "since": now(redis) - 2 * 86_400, "seen": now(redis) - 600
    });
    redis.call(&["HSET", "stdq:schedules", "tick", &definition.to_string()]);
}

#[test]
fn many_workers_push_a_tick_once_and_never_early() {
    let redis = Redis::start();
    let midnight = now(&redis) + 3;
    configure(&redis, midnight, "@daily", "1h");
    remember(&redis, "@daily", "Here");
    redis.call(&[
        "HSET",
        "stdq:cron",
        "tick",
        &(midnight - 86_400).to_string(),
    ]);
    let workers = [(); 4].map(|()| work(&redis));

    let jobs = redis.await_jobs("queue:ticks", 1);
    assert!(now(&redis) >= midnight);
    assert_eq!(
        (jobs[0]["class"].as_str(), &jobs[0]["retry"]),
        (Some("TickJob"), &json!(3))
    );
    for worker in workers {
        worker.out.await_text("runs nothing", 1);
        worker.signal("TERM");
        worker.wait().success();
    }
    assert_eq!(redis.jobs("queue:ticks"), jobs);
    assert_eq!(redis.number(&["HGET", "stdq:cron", "tick"]), midnight);
}

#[test]
fn ticks_missed_while_all_were_down_fire_once_late() {
    let redis = Redis::start();
    let midnight = now(&redis) - 5;
    configure(&redis, midnight, "*/10 * * * *", "1h");
    remember(&redis, "*/10 * * * *", "Here");
    work(&redis).out.await_text("pushed TickJob", 1);
    assert_eq!(redis.number(&["HGET", "stdq:cron", "tick"]), midnight);

    // That worker was killed. The next one finds nothing left to do.
    redis.call(&["HDEL", "stdq:schedules", "tick"]);
    remember(&redis, "*/10 * * * *", "Here");
    let (stale, next) = (definition(&redis), work(&redis));
    wait_until("the schedule to be published", || {
        definition(&redis) != stale
    });
    next.signal("TERM");
    next.wait().success();
    assert_eq!(redis.jobs("queue:ticks").len(), 1);
}

#[test]
fn a_tick_outside_the_window_is_logged_and_not_fired() {
    let redis = Redis::start();
    configure(&redis, now(&redis) - 90, "@daily", "1m");
    remember(&redis, "@daily", "Here");
    work(&redis).out.await_text("is too old to catch up", 1);
    assert_eq!(redis.keys("queue:*"), [""; 0]);
}

#[test]
fn after_its_hour_is_changed_only_the_new_hour_fires() {
    // Midnight has just passed. Neither the old hour nor a new one that is already over may fire.
    for (old, new) in [("0 0 * * *", "0 5 * * *"), ("0 5 * * *", "0 0 * * *")] {
        let redis = Redis::start();
        configure(&redis, now(&redis) - 5, new, "1h");
        remember(&redis, old, "Here");
        let worker = work(&redis);
        wait_until("the new definition", || {
            definition(&redis)["schedule"].as_str() == Some(new)
        });
        worker.signal("TERM");
        worker.wait().success();
        assert_eq!(redis.keys("queue:*"), [""; 0]);

        // As if the change had been deployed before the new hour, which has now come.
        let midnight = now(&redis) - 5 - if new == "0 5 * * *" { 5 * 3600 } else { 0 };
        configure(&redis, midnight, new, "1h");
        remember(&redis, new, "Here");
        work(&redis).out.await_text("pushed TickJob", 1);
    }
}

#[test]
fn a_tick_that_comes_while_redis_is_full_fires_when_it_has_room() {
    let redis = Redis::start();
    configure(&redis, now(&redis) - 5, "@daily", "1h");
    remember(&redis, "@daily", "Here");
    redis.call(&["CONFIG", "SET", "maxmemory", "1"]);
    let worker = work(&redis);
    worker.out.await_text("OOM", 1);
    redis.call(&["CONFIG", "SET", "maxmemory", "0"]);
    redis.await_jobs("queue:ticks", 1);
}

#[test]
fn a_tick_is_skipped_while_the_last_job_runs() {
    const TICK: Job<()> = Job::new("TickJob").queue("ticks");
    let redis = Redis::start();
    let day = Duration::from_secs(86_400);
    let daily = || {
        [schedule("@daily", "UTC")
            .unwrap()
            .catch_up(2 * day)
            .skip_while_running(day)]
    };
    // Each of these workers finds the last midnight's tick unfired.
    let another_tick = |outcome: &str| {
        remember(&redis, "@daily", "UTC");
        redis.call(&["DEL", "stdq:cron"]);
        let (worker, log) = redis.worker(Handlers::new(()));
        let worker = worker.cron(daily()).unwrap().start().unwrap();
        log.await_text(outcome, 1);
        worker.stop().unwrap();
    };
    let (finish, may_finish) = mpsc::channel::<()>();
    let handlers = Handlers::new(std::sync::Mutex::new(may_finish))
        .on(&TICK, |may_finish, _, ()| {
            Ok(may_finish.lock().unwrap().recv_timeout(PATIENCE)?)
        });
    let runner = redis.worker(handlers).0.start().unwrap();

    another_tick("pushed TickJob");
    redis.await_jobs("queue:ticks", 0);
    another_tick("is skipped");
    finish.send(()).unwrap();
    runner.stop().unwrap();
    another_tick("pushed TickJob");
}

#[test]
fn a_tick_goes_through_the_clients_middleware_whose_panic_stops_no_other() {
    let (redis, log) = (Redis::start(), Transcript::default());
    remember(&redis, "@hourly", "UTC");
    redis.call(&[
        "HSET",
        "stdq:schedules",
        "bad",
        &definition(&redis).to_string(),
    ]);
    let client = Client::builder().url(redis.url()).middleware(|request| {
        assert_ne!(request.class(), "BadJob");
        Some(request.field("tenant", "acme"))
    });
    let bad = Schedule::new("bad", "@hourly", stdq::Request::new("BadJob", ()));
    let both = [bad, schedule("@hourly", "UTC")].map(|each| each.unwrap().catch_up(Duration::MAX));
    let worker = Worker::new(client.build().unwrap(), Handlers::new(())).log_to(log.clone());
    let worker = worker.cron(both).unwrap().start().unwrap();
    log.await_text("pushed TickJob", 1);
    worker.stop().unwrap();
    assert_eq!(
        redis.jobs("queue:ticks")[0]["tenant"].as_str(),
        Some("acme")
    );
    assert!(log.text().contains("failed: a middleware panicked"));
}

#[test]
fn what_cannot_work_is_refused_before_the_worker_starts() {
    let (redis, daily) = (Redis::start(), schedule("@daily", "UTC").unwrap());
    let refusal = |format, schedules: &[Schedule]| {
        let client = Client::builder()
            .url(redis.url())
            .format(format)
            .build()
            .unwrap();
        Worker::new(client, Handlers::new(()))
            .cron(schedules.to_vec())
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        refusal(Format::Sidekiq, &[daily.clone(), daily.clone()]),
        "two schedules are called tick"
    );
    assert!(
        refusal(Format::Resque, &[daily.skip_while_running(PATIENCE)])
            .contains("Resque's format cannot")
    );
}

#[test]
fn a_tick_whose_queue_is_no_list_is_not_used_up_and_a_worker_with_no_jobs_takes_none() {
    let redis = Redis::start();
    configure(&redis, now(&redis) - 60, "@daily", "1h");
    remember(&redis, "@daily", "Here");
    redis.call(&["SET", "queue:ticks", "oops"]);
    redis.call(&[
        "LPUSH",
        "queue:default",
        r#"{"class":"RubyJob","args":[],"retry":false}"#,
    ]);
    for outcome in ["failed", "pushed"] {
        let worker = Program::start(
            stdq(&redis, &["work", "-q", "default"]).env("TZDIR", redis.folder.path()),
        );
        worker.out.await_text(outcome, 1);
        worker.signal("TERM");
        assert!(worker.wait().success().contains("runs nothing"));
        assert_eq!(redis.number(&["DEL", "queue:ticks"]), 1);
    }
    assert_eq!(redis.jobs("queue:default").len(), 1);
}
