//! The dashboard in a real browser, on a desktop and at a phone's width.

use stdq::{Batch, Request, Unique, json};

use super::driver::{Browser, ENTER, Screen, TAB};
use super::{Site, add_even_and_odd, add_running, add_worker};
use crate::support::{PATIENCE, Program, Redis, beside, stdq, wait_until};

/// As Sidekiq 8.1.7 and Resque 3.0.0 wrote them.
const SIDEKIQ_8_RETRY: &str = r#"{"retry":true,"queue":"default","backtrace":true,"args":[1],"class":"FailJob","jid":"55f7c5628dee8038df7efed1","created_at":1798212642789,"enqueued_at":1798212642790,"error_message":"bad <input> \"é\"","error_class":"ArgumentError","failed_at":1798212642790,"retry_count":0,"error_backtrace":"eJyLVtJPLCjQz8pP0itKsjK3ysxTUHdLzMzxyk9SLi5JLVBX0kFRYYqioiC1KC2/KFddKRYAQ1IXLg=="}"#;
const RESQUE_FAILURE: &str = r#"{"failed_at":"2026/12/25 15:32:51 UTC","payload":{"class":"FailJob","args":[1,{"a":"b"}]},"exception":"ArgumentError","error":"bad <input> \"é\"","backtrace":["/app/job.rb:6:in `perform'"],"worker":"host1:22462:default,low","queue":"default"}"#;

/// A second click meets the old page or the new one, as the machine's speed decides. So this replays
/// the new page's first moments, holds them at 300 ms, and counts the buttons that a click would hit.
const BUTTONS_WITHIN_REACH_AT_FIRST: &str = "(() => {
    const classes = document.body.className;
    document.body.className = '';
    document.getAnimations();
    document.body.className = classes;
    for (const animation of document.getAnimations()) { animation.pause(); animation.currentTime = 300 }
    return [...document.querySelectorAll('td button')].filter(it => {
        const box = it.getBoundingClientRect();
        return it == document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    }).length;
})()";

impl Site {
    pub(super) fn url(&self, link: &str) -> String {
        format!("http://127.0.0.1:{}/{link}", self.port)
    }
}

#[test]
fn on_a_desktop() {
    visit(Screen::Desktop);
}

#[test]
fn on_a_phone() {
    visit(Screen::Phone);
}

/// A browser is slow to start, so each serves all the flows.
fn visit(screen: Screen) {
    let browser = Browser::start(screen);
    find_and_mend_failures(&browser);
    click_twice_slowly(&browser);
    use_only_the_keyboard(&browser);
    read_what_ruby_wrote(&browser);
    read_both_ways_and_dismiss_a_notice(&browser);
    super::schedules::add_change_and_delete_a_schedule(&browser);
    super::limits::override_and_reset_a_limit(&browser);
    fit_long_names_on_the_screen(&browser);
}

fn find_and_mend_failures(browser: &Browser) {
    let redis = Redis::start();
    add_even_and_odd(&redis, "dead");
    let site = Site::start(&redis, &[]);
    browser.open(&site.url(""));
    for label in ["Errors", "OddJob", "Retry matches…"] {
        browser.click(label);
    }
    browser.await_text("Retry 60 jobs?");
    browser.click("Retry");
    browser.await_text("Enqueued 60 jobs.");

    browser.click("Search");
    browser.fill(
        "Arguments, error, class or id",
        &format!("order-7. {ENTER}"),
    );
    browser.await_text("\n1 in all");
    browser.click("OddJob");
    browser.fill("To queue", &format!("slow {ENTER}"));
    browser.await_text("Moved 1 job.");
    assert_eq!(redis.jobs("queue:slow")[0]["jid"], json!("j7"));

    browser.click("Queues");
    browser.click("Pause");
    browser.await_text("The queue mail is paused.");
    browser.reload();
    assert!(!browser.text().contains("The queue mail is paused."));
    assert_eq!(redis.texts(&["SMEMBERS", "paused"]), ["mail"]);
}

