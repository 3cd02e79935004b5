//! Schedules as operators see them. Workers publish theirs, so that no config file is needed to
//! list one or to run it now.

use std::time::Duration;

use super::Schedule;
use super::fields::Fields;
use super::timing::Timing;
use super::zone::Zone;
use crate::client::{Client, Pushed};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Entry, Format, Payload, field};
use crate::json::Raw;
use crate::store::ticks::Record;
use crate::{json, random};

/// How often a worker publishes its schedules.
pub(super) const REFRESH: Duration = Duration::from_secs(60);

pub(crate) struct Listing {
    pub name: String,
    pub expression: String,
    pub zone: String,
    /// What a tick pushes, but for its jid and times.
    pub job: Entry,
    /// The last tick that a worker acted on.
    pub last: Option<Moment>,
    /// Since when it has had this expression and zone. No earlier tick is caught up.
    pub(super) since: Moment,
    /// When a worker last published it.
    pub(super) seen: Moment,
}

impl Listing {
    /// What workers have published, by name. Schedules that are `declared` here take their place.
    pub(crate) fn all(client: &Client, declared: &[Schedule]) -> Result<Vec<Self>> {
        let (now, records) = client.store().schedules()?;
        client.store().clock.set(now);
        let mut all: Vec<_> = records.iter().filter_map(Self::read).collect();
        for schedule in declared {
            let listing = Self::of(schedule, client.format(), now, &all)?;
            all.retain(|other| other.name != listing.name);
            all.insert(all.partition_point(|other| other.name < listing.name), listing);
        }
        Ok(all)
    }

    /// A schedule, with its history from among those that are `published`.
    pub(super) fn of(schedule: &Schedule, format: Format, now: Moment, published: &[Self]) -> Result<Self> {
        let Schedule { name, expression, zone, request, .. } = schedule.clone();
        let job = request.encode(format, now).map_err(|e| e.within(&format_args!("the schedule {name}")))?;
        let known = published.iter().find(|known| known.name == name);
        let same = known.filter(|known| known.expression == expression && known.zone == zone);
        let (since, seen) = same.map_or((now, Moment::default()), |same| (same.since, same.seen));
        Ok(Self { name, expression, zone, job, last: known.and_then(|known| known.last), since, seen })
    }

    /// `None` for what no stdq wrote.
    pub(super) fn read(record: &Record) -> Option<Self> {
        let raw = Raw::new(&record.definition).ok()?;
        let text = |name| raw.member::<String>(name).ok();
        let number = |name| raw.get(name)?.text().parse().ok();
        let lock_for = number("lock_ms").map(Duration::from_millis);
        let payload = Payload::parse(text("payload")?.into()).ok()?;
        Some(Self {
            name: record.name.clone(),
            expression: text("schedule")?,
            zone: text("zone")?,
            job: Entry { payload, queue: text("queue")?.into(), at: None, lock_for },
            last: record.last,
            since: Moment::from_seconds(number("since")? as i64),
            seen: Moment::from_seconds(number("seen")? as i64),
        })
    }

    pub(super) fn definition(&self, now: Moment) -> String {
        let definition = json!({
            "schedule": self.expression,
            "zone": self.zone,
            "payload": self.job.payload.text(),
            "queue": &*self.job.queue,
            "lock_ms": self.job.lock_for.map(|span| span.as_millis() as u64),
            "since": self.since.seconds(),
            "seen": now.seconds()
        });
        definition.to_string()
    }

    /// Whether a worker has had it in the last two minutes.
    pub(crate) fn has_worker(&self, now: Moment) -> bool {
        now - self.seen < 2 * REFRESH
    }

    /// The next tick, also as the zone's clocks show it. `None` if this machine lacks the zone.
    pub(crate) fn next(&self, after: Moment) -> Option<(Moment, String)> {
        let timing =
            Timing { fields: Fields::parse(&self.expression).ok()?, zone: Zone::load(&self.zone).ok()? };
        timing.next_after(after.seconds()).map(|tick| (Moment::from_seconds(tick), timing.local(tick)))
    }

    /// Pushes its job, apart from any tick.
    pub(crate) fn run_now(&self, client: &Client) -> Result<Pushed> {
        let (mut draft, now) = (self.job.payload.edit(), client.store().clock.now());
        if client.format() == Format::Sidekiq {
            draft.set("jid", &random::id()).set("created_at", &now).set("enqueued_at", &now);
        }
        let payload = Payload::parse(draft.remove(&[field::EXPIRES_AT]).finish().into())?;
        let accepted = Pushed::Accepted(payload.jid().to_owned());
        let entry = Entry { payload, at: None, ..self.job.clone() };
        Ok(client.store().push(&[entry], None, 0)?.pop().flatten().map_or(accepted, Pushed::Duplicate))
    }
}
