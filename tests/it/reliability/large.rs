//! Calls stay small however much is pushed at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use stdq::admin::{Action, Admin, Filter, Place};
use stdq::{Batch, ErrorKind, Job, Request, Unique};

use super::proxy::{Fault, Proxy};
use crate::support::{PATIENCE, PROBE, Probe, Redis};

const HOUR: Duration = Duration::from_secs(3600);
const COSTLY: Job<String> = PROBE
    .ordered_by("0")
    .keep(HOUR)
    .unique(Unique::until_done(HOUR));

fn members(count: usize) -> impl Iterator<Item = Request> {
    (0..count).map(|number| COSTLY.with(number.to_string()))
}

fn batch() -> Batch {
    Batch::new("large").on_complete(Request::new("Done", ()).queue("done"))
}

#[test]
fn a_large_batch_is_pushed_in_bounded_calls_with_a_true_answer() {
    let redis = Redis::start_logging_commands();
    let client = redis.client();
    let earlier = client.push(COSTLY.with("4500".into())).unwrap();
    let batch = batch();
    let id = batch.id().to_owned();
    let pushed = client.push_batch(batch, members(5000)).unwrap();

    let duplicates = pushed.iter().filter(|it| it.is_duplicate());
    assert_eq!(
        Vec::from_iter(duplicates.map(|it| it.jid())),
        [earlier.jid()]
    );
    assert!(pushed[4500].is_duplicate());
    let status = client.batch(&id).unwrap().unwrap();
    assert_eq!([status.total, status.pending], [5000; 2]);
    assert!(redis.most_commands_in_a_script() < 7000);
    assert_eq!(redis.keys("stdq:stag*"), [""; 0]);
}

#[test]
fn a_large_batch_that_is_cut_short_is_there_whole_or_not_at_all() {
    let mut outcomes = Vec::new();
    for (cut_at, fault) in (2..8).zip([Fault::CutBefore, Fault::CutAfter].into_iter().cycle()) {
        let redis = Redis::start();
        let proxy = Proxy::before(&redis);
        let mut calls = 0;
        proxy.set_rule(move |request| {
            calls += usize::from(request.contains("EVALSHA"));
            (calls >= cut_at).then_some(fault)
        });
        let batch = batch();
        let id = batch.id().to_owned();
        let error = proxy
            .client(PATIENCE)
            .push_batch(batch, members(2500))
            .unwrap_err();

        let Some(status) = redis.client().batch(&id).unwrap() else {
            assert_eq!(
                redis.keys("stdq:unique:*").len() + redis.keys("queue:*").len(),
                0
            );
            outcomes.push("nothing");
            continue;
        };
        assert_eq!((error.kind(), status.total), (ErrorKind::Unconfirmed, 2500));
        redis.make_due("stdq:staging");
        let probe = Probe::default();
        let worker = redis.worker(probe.handlers(&COSTLY)).0.start().unwrap();
        redis.await_jobs("queue:done", 1);
        assert_eq!(probe.started().len(), 2500);
        worker.stop().unwrap();
        outcomes.push("whole");
    }
    outcomes.dedup();
    assert_eq!(outcomes, ["nothing", "whole"]);
}

/// ElastiCache Serverless refuses a call that has 4,000.
#[test]
fn no_call_has_thousands_of_arguments() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis);
    let most = Arc::new(AtomicUsize::new(0));
    let seen = most.clone();
    proxy.set_rule(move |request| {
        seen.fetch_max(request.lines().next()?[1..].parse().unwrap(), SeqCst);
        None
    });
    let client = proxy.client(PATIENCE);
    let failing = |number| PROBE.with(format!("{number}!")).retries(0);
    client.push_all((0..3000).map(failing)).unwrap();
    let delayed = (3000..6000).map(|number| failing(number).delay(HOUR));
    client.push_all(delayed).unwrap();
    client.push_batch(batch(), members(2000)).unwrap();
    let ordered = |number| {
        PROBE
            .with(format!("{number}"))
            .ordered(stdq::Order::by("0"))
    };
    client.push_all((0..1000).map(ordered)).unwrap();
    redis.make_due("schedule");
    let worker = stdq::Worker::new(client.clone(), Probe::default().handlers(&COSTLY));
    let worker = worker.log_level(stdq::LogLevel::Off).until_empty(true);
    worker.concurrency(50).start().unwrap().wait().unwrap();

    let admin = Admin::new(client);
    assert_eq!(
        admin
            .apply(&Action::Retry, &Place::Dead, &Filter::new())
            .unwrap(),
        6000
    );
    assert_eq!(
        admin
            .apply(&Action::Delete, &Place::Anywhere, &Filter::new())
            .unwrap(),
        6001
    );
    assert!((1000..2000).contains(&most.load(SeqCst)), "{most:?}");
}
