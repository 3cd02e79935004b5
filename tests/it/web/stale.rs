//! Buttons on pages that no longer show how things are, and buttons that are pressed twice.

use stdq::{Request, Unique, json};

use super::{Site, add_failed, add_worker, between};
use crate::support::{PATIENCE, Redis};

#[test]
fn a_press_that_arrives_twice_counts_once_even_among_equal_jobs() {
    let redis = Redis::start();
    let job = r#"{"class":"MailJob","args":[1]}"#;
    redis.call(&["RPUSH", "resque:queue:mail", job, job, job]);
    let site = Site::start(&redis, &["--format", "resque"]);
    let page = site.page("jobs?in=queue:mail");
    site.press(&page, "Delete", "");
    site.press(&page, "Delete", "")
        .says("Deleted 1 job. Nothing was changed by the second press.");
    assert_eq!(redis.items("resque:queue:mail"), [job, job]);
}

#[test]
fn release_frees_only_the_lock_of_the_job_that_was_shown() {
    let redis = Redis::start();
    let push = || {
        let unique = Request::new("OnceJob", 7).unique(Unique::until_done(10 * PATIENCE));
        redis.client().push(unique).unwrap().jid().map(String::from)
    };
    push().unwrap();
    let site = Site::start(&redis, &[]);
    let stale = site.page("locks");
    assert!(redis.admin().unlock("OnceJob:[7]").unwrap());
    let newer = push().unwrap();
    site.press(&stale, "Release", "")
        .says("the job that was shown no longer has that lock")
        .says(&newer);
}

#[test]
fn of_two_payloads_with_one_jid_the_one_that_was_shown_goes() {
    let redis = Redis::start();
    let site = Site::start(&redis, &[]);
    let [first, second] = ["FirstJob", "SecondJob"]
        .map(|class| json!({"class": class, "args": [], "jid": "same"}).to_string());
    redis.call(&["ZADD", "dead", "1", &first, "2", &second]);
    redis.call(&["LPUSH", "queue:mail", &first, &second]);
    for (list, key) in [("dead", "dead"), ("jobs?in=queue:mail", "queue:mail")] {
        let job = site.follow(&site.page(list), "SecondJob");
        site.press(&job, "Delete", "").says("Deleted 1 job.");
        assert_eq!(redis.items(key), [&*first]);
    }
}

#[test]
fn a_dead_job_that_was_revived_is_found_and_the_action_is_offered_there() {
    let redis = Redis::start();
    add_failed(&redis, "dead", "MailJob", 1);
    let site = Site::start(&redis, &[]);
    let stale = site.page("dead");
    site.press(&site.page("dead"), "Retry", "");
    let note = site.press(&stale, "Delete", "");
    assert_eq!(redis.items("queue:mail").len(), 1);
    site.press(note.says("It is now in Queue mail"), "Delete", "")
        .says("Deleted 1 job.");
    assert_eq!(redis.items("queue:mail").len(), 0);
}

#[test]
fn a_queues_name_is_trimmed_and_the_note_names_it() {
    let redis = Redis::start();
    add_failed(&redis, "retry", "MailJob", 1);
    let site = Site::start(&redis, &[]);
    site.press(&site.page("job?id=j1"), "Move", "to=+reports+")
        .says("The new queue is reports . No worker serves reports.");
    assert_eq!(redis.jobs("retry")[0]["queue"], json!("reports"));
}

#[test]
fn an_action_keeps_the_search_and_its_note_shows_once() {
    let redis = Redis::start();
    for (number, class) in [(1, "MailJob"), (2, "MailJob"), (3, "OtherJob")] {
        add_failed(&redis, "dead", class, number);
    }
    let site = Site::start(&redis, &[]);
    let list = site.page("dead?class=MailJob");
    let reply = site.post(&list.target("action", ">Delete</button>"), "");
    let next = between(&reply.head, "Location: ", "\r");
    site.page(next)
        .says("Deleted 1 job.")
        .never_says("OtherJob");
    site.page(next).says("MailJob").never_says("Deleted");
}

#[test]
fn a_worker_that_was_told_to_stop_offers_no_further_order() {
    let redis = Redis::start();
    add_worker(&redis, "web-1", "8.1.7", "mail");
    let site = Site::start(&redis, &[]);
    let busy = site.press(&site.page("busy"), "Stop", "");
    assert!(!busy.says("web-1 stopping").body.contains("<button"));
    assert_eq!(redis.items("web-1-signals"), ["TERM"]);
}
