//! Each class's counts and times, on the pages and in Prometheus.

use std::process::Command;
use std::time::Duration;

use stdq::cron::Schedule;
use stdq::{Failure, Handlers, Job, Request};

use super::Site;
use crate::support::{Finished, Redis, wait_until};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/alerts.yml");
const QUICK: Job<()> = Job::new("QuickJob");
const STUCK: Job<String> = Job::new("StuckJob").retries(0);

fn handlers() -> Handlers<()> {
    Handlers::new(())
        .on(&QUICK, |_, _, ()| Ok(()))
        .on(&STUCK, |_, _, how| {
            std::thread::sleep(Duration::from_millis(30));
            match &*how {
                "discard" => Err(Failure::discard("needless")),
                _ => Err("timed out".into()),
            }
        })
}

/// Three successes; and a retry, a discard and a death, each of which takes at least 30 ms.
fn run_some(redis: &Redis) {
    let retried = STUCK.with("fail".into()).retries(5);
    let stuck = [
        retried,
        STUCK.with("discard".into()),
        STUCK.with("fail".into()),
    ];
    let jobs = [(); 3].map(|()| QUICK.with(())).into_iter().chain(stuck);
    redis.client().push_all(jobs).unwrap();
    redis.drain(handlers());
}

#[test]
fn failures_are_timed_and_short_times_are_not_lost() {
    let redis = Redis::start();
    run_some(&redis);
    let classes = redis.admin().classes(Duration::from_secs(3600)).unwrap();
    assert!(classes[0].mean().unwrap() > Duration::ZERO);
    assert!(classes[1].failure_mean().unwrap() >= Duration::from_millis(30));
    assert_eq!(classes[1].mean(), None);

    redis.client().push(QUICK.with(())).unwrap();
    redis.drain(handlers());
    let site = Site::start(&redis, &[]);
    let page = site.page("classes");
    site.follow(&page, "By failures")
        .says("Total run time StuckJob 3 3");
    site.follow(&page, "By attempts")
        .says("Total run time QuickJob 4 0");
    site.follow(&page, "StuckJob").says("100.0%");
}

#[test]
fn the_histogram_counts_past_the_limit_of_sidekiqs() {
    const COUNT: u64 = 66_000;
    let redis = Redis::start();
    redis.client().push(QUICK.with(())).unwrap();
    redis.drain(handlers());
    // As so many more jobs in that minute would leave them.
    let own = redis.keys("stdq:stat:times:*|QuickJob").remove(0);
    let bucket = redis.texts(&["HKEYS", &own]).remove(0);
    redis.call(&["HSET", &own, &bucket, &COUNT.to_string()]);
    let offset = bucket.replace('b', "#");
    redis.call(&[
        "BITFIELD",
        &redis.keys("h|*")[0],
        "SET",
        "u16",
        &offset,
        "65535",
    ]);
    let buckets = redis
        .admin()
        .histogram("QuickJob", Duration::from_secs(3600));
    assert_eq!(
        buckets.unwrap().iter().map(|it| it.count).sum::<u64>(),
        COUNT
    );
}

#[test]
fn prometheus_accepts_the_metrics_and_they_have_all_that_the_rules_ask_for() {
    let redis = Redis::start();
    run_some(&redis);
    let nightly = Schedule::new("nightly", "@every 1s", QUICK.with(())).unwrap();
    let worker = redis
        .worker(handlers())
        .0
        .cron([nightly])
        .unwrap()
        .start()
        .unwrap();
    let site = Site::start(&redis, &[]);
    let success = "stdq_cron_last_success_timestamp_seconds{schedule=\"nightly\"} 1";
    wait_until(success, || site.page("metrics").body.contains(success));
    worker.stop().unwrap();

    let metrics = site.page("metrics").body;
    for line in [
        r#"stdq_class_attempts_total{class="StuckJob"} 3"#,
        r#"stdq_class_failures_total{class="StuckJob"} 3"#,
        r#"stdq_class_deaths_total{class="StuckJob"} 1"#,
        r#"stdq_class_duration_seconds_bucket{class="StuckJob",le="0.025"} 0"#,
        r#"stdq_class_duration_seconds_bucket{class="StuckJob",le="+Inf"} 3"#,
        r#"stdq_class_failures_total{class="QuickJob"} 0"#,
    ] {
        assert!(
            metrics.lines().any(|other| other == line),
            "no {line} in {metrics}"
        );
    }
    let mut promtool = Command::new("promtool");
    Finished::with_input(promtool.args(["check", "metrics"]), metrics.as_bytes()).success();
    let rules = std::fs::read_to_string(RULES).unwrap();
    let words = rules.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    for name in words.filter(|word| word.starts_with("stdq_")) {
        assert!(metrics.contains(&format!("\n{name}")), "{name}");
    }
}

