//! Schedules as operators see them. Workers publish the configured ones, so that no config file is
//! needed to list one or to run it now.

use std::fmt;
use std::time::{Duration, SystemTime};

use super::Schedule;
use super::definition::Definition;
use super::expression::Expression;
use super::store::{Row, Rows};
use super::timing::Timing;
use super::zone::Zone;
use crate::capabilities::unique;
use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Draft, Entry, Format, Payload};
use crate::json::Raw;

/// How often a worker publishes its schedules.
pub(super) const REFRESH: Duration = Duration::from_secs(60);
/// In seconds. An added schedule's tick that no worker has taken by then is overdue.
const GRACE: i64 = 10;

/// A schedule as Redis had it, from [`Client::schedules`](crate::Client::schedules).
pub struct Listing {
    pub(super) row: Row,
    /// When it was read.
    pub(super) now: Moment,
    expression: String,
    description: String,
    zone: String,
    /// What a tick pushes, but for its jid and times.
    pub(crate) job: Entry,
    /// `None` for an added one.
    pub(super) publication: Option<Publication>,
}

#[derive(Clone, Copy)]
pub(super) struct Publication {
    /// Since when it has had this expression and zone. No earlier tick is caught up.
    pub since: Moment,
    /// When a worker last published it.
    pub seen: Moment,
}

impl Listing {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.row.name
    }

    /// Its expression.
    pub fn expression(&self) -> &str {
        &self.expression
    }

    /// The name of its zone.
    pub fn zone(&self) -> &str {
        &self.zone
    }

    /// What it is for, or nothing.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The class of its job.
    pub fn class(&self) -> &str {
        self.job.payload.class()
    }

    /// Whether it comes from workers' config or code, and was not added at run time.
    pub fn is_configured(&self) -> bool {
        self.publication.is_some()
    }

    /// Whether it is paused.
    pub fn is_paused(&self) -> bool {
        self.row.is_paused()
    }

    /// The last tick that a worker took.
    pub fn last_tick(&self) -> Option<SystemTime> {
        self.row.last_tick.map(SystemTime::from)
    }

    /// When one of its jobs last succeeded in a stdq worker.
    pub fn last_success(&self) -> Option<SystemTime> {
        self.row.last_success.map(SystemTime::from)
    }

    /// Its next tick. `None` if it is paused, or this machine lacks its zone.
    pub fn next_tick(&self) -> Option<SystemTime> {
        let timing = self.timing().filter(|_| !self.is_paused())?;
        let tick = timing.next_after(self.now.seconds())?;
        Some(Moment::from_seconds(tick).into())
    }

    /// Whether nothing fires it: it is configured, and no worker has had it for two minutes, or it
    /// was added, and a tick is over ten seconds late.
    pub fn is_unserved(&self) -> bool {
        if let Some(Publication { seen, .. }) = self.publication {
            return self.now - seen >= 2 * REFRESH;
        }
        let done = self.row.done().filter(|_| !self.is_paused());
        let owed = done.and_then(|done| self.timing()?.next_after(done));
        owed.is_some_and(|tick| tick + GRACE < self.now.seconds())
    }

    pub(super) fn timing(&self) -> Option<Timing> {
        Some(Timing {
            recurrence: Expression::parse(&self.expression).ok()?.recurrence,
            zone: Zone::load(&self.zone).ok()?,
        })
    }

    /// A configured schedule, with its history from among those that are `published`.
    pub(super) fn declared(
        schedule: &Schedule,
        format: Format,
        now: Moment,
        published: &[Self],
    ) -> Result<Self> {
        let Schedule {
            name,
            expression,
            description,
            zone,
            request,
            ..
        } = schedule.clone();
        let job = request
            .encode(format, now)
            .map_err(|e| e.within(&format_args!("the schedule {name}")))?;
        let known = Self::position(published, &name).ok();
        let known = known.map(|at| &published[at]);
        let same = known.filter(|known| known.expression == expression && known.zone == zone);
        let new = Publication {
            since: now,
            seen: Moment::default(),
        };
        Ok(Self {
            row: known.map_or_else(|| Row::absent(&name), |known| known.row.clone()),
            now,
            expression,
            description,
            zone,
            job,
            publication: same.and_then(|same| same.publication).or(Some(new)),
        })
    }

    pub(super) fn position(all: &[Self], name: &str) -> Result<usize, usize> {
        all.binary_search_by(|other| other.name().cmp(name))
    }

    /// By name, and without what no stdq wrote.
    pub(super) fn published(Rows { now, rows }: Rows) -> Vec<Self> {
        let read = |row| Self::read_published(row, now);
        let mut all: Vec<_> = rows.into_iter().filter_map(read).collect();
        crate::util::sort::by(&mut all, |a, b| a.name().cmp(b.name()));
        all
    }

    fn read_published(row: Row, now: Moment) -> Option<Self> {
        let raw = Raw::new(&row.definition).ok()?;
        let number = |name| raw.get(name)?.text().parse::<u64>().ok();
        let time = |name| number(name).map(|seconds| Moment::from_seconds(seconds as i64));
        let text = |name| raw.get(name).map(|raw| raw.as_word().into_owned());
        let payload = Payload::parse(text("payload")?.into()).ok()?;
        let payload = with_lock_span(payload, number("lock_ms"))?;
        Some(Self {
            job: Entry::new(payload, text("queue")?),
            expression: text("schedule")?,
            description: text("description").unwrap_or_default(),
            zone: text("zone")?,
            publication: Some(Publication {
                since: time("since")?,
                seen: time("seen")?,
            }),
            now,
            row,
        })
    }

    /// Whether no worker has the configured schedule with this definition any more.
    pub(super) fn is_abandoned(definition: &str, now: Moment) -> bool {
        let mut row = Row::absent("");
        row.definition = definition.to_owned();
        Self::read_published(row, now).is_none_or(|listing| listing.is_unserved())
    }

    /// `None` for what no stdq wrote.
    pub(super) fn added(row: Row, format: Format, now: Moment) -> Option<Self> {
        let definition = Definition::read(&row.definition).ok()?;
        Some(Self {
            row,
            now,
            expression: definition.expression,
            description: definition.description,
            zone: definition.zone,
            job: definition.request.encode(format, now).ok()?,
            publication: None,
        })
    }

    /// What a worker publishes of a configured one.
    pub(super) fn to_published(&self, since: Moment) -> String {
        let job = &self.job;
        let mut draft = Draft::of(Raw::NULL);
        draft.set("description", &self.description);
        draft
            .set("schedule", &self.expression)
            .set("zone", &self.zone);
        draft
            .set("payload", &job.payload.text())
            .set("queue", &&*job.queue);
        draft
            .set("since", &since.seconds())
            .set("seen", &self.now.seconds())
            .finish()
    }
}

/// The first release published how long a job's lock lasts beside its payload, and not in it.
fn with_lock_span(job: Payload, milliseconds: Option<u64>) -> Option<Payload> {
    let (Some(lock), Some(ttl)) = (job.get(unique::FIELD), milliseconds) else {
        return Some(job);
    };
    let lock = Draft::of(lock).set("ttl", &ttl).finish();
    let text = job.edit().set(unique::FIELD, &Raw::trusted(&lock)).finish();
    Payload::parse(text.into()).ok()
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Listing({}: {})", self.name(), self.expression)
    }
}
