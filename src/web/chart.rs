//! Charts in SVG. Only the bars stretch with the page; the labels are ordinary text.

use std::time::Duration;

use super::html::{Html, html};
use super::parts::{card, empty};
use crate::admin::Period;
use crate::clock::Moment;

#[derive(Clone, Copy)]
enum Unit {
    Jobs,
    Microseconds,
}

/// Each bar is a label and a value. There must be fewer than a thousand.
fn bars(title: &str, tone: &str, unit: Unit, bars: &[(Html, u64)]) -> Html {
    let amount = |value| match unit {
        Unit::Jobs => html!("{}", value),
        Unit::Microseconds => html!("{}", Duration::from_micros(value)),
    };
    let peak = bars.iter().map(|(_, value)| *value).max().unwrap_or(0);
    if peak == 0 {
        return card(title, &"", &html!("<div class=\"flat\">{}</div>", empty("", "None in this time")));
    }
    let mut shapes = Html::default();
    for (place, (label, value)) in (0u64..).zip(bars).filter(|(_, (_, value))| *value > 0) {
        let height = percent(*value, peak);
        shapes.add(&html!(
            "<rect x=\"{}.1\" y=\"{}\" width=\".8\" height=\"{}\"><title>{}: {}</title></rect>",
            place,
            100 - height,
            height,
            label,
            amount(*value)
        ));
    }
    let [first, middle, last] = [0, bars.len() / 2, bars.len() - 1].map(|index| &bars[index].0);
    let figure = html!(
        "<figure><svg class=\"{}\" viewBox=\"0 0 {} 100\" preserveAspectRatio=\"none\" role=\"img\" \
         aria-label=\"{}\">{}</svg><figcaption><small>{}</small><small>{}</small><small>{}</small></figcaption></figure>",
        tone,
        bars.len() as u64,
        title,
        shapes,
        first,
        middle,
        last
    );
    card(title, &html!("peak {}", amount(peak)), &figure)
}

/// Attempts, failures and, where it is recorded, the mean run time.
pub(super) fn activity(periods: &[Period]) -> Html {
    let minutes = periods.first().map_or(1, |period| period.length.as_secs() / 60);
    let label = |start: Moment| {
        let (date, (hour, minute, _)) = (start.date(), start.time());
        match minutes {
            1 => format!("{hour:02}:{minute:02} UTC"),
            10 => format!("{:02}-{:02} {hour:02}:{minute:02}", date.month, date.day),
            _ => date.to_string(),
        }
    };
    let chart = |title: &str, tone, unit, value: fn(&Period) -> u64| {
        let bar = |period: &Period| (html!("{}", label(period.start.into())), value(period));
        bars(title, tone, unit, &Vec::from_iter(periods.iter().map(bar)))
    };
    let per = match minutes {
        1 => "per minute",
        10 => "per 10 minutes",
        _ => "per day",
    };
    let mean = |period: &Period| period.mean.map_or(0, |mean| (mean.as_micros() as u64).max(1));
    html!(
        "<div class=\"cols\">{}{}{}</div>",
        chart(&format!("Processed {per}"), "main", Unit::Jobs, |period| period.processed),
        chart(&format!("Failed {per}"), "bad", Unit::Jobs, |period| period.failed),
        (minutes <= 10).then(|| chart("Mean run time", "time", Unit::Microseconds, mean))
    )
}

/// A small bar that is filled to a share of the whole.
pub(super) fn meter(tone: &str, part: u64, whole: u64) -> Html {
    let shape = html!("<rect width=\"{}%\" height=\"100%\"/>", percent(part, whole));
    html!("<svg class=\"meter {}\" aria-hidden=\"true\">{}</svg>", tone, shape)
}

/// Rounded up, so that nothing but zero is invisible.
fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100).div_ceil(whole.max(1)).min(100)
}
