//! Schedules as operators see them. Workers publish theirs, so that no config file is needed to
//! list one or to run it now.

use std::time::Duration;

use super::Schedule;
use super::expression::Expression;
use super::timing::Timing;
use super::zone::Zone;
use crate::capabilities::expiry;
use crate::client::Client;
use crate::clock::Moment;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Draft, Entry, Format, Payload};
use crate::json::Raw;
use crate::random;
use crate::sort;
use crate::store::Store;
use crate::store::ticks::Published;

/// How often a worker publishes its schedules.
pub(super) const REFRESH: Duration = Duration::from_secs(60);

pub(crate) struct Listing {
    pub name: String,
    pub expression: String,
    pub description: String,
    pub zone: String,
    /// What a tick pushes, but for its jid and times.
    pub job: Entry,
    /// The last tick that a worker acted on.
    pub last: Option<Moment>,
    /// When one of its jobs last succeeded in a stdq worker.
    pub last_success: Option<Moment>,
    /// Since when it has had this expression and zone. No earlier tick is caught up.
    pub(super) since: Moment,
    /// When a worker last published it.
    pub(super) seen: Moment,
}

impl Listing {
    /// What workers have published, by name. Schedules that are `declared` here take their place.
    pub(crate) fn all(client: &Client, declared: &[Schedule]) -> Result<Vec<Self>> {
        let (now, mut all) = Self::published(client.store())?;
        client.store().clock.set(now);
        for schedule in declared {
            let listing = Self::of(schedule, client.format(), now, &all)?;
            match Self::position(&all, &listing.name) {
                Ok(position) => all[position] = listing,
                Err(position) => all.insert(position, listing),
            }
        }
        Ok(all)
    }

    /// A schedule, with its history from among those that are `published`.
    pub(super) fn of(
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
        let known = Self::position(published, &name)
            .ok()
            .map(|at| &published[at]);
        let same = known.filter(|known| known.expression == expression && known.zone == zone);
        let (since, seen) = same.map_or((now, Moment::default()), |same| (same.since, same.seen));
        Ok(Self {
            name,
            expression,
            description,
            zone,
            job,
            last: known.and_then(|known| known.last),
            last_success: known.and_then(|known| known.last_success),
            since,
            seen,
        })
    }

    /// Redis's time, and what workers have published, by name.
    pub(crate) fn published(store: &Store) -> Result<(Moment, Vec<Self>)> {
        let (now, published) = store.schedules()?;
        let mut all: Vec<_> = published.into_iter().filter_map(Self::read).collect();
        sort::by(&mut all, |a, b| a.name.cmp(&b.name));
        Ok((now, all))
    }

    fn position(all: &[Self], name: &str) -> Result<usize, usize> {
        all.binary_search_by(|other| other.name.as_str().cmp(name))
    }

    /// `None` for what no stdq wrote.
    fn read(published: Published) -> Option<Self> {
        let raw = Raw::new(&published.definition).ok()?;
        let number = |name| raw.get(name)?.text().parse::<u64>().ok();
        let time = |name| number(name).map(|seconds| Moment::from_seconds(seconds as i64));
        let text = |name| raw.get(name).map(|raw| raw.as_word().into_owned());
        let payload = Payload::parse(text("payload")?.into()).ok()?;
        Some(Self {
            job: Entry::new(payload, text("queue")?),
            expression: text("schedule")?,
            description: text("description").unwrap_or_default(),
            zone: text("zone")?,
            since: time("since")?,
            seen: time("seen")?,
            name: published.name,
            last: published.last_tick,
            last_success: published.last_success,
        })
    }

    pub(super) fn definition(&self, now: Moment) -> String {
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
            .set("since", &self.since.seconds())
            .set("seen", &now.seconds())
            .finish()
    }

    /// Whether a worker has had it in the last two minutes.
    pub(crate) fn has_worker(&self, now: Moment) -> bool {
        now - self.seen < 2 * REFRESH
    }

    /// The next tick, also as the zone's clocks show it. `None` if this machine lacks the zone.
    pub(crate) fn next(&self, after: Moment) -> Option<(Moment, String)> {
        let timing = Timing {
            recurrence: Expression::parse(&self.expression).ok()?.recurrence,
            zone: Zone::load(&self.zone).ok()?,
        };
        timing
            .next_after(after.seconds())
            .map(|tick| (Moment::from_seconds(tick), timing.local(tick)))
    }

    /// Pushes its job, apart from any tick, and returns the jid. It fails while the job's lock is taken.
    pub(crate) fn run_now(&self, client: &Client) -> Result<String> {
        let mut draft = self.job.payload.edit();
        let now = client.store().clock.now();
        if client.store().keys.peer().has_jids() {
            draft
                .set("jid", &random::id())
                .set("created_at", &now)
                .set("enqueued_at", &now);
        }
        let payload = Payload::parse(draft.remove(&[expiry::FIELD]).finish().into())?;
        let job = Entry::new(payload, self.job.queue.clone());
        match client
            .store()
            .push(std::slice::from_ref(&job), 0)?
            .pop()
            .flatten()
        {
            Some(jid) => Err(Error::new(
                ErrorKind::Other,
                format!("not pushed: job {jid} is under way"),
            )),
            None => Ok(job.payload.jid().to_owned()),
        }
    }
}
