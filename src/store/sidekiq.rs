//! Sidekiq's way of keeping jobs.

use super::peer::{Peer, Side};
use super::schedule::{DueSource, Turn};
use super::{Keys, Moves, Profile};
use crate::job::{Draft, Payload, Place, field};
use crate::json::Raw;

const NOT_A_JOB: &str = r#"{"class":"(not a job)","args":[],"retry":0,"error_class":"NotAJob","error_message":"the payload is no JSON object"}"#;

pub(super) struct Sidekiq;

impl Peer for Sidekiq {
    fn usual_namespace(&self) -> &'static str {
        ""
    }

    fn reads_sidekiq_keys(&self) -> bool {
        true
    }

    fn front(&self) -> Side {
        Side::Right
    }

    fn has_retry_set(&self) -> bool {
        true
    }

    fn has_jids(&self) -> bool {
        true
    }

    fn failure_list(&self, _keys: &Keys) -> Option<String> {
        None
    }

    fn worker_set(&self, _keys: &Keys) -> Option<String> {
        None
    }

    fn address(&self, draft: &mut Draft, queue: &str) {
        draft.set("queue", &queue);
    }

    fn pause_all_key(&self, _keys: &Keys) -> Option<String> {
        None
    }

    fn place(&self, moves: &mut Moves, place: Place, payload: &str) {
        let keys = moves.keys;
        match place {
            Place::Schedule(at) => moves.sorted_add(&keys.schedule(), at, &payload),
            Place::Retry(at) => moves.sorted_add(&keys.retry(), at, &payload),
            Place::Dead => moves.bury(payload.as_bytes()),
        };
    }

    /// Sidekiq's Dead page copes with what is no JSON at all, but not with `42` or `[1]`.
    fn wrap_non_object(&self, json: &str) -> Option<String> {
        Some(
            Draft::of(Raw::trusted(NOT_A_JOB))
                .set(field::ORIGINAL, &json)
                .finish(),
        )
    }

    fn queued(&self, job: &Payload, stamp: &str) -> String {
        // Sidekiq 8 writes times as whole milliseconds, and earlier versions as seconds.
        let is_in_millis = job.number::<u64>("created_at") > Some(100_000_000_000);
        match stamp.split_once('.').filter(|_| is_in_millis) {
            Some((seconds, fraction)) => {
                job.text_with("enqueued_at", &format!("{seconds}{fraction:0<3}"))
            }
            None => job.text_with("enqueued_at", stamp),
        }
    }

    fn due_sets(&self, keys: &Keys) -> Vec<String> {
        vec![keys.schedule(), keys.retry()]
    }

    fn read_due(&self, moves: &mut Moves, set: &str, turn: &Turn) {
        moves.read_due(set, turn);
    }

    fn require_due(&self, moves: &mut Moves, source: &DueSource, payload: &[u8]) {
        moves.require_due(source.set, payload);
    }

    fn remove_due(&self, moves: &mut Moves, source: &DueSource, payload: &[u8]) {
        moves.sorted_remove(source.set, &payload);
    }

    fn promote(&self, moves: &mut Moves, source: &DueSource, queue: &str, jobs: &[(&[u8], &str)]) {
        moves.promote(source.set, queue, jobs).list_queue(queue);
    }

    fn identity(&self, host: &str, random: &str, _profile: &Profile) -> String {
        identity(host, random)
    }
}

pub(crate) fn identity(host: &str, random: &str) -> String {
    format!("{host}:{}:{random}", std::process::id())
}
