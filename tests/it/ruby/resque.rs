//! tests/apps/resque.rb, under Resque and under stdq. Debian has no Resque, so put one on `RUBYLIB`.

use stdq::json;

use super::*;

fn enqueue(redis: &Redis, words: &str) {
    let script = format!("%w[{words}].each {{ |it| Resque.enqueue(HookedJob, it) }}");
    ruby(
        redis,
        &format!("require {:?}\n{script}", source("resque.rb")),
    );
}

fn work(redis: &Redis, flags: &[&str]) -> Program {
    let app = source("resque.rb");
    let mut command = stdq(redis, &["work", "--format=resque", "-r", &app, "-qmail"]);
    Program::start(command.args(flags))
}

fn history(redis: &Redis) -> Vec<Vec<String>> {
    let mut failed = redis.jobs("shop:failed");
    failed.retain(|entry| entry["payload"]["args"] == json!(["fail"]));
    let class = |entry: &Value| entry["exception"].to_string();
    let frame = |entry: &Value| entry["backtrace"][0].to_string();
    vec![
        redis.items("shop:events"),
        sorted(redis.jobs("shop:failed").iter().map(class).collect()),
        failed.iter().map(frame).collect(),
        comparable(failed, &["failed_at", "worker", "backtrace", "payload"]),
        redis.texts(&["MGET", "shop:stat:processed"]),
    ]
}

#[test]
#[ignore = "needs Resque"]
fn an_app_does_the_same_and_leaves_the_same_as_under_resque() {
    const JOBS: &str = "one skip fail crash exit two";
    let theirs = Redis::start();
    enqueue(&theirs, JOBS);
    let app = source("resque.rb");
    ruby(
        &theirs,
        &format!("require {app:?}; Resque::Worker.new('mail').tap {{ |it| it.work(0) }}.shutdown"),
    );
    let ours = Redis::start();
    enqueue(&ours, JOBS);
    let worker = work(&ours, &[]);
    wait_until("the queue to be empty", || {
        ours.items("shop:events").contains(&"queue_empty".into())
    });
    stop(worker);
    assert_eq!(history(&ours), history(&theirs));
    assert!(history(&ours)[0].contains(&"perform two 1 fork".into()));
}

#[test]
#[ignore = "needs Resque"]
fn a_fork_is_killed_for_a_timeout_a_shutdown_or_its_worker_s_death() {
    let redis = Redis::start();
    enqueue(&redis, "hang");
    let worker = work(&redis, &["-t0.1"]);
    let fork = await_number(&worker, "holding in ");
    stop(worker);
    await_end(fork);
    assert_eq!(redis.jobs("shop:queue:mail").len(), 1);

    let worker = work(&redis, &["--lease=1"]);
    let fork = await_number(&worker, "holding in ");
    worker.signal("KILL");
    await_end(fork);

    let config = json!({"jobs": {"HookedJob": {"timeout": "200ms"}}});
    redis.folder.write("stdq.json", config.to_string());
    let worker = work(&redis, &["--lease=1"]);
    let failed = redis.await_jobs("shop:failed", 1);
    assert_eq!(failed[0]["exception"], json!("Stdq::Timeout"));
    stop(worker);
}

#[test]
#[ignore = "needs Resque"]
fn a_job_that_a_shutdown_ends_lets_go_of_its_lock_and_runs_again() {
    for (variable, timeout) in [("TERM_CHILD", "-t600"), ("UNUSED", "-t0.1")] {
        let redis = Redis::start();
        enqueue(&redis, "locked");
        for _ in 0..2 {
            let app = source("resque.rb");
            let mut command = stdq(&redis, &["work", "--format=resque", "-r", &app, "-qmail"]);
            let worker = Program::start(command.arg(timeout).env(variable, "1"));
            worker.out.await_text("holding in", 1);
            stop(worker);
        }
        let events = redis.items("shop:events");
        assert!(events.contains(&"failure Resque::TermException locked fork".into()));
        assert_eq!(redis.jobs("shop:queue:mail").len(), 1);
        assert_eq!(redis.jobs("shop:failed").len(), 0);
    }
}

#[test]
#[ignore = "needs Resque"]
fn a_job_that_its_own_stale_lock_skips_after_a_crash_is_kept() {
    let redis = Redis::start();
    enqueue(&redis, "locked");
    let worker = work(&redis, &["--lease=1"]);
    let fork = await_number(&worker, "holding in ");
    worker.signal("KILL");
    await_end(fork);
    let worker = work(&redis, &["--lease=1"]);
    let failed = redis.await_jobs("shop:failed", 1);
    assert_eq!(failed[0]["exception"], json!("Resque::DirtyExit"));
    stop(worker);
}

#[test]
#[ignore = "needs Resque"]
fn pause_hooks_fire_and_term_ends_a_job_s_own_child() {
    let redis = Redis::start();
    enqueue(&redis, "child");
    let worker = work(&redis, &[]);
    for (event, signal) in [
        ("child ended 15", "USR2"),
        ("before_pause", "CONT"),
        ("after_pause", "TERM"),
    ] {
        wait_until(event, || redis.items("shop:events").contains(&event.into()));
        worker.signal(signal);
    }
    worker.wait().success();
}
