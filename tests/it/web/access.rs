//! The ACL that the manual gives an operator.

use std::time::Duration;

use stdq::cron::Schedule;
use stdq::{Job, Limit, Unique};

use super::Site;
use crate::support::{Finished, Probe, Redis, stdq, wait_until};

const HOUR: Duration = Duration::from_secs(3600);
const LIMITED: Job<String> = Job::new("LimitedJob")
    .limit(Limit::concurrent(1))
    .unique(Unique::until_done(HOUR));
const ORDERED: Job<String> = Job::new("OrderedJob").queue("unserved").ordered_by("0");

/// The rules that a page of the manual gives a user.
fn rules_in(page: &str, user: &str) -> Vec<String> {
    let rest = page.split(&format!("ACL SETUSER {user}")).nth(1).unwrap();
    let rules = rest.split("```").next().unwrap().replace(['\'', '\\'], "");
    rules.split_whitespace().map(String::from).collect()
}

#[test]
fn the_manuals_acl_allows_every_command_and_page() {
    let redis = Redis::start();
    redis.call(
        &[
            ["ACL", "SETUSER", "operator"].map(String::from).into(),
            rules_in(include_str!("../../../docs/security.md"), "worker"),
            rules_in(include_str!("../../../docs/security.md"), "operator"),
        ]
        .concat(),
    );
    let limited = ["a", "b"].map(|name| LIMITED.with(name.into()));
    let ordered = ["k"; 3].map(|key| ORDERED.with(key.into()));
    let jobs = limited.into_iter().chain(ordered);
    redis.client().push_all(jobs).unwrap();
    let probe = Probe::holding("");
    let yearly = Schedule::new("yearly", "@yearly", ORDERED.with("k".into())).unwrap();
    let worker = redis.worker(probe.handlers(&LIMITED)).0.cron([yearly]);
    let _worker = worker.unwrap().start().unwrap();
    redis.await_waiting(1);
    wait_until("the schedule is published", || {
        !redis.keys("stdq:schedules").is_empty()
    });

    let url = format!("unix://operator:PASSWORD@{}", redis.socket());
    let site = Site::start(&redis, &["--redis", &url]);
    for page in "./ queues busy dead errors classes cron batches limits ordered locks".split(' ') {
        site.page(page);
    }
    assert!(site.page("metrics").body.contains("stdq_redis_up 1"));
    for line in [
        "stats",
        "ls --reverse",
        "cron run yearly",
        "kill ordered --all",
        "retry dead --all",
        "move queue:unserved --all --to other",
        "pause other",
        "recover",
        "quiet --all",
    ] {
        let words: Vec<_> = line.split(' ').collect();
        Finished::run(stdq(&redis, &words).args(["--redis", &url])).success();
    }
    assert_eq!(redis.call(&["ACL", "LOG"]).to_string(), "[]");
    probe.let_go();
}
