//! What the pages show.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use stdq::json::Value;
use stdq::{Batch, Handlers, Job, Limit, Request, Unique, json};

use super::{Site, add_even_and_odd};
use crate::support::{PATIENCE, Redis, wait_until};

const EMPTY_STATES: [(&str, &str); 13] = [
    ("", "No queues yet"),
    ("queues", "No queues yet"),
    ("busy", "No worker is running"),
    ("scheduled", "pushed with a delay"),
    ("retries", "its next attempt"),
    ("dead", "no retry left"),
    ("errors", "No errors"),
    ("classes", "No job ran"),
    ("cron", "No schedules"),
    ("batches", "No batches"),
    ("limits", "No limit is in use"),
    ("locks", "No locks"),
    ("search", "Every queue and set is empty"),
];

#[test]
fn every_page_says_why_it_is_empty_and_looking_changes_nothing() {
    let redis = Redis::start();
    let site = Site::start(&redis, &[]);
    for (page, words) in EMPTY_STATES {
        site.page(page).says(words);
    }
    for span in ["8h", "3d", "30d", "180d", "nonsense"] {
        site.page(&format!("?span={span}"))
            .says("None in this time");
    }
    assert_eq!(site.get("job?id=gone").says("This job is gone").status, 404);
    assert_eq!(site.get("jobs?in=nowhere").status, 400);
    assert_eq!(site.get("nothing").status, 404);
    assert!(site.page("style.css").head.contains("text/css"));
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn it_shows_what_a_worker_did_and_is_doing() {
    const QUICK: Job<bool> = Job::new("QuickJob").retries(0);
    const SLOW: Job<u32> = Job::new("SlowJob").limit(Limit::concurrent(1));
    let (redis, (finish, may_finish)) = (Redis::start(), mpsc::channel::<()>());
    let (site, client) = (Site::start(&redis, &[]), redis.client());
    client
        .push_all([true, true, false].map(|succeeds| QUICK.with(succeeds)))
        .unwrap();
    client
        .push_batch(
            Batch::new("the album"),
            [SLOW.with(1), SLOW.with(2), SLOW.with(3)],
        )
        .unwrap();
    client
        .push(
            Request::new("OnceJob", 7)
                .queue("idle")
                .unique(Unique::until_done(10 * PATIENCE)),
        )
        .unwrap();
    site.page("").says("no worker is running");

    let handlers = Handlers::new(Mutex::new(may_finish))
        .on(&QUICK, |_, _, succeeds| {
            if succeeds {
                Ok(())
            } else {
                Err("it broke".into())
            }
        })
        .on(&SLOW, |may_finish, _, _| {
            let _ = may_finish.lock().unwrap().recv_timeout(PATIENCE);
            Ok(())
        });
    let worker = redis.worker(handlers).0.tag("shop").start().unwrap();
    let totals = "Processed 3 Failed 1 Expired 0 Running 1 Enqueued 1 Limited 2 Scheduled 0 Retries 0 Dead 1";
    wait_until("the totals", || site.page("").text().contains(totals));

    site.page("?span=30d").says("Processed per day peak");
    site.page("busy")
        .says("shop")
        .says("1 of 5")
        .says("SlowJob");
    site.follow(site.page("classes").says("QuickJob 3 1"), "QuickJob")
        .says("100.0%");
    site.follow(site.page("errors").says("it broke dead 1"), "QuickJob")
        .says("[false]");
    site.follow(
        site.page("limits").says("SlowJob concurrent 1 1 2"),
        "SlowJob",
    )
    .says("Waiting for concurrent:SlowJob");
    assert_eq!(
        site.follow(site.page("batches").says("0 of 3"), "the album")
            .text()
            .matches("SlowJob ")
            .count(),
        5
    );
    site.page("locks").says("OnceJob:[7]");
    drop(finish);
    wait_until("the batch to end", || {
        site.page("batches").text().contains("succeeded 3 of 3")
    });
    worker.stop().unwrap();
}

#[test]
fn a_list_is_paged_and_searched() {
    let redis = Redis::start();
    add_even_and_odd(&redis, "retry");
    let site = Site::start(&redis, &[]);
    let rows = |page: &super::Reply| page.body.matches("data-name=\"Arguments\"").count();

    let second = site.follow(site.page("retries").says("order-49."), "Next");
    let third = site.follow(second.says("order-50.").says("Page 2"), "Next");
    assert_eq!(
        (rows(&second), rows(&third), third.text().contains("Next")),
        (50, 20, false)
    );
    assert_eq!(
        rows(
            site.follow(&site.page("retries?class=OddJob"), "Next")
                .says("order-119.")
        ),
        10
    );
    assert_eq!(rows(&site.page("search?text=order-7.&class=&id=")), 1);
    site.page("retries?text=too+slow&class=NoJob")
        .says("No job matches");
    site.page("retries?page=99999999999").says("No more jobs");
    site.follow(&site.page("search?id=j7"), "OddJob")
        .says("Where Retries")
        .says("Failures 3")
        .says("Timeout: too slow");
    site.page("job?in=dead&id=j7").says("Where Retries");
}

#[test]
fn job_text_stays_text_on_every_page() {
    const TEXT: &str = "<i x='1' y=\"2\">&amp;{}\u{1b}\u{202e}";
    let redis = Redis::start();
    let job = json!({
        "class": TEXT, "args": [TEXT], "queue": TEXT, "jid": TEXT, "error_class": TEXT, "error_message": TEXT, TEXT: 1
    });
    let (job, queue) = (job.to_string(), "<i \"&?#/é>");
    for set in ["retry", "dead", "schedule"] {
        redis.call(&["ZADD", set, "4000000000", &job]);
    }
    redis.call(&[&b"ZADD"[..], b"dead", b"1", b"<i \xff"]);
    let request = Request::new(TEXT, TEXT.to_owned())
        .queue(queue)
        .unique(Unique::until_done(Duration::from_secs(600)));
    redis
        .client()
        .push_batch(Batch::new(TEXT), [request])
        .unwrap();
    let info = json!({"hostname": TEXT, "tag": TEXT, "queues": [TEXT], "pid": 1, "concurrency": 1, "identity": TEXT});
    redis.call(&["SADD", "processes", TEXT]);
    redis.call(&[
        "HSET",
        TEXT,
        "info",
        &info.to_string(),
        "beat",
        "1700000000",
        "busy",
        "0",
    ]);

    let site = Site::start(&redis, &[]);
    let shown = "<i x='1' y=\"2\">&amp;{}\\u001b\\u202e";
    let mut pages = Vec::from(
        [
            "busy",
            "retries",
            "dead",
            "scheduled",
            "errors",
            "batches",
            "locks",
            "search",
        ]
        .map(|page| site.page(page)),
    );
    pages.push(
        site.page(
            &site
                .page("retries")
                .target("href", "&#60;i x=&#39;1&#39; y=&#34;2&#34;&#62;"),
        ),
    );
    pages.iter().for_each(|page| _ = page.says(shown));
    pages.push(site.follow(&site.page("queues"), "&#60;i &#34;&#38;?#/é&#62;"));
    pages
        .last()
        .unwrap()
        .says(&format!("Queue {queue}"))
        .says(shown);
    let echoed = "%22%3E%3Ci+x";
    pages.extend(
        [
            "search?text=",
            "classes?class=",
            "jobs?in=",
            "dead?count=1&did=",
        ]
        .map(|link| site.get(&format!("{link}{echoed}"))),
    );
    for page in pages {
        assert!(
            !page.body.contains("<i ") && !page.body.contains(['\u{1b}', '\u{202e}']),
            "{}",
            page.body
        );
    }
    site.press(&site.page("retries"), "Delete", "")
        .says("Deleted 1 job.");
}

#[test]
fn a_huge_job_makes_no_huge_page() {
    let redis = Redis::start();
    let pushed = redis
        .client()
        .push(Request::new(
            "BigJob",
            vec![Value::String("é".repeat(1 << 20))],
        ))
        .unwrap();
    let site = Site::start(&redis, &[]);
    assert!(site.page("search").body.len() < 10_000);
    assert!(
        site.page(&format!("job?id={}", pushed.jid().unwrap()))
            .says("é…")
            .body
            .len()
            < 300_000
    );
}

#[test]
fn while_redis_is_away_pages_say_so_and_then_recover() {
    let mut redis = Redis::start();
    let site = Site::start(&redis, &[]);
    assert_eq!(site.page("healthz").body, "ok\n");
    redis.kill();
    assert_eq!(
        (
            site.get("queues").says("trouble with Redis").status,
            site.get("healthz").status
        ),
        (503, 503)
    );
    assert!(site.page("metrics").body.ends_with("stdq_redis_up 0\n"));
    redis.restart();
    site.page("queues");
    site.program.signal("TERM");
    site.program.wait().success();
}
