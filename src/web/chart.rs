//! Charts in SVG. Only the bars stretch with the page; the labels are ordinary text.

use std::ops::Range;
use std::time::Duration;

use super::html::{Html, html};
use super::parts::card;
use crate::admin::Period;
use crate::clock::Moment;

/// Attempts, failures and, where it is recorded, the mean run time.
pub(super) fn activity(periods: &[Period]) -> Html {
    // Which part of an ISO 8601 time names a period.
    let (per, label) = match periods.first().map_or(0, |period| period.length.as_secs()) {
        60 => (" per minute", 11..16),
        600 => (" per 10 minutes", 5..16),
        _ => (" per day", 0..10),
    };
    let mut charts = Html::default();
    for chart in &CHARTS[..if label.start == 0 { 2 } else { 3 }] {
        let title = [chart.title, if chart.is_time { "" } else { per }].concat();
        charts.add(&chart.draw(&title, periods, &label));
    }
    html!("<div class=\"cols\">{}</div>", charts)
}

struct Chart {
    title: &'static str,
    tone: &'static str,
    /// Whether its values are microseconds, and not jobs.
    is_time: bool,
    value: fn(&Period) -> u64,
}

const CHARTS: [Chart; 3] = [
    Chart {
        title: "Processed",
        tone: "main",
        is_time: false,
        value: |period| period.processed,
    },
    Chart {
        title: "Failed",
        tone: "bad",
        is_time: false,
        value: |period| period.failed,
    },
    Chart {
        title: "Mean run time of successes",
        tone: "time",
        is_time: true,
        value: |period| {
            period
                .mean
                .map_or(0, |mean| (mean.as_micros() as u64).max(1))
        },
    },
];

impl Chart {
    /// There must be fewer than a thousand periods.
    fn draw(&self, title: &str, periods: &[Period], label: &Range<usize>) -> Html {
        let amount = |value| {
            if self.is_time {
                html!("{}", Duration::from_micros(value))
            } else {
                html!("{}", value)
            }
        };
        let label = |index: usize| {
            let time = Moment::from(periods[index].start)
                .iso8601()
                .replace('T', " ");
            html!("{} UTC", &time[label.clone()])
        };
        let peak = periods.iter().map(self.value).max().unwrap_or(0);
        if peak == 0 {
            return card(
                title,
                &"",
                &html!("<p class=\"empty flat\">None in this time</p>"),
            );
        }
        let mut bars = Html::default();
        let mut axis = Html::default();
        for (index, value) in periods.iter().map(self.value).enumerate() {
            let height = percent(value, peak);
            bars.add(&html!(
                "<rect x=\"{}.1\" y=\"{}\" width=\".8\" height=\"{}\"><title>{}: {}</title></rect>",
                index as u64,
                100 - height,
                height,
                label(index),
                amount(value)
            ));
            if index == 0 || index == periods.len() / 2 || index == periods.len() - 1 {
                axis.add(&html!("<small>{}</small>", label(index)));
            }
        }
        let figure = html!(
            "<figure><svg class=\"{}\" viewBox=\"0 0 {} 100\" preserveAspectRatio=\"none\" role=\"img\" \
             aria-label=\"{}\">{}</svg><figcaption>{}</figcaption></figure>",
            self.tone,
            periods.len() as u64,
            title,
            bars,
            axis
        );
        card(title, &html!("peak {}", amount(peak)), &figure)
    }
}

/// A small bar that is filled to a share of the whole.
pub(super) fn meter(tone: &str, part: u64, whole: u64) -> Html {
    let width = percent(part, whole);
    html!(
        "<svg class=\"meter {}\" aria-hidden=\"true\"><rect width=\"{}%\" height=\"100%\"/></svg>",
        tone,
        width
    )
}

/// Rounded up, so that nothing but zero is invisible.
fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100).div_ceil(whole.max(1)).min(100)
}
