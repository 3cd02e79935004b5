//! Adding, pausing and removing schedules while workers run.

use super::definition::Definition;
use super::store::{Refusal, Removal, Saved};
use super::{Listing, Schedule};
use crate::client::Client;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::store::Store;

impl Client {
    /// Adds a schedule, or replaces the added one of its name. It lives in Redis, and workers fire it
    /// from within a second. Setting the same one again changes nothing, and a paused one stays paused.
    ///
    /// ```no_run
    /// use stdq::{Client, Job, cron::Schedule};
    ///
    /// const DIGEST: Job<u64> = Job::new("DigestJob").queue("mail");
    ///
    /// let client = Client::from_env()?;
    /// client.set_schedule(Schedule::new("digest:42", "0 8 * * mon", DIGEST.with(42))?.zone("Asia/Tokyo")?)?;
    /// client.remove_schedule("digest:42")?;
    /// # Ok::<(), stdq::Error>(())
    /// ```
    ///
    /// # Errors
    /// If workers are configured with a schedule of that name, or its job cannot be pushed. After an
    /// error from Redis, it is safe to call again.
    pub fn set_schedule(&self, schedule: Schedule) -> Result<()> {
        self.save_schedule(&schedule, None).map(drop)
    }

    /// Removes an added schedule, and says whether there was one. Jobs that it has pushed still run.
    ///
    /// # Errors
    /// If it is configured, and a worker has had it in the last two minutes.
    pub fn remove_schedule(&self, name: &str) -> Result<bool> {
        let store = self.schedule_store()?;
        let mut removal = store.remove_schedule(name, "", self.replicas())?;
        if let Removal::Configured(definition) = &removal
            && Listing::is_abandoned(definition, store.read_clock()?)
        {
            removal = store.remove_schedule(name, definition, self.replicas())?;
        }
        match removal {
            Removal::Done => Ok(true),
            Removal::Absent => Ok(false),
            Removal::Configured(_) => Err(Schedule::is_configured(name)),
        }
    }

    /// Has a schedule, added or configured, push nothing until it is resumed. False if it was paused
    /// already.
    ///
    /// # Errors
    /// If there is no such schedule.
    pub fn pause_schedule(&self, name: &str) -> Result<bool> {
        self.set_schedule_paused(name, true, false)
    }

    /// Has it go on with its next tick: those of the pause are not caught up. False if it was not paused.
    ///
    /// # Errors
    /// If there is no such schedule.
    pub fn resume_schedule(&self, name: &str) -> Result<bool> {
        self.set_schedule_paused(name, false, false)
    }

    /// One that `is_declared` in this process need not be in Redis yet.
    pub(crate) fn set_schedule_paused(
        &self,
        name: &str,
        pauses: bool,
        is_declared: bool,
    ) -> Result<bool> {
        self.schedule_store()?
            .set_schedule_paused(name, pauses, is_declared, self.replicas())?
            .ok_or_else(|| Error::invalid(format!("there is no schedule {name:.255}")))
    }

    /// With `expected`, only if Redis has that definition under its name, or none for an empty one.
    pub(crate) fn save_schedule(
        &self,
        schedule: &Schedule,
        expected: Option<&str>,
    ) -> Result<Saved> {
        let name = &schedule.name;
        let definition = Definition::write(schedule);
        // What no worker could read or push is refused now.
        let within = |error: Error| error.within(&format_args!("the schedule {name}"));
        let request = Definition::read(&definition).map_err(within)?.request;
        request
            .encode(self.format(), Moment::now())
            .map_err(within)?;

        match self
            .schedule_store()?
            .set_schedule(name, &definition, expected, self.replicas())?
        {
            Ok(saved) => Ok(saved),
            Err(Refusal::Configured) => Err(Schedule::is_configured(name)),
            Err(Refusal::Changed) => Err(Error::other(match expected {
                Some("") => format!("there is a schedule {name} already"),
                _ => format!("the schedule {name} has been changed meanwhile"),
            })),
        }
    }

    pub(super) fn schedule_store(&self) -> Result<&Store> {
        if self.is_stood_in_for() {
            return Err(Error::invalid(
                "the harness has no schedules; use testing::Server",
            ));
        }
        Ok(self.store())
    }
}

impl Schedule {
    /// The refusal to replace or remove one.
    pub(crate) fn is_configured(name: &str) -> Error {
        Error::invalid(format!(
            "the schedule {name} is configured, so it can only be paused; \
             it can be removed once no worker has had it for two minutes"
        ))
    }
}
