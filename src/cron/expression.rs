//! A schedule's expression, in the forms that other schedulers' users write.

use super::DAY;
use super::fields::{Fields, is_weekday_field};
use crate::clock::parse_span;
use crate::error::{Error, Result};

const ALIASES: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];
const LONGEST_INTERVAL: i64 = 366 * DAY;

pub(crate) struct Expression<'a> {
    pub recurrence: Recurrence,
    /// The zone that it names itself, as a last word or after `CRON_TZ=`.
    pub zone: Option<&'a str>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Recurrence {
    Calendar(Fields),
    /// Every so many seconds. They count from 1970, so that all workers agree on the ticks.
    Interval(i64),
}

impl<'a> Expression<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self> {
        let mut words: Vec<_> = text.split_whitespace().collect();
        let zone = take_zone(&mut words);
        // Elsewhere `1M` is a month, so an interval keeps its case.
        let text = words.join(" ");
        let every = text.split_at_checked("@every".len());
        let recurrence = match every.filter(|(start, _)| start.eq_ignore_ascii_case("@every")) {
            Some((_, span)) => {
                Recurrence::Interval(interval(span.trim_start()).ok_or_else(|| {
                    Error::invalid("@every takes 1s to 366d in whole seconds, such as 10m or 1h30m")
                })?)
            }
            None => {
                let text = text.to_ascii_lowercase();
                let alias = ALIASES.iter().find(|(alias, _)| *alias == text);
                Recurrence::Calendar(Fields::parse(alias.map_or(&text, |(_, fields)| fields))?)
            }
        };
        Ok(Self { recurrence, zone })
    }
}

fn take_zone<'a>(words: &mut Vec<&'a str>) -> Option<&'a str> {
    let first = *words.first()?;
    if let Some(("CRON_TZ" | "TZ", zone)) = first.split_once('=') {
        words.remove(0);
        return Some(zone);
    }
    let is_one_too_many = words.len() > if first.starts_with('@') { 1 } else { 5 };
    let is_zone = |word: &mut &str| {
        let is_unit = parse_span(&["1", word].concat()).is_some();
        let is_name = word.starts_with(|letter: char| letter.is_ascii_uppercase());
        *word == "utc" || (is_name && !is_unit && !is_weekday_field(word))
    };
    words.pop_if(|word| is_one_too_many && is_zone(word))
}

fn interval(text: &str) -> Option<i64> {
    let span = parse_span(text).filter(|span| span.subsec_nanos() == 0)?;
    Some(span.as_secs() as i64).filter(|seconds| (1..=LONGEST_INTERVAL).contains(seconds))
}
