//! No operator's action reorders an ordered key.

use std::ops::Range;

use stdq::admin::{Action, Filter, Place};
use stdq::{Job, Order};

use super::{attempt, dice, json_lines, numbers, run};
use crate::support::{Finished, Probe, Redis, stdq};

const SKIPS: Job<String> = Job::new("O").ordered(Order::all());
const STOPS: Job<String> = Job::new("O").ordered(Order::all().stop_on_death());

fn names(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|number| number.to_string()).collect()
}

fn with_key(job: &Job<String>, count: u32) -> Redis {
    let redis = Redis::start();
    let jobs = names(0..count).into_iter().map(|name| job.with(name));
    redis.client().push_all(jobs).unwrap();
    redis
}

fn runs(redis: &Redis) -> Vec<String> {
    let probe = Probe::default();
    redis.drain(probe.handlers(&SKIPS));
    assert_eq!(redis.keys("stdq:order*"), [""; 0]);
    probe.started()
}

#[test]
fn killed_jobs_regain_their_places_whatever_the_commands() {
    let scripts = [
        "kill anywhere --class O; retry dead --all",
        "kill --value 0 anywhere; kill ordered --all; kill anywhere --all; retry dead --all",
        "kill --value 0 anywhere; kill ordered --all; retry dead --all",
        "kill --value 0 anywhere; retry dead --all",
        "kill ordered --text 7; kill ordered --text 1; retry dead --text 7; retry dead --all",
        "kill anywhere --all; retry dead --text 2; retry dead --value 0; retry dead --all",
        "kill ordered --all --limit 9; retry dead --all --limit 3; retry dead --all",
    ];
    for (job, script) in [&SKIPS, &STOPS]
        .into_iter()
        .flat_map(|job| scripts.map(|it| (job, it)))
    {
        let redis = with_key(job, 30);
        for line in script.split("; ") {
            run(&redis, line);
        }
        assert_eq!(runs(&redis), names(0..30), "{script}");
    }
}

#[test]
fn any_sequence_of_kills_and_retries_keeps_the_order() {
    for seed in 0..6 {
        let redis = with_key([&SKIPS, &STOPS][seed % 2], 40);
        let (admin, mut roll) = (redis.admin(), dice(seed as u64));
        for _ in 0..25 {
            let some = Filter::new().text(roll(10).to_string()).limit(1 + roll(12));
            match roll(3) {
                0 => admin.apply(&Action::Retry, &Place::Dead, &some),
                1 => admin.apply(&Action::Kill, &Place::Anywhere, &some),
                _ => admin.apply(
                    &Action::Kill,
                    &super::default_queue(),
                    &Filter::new().limit(1),
                ),
            }
            .unwrap();
        }
        run(&redis, "retry dead --all");
        assert_eq!(runs(&redis), names(0..40), "seed {seed}");
    }
}

#[test]
fn a_worker_runs_nothing_out_of_order_while_its_key_is_killed_and_retried() {
    for job in [&SKIPS, &STOPS] {
        let (redis, probe) = (with_key(job, 700), Probe::default());
        let worker = redis.worker(probe.handlers(job)).0.start().unwrap();
        probe.await_started(10);
        run(&redis, "kill ordered --class O");
        run(&redis, "retry dead --all --limit 150");
        run(&redis, "retry dead --all");
        assert_eq!(probe.await_started(700), names(0..700));
        worker.stop().unwrap();
    }
}

#[test]
fn a_first_job_that_is_held_or_retrying_comes_first_again() {
    for (job, is_held) in [
        (&SKIPS, true),
        (&SKIPS, false),
        (&STOPS, true),
        (&STOPS, false),
    ] {
        let redis = with_key(job, 30);
        let first = redis.call(&["RPOP", "queue:default"]);
        let first = first.as_str().unwrap();
        if is_held {
            redis.call(&["HSET", "stdq:held:far", "1:default", first]);
            redis.call(&["ZADD", "stdq:leases", "4000000000", "far"]);
        } else {
            redis.call(&["ZADD", "retry", "4000000000", first]);
        }
        assert_eq!(run(&redis, "kill anywhere --class O"), "killed 30 jobs\n");
        redis.call(&["DEL", "stdq:leases"]);
        run(&redis, "retry dead --all");
        assert_eq!(runs(&redis), names(0..30));
    }
}

#[test]
fn a_job_that_died_in_its_turn_joins_the_back_once_its_key_has_gone_on() {
    let job = SKIPS.retries(0);
    let (redis, probe) = (Redis::start(), Probe::holding("b"));
    let jobs = ["a!", "b", "c", "d"].map(|name| job.with(name.into()));
    redis.client().push_all(jobs).unwrap();
    let worker = redis.worker(probe.handlers(&job)).0.start().unwrap();
    probe.await_started(2);
    for line in [
        "kill ordered --value c",
        "retry dead --all",
        "kill ordered --all",
    ] {
        run(&redis, line);
    }
    run(&redis, "retry dead --all");
    probe.let_go();
    assert_eq!(probe.await_started(5), ["a!", "b", "c", "d", "a!"]);
    worker.stop().unwrap();
}

