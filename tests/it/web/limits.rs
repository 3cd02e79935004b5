//! Overriding limits on their page.

use stdq::admin::LimitOverride;
use stdq::{Limit, WorkerHandle};

use super::Site;
use super::driver::Browser;
use crate::support::{PROBE, Probe, Redis, wait_until};

/// One job of the key `<b>` runs, and four wait.
fn start(redis: &Redis, probe: &Probe) -> WorkerHandle {
    let job = PROBE.limit(Limit::concurrent(1).by("0"));
    let (worker, _) = redis.worker(probe.handlers(&job));
    let worker = worker.queue_limit("mail", Limit::concurrent(2)).start();
    redis
        .client()
        .push_all(vec![job.with("<b>".into()); 5])
        .unwrap();
    redis.await_waiting(4);
    wait_until("its limits", || {
        !redis.keys("stdq:limits:declared").is_empty()
    });
    worker.unwrap()
}

/// One of the flows of the tests in a browser.
pub(super) fn override_and_reset_a_limit(browser: &Browser) {
    let (redis, probe) = (Redis::start(), Probe::holding(""));
    let (worker, site) = (start(&redis, &probe), Site::start(&redis, &[]));
    browser.open(&site.url("limits"));
    browser.fill("Key", "<b>");
    browser.fill("Allows", "3");
    browser.click("Set");
    browser.await_text("concurrent:ProbeJob:<b> now allows 3.");
    browser.await_text("configured: 1");
    probe.await_started(3);
    browser.click("Reset");
    browser.await_text("The override of concurrent:ProbeJob:<b> has ended.");
    assert!(!browser.text().contains("configured"));
    probe.let_go();
    worker.stop().unwrap();
}

#[test]
fn a_wrong_override_is_named_and_changes_nothing() {
    let (redis, probe) = (Redis::start(), Probe::holding(""));
    let (worker, site) = (start(&redis, &probe), Site::start(&redis, &[]));
    for (body, cause) in [
        ("on=concurrent:ProbeJob:*&count=-1", "-1"),
        ("on=concurrent:Gone&count=1", "no limit concurrent:Gone"),
        (
            "on=concurrent:queue/mail&key=7&count=1",
            "does not count by a key",
        ),
    ] {
        site.press(&site.page("limits"), "Set", body).says(cause);
    }
    assert_eq!(redis.keys("stdq:limits:overrides"), [""; 0]);

    let held = site.press(
        &site.page("limits"),
        "Set",
        "on=concurrent:ProbeJob:*&count=0",
    );
    held.says("all keys").says("held");
    let read_only = Site::start(&redis, &["--read-only"]);
    read_only
        .page("limits")
        .says("held")
        .never_says("Reset")
        .never_says("Override a limit");
    probe.let_go();
    worker.stop().unwrap();
}

#[test]
fn the_override_of_a_hidden_key_is_shown_masked_and_can_be_reset() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let job = PROBE.hide_args().limit(Limit::concurrent(1).by("0"));
    let worker = redis.worker(probe.handlers(&job)).0.start().unwrap();
    wait_until("its limits", || {
        !redis.keys("stdq:limits:declared").is_empty()
    });
    let site = Site::start(&redis, &[]);
    let body = "on=concurrent:ProbeJob:*&key=4111-1111&count=2";
    site.press(&site.page("limits"), "Set", body);
    let page = site.page("limits");
    assert!(!page.body.contains("4111-1111"));
    let [shown] = redis.admin().limits().unwrap().try_into().unwrap();
    let masked = LimitOverride::of("ProbeJob").key(shown.id.rsplit(':').next().unwrap());
    let set = redis.admin().set_limit(&masked.concurrent(7)).unwrap();
    assert_eq!(set, [(shown.id, 7)]);
    assert_eq!(redis.texts(&["HVALS", "stdq:limits:overrides"]), ["7"]);
    site.press(&page, "Reset", "").says("has ended");
    assert_eq!(redis.keys("stdq:limits:overrides"), [""; 0]);
    worker.stop().unwrap();
}
