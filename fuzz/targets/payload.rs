//! Whatever rewrites a payload leaves a job, in which every other field has its exact text.

use std::time::Duration;

use super::Target;
use crate::capabilities::expiry;
use crate::clock::Moment;
use crate::job::{Attempt, Disposition, Failure, Format, Options, Payload, Place, field};
use crate::json::{Raw, ToJson};

pub(super) const TARGET: Target = Target {
    name: "payload",
    seeds: &[
        br#"{"class":"A","args":[9007199254740993, 1.0, {"z":1,"a":2}],"jid":"j","retry":true,"bid":"\u0062"}"#,
        br#" {"cl\u0061ss":"\u0041","args":{"k":1},"retry":2,"retry_count":1,"failed_at":1700000000500,"dead":false} "#,
        br#"{"class":"A","jid":"\u006a","retry_for":1e9,"retry_queue":"low","queue":"a","queue":"b","error_backtrace":[]}"#,
        br#"{"class":"A","stdq_recoveries":2,"stdq_strikes":2,"stdq_started_by":"w","stdq_expires_at":5,"stdq_cursor":1}"#,
        br#"{"class":"Sidekiq::ActiveJob::Wrapper","args":[{"job_class":"B","arguments":[{"_aj_globalid":"gid://a/B/1"},
            {"_aj_serialized":"S","value":"v"},{"a":1,"_aj_symbol_keys":["a"]}]}],"retry":false,"retry_count":4294967295}"#,
    ],
    check,
};

const OF_A_CRASH: [&str; 4] = [
    expiry::FIELD,
    field::RECOVERIES,
    field::STARTED_BY,
    field::WORKER_CRASHES,
];
const OF_A_RUN: [&str; 4] = ["queue", field::CURSOR, expiry::FIELD, field::SNOOZES];
const OF_A_FAILURE: [&str; 6] = [
    "error_message",
    "error_class",
    "error_backtrace",
    "failed_at",
    "retried_at",
    "retry_count",
];

fn check(input: &[u8]) -> Option<()> {
    let payload = Payload::parse(input.to_vec()).ok()?.identified();
    assert_eq!(payload.text().as_bytes(), input);
    assert!(Raw::new(payload.args().text()).unwrap().is_array());

    rewritten(&payload, payload.edit().finish(), &[]);
    let recovered = rewritten(&payload, payload.recovered_from("w"), &OF_A_CRASH);
    assert!(recovered.number::<u32>(field::RECOVERIES) > Some(0));

    let (now, cursor) = (
        Moment::from_seconds(1_700_000_000),
        payload.text().to_json(),
    );
    let failures = [
        Failure::retry(payload.text()),
        Failure::kill(""),
        Failure::snooze(Duration::from_secs(1)),
    ];
    for (failure, format) in failures
        .iter()
        .zip([Format::Sidekiq, Format::Resque].into_iter().cycle())
    {
        let (payload, options, cursor) = (&payload, &Options::DEFAULT, Some(&cursor));
        let Disposition::Moved(place, text) = Attempt {
            payload,
            queue: "q",
            options,
            format,
            cursor,
            now,
        }
        .disposition_after(failure) else {
            let is_false = |name| payload.get(name).is_some_and(|raw| raw.text() == "false");
            assert!(
                is_false("retry") || is_false("dead"),
                "a job was dropped that did not ask for it"
            );
            continue;
        };
        let is_snoozed = matches!(place, Place::Schedule(_));
        let owned = [
            &OF_A_CRASH[..],
            &OF_A_RUN,
            if is_snoozed { &[] } else { &OF_A_FAILURE },
        ]
        .concat();
        let moved = rewritten(payload, text, &owned);
        assert_eq!(
            moved.attempt(),
            payload.attempt().saturating_add((!is_snoozed).into())
        );
        assert!(is_snoozed || moved.string("error_message").as_deref() == Some(failure.message()));
        assert!(!matches!(place, Place::Retry(at) if at <= now) && !moved.is_suspect());
    }
    Some(())
}

/// Checks that `text` is the same job, and differs only in the fields that are `owned`.
fn rewritten(old: &Payload, text: String, owned: &[&str]) -> Payload {
    let new = Payload::parse(text.into_bytes()).unwrap();
    assert_eq!(
        (new.class(), new.args().text(), new.jid()),
        (old.class(), old.args().text(), old.jid())
    );
    let had_jid = old.string("jid").is_some_and(|jid| !jid.is_empty());
    let is_kept = |name: &str| !owned.contains(&name) && (had_jid || name != "jid");
    let [before, after] = [old, &new].map(|payload| {
        let kept = payload
            .raw()
            .members()
            .filter(|(key, _)| is_kept(&key.as_word()));
        kept.map(|(key, value)| (key.text(), value.text()))
            .collect::<Vec<_>>()
    });
    assert_eq!(after, before);
    new
}
