//! The page of schedules.

use stdq::cron::Schedule;
use stdq::{Handlers, Job, json};

use super::Site;
use super::driver::Browser;
use crate::support::{Redis, wait_until};

const SECRET: Job<String> = Job::new("SecretJob").hide_args();

/// One of the flows of the tests in a browser.
pub(super) fn add_change_and_delete_a_schedule(browser: &Browser) {
    let redis = Redis::start();
    let (client, site) = (
        redis.client(),
        Site::start(&redis, &["--allow-new-schedules"]),
    );
    browser.open(&site.url("cron"));
    browser.click("Add…");
    for (label, text) in [
        ("Name", "<b>digest"),
        ("Schedule", "0 8 * * mon"),
        ("Time zone", "Asia/Tok"),
        ("Class", "DigestJob"),
        ("Arguments, as a JSON array", "[42]"),
    ] {
        browser.fill(label, text);
    }
    browser.click("Add");
    browser.await_text("there is no zone Asia/Tok ");
    assert!(client.schedules("", 0, 9).unwrap().is_empty());
    browser.fill("Time zone", "Asia/Tokyo");
    browser.click("Add");
    browser.await_text("Added <b>digest. Its next tick");

    browser.click("Pause");
    browser.await_text("Paused <b>digest.");
    browser.click("Resume");
    browser.await_text("Resumed <b>digest.");
    browser.click("<b>digest");
    browser.fill("Schedule", "30 9 * * *");
    browser.click("Save");
    browser.await_text("09:30 +09:00.");
    browser.click("Push now");
    assert_eq!(redis.await_jobs("queue:default", 1)[0]["args"], json!([42]));

    browser.click("<b>digest");
    browser.click("Delete");
    browser.await_text("No schedules");
}

#[test]
fn it_pages_filters_and_keeps_hidden_arguments_hidden() {
    let redis = Redis::start();
    let (client, site) = (redis.client(), Site::start(&redis, &[]));
    for number in 0..120 {
        let request = SECRET.with("4111-1111".into());
        let schedule = Schedule::new(&format!("c{number:03}"), "@yearly", request);
        client.set_schedule(schedule.unwrap()).unwrap();
    }
    client.pause_schedule("c077").unwrap();
    let second = site.follow(&site.page("cron"), "Next");
    second
        .says("c050")
        .says("c099")
        .says("120 in all")
        .never_says("c100");
    site.page("cron?text=C11").says("c110").says("10 in all");
    site.follow(&second, "Paused").says("c077").says("1 in all");
    site.page("cron?text=4111").says("No schedule matches");

    let form = site.follow(&second, "c050");
    assert!(!(second.body.clone() + &form.body).contains("4111"));
    site.press(&form, "Save", "expression=%40daily")
        .says("Saved c050.");
    assert!(
        redis
            .call(&["HGET", "stdq:cron:added", "c050"])
            .to_string()
            .contains("4111")
    );
    assert!(
        site.page("metrics")
            .body
            .contains("\nstdq_cron_added_schedules 120\n")
    );
}

#[test]
fn it_overwrites_nothing_and_leaves_configured_schedules_to_their_workers() {
    let redis = Redis::start();
    let yearly = |name| Schedule::new(name, "@yearly", SECRET.with(String::new())).unwrap();
    let (client, site) = (
        redis.client(),
        Site::start(&redis, &["--allow-new-schedules"]),
    );
    client.set_schedule(yearly("added")).unwrap();
    let worker = redis.worker(Handlers::new(())).0.cron([yearly("own")]);
    let worker = worker.unwrap().start().unwrap();
    wait_until("the schedule", || client.schedule("own").unwrap().is_some());

    for (change, cause) in [
        ("do=Add&on=added", "there is a schedule added already"),
        ("do=Add&on=own", "own is configured"),
        ("do=Save&on=own", "own is configured"),
        ("do=Add&on=new&args=7", "must be a JSON array"),
        ("do=Add&on=new&catch_up=soon", "soon"),
    ] {
        let reply = site.post("cron", &format!("{change}&expression=%40daily&job_class=A"));
        assert_eq!(reply.says(cause).status, 400);
    }
    site.post("cron", "do=Delete&on=own");
    let all = client.schedules("", 0, 9).unwrap();
    assert_eq!(
        Vec::from_iter(all.iter().map(|it| it.expression())),
        ["@yearly"; 2]
    );
    site.press(&site.page("cron"), "Pause", "")
        .says("Paused own.");
    worker.stop().unwrap();

    let by_default = Site::start(&redis, &[]);
    by_default.page("cron?form=add").never_says("Add");
    let refusal = by_default.post("cron", "do=Add&on=new&expression=%40daily&job_class=A");
    refusal.says("needs --allow-new-schedules");
    assert!(client.schedule("new").unwrap().is_none());

    let read_only = Site::start(&redis, &["--read-only"]);
    assert!(
        !read_only
            .page("cron?form=edit&on=added")
            .body
            .contains("method=\"post\"")
    );
    assert_eq!(read_only.post("cron", "do=Delete&on=added").status, 403);
}
