//! Resque's way of keeping jobs, and resque-scheduler's for those that are delayed.

mod keys;

use std::time::Duration;

use super::peer::{Peer, Side};
use super::schedule::{DueSource, Turn};
use super::steps::{DUE, turn_words};
use super::{Beat, Keys, Moves, Part, Profile, Store, lua};
use crate::clock::{Moment, milliseconds};
use crate::error::Result;
use crate::job::{Draft, Payload, Place};
use crate::json::Raw;
use crate::redis::Reply;

/// How long the record of a running job outlives its heartbeat. Ruby fails the job in that record
/// when it prunes a dead worker, minutes later, so by then it must be gone.
const RUNNING_JOB_TTL: Duration = Duration::from_secs(5);
/// How far from its end the failed list is searched for such a failure all the same.
const PRUNED_SEARCH_DEPTH: i64 = 100;

static DUE_SECONDS: Part = Part {
    needs: &[&DUE],
    source: lua!("due.lua"),
};

pub(super) struct Resque;

impl Peer for Resque {
    fn usual_namespace(&self) -> &'static str {
        "resque"
    }

    fn reads_sidekiq_keys(&self) -> bool {
        false
    }

    fn front(&self) -> Side {
        Side::Left
    }

    fn has_retry_set(&self) -> bool {
        false
    }

    fn has_jids(&self) -> bool {
        false
    }

    fn failure_list(&self, keys: &Keys) -> Option<String> {
        Some(keys.failed())
    }

    fn worker_set(&self, keys: &Keys) -> Option<String> {
        Some(keys.workers())
    }

    fn address(&self, draft: &mut Draft, _queue: &str) {
        draft.remove(&["queue"]);
    }

    fn pause_all_key(&self, keys: &Keys) -> Option<String> {
        Some(keys.pause_all())
    }

    fn place(&self, moves: &mut Moves, place: Place, payload: &str) {
        let keys = moves.keys;
        match place {
            Place::Schedule(at) | Place::Retry(at) => {
                // Rounded up, so that no job runs early.
                let seconds = (at + Duration::from_micros(999_999)).seconds();
                let second = seconds.to_string();
                moves.sorted_add(
                    &keys.delayed_seconds(),
                    Moment::from_seconds(seconds),
                    &second,
                );
                moves.set_add(&keys.timestamps(payload), &Keys::delayed_member(&second));
                moves.list_push(&keys.delayed(&second), Side::Right, &[payload]);
            }
            Place::Dead => {
                let failure = failure(Raw::trusted(payload), moves.author, moves.now);
                moves.list_push(&keys.failed(), Side::Right, &[failure]);
            }
        }
    }

    /// What is no job goes to a set that Resque does not read.
    fn wrap_non_object(&self, _json: &str) -> Option<String> {
        None
    }

    fn queued(&self, job: &Payload, _stamp: &str) -> String {
        job.edit().remove(&["queue"]).finish()
    }

    fn due_sets(&self, keys: &Keys) -> Vec<String> {
        vec![keys.delayed_seconds()]
    }

    fn read_due(&self, moves: &mut Moves, set: &str, turn: &Turn) {
        let (now, lists, lock) = (
            moves.now,
            moves.keys.delayed(""),
            moves.keys.scheduler_lock(),
        );
        moves
            .using(&DUE_SECONDS)
            .long_step(
                &[&"read_due_second", &set, &now, &lists, &lock],
                &turn_words(turn),
            )
            .end();
    }

    /// resque-scheduler moves a job in several calls, so a race with it is not harmless.
    fn require_due(&self, moves: &mut Moves, source: &DueSource, payload: &[u8]) {
        let keys = moves.keys;
        moves.require_no_key(&keys.scheduler_lock());
        moves.step(&[&"is", &payload, &"LINDEX", &keys.delayed(source.second), &0]);
    }

    fn remove_due(&self, moves: &mut Moves, source: &DueSource, payload: &[u8]) {
        let keys = moves.keys;
        let timestamps = keys.timestamps(&String::from_utf8_lossy(payload));
        moves.step(&[&"LPOP", &keys.delayed(source.second)]);
        moves.set_remove(&timestamps, &Keys::delayed_member(source.second));
    }

    fn promote(&self, moves: &mut Moves, source: &DueSource, queue: &str, jobs: &[(&[u8], &str)]) {
        for (old, new) in jobs {
            self.require_due(moves, source, old);
            moves.enqueue(queue, &[new]);
            self.remove_due(moves, source, old);
        }
    }

    /// Forgets a second that has no more jobs.
    fn tidy_due(&self, moves: &mut Moves, source: &DueSource) {
        let keys = moves.keys;
        moves.require_no_key(&keys.scheduler_lock());
        moves.require_no_key(&keys.delayed(source.second));
        moves.sorted_remove(source.set, &source.second);
    }

    /// Resque wants the queues last, and would prune a worker on its own host that is no Ruby process.
    fn identity(&self, host: &str, random: &str, profile: &Profile) -> String {
        format!(
            "{host}+{random}:{}:{}",
            std::process::id(),
            profile.queue_list()
        )
    }

    /// Resque expects one job for each worker, so it is shown the first.
    fn show_worker(&self, moves: &mut Moves, identity: &str, beat: &Beat) {
        let keys = moves.keys;
        let started = beat
            .profile
            .started_at
            .iso8601()
            .replace('T', " ")
            .replace('Z', " +0000");
        let heartbeat = moves.now.iso8601();
        moves.set_add(&keys.workers(), identity);
        moves.step(&[&"SET", &keys.worker_started(identity), &started]);
        moves.hash_set(&keys.worker_heartbeats(), &[(&identity, &heartbeat)]);
        let Some(job) = beat.busy.first() else {
            moves.delete(&[&keys.worker(identity)]);
            return;
        };
        let mut record = Draft::of(Raw::NULL);
        record.set("queue", &job.queue);
        record.set("run_at", &job.since.iso8601());
        record.set_text("payload", job.shown().into());
        let ttl = milliseconds(RUNNING_JOB_TTL);
        moves.step(&[
            &"SET",
            &keys.worker(identity),
            &record.finish(),
            &"PX",
            &ttl,
        ]);
    }

    fn worker_stat_key(&self, keys: &Keys, name: &str, identity: &str) -> Option<String> {
        Some(keys.worker_stat(name, identity))
    }

    fn forget_worker(&self, moves: &mut Moves, identity: &str) {
        let keys = moves.keys;
        moves.delete(&[
            &keys.worker(identity),
            &keys.worker_started(identity),
            &keys.worker_stat("processed", identity),
            &keys.worker_stat("failed", identity),
        ]);
        moves.set_remove(&keys.workers(), identity);
        moves.hash_delete(&keys.worker_heartbeats(), &[identity]);
    }

    /// If Ruby has pruned the worker and failed its job, that failure goes, since the job runs again.
    fn before_recovery(&self, store: &Store, identity: &str) -> Result<()> {
        let keys = &store.keys;
        for depth in 1..=PRUNED_SEARCH_DEPTH {
            let mut look = store.moves();
            look.step(&[&"lacks", &"SISMEMBER", &keys.workers(), &identity]);
            look.reply_to(&[&"LINDEX", &keys.failed(), &-depth]);
            let Reply::Bytes(entry) = look.apply_one()? else {
                break;
            };
            if is_pruning_of(identity, &entry) {
                let mut moves = store.moves();
                moves.require_lapsed(identity);
                // The server's ACL may not allow it.
                moves.step(&[&"try", &"LREM", &keys.failed(), &-1, &entry]);
                return moves.apply().map(drop);
            }
        }
        Ok(())
    }
}

