//! Jobs whose argument has a codec of its own.

use std::sync::Mutex;

use stdq::testing::{Ending, Harness};
use stdq::{ErrorKind, Handlers, Job, Request, codec, json};

/// It has none of stdq's traits, and is its own JSON.
struct Verbatim(&'static str);

fn write(argument: &Verbatim) -> Result<String, &'static str> {
    match argument.0 {
        "" => Err("key must be a string"),
        text => Ok(text.into()),
    }
}

fn read(text: &str) -> Result<Verbatim, String> {
    match text.starts_with('{') {
        true => Ok(Verbatim(text.to_owned().leak())),
        false => Err(format!("invalid type: {text}")),
    }
}

const JOB: Job<Verbatim> = Job::with_codec("Job", codec!(write, read)).queue("mail");

fn harness(job: &Job<Verbatim>) -> Harness<Mutex<Vec<&'static str>>> {
    let handlers = Handlers::new(Mutex::new(Vec::new())).on(job, |seen, _, argument| {
        seen.lock().unwrap().push(argument.0);
        Ok(())
    });
    Harness::new(handlers).unwrap()
}

#[test]
fn the_argument_is_ordinary_json_that_options_can_look_into() {
    let job = JOB.unique(stdq::Unique::until_done(std::time::Duration::from_secs(9)).by("id"));
    let harness = harness(&job);
    let texts = [
        "{\n \"id\": 18446744073709551615\n}",
        r#"{"id":18446744073709551615,"a":1}"#,
    ];
    for text in texts {
        harness.client().push(job.with(Verbatim(text))).unwrap();
    }
    assert_eq!(harness.enqueued()[0].args(), json!([{"id": u64::MAX}]));
    harness.drain();
    let seen = harness.state().lock().unwrap();
    assert_eq!(*seen, [r#"{"id":18446744073709551615}"#]);
}

#[test]
fn what_cannot_be_written_is_refused_in_the_codecs_words() {
    let harness = harness(&JOB);
    for (text, cause) in [("", "key must be a string"), ("1,2", "it is not JSON")] {
        let error = harness.client().push(JOB.with(Verbatim(text))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        let expected = format!("cannot push Job: cannot write its argument: {cause}");
        assert!(error.to_string().starts_with(&expected), "{error}");

        let outbox_row = json!(JOB.with(Verbatim(text))).to_string();
        let relay = || harness.client().push(json::parse::<Request>(&outbox_row)?);
        let error = relay().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(harness.enqueued().is_empty());
}

#[test]
fn what_cannot_be_read_fails_in_the_codecs_words_unless_it_is_hidden() {
    let failure = |job: Job<Verbatim>, request| {
        let ran = harness(&job).run(request).unwrap();
        assert_eq!(ran.ending(), Ending::Retried);
        ran.failure().unwrap().message().to_owned()
    };
    assert_eq!(
        failure(JOB, Request::new("Job", 7)),
        "args[0]: invalid type: 7"
    );
    assert_eq!(
        failure(JOB, Request::new("Job", ())),
        "args[0]: invalid type: null"
    );
    assert_eq!(
        failure(JOB, Request::new("Job", (7, 8))),
        "args: expected one argument, found [7,8]"
    );
    assert!(!failure(JOB.hide_args(), Request::new("Job", 7)).contains('7'));
}