#[test]
fn jobs_that_an_earlier_producer_pushed_keep_their_order_too() {
    let redis = Redis::start();
    let job = |n| {
        format!(
            r#"{{"class":"O","args":["{n}"],"queue":"default","jid":"j{n}","stdq_order":{{"key":"O"}}}}"#
        )
    };
    redis.call(&["SADD", "queues", "default"]);
    redis.call(&["LPUSH", "queue:default", &job(0)]);
    redis.call(&["HSET", "stdq:orders", "O", "j0"]);
    let behind = (1..700).map(|n| format!("\ndefault\nj{n}\n{}", job(n)));
    redis.call(&Vec::from_iter(
        ["RPUSH".into(), "stdq:order:O".into()]
            .into_iter()
            .chain(behind),
    ));
    run(&redis, "kill anywhere --class O");
    run(&redis, "retry dead --all");
    assert_eq!(runs(&redis), names(0..700));
}

#[test]
fn a_key_that_is_saved_and_pushed_again_keeps_its_order() {
    let redis = with_key(&SKIPS, 30);
    let saved = run(&redis, "ls --json");
    run(&redis, "rm anywhere --all");
    Finished::with_input(
        &mut stdq(&redis, &["push", "--file", "-"]),
        saved.as_bytes(),
    )
    .success();
    assert_eq!(runs(&redis), names(0..30));
}

#[test]
fn recover_lets_no_job_overtake_a_first_that_is_not_in_its_queue() {
    let redis = with_key(&STOPS, 3);
    run(&redis, "kill queue:default --all");
    let refusal = attempt(&redis, "recover --all");
    assert_eq!(
        (refusal.code, redis.items("queue:default").len()),
        (Some(1), 0)
    );
    run(&redis, "retry dead --all");
    assert_eq!(
        run(&redis, "recover --all"),
        "recovered 0 jobs\nrequeued 2 waiting jobs\n"
    );
}

#[test]
fn deleting_from_a_long_key_does_not_search_it_for_each_job() {
    const JOBS: [Job<u32>; 2] = [
        Job::new("X").ordered(Order::all().name("both")),
        Job::new("Y").ordered(Order::all().name("both")),
    ];
    let redis = Redis::start();
    let jobs = (0..10_000).map(|n| JOBS[usize::from(n % 10 != 5)].with(n));
    redis.client().push_all(jobs).unwrap();
    assert_eq!(run(&redis, "rm ordered --class X"), "deleted 1000 jobs\n");
    let calls = redis.call(&["INFO", "commandstats"]).to_string();
    assert!(
        calls.contains("cmdstat_lrem:calls=2,") && !calls.contains("lpos"),
        "{calls}"
    );
    assert_eq!(
        numbers(&redis.admin(), &Place::Ordered, &Filter::new()),
        Vec::from_iter((1..10_000).filter(|n| n % 10 != 5))
    );
}

#[test]
fn a_user_who_may_not_close_a_hole_makes_none() {
    let redis = with_key(&SKIPS, 5);
    redis.call(&["ACL", "SETUSER", "default", "-lrem"]);
    assert!(
        attempt(&redis, "kill ordered --all")
            .complaint(1)
            .contains("LREM")
    );
    assert_eq!(json_lines(&redis, "ls dead").len(), 0);
    assert_eq!(runs(&redis), names(0..5));
}

#[test]
fn a_first_job_gives_way_from_the_back_of_a_long_queue() {
    let redis = with_key(&SKIPS, 3);
    let fill = "for i = 1, 201000 do redis.call('LPUSH', 'queue:default', '{}') end";
    redis.call(&["EVAL", fill, "0"]);
    run(&redis, "kill queue:default --class O --limit 1");
    run(&redis, "retry dead --all");
    assert_eq!(redis.number(&["LREM", "queue:default", "0", "{}"]), 201_000);
    assert_eq!(runs(&redis), names(0..3));
}

#[test]
fn the_first_jobs_of_many_keys_give_way_from_the_middle_of_a_queue() {
    const STEP: Job<(u32, u32)> = Job::new("O").ordered_by("0");
    let redis = Redis::start();
    let jobs = (0..2).flat_map(|step| (0..120).map(move |key| STEP.with((key, step))));
    redis.client().push_all(jobs).unwrap();
    let firsts = Filter::new().limit(120);
    let killed = redis
        .admin()
        .apply(&Action::Kill, &super::default_queue(), &firsts);
    assert_eq!(killed.unwrap(), 120);
    let fill = "for i = 1, 3000 do
        redis.call('LPUSH', 'queue:default', '{}') redis.call('RPUSH', 'queue:default', '{}')
    end";
    redis.call(&["EVAL", fill, "0"]);

    assert_eq!(run(&redis, "retry dead --all"), "enqueued 120 jobs\n");
    redis.call(&["LREM", "queue:default", "0", "{}"]);
    let queued = redis.jobs("queue:default");
    let steps = queued.iter().map(|job| job["args"][1].to_string());
    assert_eq!(Vec::from_iter(steps), ["0"; 120]);
}
