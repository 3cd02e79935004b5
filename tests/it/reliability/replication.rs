//! More than one server: a demoted primary, `WAIT` and Sentinel.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use stdq::{Client, ErrorKind};

use super::proxy::Proxy;
use super::sentinels::{Sentinels, await_replication, is_primary, replicate};
use super::{NUMBER, Runs, SECOND, await_drained, push_numbers, statistic};
use crate::support::{PATIENCE, Program, Redis, stdq, wait_until};

const OPTIONS: [&str; 9] = [
    "--repl-diskless-sync-delay",
    "0",
    "--user",
    "app",
    "on",
    ">app-secret",
    "~*",
    "&*",
    "+@all",
];

fn primary_and_replica() -> (Redis, Redis) {
    let (primary, replica) = (Redis::start_on_tcp(&OPTIONS), Redis::start_on_tcp(&OPTIONS));
    replicate(&replica, &primary);
    (primary, replica)
}

#[test]
fn a_demoted_primary_is_left_for_the_new_one() {
    let ((old, new), runs) = (primary_and_replica(), Runs::blocked());
    let proxy = Proxy::before(&old);
    let producer = proxy.client(PATIENCE);
    push_numbers(&producer, 0..10);
    let worker = runs.worker(proxy.client(PATIENCE)).0.start().unwrap();
    runs.await_count(5);
    await_replication(&old);
    new.call(&["REPLICAOF", "NO", "ONE"]);
    proxy.redirect(&new);
    // It follows nobody, so that no news of the new primary can reach the worker through it.
    let nobody = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    old.call(&[
        "REPLICAOF",
        "127.0.0.1",
        &nobody.local_addr().unwrap().port().to_string(),
    ]);

    runs.release();
    push_numbers(&producer, 10..20);
    runs.await_each_once(&new, 0..20);
    assert!(statistic(&old, "errorstat_READONLY", "count") >= 2);
    let has_trackers = |redis: &Redis| {
        !redis
            .call(&["INFO"])
            .as_str()
            .unwrap()
            .contains("tracking_clients:0")
    };
    wait_until("the watcher to follow", || {
        has_trackers(&new) && !has_trackers(&old)
    });
    push_numbers(&producer, 20..21);
    runs.await_each_once(&new, 0..21);
    worker.stop().unwrap();
}

#[test]
fn a_push_can_wait_for_a_replica() {
    let (primary, replica) = primary_and_replica();
    let client = |timeout| {
        Client::builder()
            .url(primary.url())
            .wait_for_replicas(1)
            .timeout(timeout)
            .build()
            .unwrap()
    };
    for number in 0..20 {
        client(PATIENCE).push(NUMBER.with(number)).unwrap();
        assert_eq!(
            replica.number(&["LLEN", "queue:default"]),
            i64::from(number) + 1
        );
    }
    replica.signal("STOP");
    let error = client(2 * SECOND).push(NUMBER.with(20)).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unconfirmed && error.to_string().contains("0 of 1 replicas"),
        "{error}"
    );
    assert_eq!(primary.number(&["LLEN", "queue:default"]), 21);
}

#[test]
fn pushes_that_wait_for_replicas_do_not_hold_up_the_lease() {
    let redis = Redis::start();
    let client = Client::builder()
        .url(redis.url())
        .wait_for_replicas(1)
        .connections(1)
        .timeout(10 * PATIENCE);
    let client = client.build().unwrap();
    let worker = Runs::default()
        .worker(client.clone())
        .0
        .lease(SECOND)
        .start()
        .unwrap();
    let pusher = thread::spawn(move || client.push(NUMBER.with(0).queue("other")));
    wait_until("the push", || redis.number(&["LLEN", "queue:other"]) == 1);
    for _ in 0..2 {
        let lease = || redis.call(&["ZSCORE", "stdq:leases", worker.id()]);
        let before = lease();
        wait_until("the lease to be renewed", || lease() != before);
    }
    redis.call(&["CLIENT", "KILL", "TYPE", "normal"]);
    assert_eq!(
        pusher.join().unwrap().unwrap_err().kind(),
        ErrorKind::Unconfirmed
    );
    worker.stop().unwrap();
}

