//! The loop that fires a worker's own schedules. Every worker tries each tick, and Redis lets only
//! the first through.

use std::time::Duration;

use super::definition::Definition;
use super::listing::REFRESH;
use super::store::{Fired, Ticks};
use super::tick::Tick;
use super::{Listing, Schedule};
use crate::clock::{Clock, Moment};
use crate::error::{Error, Result};
use crate::job::Format;
use crate::worker::{BackgroundTask, Mode, Shared, Worker};

/// A schedule that no worker has had for this long is forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(7 * 86_400);

pub(crate) struct ConfiguredTicker {
    schedules: Vec<Schedule>,
    /// For each of them, the time up to which its ticks are dealt with.
    done: Vec<Option<i64>>,
    /// Set from Redis before any tick, and never ahead of it. A tick fired early by a wrong clock
    /// would hold back all those before it.
    clock: Clock,
    refreshed: Option<Moment>,
}

impl Worker {
    /// Has it push these schedules' jobs. Give every worker the same ones: each tick is pushed once,
    /// as long as any of them is up and not quiet.
    ///
    /// ```no_run
    /// use stdq::{Client, Handlers, Job, Worker, cron::Schedule};
    ///
    /// const SWEEP: Job<()> = Job::new("SweepJob");
    ///
    /// let nightly = Schedule::new("nightly", "0 3 * * *", SWEEP.with(()))?.zone("Europe/Berlin")?;
    /// let handlers = Handlers::new(()).on(&SWEEP, |_, cx, ()| Ok(cx.log("swept")));
    /// Worker::new(Client::from_env()?, handlers).cron([nightly])?.start()?.wait()?;
    /// # Ok::<(), stdq::Error>(())
    /// ```
    ///
    /// # Errors
    /// If two have the same name, or one's job cannot be pushed in the client's format.
    pub fn cron(mut self, schedules: impl IntoIterator<Item = Schedule>) -> Result<Self> {
        let schedules = Vec::from_iter(schedules);
        if !schedules.is_empty() {
            let ticker = ConfiguredTicker::task(schedules, self.client.format())?;
            self.tasks.push(ticker);
        }
        Ok(self)
    }
}

impl ConfiguredTicker {
    pub(crate) fn task(
        all: Vec<Schedule>,
        format: Format,
    ) -> Result<(&'static str, Box<dyn BackgroundTask>)> {
        for (index, schedule) in all.iter().enumerate() {
            Listing::declared(schedule, format, Moment::now(), &[])?;
            if all[..index].iter().any(|other| other.name == schedule.name) {
                return Err(Error::invalid(format!(
                    "two schedules are called {}",
                    schedule.name
                )));
            }
        }
        let ticker = Self {
            done: vec![None; all.len()],
            schedules: all,
            clock: Clock::new(),
            refreshed: None,
        };
        Ok(("cron", Box::new(ticker)))
    }

    /// Learns the time and what other workers have fired, and publishes the schedules.
    fn refresh(&mut self, shared: &Shared) -> Result<()> {
        let store = shared.store();
        let rows = store.configured_schedules()?;
        let now = rows.now;
        self.clock.set(now);
        let published = Listing::published(rows);
        for Listing {
            row, publication, ..
        } in &published
        {
            if publication.is_some_and(|it| now - it.seen > FORGET_AFTER)
                && !self.schedules.iter().any(|own| own.name == row.name)
            {
                store.remove_schedule(&row.name, &row.definition, 0)?;
            }
        }
        let mut own = Vec::new();
        for (schedule, done) in self.schedules.iter().zip(&mut self.done) {
            let listing = Listing::declared(schedule, shared.client.format(), now, &published)?;
            let since = listing.publication.map_or(now, |it| it.since);
            *done = done.or(Some(since.seconds())).max(listing.row.done());
            own.push((&*schedule.name, listing.to_published(since)));
        }
        for ((name, _), added) in own.iter().zip(store.publish_schedules(&own)?) {
            if let Some(Ok(old)) = added.as_deref().map(Definition::read) {
                shared.log.warn(format_args!(
                    "cron {name}: it replaces the added schedule of that name, which pushed {} at {}",
                    old.request.class(),
                    old.expression
                ));
            }
        }
        self.refreshed = Some(now);
        Ok(())
    }
}

impl BackgroundTask for ConfiguredTicker {
    fn turn(&mut self, shared: &Shared) -> Result<Duration> {
        // A worker on its way out may have an old definition.
        if shared.status().mode >= Mode::Quiet {
            return Ok(Duration::MAX);
        }
        if self
            .refreshed
            .is_none_or(|refreshed| self.clock.now() - refreshed >= REFRESH)
        {
            self.refresh(shared)?;
        }
        let now = self.clock.now();
        let mut wake = self.refreshed.unwrap_or(now) + REFRESH;
        for (schedule, done) in self.schedules.iter().zip(&mut self.done) {
            if let Some(tick) =
                done.and_then(|done| schedule.timing.last_between(done, now.seconds()))
            {
                let is_settled = fire(shared, schedule, tick, now)?;
                *done = if is_settled { Some(tick) } else { *done };
            }
            let next = schedule.timing.next_after(now.seconds());
            wake = next.map_or(wake, |next| wake.min(Moment::from_seconds(next)));
        }
        Ok(wake - self.clock.now())
    }
}

/// False if the job could not be made or Redis refused it, which the next turn tries again. An error
/// means that Redis did not take the call at all.
fn fire(shared: &Shared, schedule: &Schedule, second: i64, now: Moment) -> Result<bool> {
    let tick = Tick {
        schedule: &schedule.name,
        second,
    };
    let job = match tick.job(shared, schedule.request.clone(), schedule.catch_up, now) {
        Ok(Some(job)) => job,
        Ok(None) => return Ok(true),
        Err(error) => {
            shared.log.error(format_args!("{tick} failed: {error}"));
            return Ok(false);
        }
    };
    let mut ticks = Ticks::new(shared.store());
    ticks.fire(&schedule.name, second, &job);
    let fired = ticks.send()?.next().unwrap_or(Fired::Not);
    tick.report(shared, &job, &fired);
    Ok(!matches!(fired, Fired::Failed(_)))
}
