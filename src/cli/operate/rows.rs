//! Each thing that an operator sees, as columns and a row. The columns that matter most come first,
//! and what a row has beyond its columns shows only in JSON.

use std::time::{Duration, SystemTime};

use super::table::Column;
use super::table::Kind::{Bytes, Count, Name, Span, Text, Time};
use crate::admin::{
    ClassTimes, LimitStatus, LockStatus, OrderStatus, Period, Place, Process, QueueStatus, Record,
    Stats,
};
use crate::capabilities::batches::BatchStatus;
use crate::clock::Moment;
use crate::json;
use crate::json::Value;

/// A span in seconds is written as the moment that long after 1970.
fn seconds(span: impl Into<Option<Duration>>) -> Option<Moment> {
    span.into().map(|span| Moment::default() + span)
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

/// Totals that are mostly zero, and are then left out of the table.
pub(super) const RARE_TOTALS: &[Column] = &[
    ("trimmed", Count),
    ("duplicates", Count),
    ("schedules", Count),
    ("paused_schedules", Count),
];

pub(super) fn totals(stats: &Stats) -> Value {
    json!({
        "processed": stats.processed,
        "failed": stats.failed,
        "expired": stats.expired,
        "enqueued": stats.enqueued,
        "held": stats.held,
        "waiting": stats.waiting,
        "scheduled": stats.scheduled,
        "retries": stats.retries,
        "dead": stats.dead,
        "trimmed": stats.trimmed,
        "duplicates": stats.duplicates,
        "recovered": stats.recovered,
        "ordered": stats.ordered,
    })
}

pub(super) const QUEUES: &[Column] = &[
    ("name", Name),
    ("size", Count),
    ("latency", Span),
    ("waiting", Count),
    ("longest_wait", Span),
    ("paused", Name),
    ("not_a_list", Name),
];

pub(super) fn queue(queue: &QueueStatus) -> Value {
    json!({
        "name": queue.name,
        "size": queue.size,
        "latency": seconds(queue.latency),
        "waiting": (queue.waiting > 0).then_some(queue.waiting),
        "longest_wait": seconds(queue.longest_wait),
        "paused": queue.paused,
        "not_a_list": queue.broken,
    })
}

pub(super) const PROCESSES: &[Column] = &[
    ("id", Name),
    ("busy", Count),
    ("threads", Count),
    ("rss", Bytes),
    ("quiet", Name),
    ("stopping", Name),
    ("not_responding", Name),
    ("beat_at", Time),
    ("queues", Text),
    ("tag", Text),
    ("runners", Text),
    ("runtime", Name),
    ("started_at", Time),
];

pub(super) fn process(process: &Process) -> Value {
    json!({
        "id": process.id,
        "busy": process.running.len(),
        "threads": process.concurrency,
        "rss": process.rss,
        "quiet": process.quiet,
        "stopping": process.stopping,
        "not_responding": process.silent,
        "beat_at": unix(process.beat_at),
        "queues": process.queues,
        "tag": process.tag,
        "runtime": process.runtime,
        "started_at": unix(process.started_at),
        "host": process.host,
        "pid": process.pid,
        "runners": Vec::from_iter(process.runners.iter().map(ToString::to_string)),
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
    ("progress", Name),
    ("stopping", Name),
    ("args", Text),
    ("error", Text),
    ("worker", Text),
];

/// What `within` says of every job is left out.
pub(super) fn job(job: &Record, within: &Place) -> Value {
    let place = job.place();
    let its_time = match place {
        Place::Schedule | Place::Retry => "due",
        Place::Dead => "died",
        Place::Running => "started",
        _ => "enqueued",
    };
    let time = |name| unix(job.at().filter(|_| name == its_time));
    let error = match (job.error_class(), job.error_message()) {
        (Some(class), message) => Some(format!("{class}: {}", message.unwrap_or_default())),
        (None, message) => message.map(String::from),
    };
    json!({
        "id": job.id(),
        "place": (place != within).then(|| place.to_string()),
        "class": class_of(job),
        "queue": job.queue().filter(|_| !matches!(place, Place::Queue(_))),
        "enqueued_at": time("enqueued"),
        "due_at": time("due"),
        "died_at": time("died"),
        "started_at": time("started"),
        "progress": job.progress().map(|it| format!("{}/{}", it.done, it.total)),
        "stopping": job.is_stopping.then_some(true),
        "args": job.args_text(),
        "error": error,
        "worker": job.worker().filter(|_| *place != Place::Dead),
    })
}

fn class_of(job: &Record) -> &str {
    job.class().unwrap_or("(no job)")
}

pub(super) const FAILURES: &[Column] = &[
    ("count", Count),
    ("class", Name),
    ("error", Text),
    ("last_at", Time),
    ("message", Text),
];

pub(super) fn failure(job: &Record, count: Option<u64>) -> Value {
    json!({
        "count": count,
        "class": class_of(job),
        "error": job.error_class(),
        "last_at": unix(job.failed_at()),
        "message": job.error_message(),
        "id": job.id(),
    })
}

pub(super) const LIMITS: &[Column] = &[
    ("id", Name),
    ("allowed", Count),
    ("overridden", Name),
    ("configured", Count),
    ("per", Span),
    ("used", Count),
    ("waiting", Count),
    ("longest_wait", Span),
    ("paused_for", Span),
];

pub(super) fn limit(limit: &LimitStatus) -> Value {
    json!({
        "id": limit.id,
        "allowed": limit.count,
        "overridden": limit.is_overridden,
        "configured": limit.configured.filter(|_| limit.is_overridden),
        "per": seconds(limit.interval),
        "used": limit.used,
        "waiting": limit.waiting,
        "longest_wait": seconds(limit.longest_wait),
        "paused_for": seconds(limit.paused_for),
    })
}

pub(super) const ORDERS: &[Column] = &[
    ("key", Name),
    ("first", Name),
    ("waiting", Count),
    ("state", Name),
    ("pushed_at", Time),
    ("failures", Count),
    ("to_go_on", Text),
    ("error", Text),
];

pub(super) fn order(order: &OrderStatus) -> Value {
    let job = order.job.as_ref();
    json!({
        "key": order.key,
        "first": order.first,
        "waiting": order.waiting,
        "state": order.state(),
        "pushed_at": unix(job.and_then(|job| job.pushed_at)),
        "failures": job.map(|job| job.failures).filter(|count| *count > 0),
        "to_go_on": order.command_to_go_on(),
        "error": job.and_then(|job| job.error.as_deref()),
        "stopped": order.stopped,
        "stuck": order.stuck,
    })
}

pub(super) const BATCHES: &[Column] = &[
    ("id", Name),
    ("description", Text),
    ("total", Count),
    ("pending", Count),
    ("failed", Count),
    ("percent_ended", Count),
];

pub(super) fn batch(batch: &BatchStatus) -> Value {
    let ended = batch.total.saturating_sub(batch.pending);
    json!({
        "id": batch.id,
        "description": batch.description,
        "total": batch.total,
        "pending": batch.pending,
        "failed": batch.failed,
        "percent_ended": ended.saturating_mul(100).checked_div(batch.total).unwrap_or(100),
    })
}

pub(super) const LOCKS: &[Column] = &[("name", Name), ("jid", Name), ("ttl", Span)];

pub(super) fn lock(lock: &LockStatus) -> Value {
    json!({"name": lock.name, "jid": lock.jid, "ttl": seconds(lock.ttl)})
}

pub(super) const DAYS: &[Column] = &[("date", Name), ("processed", Count), ("failed", Count)];

pub(super) fn day(day: &Period) -> Value {
    json!({
        "date": Moment::from(day.start).date().to_string(),
        "processed": day.processed,
        "failed": day.failed,
    })
}

pub(super) const CLASSES: &[Column] = &[
    ("class", Name),
    ("processed", Count),
    ("failed", Count),
    ("success_mean", Span),
    ("failure_mean", Span),
    ("total_time", Span),
];

pub(super) fn class(times: &ClassTimes) -> Value {
    json!({
        "class": times.class,
        "processed": times.processed,
        "failed": times.failed,
        "success_mean": seconds(times.mean()),
        "mean": seconds(times.mean()),
        "total_time": seconds(times.time + times.failure_time),
        "failure_mean": seconds(times.failure_mean()),
    })
}
