//! What the pages say, and what their buttons do, when things have gone wrong.

use std::time::Duration;

use stdq::admin::{Action, Filter, Place};
use stdq::{Batch, Failure, Handlers, Job, Limit, Order, Request, json};

use super::{Site, add_even_and_odd, add_failed, add_running, add_worker};
use crate::support::{Finished, PROBE, Probe, Redis, stdq, wait_until};

const HOUR: Duration = Duration::from_secs(3600);
const KEPT: Job<u32> = Job::new("KeptJob").keep(HOUR);

fn push(redis: &Redis, request: Request) -> String {
    redis.client().push(request).unwrap().jid().unwrap().into()
}

#[test]
fn a_search_for_a_kept_job_that_has_ended_shows_its_page() {
    let redis = Redis::start();
    let [done, deleted] = [1, 2].map(|number| push(&redis, KEPT.with(number)));
    let site = Site::start(&redis, &[]);
    site.press(&site.page(&format!("job?id={deleted}")), "Delete", "");
    redis.drain(Handlers::new(()).on(&KEPT, |_, cx, _| Ok(cx.set_result(json!(55))?)));
    for name in ["text", "id"] {
        site.page(&format!("search?{name}={done}"))
            .says("Result 55");
    }
    let elsewhere = site.page(&format!("dead?id={done}"));
    site.follow(&elsewhere, "The job with that id")
        .says("Result 55");
    site.page(&format!("search?text={deleted}"))
        .says("State deleted");
    let listing = Finished::run(&mut stdq(&redis, &["ls", "--jid", &done]));
    assert!(listing.err.contains("succeeded"));
}

#[test]
fn classes_with_no_handler_are_counted_under_a_bounded_number_of_names() {
    let redis = Redis::start();
    let jobs = (0..130).map(|number| Request::new(format!("Lost{number}Job"), ()));
    redis.client().push_all(jobs).unwrap();
    redis.drain_with(Probe::default().handlers(&PROBE), |it| it.concurrency(1));
    let site = Site::start(&redis, &[]);
    site.page("classes?sort=By+failures")
        .says("(other) 30 30")
        .says("Lost0Job 1 1")
        .says("101 in all");
    site.page("").says("Failed per minute peak");
    let metrics = site.page("metrics").body;
    assert!(metrics.contains("stdq_class_failures_total{class=\"(no handler)\"} 130\n"));
}

#[test]
fn kill_and_delete_act_on_a_job_that_has_failed_again_since_it_was_shown() {
    for (label, dead) in [("Kill", 1), ("Delete", 0)] {
        let redis = Redis::start();
        let jid = push(&redis, PROBE.with("a!".into()));
        let fail = || redis.drain(Probe::default().handlers(&PROBE));
        fail();
        let site = Site::start(&redis, &[]);
        let stale = site.page(&format!("job?id={jid}"));
        redis.make_due("retry");
        fail();
        site.press(&stale, label, "").says("ed 1 job.");
        assert_eq!(
            [redis.items("retry").len(), redis.items("dead").len()],
            [0, dead]
        );
        site.press(&stale, label, "")
            .says("Nothing was changed by the second press.");
    }
}

#[test]
fn kill_catches_a_job_that_never_stays_in_one_place() {
    let redis = Redis::start();
    let jid = push(&redis, PROBE.with("a".into()));
    let probe = Probe::default();
    let handlers = Handlers::new(probe.clone()).on(&PROBE, |probe, _, name| {
        probe.stay(&name);
        Err(Failure::snooze(Duration::from_millis(50)))
    });
    let worker = redis.worker(handlers).0.start().unwrap();
    let site = Site::start(&redis, &[]);
    let page = site.page(&format!("job?id={jid}"));
    probe.await_started(probe.started().len() + 2);
    site.press(&page, "Kill", "").says("Killed 1 job.");
    worker.stop().unwrap();
    assert_eq!(
        [redis.items("schedule").len(), redis.items("dead").len()],
        [0, 1]
    );
}

