//! Moments, dates, and a clock that follows Redis's rather than this machine's.

use std::fmt;
use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::parse::Decimal;

const MICROS: i64 = 1_000_000;
const DAY: i64 = 86_400;

/// A century.
pub(crate) const LONGEST_SPAN: Duration = Duration::from_secs(36_525 * DAY as u64);

/// Microseconds since 1970. It displays as seconds, as for a sorted set's score.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(i64);

impl Moment {
    /// The last second of the year 9999. Later moments are clamped to it.
    const LAST: i64 = 253_402_300_799 * MICROS;

    pub(crate) fn now() -> Self {
        SystemTime::now().into()
    }

    pub(crate) fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(0, Self::LAST))
    }

    pub(crate) fn from_seconds(seconds: i64) -> Self {
        Self::from_micros(seconds.saturating_mul(MICROS))
    }

    /// Reads a sorted set's score, which is always in seconds.
    pub(crate) fn from_score(text: &str) -> Option<Self> {
        millionths(text).map(Self::from_micros)
    }

    /// Reads a payload's timestamp: seconds, or Sidekiq 8's milliseconds, told apart by magnitude.
    pub(crate) fn from_stamp(text: &str) -> Option<Self> {
        let number = Decimal::of(text)?;
        let micros = match number.scaled(6) {
            micros @ ..100_000_000_000_000_000 => micros,
            _ => number.scaled(3),
        };
        Some(Self(micros.clamp(0, Self::LAST.into()) as i64))
    }

    /// A payload's timestamp: seconds with a fraction, which every Sidekiq reads. Ruby must write
    /// it back unchanged, and so it has no trailing zero, and no microseconds, to which newer
    /// versions sometimes add a digit.
    pub(crate) fn stamp(self) -> String {
        let seconds = self.seconds();
        match self.millisecond() {
            millis if millis % 100 == 0 => format!("{seconds}.{}", millis / 100),
            millis if millis % 10 == 0 => format!("{seconds}.{:02}", millis / 10),
            millis => format!("{seconds}.{millis:03}"),
        }
    }

    /// What `parse` reads, for error messages.
    pub(crate) const FORMS: &str =
        "a time with its zone, such as 2030-01-31T09:30:00Z, or Unix seconds";

    /// Reads a timestamp, or an ISO 8601 time with `Z` or an offset. Seconds may be left out.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let Some((date, rest)) = text.split_once(['T', ' ']) else {
            let is_plain = text.bytes().all(|byte| matches!(byte, b'.' | b'0'..=b'9'));
            return Self::from_stamp(text).filter(|_| is_plain);
        };
        let (time, zone) = rest.split_at(rest.find(['Z', 'U', '+', '-'])?);
        let time = time.trim_end();
        let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
        let local = Date::parse(date)?.days() * DAY + seconds_into_day(time)?;
        let whole = Self::from_seconds(local - seconds_east_of_utc(zone)?);
        Some(whole + parse_span(&format!("0.{fraction}"))?)
    }

    pub(crate) fn before(self, span: Duration) -> Self {
        Self::from_micros(self.0 - (Self(0) + span).0)
    }

    pub(crate) fn seconds(self) -> i64 {
        self.0 / MICROS
    }

    pub(crate) fn date(self) -> Date {
        Date::from_days(self.seconds() / DAY)
    }

    /// Hour, minute and second, in UTC.
    pub(crate) fn time(self) -> (i64, i64, i64) {
        let second = self.seconds() % DAY;
        (second / 3600, second / 60 % 60, second % 60)
    }

    pub(crate) fn millisecond(self) -> i64 {
        self.0 / 1000 % 1000
    }

    /// As in `2026-01-31T09:30:00Z`.
    pub(crate) fn iso8601(self) -> String {
        let (hour, minute, second) = self.time();
        format!("{}T{hour:02}:{minute:02}:{second:02}Z", self.date())
    }
}

/// The numbers of a date, a time of day or an offset.
fn numbers(text: &str) -> Option<Vec<i64>> {
    text.split(['-', '/', ':'])
        .map(|number| number.parse::<u16>().ok().map(i64::from))
        .collect()
}

fn seconds_into_day(time: &str) -> Option<i64> {
    match numbers(time)?[..] {
        [hour @ ..24, minute @ ..60] => Some(hour * 3600 + minute * 60),
        [hour @ ..24, minute @ ..60, second @ ..=60] => Some(hour * 3600 + minute * 60 + second),
        _ => None,
    }
}

/// Reads `Z`, `UTC`, `+01`, `+0100` or `+01:00`.
fn seconds_east_of_utc(zone: &str) -> Option<i64> {
    let (sign, offset) = match zone.split_at_checked(1)? {
        ("Z", "") | ("U", "TC") => return Some(0),
        ("+", offset) => (1, offset),
        ("-", offset) => (-1, offset),
        _ => return None,
    };
    let minutes = match numbers(offset)?[..] {
        [both @ ..2400] if offset.len() == 4 => both / 100 * 60 + both % 100,
        [hours @ ..24] => hours * 60,
        [hours @ ..24, minutes @ ..60] => hours * 60 + minutes,
        _ => return None,
    };
    Some(sign * minutes * 60)
}

