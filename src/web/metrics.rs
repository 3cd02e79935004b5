//! `/metrics`, in Prometheus's text format.

use std::fmt::{Display, Write};
use std::time::Duration;

use super::response::Response;
use crate::admin::{Admin, Process, QueueStatus, Stats};
use crate::client::Client;
use crate::clock::Seconds;
use crate::error::Result;
use crate::log::printable;
use crate::store::inspect::class_totals::ClassTotals;
use crate::worker::{Status, WorkerHandle};

/// Each class is 16 series. Those that come after so many share one label.
const MAX_CLASSES: usize = 250;
const OTHER_CLASSES: &str = "(other)";

impl WorkerHandle {
    /// What `/metrics` serves, in Prometheus's text format, for a route in your own HTTP server.
    /// It waits for Redis. [`is_healthy`](Self::is_healthy) is the answer for `/healthz`.
    pub fn metrics(&self) -> String {
        let mut own = self.0.status();
        own.can_fetch = self.is_healthy();
        text(&self.0.client, Some(own))
    }
}

pub(super) fn report(client: &Client, worker: Option<Status>) -> Response {
    Response::of("text/plain; version=0.0.4", text(client, worker))
}

/// A scrape succeeds while Redis is away, so that an alert can tell the two apart.
fn text(client: &Client, worker: Option<Status>) -> String {
    let fleet = fleet(client);
    let is_up = u8::from(fleet.is_ok());
    let mut out = fleet.unwrap_or_default();
    out.single("redis_up", "Whether Redis answered this scrape", &is_up);
    if let Some(Status {
        can_fetch, busy, ..
    }) = worker
    {
        out.single(
            "worker_can_fetch",
            "Whether this worker can fetch jobs",
            &u8::from(can_fetch),
        );
        out.single(
            "worker_running_jobs",
            "Jobs that this worker is running",
            &busy,
        );
    }
    out.text
}

fn fleet(client: &Client) -> Result<Report> {
    let admin = Admin::new(client.clone());
    let stats = admin.stats()?;
    let mut out = Report::default();
    out.totals(&stats);
    out.workers(&admin.processes()?);
    out.queues(&stats.queues);
    out.classes(&client.store().class_totals(MAX_CLASSES, OTHER_CLASSES)?);
    // Redis has just answered, so a failure here must not say that it is down.
    #[cfg(feature = "cron")]
    out.schedules(client);
    Ok(out)
}

#[derive(Default)]
struct Report {
    text: String,
}

impl Report {
    fn totals(&mut self, stats: &Stats) {
        for (name, help, count) in [
            (
                "processed_total",
                "Attempts that have ended, well or badly",
                stats.processed,
            ),
            ("failed_total", "Attempts that have failed", stats.failed),
            (
                "expired_total",
                "Jobs dropped for not starting by their deadline",
                stats.expired,
            ),
            (
                "duplicates_total",
                "Other clients' jobs dropped as duplicates",
                stats.duplicates,
            ),
            (
                "trimmed_total",
                "Dead jobs deleted for the dead set's limits",
                stats.trimmed,
            ),
            (
                "recovered_total",
                "Jobs taken back from dead workers",
                stats.recovered,
            ),
            (
                "held_jobs",
                "Jobs that stdq's workers have taken",
                stats.held,
            ),
            ("waiting_jobs", "Jobs that wait for a limit", stats.waiting),
            (
                "ordered_jobs",
                "Jobs behind the first of their ordered key",
                stats.ordered,
            ),
            (
                "stopped_keys",
                "Ordered keys whose first job is dead",
                stats.stopped_keys,
            ),
            ("scheduled_jobs", "Jobs in the schedule", stats.scheduled),
            ("dead_jobs", "Jobs in the dead set", stats.dead),
        ] {
            self.single(name, help, &count);
        }
        if let Some(retries) = stats.retries {
            self.single("retry_jobs", "Jobs that wait for a retry", &retries);
        }
        self.single(
            "waiting_latency_seconds",
            "The age of the oldest job that waits for a limit",
            &Seconds(stats.longest_wait.unwrap_or_default()),
        );
    }

    fn workers(&mut self, workers: &[Process]) {
        let sum = |count: fn(&Process) -> u64| workers.iter().map(count).sum::<u64>();
        for (name, help, count) in [
            ("processes", "Worker processes", sum(|_| 1)),
            (
                "active_processes",
                "Workers that are alive and take jobs",
                sum(|it| it.is_active().into()),
            ),
            (
                "threads",
                "How many jobs the workers can run at once",
                sum(|it| it.concurrency),
            ),
            (
                "running_jobs",
                "Jobs that are running",
                sum(|it| it.running.len() as u64),
            ),
        ] {
            self.single(name, help, &count);
        }
    }

