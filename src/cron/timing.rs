//! When a schedule ticks: its recurrence, read on a zone's clocks. Times are seconds since 1970.

use super::DAY;
use super::expression::Recurrence;
use super::fields::{Fields, LONGEST_WAIT_IN_DAYS};
use super::zone::{MAX_OFFSET, Period, Zone};
#[cfg(feature = "cli")]
use crate::clock::Moment;

/// No search goes further ahead than this, whatever the zone's file says.
const HORIZON: i64 = LONGEST_WAIT_IN_DAYS * DAY;

#[derive(Clone, Debug)]
pub(crate) struct Timing {
    pub recurrence: Recurrence,
    pub zone: Zone,
}

impl Timing {
    pub(crate) fn next_after(&self, after: i64) -> Option<i64> {
        match &self.recurrence {
            Recurrence::Calendar(fields) => self.next_match(fields, after),
            Recurrence::Interval(seconds) => Some((after.div_euclid(*seconds) + 1) * seconds),
        }
    }

    /// A schedule for every hour ticks whenever the clock shows a match, so it never pauses. Any
    /// other names times of day, and each ticks once: when the clock first reaches or passes it.
    fn next_match(&self, fields: &Fields, after: i64) -> Option<i64> {
        // It starts early to learn which times the clock showed before it was last put back.
        let mut start = after - 2 * MAX_OFFSET;
        let mut unshown = i64::MIN;
        while start < after + HORIZON {
            let Period { offset, end } = self.zone.period(start);
            let from = start.max(after + 1);
            let wall = if fields.has_every_hour() {
                from + offset
            } else if start > after {
                unshown
            } else {
                unshown.max(from + offset)
            };
            let tick = (fields.first_from(wall)? - offset).max(from);
            if tick < end {
                return Some(tick);
            }
            start = end;
            unshown = unshown.max(end.saturating_add(offset));
        }
        None
    }

    /// The last tick that is later than `after` and no later than `until`.
    pub(crate) fn last_between(&self, after: i64, until: i64) -> Option<i64> {
        let next = |after| self.next_after(after).filter(|&tick| tick <= until);
        let mut found = next(after)?;
        let mut none_after = until;
        // Mostly the first is the last. Otherwise each round halves what is left.
        while let Some(later) = next(found) {
            found = later;
            let middle = found + (none_after - found) / 2;
            match next(middle) {
                Some(tick) => found = tick,
                None => none_after = middle,
            }
        }
        Some(found)
    }

    /// A time as the zone's clocks show it, as in `2030-01-31 09:30 +01:00`.
    #[cfg(feature = "cli")]
    pub(super) fn local(&self, at: i64) -> String {
        let offset = self.zone.period(at).offset;
        let wall = Moment::from_seconds(at + offset);
        let (hour, minute, second) = wall.time();
        let second = (second > 0).then(|| format!(":{second:02}"));
        let sign = if offset < 0 { '-' } else { '+' };
        let minutes = offset.abs() / 60;
        format!(
            "{} {hour:02}:{minute:02}{} {sign}{:02}:{:02}",
            wall.date(),
            second.unwrap_or_default(),
            minutes / 60,
            minutes % 60
        )
    }
}
