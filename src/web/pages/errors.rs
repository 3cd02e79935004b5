//! The retrying and the dead, grouped by class and error.

use super::{Page, job, jobs};
use crate::admin::{FailureGroup, Filter, Place, Record};
use crate::error::Result;
use crate::web::chart::meter;
use crate::web::html::{Html, Link, html};
use crate::web::parts::{Table, class_name};

pub(super) fn errors(page: &Page) -> Result<Html> {
    let all = page.admin.failures(None, &Filter::new())?;
    let (groups, pager) = page.share(&all);
    let mut table = Table::new(&["~Class", "~Latest error", "State", ">Jobs", "Last failed"]);
    for FailureGroup {
        count,
        dead,
        latest,
    } in groups
    {
        let retrying = count - dead;
        let among_retrying = link(page.admin.retries(), latest);
        let among_dead = link(&Place::Dead, latest);
        let state = |link: &Link, tone: &str, state: &str, count: u64| {
            let tag = html!("<span class=\"tag {}\">{} {}</span>", tone, state, count);
            (count > 0).then(|| html!("{} ", link.around(&tag)))
        };
        let tone = if retrying > *dead { "warn" } else { "bad" };
        let all_of_them = match (retrying, dead) {
            (0, _) => among_dead.clone(),
            (_, 0) => among_retrying.clone(),
            _ => link(&Place::Anywhere, latest).with("failed", &"yes"),
        };
        table.row(&[
            &all_of_them.around(&class_name(latest.class(), 100)),
            &job::error(latest, "", 200),
            &html!(
                "{}{}",
                state(&among_retrying, "warn", "retrying", retrying),
                state(&among_dead, "bad", "dead", *dead)
            ),
            &html!("{}{}", count, meter(tone, *count, all[0].count)),
            &page.when(latest.failed_at()),
        ]);
    }
    let hint = "Retrying and dead jobs are grouped here by class and error.";
    let table = page.table_or(table, "No errors", hint);
    Ok(page.listing("Errors", &table, pager))
}

/// To the jobs of a group in one place, where all of them can be retried, and to no others.
fn link(place: &Place, member: &Record) -> Link {
    let class = member.class().unwrap_or_default();
    let error = member.error_class().unwrap_or_default();
    let lacks = match (class, &*error) {
        ("", "") => "class or error",
        ("", _) => "class",
        (_, "") => "error",
        _ => "",
    };
    let link = jobs::link(place).with("lacks", &lacks);
    link.with("class", &class).with("error", &error)
}
