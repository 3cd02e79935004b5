//! The keys of limits and orders that go by a hidden argument.

use std::time::Duration;

use stdq::{Handlers, Job, Limit, Order};

use super::{attempt, json_lines, run};
use crate::support::{Redis, wait_until};

const SECRET: &str = "hunter2";
const HOUR: Duration = Duration::from_secs(3600);

#[track_caller]
fn assert_is_kept_secret(redis: &Redis) {
    for line in [
        "stats",
        "stats --json",
        "stats ordered",
        "stats limits",
        "ls",
        "check",
    ] {
        let shown = attempt(redis, line);
        assert!(!(shown.out + &shown.err).contains(SECRET), "{line}");
    }
}

#[test]
fn an_orders_key_is_masked_and_still_leads_to_its_jobs() {
    const PAY: Job<String> = Job::new("PayJob")
        .hide_args()
        .ordered(Order::by("0").name("ledger"));
    let redis = Redis::start();
    let jobs = [(); 3].map(|()| PAY.with(SECRET.into()));
    redis.client().push_all(jobs).unwrap();
    assert_is_kept_secret(&redis);
    redis.call(&["DEL", "queue:default"]);
    assert_is_kept_secret(&redis);

    let key: String = json_lines(&redis, "stats ordered")[0]["key"].to().unwrap();
    assert!(key.starts_with("ledger:hidden-"), "{key}");
    assert!(run(&redis, "ls --show-args").contains("ordered:ledger:hunter2"));
    assert_eq!(
        run(&redis, &format!("rm ordered:{key} --all -n 1")),
        "deleted 1 job\n"
    );
    run(&redis, &format!("proceed {key}"));
    assert_eq!(redis.items("queue:default").len(), 1);
}

#[test]
fn a_limits_id_is_masked_whoever_hides_the_arguments() {
    const PLAIN: Job<String> = Job::new("CallJob")
        .limit(Limit::rate(1, HOUR).by("0").name("api"))
        .limit(Limit::rate(9, Duration::from_secs(600)).by("0").name("api"));
    const HIDDEN: Job<String> = PLAIN.hide_args();
    for (pushed, handled, worker_knows) in [(&HIDDEN, &PLAIN, false), (&PLAIN, &HIDDEN, true)] {
        let redis = Redis::start();
        let jobs = [(); 2].map(|()| pushed.with(SECRET.into()));
        redis.client().push_all(jobs).unwrap();
        let handlers = Handlers::new(()).on(handled, |_, _, _| Ok(()));
        let worker = redis.worker(handlers).0.start().unwrap();
        wait_until("one to run", || {
            redis.admin().stats().unwrap().processed == 1
        });
        redis.await_waiting(1);
        worker.stop().unwrap();
        assert_is_kept_secret(&redis);

        let mut limits = json_lines(&redis, "stats limits").into_iter();
        let full = limits.find(|limit| limit["waiting"].to_string() == "1");
        let id: String = full.unwrap()["id"].to().unwrap();
        assert!(id.contains(":api:hidden-"), "{id}");
        assert_eq!(
            run(&redis, &format!("rm waiting:{id} --all")),
            "deleted 1 job\n"
        );
        if worker_knows {
            assert_is_kept_secret(&redis);
        }
    }
}

#[test]
fn a_search_says_which_jobs_it_could_not_look_into() {
    const LOG_IN: Job<String> = Job::new("LogInJob").hide_args();
    let redis = Redis::start();
    redis.client().push(LOG_IN.with(SECRET.into())).unwrap();
    for line in [
        "ls --text hunter",
        "ls --value hunter2",
        "rm anywhere --text hidden",
    ] {
        let said = attempt(&redis, line).err;
        assert!(said.contains("hidden arguments were not"), "{line}: {said}");
    }
    assert_eq!(redis.items("queue:default").len(), 1);
}
