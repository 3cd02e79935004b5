//! Counts and run times, by class.

use std::cmp::Reverse;
use std::time::Duration;

use super::Page;
use crate::admin::{Bucket, ClassTimes};
use crate::error::Result;
use crate::util::sort;
use crate::web::chart::{activity, meter};
use crate::web::html::{Html, Link, html};
use crate::web::parts::{Table, alarming, card, choice, class_name};

pub(super) fn classes(page: &Page) -> Result<Html> {
    let (span, spans) = page.span(&["1h", "8h", "3d"]);
    if !page.get("class").is_empty() {
        return class(page, span, &spans);
    }
    let mut all = page.admin.classes(span)?;
    let (order, orders) = page.choose("sort", &["By time", "By failures", "By attempts"]);
    sort::by_key(&mut all, |times| {
        Reverse(match order {
            "By failures" => times.failed,
            "By attempts" => times.processed,
            _ => micros(times),
        })
    });
    let longest = all.iter().map(micros).max().unwrap_or(0);
    let (classes, pager) = page.share(&all);
    let mut table = Table::new(&[
        "~Class",
        ">Processed",
        ">Failed",
        ">Success mean",
        ">Failure mean",
        ">Total run time",
    ]);
    for times in classes {
        let link = page.here.with("page", &"").with("class", &times.class);
        // An empty class has no page, since a link cannot name it.
        let link = match &*times.class {
            "" => Link::to("search").with("lacks", &"class"),
            _ => link,
        };
        let total = times.time + times.failure_time;
        table.row(&[
            &link.around(&class_name(Some(&times.class), 200)),
            &times.processed,
            &alarming("bad", times.failed),
            &times.mean(),
            &times.failure_mean(),
            &html!("{}{}", total, meter("time", micros(times), longest)),
        ]);
    }
    let hint =
        "stdq's workers count by class, and so do Sidekiq 8's, but not Sidekiq 6's or Resque's.";
    Ok(html!(
        "{}{}{}<p><small>{}</small></p>",
        page.heading(&"Classes", &html!("{}{}", orders, spans)),
        card(
            "",
            &"",
            &page.table_or(table, "No job ran in this time", "")
        ),
        pager,
        hint
    ))
}

fn micros(times: &ClassTimes) -> u64 {
    (times.time + times.failure_time).as_micros() as u64
}

fn class(page: &Page, span: Duration, spans: &Html) -> Result<Html> {
    let class = page.get("class");
    let kept = span.min(Duration::from_secs(8 * 3600));
    let title = format!(
        "Attempts by run time, in the last {} h",
        kept.as_secs() / 3600
    );
    let jobs = choice(&Link::to("search").with("class", &class), "Its jobs", false);
    Ok(html!(
        "{}{}{}",
        page.heading(&class, &html!("{}{}", jobs, spans)),
        activity(&page.admin.series(Some(class), span)?),
        card(&title, &"", &histogram(&page.admin.histogram(class, kept)?))
    ))
}

fn histogram(buckets: &[Bucket]) -> Html {
    let attempts = |bucket: &Bucket| bucket.count + bucket.failed;
    let total: u64 = buckets.iter().map(attempts).sum();
    let peak = buckets.iter().map(attempts).max().unwrap_or(0);
    let mut table = Table::new(&["~Run time", ">Attempts", ">Failed", ">This fast or faster"]);
    let mut so_far = 0;
    for bucket in buckets.iter().filter(|bucket| attempts(bucket) > 0) {
        let count = attempts(bucket);
        so_far += count;
        let per_mille = so_far.saturating_mul(1000) / total;
        table.row(&[
            &bucket
                .below
                .map_or(html!("longer"), |below| html!("under {}", below)),
            &html!("{}{}", count, meter("time", count, peak)),
            &alarming("bad", bucket.failed),
            &html!("{}.{}%", per_mille / 10, per_mille % 10),
        ]);
    }
    table.or(
        "No attempt was timed",
        "Sidekiq's own workers time only what succeeds.",
    )
}
