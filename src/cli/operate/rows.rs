//! Each thing that an operator sees, as a row. The columns that matter most come first.

use std::time::{Duration, SystemTime};

use super::table::{Row, row};
use crate::admin::{
    ClassTimes, LimitStatus, LockStatus, OrderStatus, Period, Place, Process, QueueStatus, Record,
    Stats,
};
use crate::capabilities::batches::BatchStatus;
use crate::clock::Moment;

/// A span in seconds is written as the moment that long after 1970.
fn seconds(span: impl Into<Option<Duration>>) -> Option<Moment> {
    span.into().map(|span| Moment::default() + span)
}

fn unix(time: Option<SystemTime>) -> Option<Moment> {
    time.map(Moment::from)
}

pub(super) fn totals(stats: &Stats) -> Row {
    row! {
        "processed": Count = stats.processed,
        "failed": Count = stats.failed,
        "expired": Count = stats.expired,
        "enqueued": Count = stats.enqueued,
        "held": Count = stats.held,
        "waiting": Count = stats.waiting,
        "scheduled": Count = stats.scheduled,
        "retries": Count = stats.retries,
        "dead": Count = stats.dead,
        "trimmed": Rare = stats.trimmed,
        "duplicates": Rare = stats.duplicates,
        "recovered": Json = stats.recovered,
        "ordered": Json = stats.ordered,
    }
}

#[cfg(feature = "cron")]
pub(super) fn with_schedules(
    mut totals: Row,
    admin: &crate::admin::Admin,
) -> crate::error::Result<Row> {
    let counts = admin.store().count_schedules()?;
    let more = row! {
        "schedules": Rare = counts.all,
        "paused_schedules": Rare = counts.paused,
    };
    totals.0.extend(more.0);
    Ok(totals)
}

pub(super) fn queue(queue: &QueueStatus) -> Row {
    row! {
        "name": Name = queue.name,
        "size": Count = queue.size,
        "latency": Span = seconds(queue.latency),
        "waiting": Count = (queue.waiting > 0).then_some(queue.waiting),
        "longest_wait": Span = seconds(queue.longest_wait),
        "paused": Name = queue.paused,
        "not_a_list": Name = queue.broken,
    }
}

pub(super) fn process(process: &Process) -> Row {
    row! {
        "id": Name = process.id,
        "busy": Count = process.running.len(),
        "threads": Count = process.concurrency,
        "rss": Bytes = process.rss,
        "quiet": Name = process.quiet,
        "stopping": Name = process.stopping,
        "not_responding": Name = process.silent,
        "beat_at": Time = unix(process.beat_at),
        "queues": Text = process.queues,
        "tag": Text = process.tag,
        "runners": Text = Vec::from_iter(process.runners.iter().map(ToString::to_string)),
        "runtime": Name = process.runtime,
        "started_at": Time = unix(process.started_at),
        "host": Json = process.host,
        "pid": Json = process.pid,
    }
}

/// Its place decides which columns it fills. What `within` says of every job is left out.
pub(super) fn job(job: &Record, within: &Place) -> Row {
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
    row! {
        "id": Name = job.id(),
        "place": Text = (place != within).then(|| place.to_string()),
        "class": Text = class_of(job),
        "queue": Text = job.queue().filter(|_| !matches!(place, Place::Queue(_))),
        "enqueued_at": Time = time("enqueued"),
        "due_at": Time = time("due"),
        "died_at": Time = time("died"),
        "started_at": Time = time("started"),
        "progress": Name = job.progress().map(|it| format!("{}/{}", it.done, it.total)),
        "stopping": Name = job.is_stopping.then_some(true),
        "args": Text = job.args_text(),
        "error": Text = error,
        "worker": Text = job.worker().filter(|_| *place != Place::Dead),
    }
}

fn class_of(job: &Record) -> &str {
    job.class().unwrap_or("(no job)")
}

pub(super) fn failure(job: &Record, count: Option<u64>) -> Row {
    row! {
        "count": Count = count,
        "class": Name = class_of(job),
        "error": Text = job.error_class(),
        "last_at": Time = unix(job.failed_at()),
        "message": Text = job.error_message(),
        "id": Json = job.id(),
    }
}

pub(super) fn limit(limit: &LimitStatus) -> Row {
    row! {
        "id": Name = limit.id,
        "allowed": Count = limit.count,
        "overridden": Name = limit.is_overridden,
        "configured": Count = limit.configured.filter(|_| limit.is_overridden),
        "per": Span = seconds(limit.interval),
        "used": Count = limit.used,
        "waiting": Count = limit.waiting,
        "longest_wait": Span = seconds(limit.longest_wait),
        "paused_for": Span = seconds(limit.paused_for),
    }
}

pub(super) fn order(order: &OrderStatus) -> Row {
    let job = order.job.as_ref();
    row! {
        "key": Name = order.key,
        "first": Name = order.first,
        "waiting": Count = order.waiting,
        "state": Name = order.state(),
        "pushed_at": Time = unix(job.and_then(|job| job.pushed_at)),
        "failures": Count = job.map(|job| job.failures).filter(|count| *count > 0),
        "to_go_on": Text = order.command_to_go_on(),
        "error": Text = job.and_then(|job| job.error.as_deref()),
        "stopped": Json = order.stopped,
        "stuck": Json = order.stuck,
    }
}

pub(super) fn batch(batch: &BatchStatus) -> Row {
    let ended = batch.total.saturating_sub(batch.pending);
    row! {
        "id": Name = batch.id,
        "description": Text = batch.description,
        "total": Count = batch.total,
        "pending": Count = batch.pending,
        "failed": Count = batch.failed,
        "percent_ended": Count = ended.saturating_mul(100).checked_div(batch.total).unwrap_or(100),
    }
}

pub(super) fn lock(lock: &LockStatus) -> Row {
    row! {
        "name": Name = lock.name,
        "jid": Name = lock.jid,
        "ttl": Span = seconds(lock.ttl),
    }
}

pub(super) fn day(day: &Period) -> Row {
    row! {
        "date": Name = Moment::from(day.start).date().to_string(),
        "processed": Count = day.processed,
        "failed": Count = day.failed,
    }
}

pub(super) fn class(times: &ClassTimes) -> Row {
    row! {
        "class": Name = times.class,
        "processed": Count = times.processed,
        "failed": Count = times.failed,
        "success_mean": Span = seconds(times.mean()),
        "failure_mean": Span = seconds(times.failure_mean()),
        "total_time": Span = seconds(times.time + times.failure_time),
        "mean": Json = seconds(times.mean()),
    }
}
