//! Batches.

use std::collections::HashMap;

use super::page::{ROWS, Total};
use super::{Page, jobs};
use crate::admin::{Filter, Place};
use crate::capabilities::batches::BatchStatus;
use crate::error::Result;
use crate::web::chart::meter;
use crate::web::html::{Html, Link, html};
use crate::web::parts::{Table, alarming, clipped, counted, note, tag};

/// How many of the soonest retries are looked through for members.
const MOST_RETRIES: usize = 10_000;

pub(super) fn batches(page: &Page) -> Result<Html> {
    let batches = page.admin.batches(page.skip(), ROWS)?;
    let retrying = if batches.iter().any(|batch| batch.pending > 0) {
        retrying_members(page)?
    } else {
        HashMap::new()
    };
    let mut table = Table::new(&["~Batch", "State", ">Ended", ">Pending", ">Failed"]);
    for batch in &batches {
        let BatchStatus {
            id,
            total,
            pending,
            failed,
            ..
        } = batch;
        let (tone, state) = match (pending, failed) {
            (1.., _) => ("main", "under way"),
            (0, 1..) => ("bad", "has failures"),
            (0, 0) => ("good", "succeeded"),
        };
        let mut name = clipped(name(batch), 200);
        if pending + failed > 0 {
            name = Link::to("search").with("batch", id).around(&name);
        }
        let hint = retrying.get(id).map(|count| {
            let link = jobs::link(&Place::Retry).with("batch", id);
            html!(
                "<small>{}</small>",
                link.around(&html!("{} waiting for a retry", count))
            )
        });
        let ended = total.saturating_sub(*pending);
        table.row(&[
            &html!("{}<small><code>{}</code></small>", name, id),
            &html!("{}{}", tag(tone, state), hint),
            &html!("{} of {}{}", ended, total, meter(tone, ended, *total)),
            pending,
            &alarming("bad", *failed),
        ]);
    }
    let hint = "Push one with: stdq push --file jobs.jsonl --batch 'my batch'";
    let table = page.table_or(table, "No batches", hint);
    let total = Total::Exactly(page.admin.store().count_batches()?);
    Ok(page.listing("Batches", &table, page.pager(total)))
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
            "has finished, and {} failed. Only the dead are listed",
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

/// How many members of each batch wait for a retry.
fn retrying_members(page: &Page) -> Result<HashMap<String, u64>> {
    let mut counts = HashMap::new();
    let soonest = Filter::new().limit(MOST_RETRIES);
    page.admin.for_all(&Place::Retry, &soonest, &mut |job| {
        if let Some(id) = job.batch() {
            *counts.entry(id.into_owned()).or_default() += 1;
        }
    })?;
    Ok(counts)
}