impl From<SystemTime> for Moment {
    fn from(time: SystemTime) -> Self {
        Self(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

impl From<Moment> for SystemTime {
    fn from(moment: Moment) -> Self {
        UNIX_EPOCH + (moment - Moment(0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self::from_micros(self.0.saturating_add(micros(span)))
    }
}

impl Sub for Moment {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros((self.0 - earlier.0).max(0) as u64)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.0 / MICROS, self.0 % MICROS)
    }
}

fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}

/// A span as Redis takes it for an expiry: more than nothing, and at most about 30 years.
pub(crate) fn milliseconds(span: Duration) -> u64 {
    (micros(span) as u64 / 1000).clamp(1, 1_000_000_000_000)
}

/// A day in the Gregorian calendar. It displays as `2026-01-31`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    fn parse(text: &str) -> Option<Self> {
        let [year @ 1970..10_000, month @ 1..=12, day] = numbers(text)?[..] else {
            return None;
        };
        let date = Self { year, month, day };
        (Self::from_days(date.days()) == date).then_some(date)
    }

    /// Days since 1970. Years are counted from March here, which puts the leap day last.
    pub(crate) fn days(self) -> i64 {
        let year = self.year - i64::from(self.month < 3);
        let before_month = (153 * ((self.month + 9) % 12) + 2) / 5;
        year * 365 + year / 4 - year / 100 + year / 400 + before_month + self.day - 719_469
    }

    pub(crate) fn from_days(days: i64) -> Self {
        let march = |year| {
            Self {
                year,
                month: 3,
                day: 1,
            }
            .days()
        };
        let mut year = 1971 + days * 400 / 146_097;
        while march(year) > days {
            year -= 1;
        }
        let into_year = days - march(year);
        let months = (5 * into_year + 2) / 153;
        let day = into_year - (153 * months + 2) / 5 + 1;
        Self {
            year: year + months / 10,
            month: (months + 2) % 12 + 1,
            day,
        }
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:02}-{:02}", self.year, self.month, self.day)
    }
}

/// This machine's time until it is first set. From then on it runs off the monotonic clock,
/// so that a jump of the local wall clock cannot make a job early, late or expired.
pub(crate) struct Clock {
    origin: Instant,
    micros_at_origin: AtomicI64,
    /// When it was last set, in microseconds after `origin`.
    set_at: AtomicI64,
}

impl Clock {
    const UNSET: i64 = i64::MIN;
    /// Redis's clock may be stepped at any time, so a reading is trusted for only so long.
    const FRESH_FOR: Duration = Duration::from_secs(1);

    pub(crate) fn new() -> Self {
        Self {
            origin: Instant::now(),
            micros_at_origin: AtomicI64::new(Self::UNSET),
            set_at: AtomicI64::new(Self::UNSET),
        }
    }

    pub(crate) fn set(&self, now: Moment) {
        let elapsed = self.elapsed();
        self.micros_at_origin
            .store(now.0 - elapsed, Ordering::Relaxed);
        self.set_at.store(elapsed, Ordering::Release);
    }

    pub(crate) fn now(&self) -> Moment {
        match self.micros_at_origin.load(Ordering::Relaxed) {
            Self::UNSET => Moment::now(),
            micros => Moment::from_micros(micros + self.elapsed()),
        }
    }

    /// Whether it was set in the last second.
    pub(crate) fn is_fresh(&self) -> bool {
        self.elapsed() - (Self::FRESH_FOR.as_micros() as i64) < self.set_at.load(Ordering::Acquire)
    }

    pub(crate) fn was_set_since(&self, time: Instant) -> bool {
        ((time - self.origin).as_micros() as i64) < self.set_at.load(Ordering::Acquire)
    }

    fn elapsed(&self) -> i64 {
        self.origin.elapsed().as_micros() as i64
    }
}

/// Displays a span as seconds with three decimals, as in `0.250`.
pub(crate) struct Seconds(pub Duration);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0.as_secs(), self.0.subsec_millis())
    }
}

/// What `parse_span` reads, for error messages.
pub(crate) const SPAN_FORMS: &str = "a time such as 30, 250ms, 5m, 1h30m or 7d";

/// Reads a span such as `90`, `1.5s`, `1h30m` or `30 minutes`, of at most a century.
pub(crate) fn parse_span(text: &str) -> Option<Duration> {
    let mut rest = text.trim();
    let is_bare = Decimal::of(rest).is_some();
    let mut span = Duration::ZERO;
    loop {
        let (number, after) = rest.split_at(number_length(rest));
        let after = after.trim_start();
        rest = after.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let unit = &after[..after.len() - rest.len()];
        let unit = micros_in(if is_bare { "s" } else { unit })?;
        let trillionths = u128::try_from(Decimal::of(number)?.scaled(12)).ok()?;
        let picos = trillionths.checked_mul(unit as u128)? / 1_000_000;
        span += Duration::from_micros(u64::try_from((picos + 500_000) / 1_000_000).ok()?);
        rest = rest.trim_start();
        if rest.is_empty() || span > LONGEST_SPAN {
            return (span <= LONGEST_SPAN).then_some(span);
        }
    }
}

