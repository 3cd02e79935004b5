//! The schedules.

mod changes;
mod form;

pub(super) use changes::change;
pub(super) use form::{is_sent, refused};

use super::Page;
use super::page::{ROWS, Total};
use super::verb::Verb;
use crate::admin::Secrecy;
use crate::cron::{Listing, Search};
use crate::error::Result;
use crate::web::excerpt;
use crate::web::html::{Html, html};
use crate::web::parts::{Table, card, choice, clipped, tag};

pub(super) fn schedules(page: &Page) -> Result<Html> {
    if let Some(form) = form::asked_for(page)? {
        return Ok(form);
    }
    let (state, states) = page.choose("state", &["All", "Paused"]);
    let search = Search {
        text: page.get("text").trim(),
        only_paused: state == "Paused",
        declared: &[],
    };
    let (listings, total) = matches(page, &search)?;
    let secrecy = page.admin.secrecy()?;
    let mut table = Table::new(&[
        "~Name",
        "-Schedule",
        "~Job",
        "-Queue",
        "Last tick",
        "Last success",
        "Next tick",
        ">",
    ]);
    for listing in &listings {
        add_row(&mut table, page, listing, &secrecy);
    }
    let table = if search.matches_all() {
        let hint = "Add one with stdq cron add, under \"cron\" in stdq.json, or here with --allow-new-schedules.";
        page.table_or(table, "No schedules", hint)
    } else {
        page.table_or(
            table,
            "No schedule matches",
            "The search is in names, classes and descriptions.",
        )
    };
    Ok(html!(
        "{}{}{}{}",
        page.heading(&"Cron", &html!("{}{}", form::add_link(page), states)),
        search_box(page),
        card("", &"", &table),
        page.pager(total)
    ))
}

fn matches(page: &Page, search: &Search) -> Result<(Vec<Listing>, Total)> {
    let client = &page.admin.client;
    if search.matches_all() {
        let (added, _) = client.store().count_added_schedules()?;
        let total = Total::Exactly(search.configured(client)?.len() + added.all);
        return Ok((search.page(client, page.skip(), ROWS)?, total));
    }
    let mut shown = Vec::new();
    let total = page.count_while_showing(
        |visit| search.each(client, 0, visit),
        |listing| shown.push(listing),
    )?;
    Ok((shown, total))
}

fn search_box(page: &Page) -> Html {
    if page.is_live() {
        let search = choice(&page.still(), "Search…", false);
        return html!("<div class=\"bar\">{}{}</div>", page.get("text"), search);
    }
    html!(
        "<form class=\"bar\" role=\"search\"><input type=\"hidden\" name=\"state\" value=\"{}\">\
         <label><small>Name, class or description</small><input name=\"text\" value=\"{}\"></label>\
         <button>Search</button></form>",
        page.get("state"),
        page.get("text")
    )
}

fn add_row(table: &mut Table, page: &Page, listing: &Listing, secrecy: &Secrecy) {
    let (name, job) = (listing.name(), &listing.job);
    let (title, trouble) = match listing.is_configured() {
        true => (
            html!("{}{}", name, tag("dim", "configured")),
            "no worker has it",
        ),
        false => (form::edit_link(page, name), "overdue"),
    };
    let is_abandoned = listing.is_configured() && listing.is_unserved();
    let next = match listing.next_local_time() {
        Some(local) => html!("{}<small>{}</small>", page.when(listing.next_tick()), local),
        None if listing.is_paused() => tag("warn", "paused"),
        None => html!("this machine lacks the zone"),
    };
    let switch = if listing.is_paused() {
        Verb::Resume
    } else {
        Verb::Pause
    };
    table.row(&[
        &html!(
            "{}{}<small>{}</small>",
            title,
            listing.is_unserved().then(|| tag("warn", trouble)),
            clipped(listing.description(), 200)
        ),
        &html!(
            "<code>{}</code><small>{}</small>",
            listing.expression(),
            listing.zone()
        ),
        &html!(
            "{}<small><code>{}</code></small>",
            clipped(listing.class(), 100),
            excerpt::of_json(secrecy.args_of(&job.payload).text(), "", 200)
        ),
        &job.queue,
        &page.when(listing.last_tick()).unwrap_or(html!("never")),
        &page.when(listing.last_success()),
        &next,
        &html!(
            "{}{}{}",
            page.button_on(Verb::PushNow, name),
            page.button_on(switch, name),
            is_abandoned.then(|| page.button_on(Verb::Delete, name))
        ),
    ]);
}