fn is_pruning_of(identity: &str, entry: &[u8]) -> bool {
    let failure = str::from_utf8(entry)
        .ok()
        .and_then(|text| Raw::new(text).ok());
    let text = |name| failure?.get(name)?.as_str();
    text("worker").is_some_and(|worker| worker == identity)
        && text("exception")
            .is_some_and(|class| class.starts_with("Resque::") && class.ends_with("DirtyExit"))
}

/// Resque keeps the error beside the payload, not in it.
fn failure(job: Raw, worker: &str, now: Moment) -> String {
    let text = |name| job.get(name).map_or("\"\"", Raw::text).into();
    let beside = [
        "queue",
        "error_class",
        "error_message",
        "failed_at",
        "error_backtrace",
        "retried_at",
        "retry_count",
    ];
    let payload = Draft::of(job).remove(&beside).finish();
    let failed_at = now
        .iso8601()
        .replace('-', "/")
        .replace('T', " ")
        .replace('Z', " UTC");
    let mut failure = Draft::of(Raw::NULL);
    failure.set("failed_at", &failed_at);
    failure.set_text("payload", payload.into());
    failure.set_text("exception", text("error_class"));
    failure.set_text("error", text("error_message"));
    let backtrace = job.get("error_backtrace").filter(|lines| lines.is_array());
    failure.set_text("backtrace", backtrace.map_or("[]", Raw::text).into());
    failure.set("worker", &worker);
    failure.set_text("queue", text("queue"));
    failure.finish()
}
