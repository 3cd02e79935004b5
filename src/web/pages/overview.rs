//! The overview.

use std::cmp::Reverse;

use super::{Page, orders, queues, workers};
use crate::admin::Stats;
use crate::error::Result;
use crate::util::sort;
use crate::web::chart::activity;
use crate::web::html::{Html, Link, html};
use crate::web::parts::{alarming, card, tile};

/// How many queues the overview shows: those that are furthest behind.
const FIRST_QUEUES: usize = 8;

pub(super) fn overview(page: &Page) -> Result<Html> {
    let (span, spans) = page.span(&["1h", "8h", "3d", "30d", "180d"]);
    let periods = match span.as_secs() / 86_400 {
        days @ 4.. => page.admin.history(days as u32)?,
        _ => page.admin.series(None, span)?,
    };
    let mut stats = page.admin.stats()?;
    let processes = page.admin.processes()?;
    let alive = processes.iter().filter(|process| !process.silent);
    let running = alive.map(|process| process.running.len() as u64).sum();

    sort::by_key(&mut stats.queues, |queue| {
        Reverse((queue.latency.max(queue.longest_wait), queue.size))
    });
    let count = stats.queues.len();
    let behind = &stats.queues[..count.min(FIRST_QUEUES)];
    let all = Link::to("queues").around(&html!("All {}", count as u64));
    Ok(html!(
        "{}{}{}{}{}{}",
        page.heading(&"Overview", &spans),
        workers::warnings(page, &processes, &stats.queues)?,
        orders::warnings(page)?,
        tiles(&stats, running),
        activity(&periods),
        card(
            "Queues",
            &(count > FIRST_QUEUES).then_some(all),
            &queues::table(page, behind, &processes)
        )
    ))
}

fn tiles(stats: &Stats, running: u64) -> Html {
    let mut tiles = Html::default();
    for (page, label, tone, count) in [
        ("classes", "Processed", "", Some(stats.processed)),
        ("errors", "Failed", "", Some(stats.failed)),
        ("", "Expired", "", Some(stats.expired)),
        (
            "locks",
            "Duplicates",
            "",
            (stats.duplicates > 0).then_some(stats.duplicates),
        ),
        (
            "dead",
            "Trimmed",
            "warn",
            (stats.trimmed > 0).then_some(stats.trimmed),
        ),
        ("busy", "Running", "main", Some(running)),
        ("queues", "Enqueued", "", Some(stats.enqueued)),
        ("limits", "Limited", "", Some(stats.waiting)),
        (
            "ordered",
            "In order",
            "",
            Some(stats.ordered).filter(|&count| count > 0),
        ),
        ("scheduled", "Scheduled", "", Some(stats.scheduled)),
        ("retries", "Retries", "warn", stats.retries),
        ("dead", "Dead", "bad", Some(stats.dead)),
    ] {
        tiles.add(&count.map(|count| tile(&Link::to(page), label, &alarming(tone, count))));
    }
    html!("<div class=\"tiles\">{}</div>", tiles)
}