    fn queues(&mut self, queues: &[QueueStatus]) {
        let mut family = |name, help, value: fn(&QueueStatus) -> Option<f64>| {
            let samples = queues.iter().map(|queue| (&*queue.name, value(queue)));
            self.labelled(name, help, "queue", samples);
        };
        family("queue_jobs", "Jobs in a queue", |it| Some(it.size as f64));
        family("queue_paused", "Whether a queue is paused", |it| {
            Some(u8::from(it.paused).into())
        });
        family(
            "queue_latency_seconds",
            "How long a queue's next job has waited",
            |it| it.latency.as_ref().map(Duration::as_secs_f64),
        );
        family(
            "queue_waiting_jobs",
            "A queue's jobs that wait for a limit",
            |it| Some(it.waiting as f64),
        );
        family(
            "queue_waiting_latency_seconds",
            "The age of the oldest of those",
            |it| Some(it.longest_wait.unwrap_or_default().as_secs_f64()),
        );
    }

    fn classes(&mut self, classes: &[ClassTotals]) {
        let mut family = |name, help, value: fn(&ClassTotals) -> u64| {
            let samples = classes.iter().map(|it| (&*it.class, Some(value(it))));
            self.labelled(name, help, "class", samples);
        };
        family(
            "class_attempts_total",
            "A class's attempts that have ended",
            |it| it.attempts,
        );
        family(
            "class_failures_total",
            "A class's attempts that have failed",
            |it| it.failures,
        );
        family(
            "class_deaths_total",
            "A class's jobs that have failed for the last time",
            |it| it.deaths,
        );

        let name = "class_duration_seconds";
        self.head(name, "How long a class's attempts took", "histogram");
        for totals in classes {
            let class = label("class", &totals.class);
            let ends = ClassTotals::BUCKET_ENDS
                .iter()
                .map(|&millis| (f64::from(millis) / 1000.0).to_string());
            let mut count = 0;
            for (end, more) in ends.chain(["+Inf".to_owned()]).zip(totals.histogram) {
                count += more;
                self.line(format_args!(
                    "stdq_{name}_bucket{{{class},le=\"{end}\"}} {count}"
                ));
            }
            self.line(format_args!(
                "stdq_{name}_sum{{{class}}} {}",
                totals.time.as_secs_f64()
            ));
            self.line(format_args!("stdq_{name}_count{{{class}}} {count}"));
        }
    }

    #[cfg(feature = "cron")]
    fn schedules(&mut self, client: &Client) {
        use crate::clock::Moment;
        let seconds =
            |time: Option<_>| time.map(|time: std::time::SystemTime| Moment::from(time).seconds());
        // Added schedules are too many to have series of their own.
        let schedules = crate::cron::Search::default()
            .configured(client)
            .unwrap_or_default();
        self.labelled(
            "cron_last_tick_timestamp_seconds",
            "The last tick that a schedule fired",
            "schedule",
            schedules
                .iter()
                .map(|it| (it.name(), seconds(it.last_tick()))),
        );
        self.labelled(
            "cron_last_success_timestamp_seconds",
            "When a job of a schedule last succeeded",
            "schedule",
            schedules
                .iter()
                .map(|it| (it.name(), seconds(it.last_success()))),
        );
        if let Ok((counts, first_due)) = client.store().count_added_schedules() {
            let now = client.store().clock.now();
            self.single(
                "cron_added_schedules",
                "Schedules that were added at run time",
                &counts.all,
            );
            self.single(
                "cron_latency_seconds",
                "How long the first of them has been due",
                &Seconds(now - first_due.unwrap_or(now)),
            );
        }
    }

    fn single(&mut self, name: &str, help: &str, value: &dyn Display) {
        self.head(name, help, kind_of(name));
        self.line(format_args!("stdq_{name} {value}"));
    }

    /// A sample with no value is left out.
    fn labelled<'a>(
        &mut self,
        name: &str,
        help: &str,
        label_name: &str,
        samples: impl Iterator<Item = (&'a str, Option<impl Display>)>,
    ) {
        self.head(name, help, kind_of(name));
        for (text, value) in samples {
            if let Some(value) = value {
                self.line(format_args!(
                    "stdq_{name}{{{}}} {value}",
                    label(label_name, text)
                ));
            }
        }
    }

    fn head(&mut self, name: &str, help: &str, kind: &str) {
        self.line(format_args!(
            "# HELP stdq_{name} {help}.\n# TYPE stdq_{name} {kind}"
        ));
    }

    fn line(&mut self, line: std::fmt::Arguments) {
        let _ = writeln!(self.text, "{line}");
    }
}

fn kind_of(name: &str) -> &'static str {
    if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    }
}

fn label(name: &str, text: &str) -> String {
    let escaped = printable(&text).replace('\\', "\\\\").replace('"', "\\\"");
    format!("{name}=\"{escaped}\"")
}