#[test]
fn a_key_whose_first_job_keeps_failing_says_so_and_offers_what_helps() {
    for stops in [false, true] {
        let order = [Order::all(), Order::all().stop_on_death()][usize::from(stops)];
        let job = Job::<String>::new("StepJob").ordered(order);
        let redis = Redis::start();
        let jobs = ["a!", "b", "c"].map(|name| job.with(name.into()));
        redis.client().push_all(jobs).unwrap();
        redis.drain(Probe::default().handlers(&job));
        let site = Site::start(&redis, &[]);
        let keys = site.page("ordered");
        keys.says("StepJob failing 1 failure so far")
            .says("it was told to fail")
            .says("Retry Kill Delete")
            .never_says("Proceed");
        assert!(keys.body.contains("data-name=\"Pushed\"><time"));

        let keys = site.press(&keys, "Kill", "");
        if stops {
            keys.says("This has stopped 1 ordered key")
                .says("StepJob stopped");
            site.press(&keys, "Proceed", "").says("StepJob queued");
        } else {
            keys.says("StepJob queued").never_says("stopped");
        }
        assert_eq!(redis.jobs("queue:default")[0]["args"], json!(["b"]));
    }
}

#[test]
fn a_search_shows_why_a_row_matches_and_can_ask_for_a_whole_argument() {
    const SECRET: Job<u32> = Job::new("SecretJob").hide_args();
    let redis = Redis::start();
    push(&redis, Request::new("NearJob", 14211));
    push(
        &redis,
        Request::new("DeepJob", ("x".repeat(900), json!({"id": 4211}))),
    );
    push(&redis, SECRET.with(4211));
    let site = Site::start(&redis, &[]);
    let found = site.page("search?text=4211");
    found.says("[1 4211 ]").says(r#"{"id": 4211 }"#);
    assert_eq!(found.body.matches("<mark>4211</mark>").count(), 2);
    found.says("The hidden arguments of 1 job were not searched.");
    site.page("search?value=4211")
        .says("DeepJob")
        .never_says("NearJob");
}

#[test]
fn a_hidden_argument_shows_in_no_key() {
    const PAY: Job<String> = Job::new("PayJob").hide_args().ordered_by("0");
    let redis = Redis::start();
    let jids = [(); 2].map(|()| push(&redis, PAY.with("hunter2".into())));
    let site = Site::start(&redis, &[]);
    let key = redis.admin().orders().unwrap().remove(0).key;
    let behind = site.follow(&site.page("ordered"), &key);
    behind.says(&jids[1]).says("1 in all");
    let links = jids
        .iter()
        .flat_map(|jid| [format!("job?id={jid}"), format!("payload?id={jid}")]);
    for link in links.chain(["", "ordered", "search"].map(String::from)) {
        assert!(!site.page(&link).body.contains("hunter2"), "{link}");
    }
    site.press(&behind, "Delete", "").says("Deleted 1 job.");
}

#[test]
fn a_refused_change_is_a_notice_on_the_page_that_had_the_button() {
    let redis = Redis::start();
    add_failed(&redis, "retry", "MailJob", 1);
    let site = Site::start(&redis, &[]);
    site.press(&site.page("job?id=j1"), "Move", "to=+")
        .says("Move failed: ")
        .says("Payload");
    site.press(&site.page("retries?ask=Move"), "Move", "to=+")
        .says("Move failed: ")
        .says("1 in all");
}

#[test]
fn an_aborted_job_is_marked_as_stopping_and_has_no_button() {
    let (redis, probe) = (Redis::start(), Probe::holding("slow"));
    push(&redis, PROBE.with("slow".into()));
    let worker = redis.worker(probe.handlers(&PROBE)).0.start().unwrap();
    let site = Site::start(&redis, &[]);
    wait_until("the job to show", || {
        site.page("busy").text().contains("Abort")
    });
    let busy = site.press(&site.page("busy"), "Abort", "");
    busy.says("Aborted 1 job.").says("stopping");
    assert!(!busy.body.contains(">Abort<"));
    probe.let_go();
    worker.stop().unwrap();
}

#[test]
fn running_jobs_of_one_second_keep_one_order() {
    let redis = Redis::start();
    add_worker(&redis, "web-1", "8.1.7", "mail");
    for jid in ["j3", "j1", "j2"] {
        add_running(&redis, "web-1", jid, 0);
    }
    let text = Site::start(&redis, &[]).page("busy").text();
    assert!(
        ["j1", "j2", "j3"]
            .map(|jid| text.find(jid).unwrap())
            .is_sorted()
    );
}

#[test]
fn a_group_of_errors_opens_its_retrying_and_its_dead_jobs() {
    let redis = Redis::start();
    add_failed(&redis, "retry", "MailJob", 1);
    add_failed(&redis, "dead", "MailJob", 2);
    push(&redis, Request::new("MailJob", ()));
    let site = Site::start(&redis, &[]);
    site.follow(&site.page("errors"), "MailJob")
        .says("j1")
        .says("j2")
        .says("2 in all");
}

#[test]
fn a_batch_tells_of_a_deleted_member_and_of_a_callback_that_died() {
    const MEMBER: Job<u32> = Job::new("MemberJob");
    const CALLBACK: Job<()> = Job::new("CallbackJob").retries(0);
    let redis = Redis::start();
    let client = redis.client();
    client
        .push_batch(Batch::new("pruned"), [MEMBER.with(1)])
        .unwrap();
    redis
        .admin()
        .apply(&Action::Delete, &Place::Anywhere, &Filter::new())
        .unwrap();
    let batch = Batch::new("unheard").on_success(CALLBACK.with(()));
    client.push_batch(batch, [MEMBER.with(2)]).unwrap();
    let handlers = Handlers::new(()).on(&MEMBER, |_, _, _| Ok(()));
    redis.drain(handlers.on(&CALLBACK, |_, _, ()| Err("no line".into())));

    let site = Site::start(&redis, &[]);
    let batches = site.page("batches");
    batches
        .says("has failures 1 deleted")
        .says("callback died")
        .never_says("succeeded");
    assert!(!batches.body.contains(">pruned</a>"));
    site.follow(&batches, "A callback is dead").says("no line");
}

#[test]
fn no_button_or_count_promises_what_will_not_happen() {
    const RARE: Job<u32> = Job::new("RareJob").limit(Limit::rate(1, HOUR));
    let redis = Redis::start();
    redis
        .client()
        .push_all([RARE.with(1), RARE.with(2)])
        .unwrap();
    let handlers = Handlers::new(()).on(&RARE, |_, _, _| Ok(()));
    let worker = redis.worker(handlers).0.start().unwrap();
    redis.await_waiting(1);
    worker.stop().unwrap();
    let site = Site::start(&redis, &[]);
    site.page("jobs?in=waiting")
        .says("RareJob")
        .never_says("Retry");

    redis.call(&["ZADD", "dead", "1", "no job"]);
    site.page("dead?ask=Retry")
        .says("Retry applies to none")
        .never_says("0 jobs");

    add_failed(&redis, "retry", "MailJob", 1);
    let unnamed = r#"{"class":"","args":[],"jid":"j2","queue":"low"}"#;
    redis.call(&["ZADD", "retry", "4000000000", unnamed]);
    site.press(
        site.page("retries?ask=Move").says("Move 2 jobs?"),
        "Move",
        "to=mail",
    )
    .says("Moved 1 job.")
    .says("1 job had that queue already.");
    site.follow(&site.page("retries"), "(no class)")
        .says("Id j2");
}

#[test]
fn emptying_the_last_page_leads_to_the_one_before() {
    let redis = Redis::start();
    add_even_and_odd(&redis, "retry");
    redis.call(&["ZREMRANGEBYRANK", "retry", "0", "18"]);
    let site = Site::start(&redis, &[]);
    site.press(&site.page("retries?page=3"), "Delete", "")
        .says("Deleted 1 job.")
        .says("Page 2 of 2");
}

#[test]
fn the_classes_page_and_the_command_give_the_same_times() {
    let redis = Redis::start();
    let jobs = ["a", "b!"].map(|name| PROBE.with(name.into()));
    redis.client().push_all(jobs).unwrap();
    redis.drain(Probe::default().handlers(&PROBE));
    for key in redis.keys("j|*") {
        redis.call(&["HSET", &key, &format!("{}|ms", PROBE.class()), "3000"]);
    }
    let site = Site::start(&redis, &[]);
    site.page("classes")
        .says("Success mean Failure mean")
        .says(" 2 1 3 s ");
    site.page("").says("Mean run time of successes");
    let table = Finished::run(&mut stdq(&redis, &["stats", "classes"])).success();
    assert!(
        table.contains("SUCCESS MEAN  FAILURE MEAN") && table.contains(" 3.0s "),
        "{table}"
    );
}

#[test]
fn dropped_duplicates_and_trimmed_jobs_are_counted_where_operators_look() {
    let redis = Redis::start();
    redis.call(&[
        "MSET",
        "stdq:stat:duplicates",
        "3",
        "stdq:stat:trimmed",
        "4",
    ]);
    let site = Site::start(&redis, &[]);
    site.page("").says("Duplicates 3 Trimmed 4");
    let metrics = site.page("metrics").body;
    assert!(
        metrics.contains("\nstdq_duplicates_total 3\n")
            && metrics.contains("\nstdq_trimmed_total 4\n")
    );
    let stats = Finished::run(&mut stdq(&redis, &["stats"])).success();
    assert!(
        stats.contains("TRIMMED  DUPLICATES") && stats.contains(" 4           3\n"),
        "{stats}"
    );
}