fn click_twice_slowly(browser: &Browser) {
    let redis = Redis::start();
    add_even_and_odd(&redis, "retry");
    add_worker(&redis, "web-1", "8.1.7", "mail");
    add_worker(&redis, "web-2", "8.1.7", "mail");
    let site = Site::start(&redis, &[]);
    browser.open(&site.url("busy"));
    browser.click_at(browser.point_at("//button[.='Stop']"), &[0, 300]);
    assert_eq!(redis.keys("*-signals"), ["web-1-signals"]);

    for (row, left) in [(1, 119), (30, 118)] {
        browser.open(&site.url("retries"));
        let button = browser.point_at(&format!("(//button[.='Delete'])[{row}]"));
        browser.click_at(button, &[0, 300]);
        browser.await_text("Deleted 1 job.");
        assert_eq!(redis.items("retry").len(), left);
        assert_eq!(browser.evaluate(BUTTONS_WITHIN_REACH_AT_FIRST), json!(0));
    }
    let top = "document.querySelectorAll('tbody tr')[29].getBoundingClientRect().top";
    let is_in_view = browser.evaluate(&format!("{top} > 0 && {top} < innerHeight"));
    assert_eq!(is_in_view, json!(true), "the list must keep its place");
}

/// The least contrast of any tag or note against its own tint on the page.
const LEAST_CONTRAST: &str = "(() => {
    const channels = colour => colour.match(/[0-9.]+/g).slice(0, 3).map(it => it / 255);
    const linear = it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4;
    const light = rgb => rgb.reduce((sum, it, i) => sum + linear(it) * [0.2126, 0.7152, 0.0722][i], 0.05);
    const page = channels(getComputedStyle(document.body).backgroundColor);
    return Math.min(...['dim', 'main', 'good', 'warn', 'bad'].map(tone => {
        document.body.className = '';
        document.querySelector('h1').className = tone;
        const ink = channels(getComputedStyle(document.querySelector('h1')).color);
        return light(page.map((it, i) => 0.88 * it + 0.12 * ink[i])) / light(ink);
    }));
})()";

fn read_both_ways_and_dismiss_a_notice(browser: &Browser) {
    let redis = Redis::start();
    let args = ("אב".to_owned(), 7, "اب".to_owned());
    let jobs = ["A", "B"].map(|class| Request::new(class, args.clone()));
    redis.client().push_all(jobs).unwrap();
    let site = Site::start(&redis, &[]);
    browser.open(&site.url("search"));
    let edges = "[...document.querySelectorAll('tr:first-child bdi')].map(it => it.offsetLeft)";
    let edges: Vec<i64> = browser.evaluate(edges).to().unwrap();
    assert!(edges.len() == 2 && edges[0] < edges[1], "{edges:?}");

    browser.click("Delete");
    browser.await_text("Deleted 1 job.");
    browser.evaluate("document.querySelector('[aria-label=Dismiss]').focus()");
    browser.press_keys(ENTER);
    wait_until("the notice to go", || !browser.text().contains("Deleted"));
    assert!(browser.evaluate(LEAST_CONTRAST).to::<f64>().unwrap() >= 4.5);
}

fn use_only_the_keyboard(browser: &Browser) {
    let redis = Redis::start();
    add_even_and_odd(&redis, "dead");
    let site = Site::start(&redis, &[]);
    browser.open(&site.url("dead?class=OddJob"));
    let focused = || browser.evaluate("document.activeElement.innerText");
    browser.press_keys(TAB);
    assert_eq!(focused(), json!("Skip to the content"));
    browser.press_keys(&format!("{ENTER}{TAB}"));
    assert_eq!(focused(), json!("Retry matches…"));
    let boxes = "[...document.querySelectorAll('input')].map(it => it.labels[0].innerText)";
    let labels = json!([
        "Arguments, error, class or id",
        "Whole argument",
        "Class",
        "Job id"
    ]);
    assert_eq!(browser.evaluate(boxes), labels);
    browser.click("OddJob");
    assert_eq!(
        browser.evaluate("document.title"),
        json!("OddJob j119 · stdq")
    );
}