#[test]
fn the_rules_fire_on_a_bad_night_and_not_on_a_good_one() {
    let series = [
        ("stdq_redis_up", "1x60", "0x60"),
        ("stdq_active_processes", "2x60", "0x60"),
        ("stdq_queue_latency_seconds{queue='a'}", "1x60", "0+60x60"),
        (
            "stdq_queue_latency_seconds{queue='held'}",
            "999x60",
            "999x60",
        ),
        ("stdq_queue_paused{queue='held'}", "1x60", "1x60"),
        (
            "stdq_queue_waiting_latency_seconds{queue='a'}",
            "5x60",
            "0+60x60",
        ),
        ("stdq_class_attempts_total{class='A'}", "0+10x60", "0+10x60"),
        ("stdq_class_failures_total{class='A'}", "0+1x60", "0+5x60"),
        ("stdq_class_deaths_total{class='A'}", "7x60", "_x55 1x5"),
        ("stdq_stopped_keys", "0x60", "1x60"),
        ("stdq_recovered_total", "3x60", "3x50 4x10"),
        (
            "stdq_cron_last_success_timestamp_seconds{schedule='nightly'}",
            "0x60",
            "-99999x60",
        ),
    ];
    let alerts = std::fs::read_to_string(RULES)
        .unwrap()
        .matches("- alert:")
        .count();
    let mut cases = format!("rule_files: ['{RULES}']\ntests:\n");
    for (is_bad, firing) in [(false, 0), (true, alerts)] {
        cases += "- interval: 1m\n  input_series:\n";
        for (name, good, bad) in series {
            let values = if is_bad { bad } else { good };
            cases += &format!("  - {{series: \"{name}\", values: '{values}'}}\n");
        }
        cases += &format!(
            "  promql_expr_test:\n  - {{expr: \"count(ALERTS{{alertstate='firing'}}) or vector(0)\", \
             eval_time: 1h, exp_samples: [{{labels: '{{}}', value: {firing}}}]}}\n"
        );
    }
    let folder = crate::support::Folder::new();
    let cases = folder.write("cases.yml", cases);
    for words in [["check", "rules", RULES], ["test", "rules", &cases]] {
        Finished::run(Command::new("promtool").args(words)).success();
    }
}

#[test]
fn classes_past_the_bound_share_one_label_and_unknown_ones_another() {
    let redis = Redis::start();
    redis.client().push(Request::new("UnknownJob", ())).unwrap();
    run_some(&redis);
    for number in 0..300 {
        let [since, attempts] = ["since", "p"].map(|kind| format!("Job{number}|{kind}"));
        redis.call(&[
            "HSET",
            "stdq:stat:classes",
            &since,
            "4000000000",
            &attempts,
            "1",
        ]);
    }
    let metrics = Site::start(&redis, &[]).page("metrics").body;
    assert_eq!(metrics.matches("\nstdq_class_attempts_total{").count(), 251);
    assert!(metrics.contains("stdq_class_attempts_total{class=\"(other)\"} 53\n"));
    assert!(metrics.contains("StuckJob") && !metrics.contains("UnknownJob"));
}

#[test]
fn many_classes_are_counted_in_full_and_a_few_to_a_call() {
    const CLASSES: usize = 400;
    let redis = Redis::start_logging_commands();
    let mut handlers = Handlers::new(());
    let mut requests = Vec::new();
    for number in 0..CLASSES {
        let job = Job::<()>::new(format!("Job{number}").leak());
        handlers = handlers.on(&job, |_, _, ()| Ok(()));
        requests.push(job.with(()));
    }
    redis.client().push_all(requests).unwrap();
    redis.drain(handlers);

    let most = redis.most_commands_in_a_script();
    assert!(most < 1000, "{most}");
    let classes = redis.admin().classes(Duration::from_secs(3600)).unwrap();
    assert_eq!(classes.len(), CLASSES);
    assert!(classes.iter().all(|class| class.processed == 1));
    assert_eq!(redis.admin().stats().unwrap().processed, CLASSES as u64);
}
