//! Declaring a schedule.

use std::time::{Duration, SystemTime};

use super::expression::Expression;
use super::timing::Timing;
use super::zone::Zone;
use crate::capabilities::unique::Unique;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::{Request, field};

/// A job, and the times at which to push it.
///
/// ```
/// use std::time::{Duration, UNIX_EPOCH};
/// use stdq::{Job, cron::Schedule};
///
/// const REPORT: Job<String> = Job::new("ReportJob").queue("reports");
///
/// let nightly = Schedule::new("nightly", "0 3 * * mon-fri", REPORT.with("sales".into()))?
///     .catch_up(Duration::from_secs(6 * 3600));
/// assert_eq!(nightly.next_after(UNIX_EPOCH), Some(UNIX_EPOCH + Duration::from_secs(3 * 3600)));
/// # Ok::<(), stdq::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a schedule does nothing until a worker or Redis has it"]
pub struct Schedule {
    pub(crate) name: String,
    pub(super) expression: String,
    pub(super) description: String,
    pub(super) zone: String,
    pub(super) timing: Timing,
    pub(super) request: Request,
    pub(crate) catch_up: Duration,
}

impl Schedule {
    /// Workers that give a schedule the same name share its ticks.
    ///
    /// `expression` has five fields: minute, hour, day of the month, month and day of the week.
    /// A sixth before them is the second. Each takes `*`, values, names, ranges, steps and lists.
    /// `L` is a month's last day, and `mon#2` its second Monday. It can also be `@every 10m`,
    /// `@hourly`, `@daily`, `@weekly`, `@monthly` or `@yearly`. Its times are in UTC, unless it
    /// ends in the name of a [zone](Self::zone).
    ///
    /// # Errors
    /// If the name is empty, or the expression is wrong or can never match.
    pub fn new(name: &str, expression: &str, request: Request) -> Result<Self> {
        if !(1..=255).contains(&name.len()) {
            return Err(Error::invalid("a schedule's name must be 1 to 255 bytes"));
        }
        let within = |error: Error| error.within(&format_args!("\"{expression:.60}\""));
        let Expression { recurrence, zone } = Expression::parse(expression).map_err(within)?;
        let zone = zone.unwrap_or("UTC");
        Ok(Self {
            name: name.to_owned(),
            expression: expression.trim().to_owned(),
            description: String::new(),
            zone: zone.to_owned(),
            timing: Timing {
                recurrence,
                zone: Zone::load(zone).map_err(within)?,
            },
            request: request.field(field::SCHEDULE, name),
            catch_up: Duration::from_secs(3600),
        })
    }

    /// Reads the times on the clocks of an IANA zone, such as `Europe/Berlin`.
    ///
    /// A time of day that the clocks skip ticks as they jump, and one that they repeat ticks only
    /// the first time. A schedule for every hour just follows the clocks.
    ///
    /// # Errors
    /// If the zone's file is not under `TZDIR`, which is `/usr/share/zoneinfo` unless set, or
    /// the expression names another zone.
    pub fn zone(mut self, name: &str) -> Result<Self> {
        if let Some(own) = Expression::parse(&self.expression)?.zone
            && !own.eq_ignore_ascii_case(name)
        {
            return Err(Error::invalid(format!(
                "the expression is for the zone {own}, and not for {name:.60}"
            )));
        }
        self.timing.zone = Zone::load(name)?;
        self.zone = name.to_owned();
        Ok(self)
    }

    /// What it is for, as listings and the dashboard show it.
    pub fn description(mut self, text: &str) -> Self {
        self.description = text.to_owned();
        self
    }

    /// How late a tick may still fire, as when every worker was down: one hour unless set. Of
    /// several missed ticks, only the last fires.
    pub fn catch_up(mut self, window: Duration) -> Self {
        self.catch_up = window;
        self
    }

    /// Skips ticks until the last one's job has succeeded or died, but for no longer than
    /// `at_most`. It takes the place of the job's own [`Unique`], and needs Sidekiq's format.
    pub fn skip_while_running(mut self, at_most: Duration) -> Self {
        let key = ["cron:", &self.name].concat();
        self.request = self
            .request
            .unique(Unique::until_done(at_most))
            .unique_key(key);
        self
    }

    /// The first tick that is later than `time`.
    pub fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        let tick = self.timing.next_after(Moment::from(time).seconds())?;
        Some(Moment::from_seconds(tick).into()).filter(|tick| *tick > time)
    }
}
