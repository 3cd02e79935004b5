//! A harness applies the options that a job's client did not know.

use std::time::Duration;

use stdq::testing::Harness;
use stdq::{Handlers, Job, Request, State, Unique, json};

const HOUR: Duration = Duration::from_secs(3600);
const SYNC: Job<u32> = Job::new("SyncJob")
    .unique(Unique::until_done(HOUR))
    .keep(HOUR);

fn harness() -> Harness<()> {
    Harness::new(Handlers::new(()).on(&SYNC, |_, cx, id| Ok(cx.set_result(id)?))).unwrap()
}

#[test]
fn a_request_gets_the_options_of_its_class() {
    let harness = harness();
    let push = || harness.client().push(Request::new("SyncJob", 7)).unwrap();
    let pushed = [push(), push()];
    assert_eq!(harness.drain().len(), 1);
    for job in pushed {
        let status = harness.client().wait(job.jid().unwrap(), HOUR).unwrap();
        assert_eq!(
            (status.state, status.result),
            (State::Succeeded, Some(json!(7)))
        );
    }

    let ran = harness.run(Request::new("SyncJob", 8)).unwrap();
    assert!(harness.client().status(ran.job().jid()).unwrap().is_some());
}

#[test]
fn the_member_stdq_is_obeyed_or_kills_the_job() {
    let harness = harness();
    let with = |settings| Request::new("SyncJob", 7).field("stdq", settings);
    let jobs = [with(json!({"in": "1h"})), with(json!({"in": "soon"}))];
    harness.client().push_all(jobs).unwrap();
    assert!(harness.drain().is_empty());
    let [dead] = harness.dead().try_into().unwrap();
    assert_eq!(dead.get("error_class"), Some(json!("BadOptions")));
    harness.advance(HOUR);
    assert_eq!(harness.drain().len(), 1);
    assert!(harness.run(with(json!({"in": "soon"}))).is_err());
}
