//! Batches.

use std::collections::HashMap;

use super::page::{ROWS, Total};
use super::{Page, job, jobs};
use crate::admin::{Filter, Place};
use crate::capabilities::batches::BatchStatus;
use crate::error::Result;
use crate::web::chart::meter;
use crate::web::html::{Html, Link, html};
use crate::web::parts::{Table, alarming, clipped, counted, note, tag};

/// How many of the soonest retries, and of the latest dead, are looked through.
const MOST_READ: usize = 10_000;

/// The jobs of one batch that are retrying or dead.
#[derive(Default)]
struct Trouble {
    retrying: u64,
    dead: u64,
    /// Failed members that are known not to be in the dead set.
    gone: u64,
    /// Each with where it is.
    callbacks: Vec<(String, Place)>,
}

pub(super) fn batches(page: &Page) -> Result<Html> {
    let batches = page.admin.batches(page.skip(), ROWS)?;
    let mut table = Table::new(&["~Batch", "~State", ">Ended", ">Pending", ">Failed"]);
    for (batch, trouble) in batches.iter().zip(troubles(page, &batches)?) {
        let (tone, state) = state(batch, &trouble);
        let mut name = clipped(name(batch), 200);
        if batch.pending + batch.failed > trouble.gone {
            name = Link::to("search").with("batch", &batch.id).around(&name);
        }
        let ended = batch.total.saturating_sub(batch.pending);
        table.row(&[
            &html!("{}<small><code>{}</code></small>", name, batch.id),
            &html!("{}{}", tag(tone, state), details(batch, &trouble)),
            &html!(
                "{} of {}{}",
                ended,
                batch.total,
                meter(tone, ended, batch.total)
            ),
            &batch.pending,
            &alarming("bad", batch.failed),
        ]);
    }
    let hint = "Push one with: stdq push --file jobs.jsonl --batch 'my batch'";
    let table = page.table_or(table, "No batches", hint);
    let total = Total::Exactly(page.admin.store().count_batches()?);
    Ok(page.listing("Batches", &table, page.pager(total)))
}

fn state(batch: &BatchStatus, trouble: &Trouble) -> (&'static str, &'static str) {
    let callback_is_in = |place| trouble.callbacks.iter().any(|(_, other)| *other == place);
    match (batch.pending, batch.failed) {
        (1.., _) => ("main", "under way"),
        (0, 1..) => ("bad", "has failures"),
        _ if callback_is_in(Place::Dead) => ("bad", "callback died"),
        _ if callback_is_in(Place::Retry) => ("warn", "callback failing"),
        _ => ("good", "succeeded"),
    }
}

fn details(batch: &BatchStatus, trouble: &Trouble) -> Html {
    let mut lines = Html::default();
    let mut add = |line: Html| lines.add(&html!("<small>{}</small>", line));
    for (count, place, what) in [
        (trouble.retrying, Place::Retry, "waiting for a retry"),
        (trouble.dead, Place::Dead, "dead"),
    ] {
        if count > 0 {
            let link = jobs::link(&place).with("batch", &batch.id);
            add(link.around(&html!("{} {}", count, what)));
        }
    }
    if trouble.gone > 0 {
        add(html!(
            "{} deleted or discarded, or failed as a duplicate or an inner batch",
            trouble.gone
        ));
    }
    for (jid, place) in &trouble.callbacks {
        let what = match place {
            Place::Dead => "A callback is dead",
            _ => "A callback waits for a retry",
        };
        add(job::link_by_id(jid).around(&what));
    }
    lines
}

/// What a search for a batch's members says above them.
pub(super) fn notice(page: &Page, id: &str) -> Result<Option<Html>> {
    if !page.admin.has_jids() {
        return Ok(None);
    }
    let Some(batch) = page.admin.store().batch(id)? else {
        return Ok(None);
    };
    let state = match (batch.pending, batch.failed) {
        (0, 0) => html!("has finished, and all its jobs succeeded. Finished jobs are not listed"),
        (0, failed) => html!(
            "has finished, and {} failed. Only the dead are listed, not those that were deleted or discarded",
            counted(failed, "job")
        ),
        (pending, _) => html!("waits for {} of {}", pending, counted(batch.total, "job")),
    };
    let text = html!("The batch {} {}.", clipped(name(&batch), 200), state);
    Ok(Some(note("main", &text)))
}

fn name(batch: &BatchStatus) -> &str {
    if batch.description.is_empty() {
        &batch.id
    } else {
        &batch.description
    }
}

/// One for each batch.
fn troubles(page: &Page, batches: &[BatchStatus]) -> Result<Vec<Trouble>> {
    let mut troubles = Vec::from_iter(batches.iter().map(|_| Trouble::default()));
    if batches.is_empty() {
        return Ok(troubles);
    }
    let by_id: HashMap<_, usize> = batches.iter().map(|batch| &*batch.id).zip(0..).collect();
    let by_callback: HashMap<_, _> = HashMap::from_iter(page.admin.store().callbacks_of(batches)?);
    let mut dead_read = 0;
    for (place, filter) in [
        (Place::Retry, Filter::new()),
        (Place::Dead, Filter::new().reverse()),
    ] {
        let is_dead = place == Place::Dead;
        page.admin
            .for_all(&place, &filter.limit(MOST_READ), &mut |job| {
                dead_read += usize::from(is_dead);
                if let Some(&index) = job.batch().and_then(|id| by_id.get(&*id)) {
                    troubles[index].dead += u64::from(is_dead);
                    troubles[index].retrying += u64::from(!is_dead);
                }
                if let Some(&index) = by_callback.get(&*job.id()) {
                    troubles[index]
                        .callbacks
                        .push((job.id().into(), place.clone()));
                }
            })?;
    }
    if dead_read < MOST_READ {
        for (batch, trouble) in batches.iter().zip(&mut troubles) {
            trouble.gone = batch.failed.saturating_sub(trouble.dead);
        }
    }
    Ok(troubles)
}
