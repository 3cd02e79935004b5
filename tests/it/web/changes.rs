//! The buttons.

use stdq::{Handlers, Request, Unique};

use super::{Site, add_even_and_odd, add_failed};
use crate::support::{PATIENCE, Program, Redis, stdq, wait_until};

#[test]
fn a_button_changes_one_job() {
    let redis = Redis::start();
    (0..5).for_each(|number| add_failed(&redis, "retry", "MailJob", number));
    let (site, jids) = (Site::start(&redis, &[]), |key| {
        Vec::from_iter(
            redis
                .jobs(key)
                .iter()
                .map(|job| job["jid"].to::<String>().unwrap()),
        )
    });

    let first = site.page("retries");
    let next = site.press(&first, "Retry", "");
    site.press(&first, "Retry", "").says("Nothing was changed");
    site.press(next.says("Enqueued 1 job."), "Delete", "")
        .says("Deleted 1 job.");
    site.press(&site.page("job?id=j2"), "Kill", "")
        .says("Killed 1 job.");
    site.press(&site.page("job?id=j0"), "Move", "to=slow+lane")
        .says("Moved 1 job.");
    assert_eq!(
        [jids("queue:slow lane"), jids("dead"), jids("retry")],
        [&["j0"][..], &["j2"], &["j3", "j4"]]
    );
    site.program
        .out
        .await_text("Delete j1 at ./retries: 1 changed", 1);
}

#[test]
fn a_change_to_all_the_matches_is_counted_and_confirmed_first() {
    let redis = Redis::start();
    add_even_and_odd(&redis, "dead");
    let site = Site::start(&redis, &[]);
    assert_eq!(site.post("dead?do=Delete&at=dead", "").status, 400);
    assert_eq!(site.post("dead?do=Explode&at=dead&all=yes", "").status, 400);

    let question = site.follow(
        &site.follow(&site.page("errors"), "OddJob"),
        "Retry matches…",
    );
    assert_eq!(redis.items("dead").len(), 120);
    site.press(question.says("Retry 60 jobs?"), "Retry", "")
        .says("Enqueued 60 jobs.")
        .says("No job matches");
    assert!(
        redis
            .jobs("queue:mail")
            .iter()
            .all(|job| job["class"].as_str() == Some("OddJob"))
    );
    site.press(
        &site.follow(&site.page("dead?page=2"), "Delete all…"),
        "Delete",
        "",
    )
    .says("Deleted 60 jobs.");
    assert_eq!(
        (redis.items("dead").len(), redis.items("queue:mail").len()),
        (0, 60)
    );
}

#[test]
fn it_pauses_a_queue_releases_a_lock_and_stops_a_worker() {
    let redis = Redis::start();
    redis
        .client()
        .push(
            Request::new("OnceJob", ())
                .queue("a&b")
                .unique(Unique::until_done(10 * PATIENCE)),
        )
        .unwrap();
    let site = Site::start(&redis, &[]);
    let paused = site.press(&site.page("queues"), "Pause", "");
    assert_eq!(redis.texts(&["SMEMBERS", "paused"]), ["a&b"]);
    site.press(paused.says("a&b paused"), "Resume", "");
    site.press(&site.page("locks"), "Release", "")
        .says("No locks");
    assert_eq!(redis.keys("paused"), [""; 0]);

    let (worker, log) = redis.worker(Handlers::new(()));
    let worker = worker.start().unwrap();
    let busy = site.press(&site.page("busy"), "Quiet", "");
    log.await_text(": quiet", 1);
    site.press(&busy, "Stop", "");
    log.await_text(": stopping", 1);
    worker.wait().unwrap();
}

#[test]
fn it_lists_a_workers_schedules_and_pushes_one() {
    let redis = Redis::start();
    let config = r#"{"cron": {"yearly": {"schedule": "@yearly", "zone": "Asia/Tokyo", "class": "A", "args": [1], "skip_while_running": true}}}"#;
    let path = redis.folder.write("worker.json", config);
    let (_worker, site) = (
        Program::start(&mut stdq(&redis, &["work", "-C", &path, "-q", "other"])),
        Site::start(&redis, &[]),
    );
    wait_until("the schedule", || {
        site.page("cron").text().contains("-01-01 00:00 +09:00")
    });
    let page = site.press(&site.page("cron"), "Push now", "");
    assert_eq!(redis.jobs("queue:default")[0]["args"], stdq::json!([1]));
    site.press(page.says("Pushed 1 job."), "Push now", "")
        .says("is under way")
        .says("Asia/Tokyo");
}

#[test]
fn with_resque_one_of_two_equal_jobs_is_deleted_and_a_failure_is_retried() {
    let redis = Redis::start();
    let job = r#"{"class":"MailJob","args":[1]}"#;
    let failure = format!(
        r#"{{"failed_at":"2024/01/01 00:00:00 UTC","payload":{job},"exception":"Oops","error":"no","queue":"mail"}}"#
    );
    redis.call(&["SADD", "resque:queues", "mail"]);
    redis.call(&["RPUSH", "resque:queue:mail", job, job]);
    redis.call(&["RPUSH", "resque:failed", &failure]);
    let site = Site::start(&redis, &["--format", "resque"]);

    site.press(
        &site.follow(site.page("").says("mail 2 not recorded"), "mail"),
        "Delete",
        "",
    );
    assert_eq!(redis.items("resque:queue:mail"), [job]);
    site.press(
        &site.follow(site.page("errors").says("Oops: no"), "MailJob"),
        "Retry",
        "",
    );
    assert_eq!(redis.items("resque:queue:mail"), [job, job]);
    for page in ["retries", "batches", "locks"] {
        assert!(!site.page("").body.contains(&format!("./{page}")));
        site.get(page).says("Resque");
    }
}