#[test]
fn a_sentinel_failover_under_load_loses_no_confirmed_job() {
    let ((mut primary, replica), runs) = (primary_and_replica(), Runs::default());
    let sentinels = Sentinels::watching(&primary, 1500);
    let url = sentinels.url("app:app-secret@");
    for (right, wrong, complaint) in [
        ("sentinel-secret", "guess", "no sentinel named the primary"),
        ("app-secret", "guess", "password is wrong"),
        ("/main", "/other", "watches none called other"),
    ] {
        let error = runs
            .worker(Client::new(&url.replace(right, wrong)).unwrap())
            .0
            .start()
            .unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }

    let workers = [(); 2].map(|()| runs.worker(Client::new(&url).unwrap()).0.start().unwrap());
    let (careful, usual) = (
        Client::builder()
            .url(&url)
            .wait_for_replicas(1)
            .build()
            .unwrap(),
        Client::new(&url).unwrap(),
    );
    usual.push(NUMBER.with(0).queue("other")).unwrap();
    let is_killed = AtomicBool::new(false);
    let confirmed = thread::scope(|scope| {
        let producer = scope.spawn(|| {
            let (mut confirmed, mut afterwards, mut next) = (Vec::new(), 0, 0);
            wait_until("pushes to reach the new primary", || {
                // The new primary has no replica to wait for.
                let is_killed = is_killed.load(SeqCst);
                let (client, numbers) =
                    (if is_killed { &usual } else { &careful }, next..next + 50);
                next = numbers.end;
                if client
                    .push_all(numbers.clone().map(|number| NUMBER.with(number)))
                    .is_ok()
                {
                    confirmed.extend(numbers);
                    afterwards += u32::from(is_killed);
                }
                afterwards == 10
            });
            confirmed
        });
        runs.await_count(1000);
        primary.kill();
        is_killed.store(true, SeqCst);
        producer.join().unwrap()
    });

    await_drained(&replica);
    let ran = runs.sorted();
    assert!(
        confirmed
            .iter()
            .all(|number| ran.binary_search(number).is_ok())
    );
    assert!(
        replica
            .call(&["CLIENT", "LIST"])
            .as_str()
            .unwrap()
            .contains("user=app")
    );
    workers.iter().for_each(|worker| worker.stop().unwrap());
}

#[test]
fn a_planned_failover_is_followed_while_the_old_primary_still_takes_writes() {
    let ((old, new), runs) = (primary_and_replica(), Runs::default());
    let sentinels = Sentinels::watching(&old, 30_000);
    let url = sentinels.url("");
    let (worker, log) = runs.worker(Client::new(&url).unwrap());
    let worker = worker.start().unwrap();
    let mut producer = Program::start(&mut stdq(
        &old,
        &["push", "-f-", "--stream", "--json", "--redis", &url],
    ));
    let mut probes = 0;
    let mut probe = || {
        producer.feed("{\"class\": \"Probe\", \"queue\": \"probes\"}\n");
        probes += 1;
        producer.out.await_text("pushed", probes);
        producer.err.count("moved the primary") == 1
    };
    probe();

    wait_until("a failover", || sentinels.try_failover());
    wait_until("the producer to move", &mut probe);
    log.await_text(&format!("to 127.0.0.1:{}", new.port), 1);
    let probes_in = |redis: &Redis| redis.number(&["LLEN", "queue:probes"]);
    let before = [&old, &new].map(probes_in);
    probe();
    assert_eq!([&old, &new].map(probes_in), [before[0], before[1] + 1]);
    push_numbers(&new.client(), 0..10);
    runs.await_each_once(&new, 0..10);
    assert!(
        is_primary(&old),
        "they moved only when they were thrown out"
    );
    worker.stop().unwrap();
}
