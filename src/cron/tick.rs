//! One tick on its way to Redis, whether its schedule is configured or added.

use std::fmt;
use std::time::Duration;

use super::store::Fired;
use crate::clock::Moment;
use crate::error::{Result, catching_panics};
use crate::job::{Entry, Request};
use crate::worker::Shared;

/// No tick is exactly on time.
const LEAST_CATCH_UP: Duration = Duration::from_secs(2);

pub(super) struct Tick<'a> {
    pub schedule: &'a str,
    pub second: i64,
}

impl Tick<'_> {
    /// The job to push, or `None` if the tick is given up. After an error it is still owed.
    pub(super) fn job(
        &self,
        shared: &Shared,
        request: Request,
        catch_up: Duration,
        now: Moment,
    ) -> Result<Option<Entry>> {
        if now - Moment::from_seconds(self.second) > catch_up.max(LEAST_CATCH_UP) {
            shared
                .log
                .warn(format_args!("{self} is too old to catch up"));
            return Ok(None);
        }
        catching_panics("a middleware", || shared.client.prepare(request))
    }

    pub(super) fn report(&self, shared: &Shared, job: &Entry, fired: &Fired) {
        let (log, job) = (&shared.log, &job.payload);
        match fired {
            Fired::Not => log.debug(format_args!("{self} was already fired, or is paused")),
            Fired::Pushed => log.info(format_args!("{self} pushed {} {}", job.class(), job.jid())),
            Fired::Skipped(jid) => {
                log.info(format_args!("{self} is skipped: job {jid} is under way"))
            }
            Fired::Failed(error) => log.error(format_args!("{self} failed: {error}")),
        }
    }
}

impl fmt::Display for Tick<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = Moment::from_seconds(self.second).iso8601();
        write!(f, "cron {}: the tick of {time}", self.schedule)
    }
}
