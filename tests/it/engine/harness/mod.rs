//! Testing handlers with no Redis.

mod admission;
mod features;
mod histories;

use std::sync::Mutex;
use std::time::Duration;

use stdq::testing::{Ending, Harness};
use stdq::{Batch, Failure, Handlers, Job, Request, json};

const DAY: Duration = Duration::from_secs(86_400);

#[test]
fn a_job_goes_through_its_retries_to_the_dead() {
    const FLAKY: Job<(String, Option<u32>)> = Job::new("FlakyJob").retries(2);
    let harness =
        Harness::new(Handlers::new(()).on(&FLAKY, |_, cx, _| Err(Failure::retry(cx.attempt()))))
            .unwrap();
    harness
        .client()
        .push(Request::new("FlakyJob", ("a".to_owned(),)))
        .unwrap();
    for (attempt, ending) in [
        ("1", Ending::Retried),
        ("2", Ending::Retried),
        ("3", Ending::Dead),
    ] {
        let [ran] = harness.drain().try_into().unwrap();
        assert_eq!(
            (ran.failure().unwrap().message(), ran.ending()),
            (attempt, ending)
        );
        assert!(
            harness
                .enqueued()
                .iter()
                .all(|job| job.due_in() > Duration::from_secs(10))
        );
        harness.advance(DAY);
    }
    assert_eq!(harness.dead()[0].get("retry_count"), Some(json!(2)));
}

#[test]
fn a_mismatch_names_its_path() {
    stdq::json_struct! { struct Order { lines: Vec<Line> } struct Line { count: u8 } }
    const ORDER: Job<Order> = Job::new("OrderJob");
    let harness = Harness::new(Handlers::new(()).on(&ORDER, |_, _, _| Ok(()))).unwrap();
    let ran = harness
        .run(Request::new(
            "OrderJob",
            json!({"lines": [{"count": 1}, {"count": 300}]}),
        ))
        .unwrap();
    assert_eq!(
        ran.failure().unwrap().message(),
        "args[0].lines[1].count: expected an integer (u8), found 300"
    );
}

#[test]
fn cursors_and_expiry_work_as_in_a_worker() {
    const STEP: Job<()> = Job::new("StepJob").expires_in(DAY);
    let handlers = Handlers::new(()).on(&STEP, |_, cx, ()| match cx.cursor::<u32>()? {
        None => cx
            .save_cursor(1)
            .map_err(Failure::from)
            .and(Err(Failure::snooze(2 * DAY))),
        Some(_) => Ok(()),
    });
    let harness = Harness::new(handlers).unwrap();
    assert_eq!(
        harness.run(STEP.with(())).unwrap().ending(),
        Ending::Snoozed
    );
    harness.client().push(STEP.with(())).unwrap();
    harness.advance(2 * DAY);
    assert_eq!(
        Vec::from_iter(harness.drain().iter().map(|ran| ran.ending())),
        [Ending::Expired, Ending::Succeeded]
    );
}

#[test]
fn nested_batches_call_back_from_the_inside_out() {
    const NOTE: Job<String> = Job::new("NoteJob");
    let handlers = Handlers::new(Mutex::new(Vec::new())).on(&NOTE, |notes, cx, note| {
        if note == "fan out" {
            let inner = Batch::new("inner")
                .inside(cx.batch().unwrap())
                .on_success(NOTE.with("inner done".into()));
            cx.client().push_batch(inner, [NOTE.with("leaf".into())])?;
        }
        notes.lock().unwrap().push(note);
        Ok(())
    });
    let harness = Harness::new(handlers).unwrap();
    let outer = Batch::new("outer").on_success(NOTE.with("outer done".into()));
    harness
        .client()
        .push_batch(outer, [NOTE.with("fan out".into())])
        .unwrap();
    harness.drain();
    assert_eq!(
        *harness.state().lock().unwrap(),
        ["fan out", "leaf", "inner done", "outer done"]
    );
}

#[test]
fn a_unique_lock_expires_by_the_clock_of_the_harness() {
    const MINUTE: Duration = Duration::from_secs(60);
    const SYNC: Job<u32> = Job::new("SyncJob").unique(stdq::Unique::until_done(MINUTE));
    let harness = Harness::new(Handlers::new(())).unwrap();
    let is_duplicate = || {
        let later = SYNC.with(7).delay(10 * MINUTE);
        harness.client().push(later).unwrap().is_duplicate()
    };
    assert!(!is_duplicate());
    harness.advance(10 * MINUTE);
    assert!(is_duplicate());
    harness.advance(MINUTE);
    assert!(!is_duplicate());
}

#[test]
fn a_test_server_is_private_and_leaves_nothing_behind() {
    use stdq::testing::Server;

    let unique = stdq::Unique::until_done(Duration::from_secs(600));
    let servers = [Server::start().unwrap(), Server::start().unwrap()];
    let clients = servers.each_ref().map(|server| server.client().clone());
    let job = stdq::Request::new("Job", ()).unique(unique);
    for client in &clients {
        assert!(!client.push(job.clone()).unwrap().is_duplicate());
        assert!(client.push(job.clone()).unwrap().is_duplicate());
    }
    let socket = std::path::PathBuf::from(&servers[0].url()["unix://".len()..]);
    drop(servers);
    assert!(!socket.parent().unwrap().exists());
    assert!(clients[0].push(job).is_err());

    for (program, cause) in [("no-such-server", "No such file"), ("false", "it ended")] {
        let error = Server::start_program(program).unwrap_err().to_string();
        assert!(error.contains(program) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_batch_waits_for_the_job_that_stands_in_for_a_duplicate() {
    const HOUR: Duration = Duration::from_secs(3600);
    const SYNC: Job<bool> = Job::new("SyncJob")
        .retries(0)
        .unique(stdq::Unique::until_done(HOUR));
    const DONE: Job<()> = Job::new("DoneJob");
    for (works, callbacks) in [(true, 2), (false, 1)] {
        let handlers = Handlers::new(())
            .on(
                &SYNC,
                |_, _, works| if works { Ok(()) } else { Err("no".into()) },
            )
            .on(&DONE, |_, _, ()| Ok(()));
        let harness = Harness::new(handlers).unwrap();
        let client = harness.client();
        client.push(SYNC.with(works).delay(HOUR)).unwrap();
        let batch = stdq::Batch::new("sync").on_complete(DONE.with(()));
        let id = batch.id().to_owned();
        let twice = [SYNC.with(works), SYNC.with(works)];
        client
            .push_batch(batch.on_success(DONE.with(())), twice)
            .unwrap();
        assert!(harness.drain().is_empty());
        let status = client.batch(&id).unwrap().unwrap();
        assert_eq!((status.total, status.pending), (1, 1));

        harness.advance(HOUR);
        assert_eq!(harness.drain().len(), 1 + callbacks);
    }
}