/// No unit starts with `e`, so that is an exponent's.
fn number_length(text: &str) -> usize {
    let is_past = |c: char| !matches!(c, '0'..='9' | '.' | 'e' | 'E' | '+' | '-');
    text.find(is_past).unwrap_or(text.len())
}

fn micros_in(unit: &str) -> Option<i64> {
    Some(match &*unit.to_ascii_lowercase() {
        // Elsewhere that is a month.
        _ if unit == "M" => return None,
        "ms" | "millisecond" | "milliseconds" => 1000,
        "s" | "sec" | "secs" | "second" | "seconds" => MICROS,
        "m" | "min" | "mins" | "minute" | "minutes" => 60 * MICROS,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600 * MICROS,
        "d" | "day" | "days" => DAY * MICROS,
        "w" | "week" | "weeks" => 7 * DAY * MICROS,
        _ => return None,
    })
}

/// Reads a number such as `-1.5`, `2e9` or `inf` in millionths, saturating.
pub(crate) fn millionths(text: &str) -> Option<i64> {
    let number = Decimal::of(match text {
        "inf" => "1e99",
        "-inf" => "-1e99",
        _ => text,
    })?;
    Some(number.scaled(6).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_timestamp_is_the_same_moment() {
        for text in ["1700000000.5", "1700000000500", "1700000000", "1.7e9"] {
            assert_eq!(
                Moment::from_stamp(text).unwrap().iso8601(),
                "2023-11-14T22:13:20Z"
            );
        }
        assert_eq!(
            Moment::from_seconds(1_700_000_000).to_string(),
            "1700000000.000000"
        );
        assert_eq!(Moment::from_micros(25).to_string(), "0.000025");
        assert_eq!(
            Moment::from_score("inf").unwrap().iso8601(),
            "9999-12-31T23:59:59Z"
        );
    }

    #[test]
    fn a_stamp_is_the_shortest_spelling_of_its_float() {
        for millis in 0..1000 {
            let stamp = Moment::from_micros(1_800_000_000_000_999 + millis * 1000).stamp();
            assert_eq!(format!("{:?}", stamp.parse::<f64>().unwrap()), stamp);
            assert_eq!(Moment::from_stamp(&stamp).unwrap().millisecond(), millis);
        }
    }

    #[test]
    fn a_written_time_needs_a_zone_and_a_real_date() {
        for text in [
            "2023-11-14T22:13:20Z",
            "2023-11-14 23:13:20.25+01:00",
            "2023-11-14 16:43:20 -0530",
            "2023/11/14 22:13:20 UTC",
            "1700000000",
        ] {
            assert_eq!(
                Moment::parse(text).map(Moment::seconds),
                Some(1_700_000_000),
                "{text}"
            );
        }
        for text in [
            "2023-11-14T22:13:20",
            "2023-02-30T00:00Z",
            "2023-11-14",
            "2023-11-14T24:00Z",
            "-5",
            "nan",
        ] {
            assert_eq!(Moment::parse(text), None, "{text}");
        }
    }

    #[test]
    fn dates_follow_each_other_for_five_centuries() {
        let mut expected = Date {
            year: 1900,
            month: 1,
            day: 1,
        };
        for days in -25_567..160_000 {
            assert_eq!((Date::from_days(days), expected.days()), (expected, days));
            let Date { year, month, day } = expected;
            let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
            let lengths = [
                31,
                28 + i64::from(leap),
                31,
                30,
                31,
                30,
                31,
                31,
                30,
                31,
                30,
                31,
            ];
            if day < lengths[month as usize - 1] {
                expected.day += 1;
            } else {
                expected.year += month / 12;
                expected.month = month % 12 + 1;
                expected.day = 1;
            }
        }
    }

    #[test]
    fn decimals_are_read_to_the_millionth() {
        for (text, number) in [
            ("1798220362.1659141", 1_798_220_362_165_914),
            ("-.5", -500_000),
            ("25e-3", 25_000),
        ] {
            assert_eq!(millionths(text), Some(number));
        }
        assert_eq!(
            (millionths("1e+300"), millionths("1e-300")),
            (Some(i64::MAX), Some(0))
        );
        assert_eq!(
            ["", ".", "1.2.3", "1e", "--1", "true"].map(millionths),
            [None; 6]
        );
    }

    #[test]
    fn spans_take_units_and_refuse_nonsense() {
        for (text, millis) in [
            ("90", 90_000),
            ("1.5s", 1500),
            ("250ms", 250),
            ("5 m", 300_000),
            ("1h30m", 5_400_000),
            ("1 Hour 30 minutes", 5_400_000),
            ("2.weeks", 1_209_600_000),
            ("1e3ms", 1000),
        ] {
            assert_eq!(parse_span(text), Some(Duration::from_millis(millis)));
        }
        for text in [
            "", "-1", "5x", "inf", "nan", "1e30", "s", "1M", "1h30", "1h-1m", "1,5s",
        ] {
            assert_eq!(parse_span(text), None, "{text}");
        }
    }
}
