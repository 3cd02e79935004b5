//! Jobs that wait in stdq's own keys: seeing them, changing them, and `stdq recover`.

use stdq::admin::{Action, Filter, Place};
use stdq::{Request, json};

use super::{attempt, json_lines, numbers, run};
use crate::support::{Program, Redis, stdq, wait_until};

/// Each tenant, which is the second argument, gets one start an hour.
const CONFIG: &str = r#"{"jobs": {
    "CallJob": {"command": "true", "limit": {"rate": 1, "per": "1h", "by": "1"}},
    "SlowJob": {"command": "sleep 60"}
}}"#;

/// Leaves the jobs 2 and 4 of the tenant `even` waiting, and 3 and 5 of `odd`.
fn work_until_four_wait(redis: &Redis) -> Program {
    redis.folder.write("stdq.json", CONFIG);
    let call =
        |number: usize| Request::new("CallJob", (number, ["even", "odd"][number % 2].to_owned()));
    redis.client().push_all((0..6).map(call)).unwrap();
    let worker = Program::start(&mut stdq(redis, &["work", "--lease", "1", "-t", "0"]));
    redis.await_waiting(4);
    worker.out.await_text(": done", 2);
    worker
}

#[test]
fn they_are_counted_listed_and_changed_by_limit_and_by_queue() {
    let redis = Redis::start();
    let _worker = work_until_four_wait(&redis);
    let admin = redis.admin();
    let limits = json_lines(&redis, "stats limits");
    assert_eq!(limits[0]["id"], json!("rate:CallJob:even"));
    let facts =
        ["allowed", "per", "used", "waiting"].map(|name| limits[0][name].to::<f64>().unwrap());
    assert_eq!(facts, [1.0, 3600.0, 1.0, 2.0]);
    let queue = &admin.queues().unwrap()[0];
    assert_eq!((queue.size, queue.waiting), (0, 4));
    assert!(queue.longest_wait.is_some_and(|wait| !wait.is_zero()));

    let odd = Place::Limit("rate:CallJob:odd".into());
    assert_eq!(numbers(&admin, &odd, &Filter::new()), [3, 5]);
    assert_eq!(admin.apply(&Action::Kill, &odd, &Filter::new()).unwrap(), 2);
    assert_eq!(numbers(&admin, &Place::Waiting, &Filter::new()), [2, 4]);
    assert_eq!(
        run(&redis, "move waiting --to other --text [4"),
        "moved 1 job\n"
    );
    assert_eq!(admin.stats().unwrap().waiting, 1);
}

#[test]
fn recover_leaves_no_job_in_stdqs_own_keys() {
    let redis = Redis::start();
    let worker = work_until_four_wait(&redis);
    run(&redis, "push SlowJob [6]");
    worker.out.await_text("class=SlowJob", 1);
    assert!(
        attempt(&redis, "recover --all")
            .complaint(1)
            .contains("1 stdq worker would take")
    );
    assert_eq!(run(&redis, "recover"), "recovered 0 jobs\n");

    drop(worker);
    wait_until("the lease to end", || {
        run(&redis, "recover") == "recovered 1 job\n"
    });
    assert_eq!(
        run(&redis, "recover --all"),
        "recovered 0 jobs\nrequeued 4 waiting jobs\n"
    );
    let queued = numbers(&redis.admin(), &Place::Anywhere, &Filter::new());
    assert_eq!(queued, [6, 2, 4, 3, 5]);
    assert_eq!(redis.items("queue:default").len(), 5);
    for pattern in ["stdq:held:*", "stdq:line:*", "stdq:wait*"] {
        assert_eq!(redis.keys(pattern), [""; 0]);
    }
    assert_eq!(redis.admin().stats().unwrap().recovered, 1);
}

#[test]
fn recover_says_when_a_lease_has_yet_to_end() {
    let redis = Redis::start();
    redis.call(&["ZADD", "stdq:leases", "4000000000", "gone"]);
    redis.call(&["HSET", "stdq:held:gone", "1:mail", r#"{"class":"A"}"#]);
    assert!(
        attempt(&redis, "recover --all")
            .complaint(1)
            .contains("hold 1 job until")
    );
    assert_eq!(json_lines(&redis, "recover")[0]["still_held"], json!(1));
}