fn read_what_ruby_wrote(browser: &Browser) {
    let redis = Redis::start();
    let app = r#"
        require 'sidekiq'
        class ChargeJob
          include Sidekiq::Worker
          sidekiq_options retry: 0, backtrace: true
          def perform(name) = charge(name)
          def charge(name) = raise(KeyError, "no card for #{name}")
        end
        ChargeJob.perform_async('Иван')
    "#;
    let app = redis.folder.write("app.rb", app);
    let sidekiq = Program::start(&mut beside(&redis, "sidekiq".as_ref(), &["-r", &app]));
    redis.await_jobs("dead", 1);
    drop(sidekiq);
    redis.call(&["ZADD", "retry", "1798212661", SIDEKIQ_8_RETRY]);
    redis.call(&["RPUSH", "resque:failed", RESQUE_FAILURE]);

    let site = Site::start(&redis, &[]);
    browser.open(&site.url("dead"));
    browser.click("ChargeJob");
    browser.await_text("KeyError: no card for Иван");
    browser.await_text(&format!("charge'\n{app}:6:in "));
    browser.click("Retries");
    browser.click("FailJob");
    browser.await_text("ArgumentError: bad <input> \"é\"");
    browser.await_text("/app/job.rb:7:in 'FailJob#step'\n/app/job.rb:5:in 'FailJob#perform'");
    browser.await_text("2026-12-25T15:30:42Z");

    let site = Site::start(&redis, &["--format", "resque"]);
    browser.open(&site.url("dead"));
    browser.click("FailJob");
    browser.await_text("Backtrace\n/app/job.rb:6:in `perform'\n");
    browser.click("Retry");
    assert_eq!(redis.items("resque:queue:default").len(), 1);
}

fn fit_long_names_on_the_screen(browser: &Browser) {
    let redis = Redis::start();
    let long = "Notifications".repeat(5);
    let job =
        json!({"class": long, "args": [long], "queue": long, "jid": "j", "error_class": long});
    for set in ["schedule", "retry", "dead"] {
        redis.call(&["ZADD", set, "4000000000", &job.to_string()]);
    }
    let unique = Unique::until_done(10 * PATIENCE);
    let request = Request::new(long.clone(), ())
        .queue(long.clone())
        .unique(unique);
    redis
        .client()
        .push_batch(Batch::new(&long), [request])
        .unwrap();
    add_worker(&redis, &long, "8.1.7", &long);
    add_running(&redis, &long, "j", 1);
    let minutes = Vec::from_iter((0..59).map(|minute| minute.to_string())).join(",");
    let schedule = json!({"schedule": format!("{minutes} 0 1 1 *"), "class": long, "queue": long});
    redis
        .folder
        .write("stdq.json", json!({"cron": {"tick": schedule}}).to_string());
    let _worker = Program::start(&mut stdq(&redis, &["work", "--no-scheduler"]));
    wait_until("the schedule", || !redis.keys("stdq:schedules").is_empty());

    let site = Site::start(&redis, &[]);
    let too_wide = "[document.documentElement, ...document.querySelectorAll('section')]
        .filter(it => it.scrollWidth > it.clientWidth).map(it => it.innerText)";
    for page in [
        "",
        "queues",
        "busy",
        "scheduled",
        "retries",
        "dead",
        "errors",
        "cron",
        "batches",
        "locks",
        "search",
        "job?id=j",
    ] {
        browser.open(&site.url(page));
        assert!(browser.text().contains(&long), "{page}");
        assert_eq!(browser.evaluate(too_wide), json!([]), "{page}");
    }
}
