//! Each thing that an operator sees: its JSON, and its columns in a table.

use std::time::{Duration, SystemTime};

use super::table::Column;
use super::table::Kind::{Bytes, Count, Name, Span, Text, Time};
use crate::admin::{
    ClassTimes, FailureGroup, LimitStatus, LockStatus, Period, Place, Process, QueueStatus, Record, Stats,
};
use crate::clock::Moment;
use crate::job::BatchStatus;
use crate::json;
use crate::json::Value;

/// A span in seconds is written as the moment that long after 1970.
fn seconds(span: Option<Duration>) -> Option<Moment> {
    span.map(|span| Moment::default() + span)
}

fn unix(time: Option<SystemTime>) -> Option<Moment> {
    time.map(Moment::from)
}

pub(super) const TOTALS: &[Column] = &[
    ("processed", Count),
    ("failed", Count),
    ("expired", Count),
    ("enqueued", Count),
    ("held", Count),
    ("waiting", Count),
    ("scheduled", Count),
    ("retries", Count),
    ("dead", Count),
];

pub(super) fn totals(stats: &Stats) -> Value {
    let Stats { processed, failed, expired, enqueued, held, waiting, scheduled, retries, dead, .. } = stats;
    json!({
        "processed": processed, "failed": failed, "expired": expired, "enqueued": enqueued, "held": held,
        "waiting": waiting, "scheduled": scheduled, "retries": retries, "dead": dead
    })
}

pub(super) const QUEUES: &[Column] =
    &[("name", Name), ("size", Count), ("latency", Span), ("paused", Name), ("not_a_list", Name)];

pub(super) fn queue(QueueStatus { name, size, latency, paused, broken }: &QueueStatus) -> Value {
    json!({"name": name, "size": size, "latency": seconds(*latency), "paused": paused, "not_a_list": broken})
}

pub(super) const PROCESSES: &[Column] = &[
    ("id", Name),
    ("runtime", Name),
    ("tag", Text),
    ("queues", Text),
    ("busy", Count),
    ("threads", Count),
    ("rss", Bytes),
    ("started_at", Time),
    ("beat_at", Time),
    ("quiet", Name),
];

pub(super) fn process(process: &Process) -> Value {
    let Process { id, runtime, host, pid, tag, queues, concurrency, rss, quiet, running, .. } = process;
    json!({
        "id": id, "runtime": runtime, "host": host, "pid": pid, "tag": tag, "queues": queues,
        "busy": running.len(), "threads": concurrency, "rss": rss, "quiet": quiet,
        "started_at": unix(process.started_at), "beat_at": unix(process.beat_at)
    })
}

/// Every column that a job can have. Its place decides which of them it fills.
pub(super) const JOBS: &[Column] = &[
    ("id", Name),
    ("place", Text),
    ("class", Text),
    ("queue", Text),
    ("enqueued_at", Time),
    ("due_at", Time),
    ("died_at", Time),
    ("started_at", Time),
    ("worker", Text),
    ("args", Text),
    ("error", Text),
];

/// What `within` says of every job is left out.
pub(super) fn job(job: &Record, within: &Place) -> Value {
    let time = match job.place() {
        Place::Schedule | Place::Retry => "due_at",
        Place::Dead => "died_at",
        Place::Running => "started_at",
        _ => "enqueued_at",
    };
    json!({
        "id": job.id(),
        "place": (job.place() != within).then(|| job.place().to_string()),
        "class": job.class().unwrap_or("(no job)"),
        "queue": job.queue().filter(|_| !matches!(job.place(), Place::Queue(_))),
        time: unix(job.at()),
        "worker": job.worker().filter(|_| *job.place() != Place::Dead),
        "args": job.args(),
        "error": job.error_class().map(|class| format!("{class}: {}", job.error_message().unwrap_or_default()))
    })
}

pub(super) const FAILURES: &[Column] =
    &[("count", Count), ("class", Text), ("error", Text), ("last_at", Time), ("message", Text)];

pub(super) fn failure(job: &Record, count: Option<u64>) -> Value {
    json!({
        "count": count, "class": job.class().unwrap_or("(no job)"), "error": job.error_class(),
        "last_at": unix(job.failed_at()), "message": job.error_message(), "id": job.id()
    })
}

pub(super) fn failure_group(group: &FailureGroup) -> Value {
    failure(&group.latest, Some(group.count))
}

pub(super) const LIMITS: &[Column] = &[("id", Name), ("allowed", Count), ("used", Count), ("waiting", Count)];

pub(super) fn limit(LimitStatus { id, count, used, waiting }: &LimitStatus) -> Value {
    json!({"id": id, "allowed": count, "used": used, "waiting": waiting})
}

pub(super) const BATCHES: &[Column] = &[
    ("id", Name),
    ("description", Text),
    ("total", Count),
    ("pending", Count),
    ("failed", Count),
    ("percent_ended", Count),
];

pub(super) fn batch(BatchStatus { id, description, total, pending, failed }: &BatchStatus) -> Value {
    let ended = (total.saturating_sub(*pending).saturating_mul(100)).checked_div(*total).unwrap_or(100);
    json!({
        "id": id, "description": description, "total": total, "pending": pending, "failed": failed,
        "percent_ended": ended
    })
}

pub(super) const LOCKS: &[Column] = &[("jid", Name), ("ttl", Span), ("name", Name)];

pub(super) fn lock(LockStatus { name, jid, ttl }: &LockStatus) -> Value {
    json!({"name": name, "jid": jid, "ttl": seconds(Some(*ttl))})
}

pub(super) const DAYS: &[Column] = &[("date", Name), ("processed", Count), ("failed", Count)];

pub(super) fn day(day: &Period) -> Value {
    json!({"date": Moment::from(day.start).date().to_string(), "processed": day.processed, "failed": day.failed})
}

pub(super) const CLASSES: &[Column] =
    &[("class", Name), ("processed", Count), ("failed", Count), ("mean", Span), ("total_time", Span)];

pub(super) fn class(times: &ClassTimes) -> Value {
    json!({
        "class": times.class, "processed": times.processed, "failed": times.failed,
        "mean": seconds(times.mean()), "total_time": seconds(Some(times.time))
    })
}
