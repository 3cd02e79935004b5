//! The limits in use, and their overrides.

use super::changes::Outcome;
use super::verb::Verb;
use super::{Page, jobs};
use crate::admin::{LimitStatus, Place};
use crate::capabilities::limits::DeclaredLimit;
use crate::error::{Error, Result};
use crate::parse;
use crate::web::html::{Html, html};
use crate::web::parts::{Table, alarming, card, choice, clipped, tag};

pub(super) fn limits(page: &Page) -> Result<Html> {
    let all = page.admin.limits()?;
    let (limits, pager) = page.share(&all);
    let mut table = Table::new(&[
        "~Limit",
        "Kind",
        ">Allows",
        ">In use",
        ">Waiting",
        ">Longest wait",
        ">",
    ]);
    let paused = |span| html!("<small class=\"warn\">paused for {}</small>", span);
    for limit in limits {
        let (kind, name) = limit.id.split_once(':').unwrap_or(("", &limit.id));
        let place = match &limit.queue {
            Some(queue) => Place::Queue(queue.clone()),
            None => Place::Limit(limit.id.clone()),
        };
        let title = match name.strip_suffix(":*") {
            Some(name) => html!("{}<small>all keys</small>", clipped(name, 200)),
            None => jobs::link(&place).around(&clipped(name, 200)),
        };
        let reset = limit
            .has_own_override
            .then(|| page.button_on(Verb::Reset, &limit.id));
        table.row(&[
            &title,
            &html!("{}{}", kind, limit.paused_for.map(paused)),
            &allows(kind, limit),
            &html!(
                "{}{}",
                limit.used,
                (kind == "per_process").then_some(" in all")
            ),
            &alarming("warn", limit.waiting),
            &limit.longest_wait,
            &reset.flatten(),
        ]);
    }
    let hint = "A limit shows here while jobs run or wait under it, or it has an override.";
    let table = page.table_or(table, "No limit is in use", hint);
    let listing = page.listing("Limits", &table, pager);
    Ok(html!("{}{}", listing, form(page)?))
}

fn allows(kind: &str, limit: &LimitStatus) -> Html {
    let mut text = html!(
        "{}{}{}",
        u64::from(limit.count),
        (kind == "per_process").then_some(" in each worker"),
        limit.interval.map(|interval| html!(" per {}", interval))
    );
    if limit.is_overridden {
        let label = if limit.count == 0 { "held" } else { "override" };
        let usual = |count| html!("<small>configured: {}</small>", u64::from(count));
        text.add(&html!(
            "{}{}",
            tag("warn", label),
            limit.configured.map(usual)
        ));
    }
    text
}

fn form(page: &Page) -> Result<Option<Html>> {
    let declared = page.admin.store().declared_limits(&[])?;
    if declared.is_empty() || page.site.guard.read_only {
        return Ok(None);
    }
    if page.is_live() {
        return Ok(Some(choice(&page.still(), "Override a limit…", false)));
    }
    let mut options = Html::default();
    for limit in DeclaredLimit::distinct(&declared) {
        let (id, label) = (limit.id(None), limit.to_string());
        options.add(&html!("<option value=\"{}\">{}</option>", id, label));
    }
    let form = html!(
        "<form class=\"fields\" method=\"post\" action=\"{}\">\
         <label><small>Limit</small><select name=\"on\">{}</select></label>\
         <label><small>Key</small><input name=\"key\" placeholder=\"all keys\"></label>\
         <label><small>Allows</small><input name=\"count\" type=\"number\" min=\"0\" required \
         placeholder=\"0 holds its jobs\"></label><div><button>{}</button></div></form>",
        page.action(Verb::Set, &page.here),
        options,
        Verb::Set.name()
    );
    Ok(Some(card("Override a limit", &"until it is reset", &form)))
}

pub(super) fn set(page: &Page, id: &str) -> Result<Outcome> {
    let text = page.get("count").trim();
    let count = parse::expect(parse::count(text), "a whole number of jobs", text)?;
    let store = page.admin.store();
    let declared = store.declared_limits(&[])?;
    let Some(limit) = declared.iter().find(|limit| limit.id(None) == id) else {
        return Err(Error::invalid(format!("there is no limit {id:.255}")));
    };
    let key = Some(page.get("key").trim()).filter(|key| !key.is_empty());
    if key.is_some() && limit.by.is_none() {
        return Ok(Outcome::nothing(&html!("{} does not count by a key.", id)));
    }
    let real_key = key.map(|key| page.admin.real_key(key)).transpose()?;
    let real_id = limit.id_to_override(real_key.as_deref())?;
    store.set_overrides(&[(real_id, count)], &declared)?;
    let id = limit.id(key);
    Ok(Outcome::done(&html!(
        "{} now allows {}.",
        id,
        u64::from(count)
    )))
}

pub(super) fn reset(page: &Page, id: &str) -> Result<Outcome> {
    let store = page.admin.store();
    let real = match page.admin.real_place(&Place::Limit(id.to_owned()))? {
        Place::Limit(real) if store.limit_overrides()?.contains_key(&real) => real,
        _ => return Ok(Outcome::nothing(&"that limit has no override.")),
    };
    store.reset_overrides(&[real], &store.declared_limits(&[])?)?;
    Ok(Outcome::done(&html!("The override of {} has ended.", id)))
}
