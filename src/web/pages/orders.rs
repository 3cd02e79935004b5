//! Ordered keys.

use super::verb::Verb;
use super::{Page, job, jobs};
use crate::admin::{Admin, OrderStatus, Place};
use crate::error::Result;
use crate::web::excerpt;
use crate::web::html::{Html, Link, html};
use crate::web::parts::{Table, clipped, counted, note, some_of, tag};

pub(super) fn orders(page: &Page) -> Result<Html> {
    page.admin.refuse_resque("ordered jobs")?;
    let all = page.admin.worst_orders(usize::MAX)?;
    let (orders, pager) = page.share(&all);
    let mut table = Table::new(&["~Key", "~State", "-First job", "Pushed", ">Behind it", ">"]);
    for order in orders {
        table.row(&[
            &link(&order.key),
            &state(order),
            &job::link_by_id(&order.first).around(&html!("<code>{}</code>", order.first)),
            &page.when(order.job.as_ref().and_then(|job| job.pushed_at)),
            &order.waiting,
            &buttons(page, order),
        ]);
    }
    let hint = "A key shows here while one of its ordered jobs is under way.";
    let table = page.table_or(table, "No ordered keys", hint);
    Ok(page.listing("Ordered keys", &table, pager))
}

pub(super) fn link(key: &str) -> Html {
    jobs::link(&Place::Order(key.to_owned())).around(&excerpt::of_text(key, "", 200))
}

/// What the overview says of the keys that will not go on by themselves.
pub(super) fn warnings(page: &Page) -> Result<Html> {
    let orders = page.admin.worst_orders(Admin::AT_A_GLANCE)?;
    let stuck = orders.iter().filter(|order| order.stuck);
    let stuck = Vec::from_iter(stuck.map(|order| clipped(&order.key, 80)));
    let stopped = orders.iter().filter(|it| it.stopped && !it.stuck).count();
    let keys = |count: usize| Link::to("ordered").around(&counted(count as u64, "ordered key"));
    let mut notes = Html::default();
    if !stuck.is_empty() {
        let text = html!(
            "A lost first job has left {} stuck: {}.",
            keys(stuck.len()),
            some_of(&stuck)
        );
        notes.add(&note("bad", &text));
    }
    if stopped > 0 {
        notes.add(&note(
            "warn",
            &html!("A dead job has stopped {}.", keys(stopped)),
        ));
    }
    Ok(notes)
}

fn state(order: &OrderStatus) -> Option<Html> {
    let job = order.job.as_ref();
    let (tone, why) = match job {
        None if order.stuck => (
            "bad",
            html!("Its first job was deleted or run outside stdq. Proceed releases the next."),
        ),
        _ if order.stuck || order.stopped => (
            "bad",
            html!("Its first job is dead. Retry runs it first, and Proceed skips it."),
        ),
        Some(job) if job.failures > 0 => {
            let failures = counted(job.failures.into(), "failure");
            (
                "warn",
                html!("{} so far. The others wait for it.", failures),
            )
        }
        _ => ("dim", Html::default()),
    };
    let error = job.and_then(|job| job.error.as_deref());
    Some(html!(
        "{}<small>{}</small>{}",
        tag(tone, order.state()?),
        why,
        error.map(|error| html!(
            "<small class=\"bad\">{}</small>",
            excerpt::of_text(error, "", 200)
        ))
    ))
}

/// Only those that would help.
fn buttons(page: &Page, order: &OrderStatus) -> Html {
    let mut buttons = Html::default();
    if let Some(job) = &order.job {
        let verbs: &[Verb] = match job.place {
            Place::Dead => &[Verb::Retry],
            Place::Retry => &[Verb::Retry, Verb::Kill, Verb::Delete],
            _ if job.failures > 0 => &[Verb::Kill, Verb::Delete],
            _ => &[],
        };
        let target = page.here.with("at", &job.place).with("on", &order.first);
        let target = target.with("shown", &job.fingerprint);
        for &verb in verbs {
            buttons.add(&page.row_button(verb, &target, &order.first));
        }
    }
    if order.stuck || order.stopped {
        let target = page.here.with("on", &order.key).with("shown", &order.first);
        buttons.add(&page.row_button(Verb::Proceed, &target, &order.key));
    }
    buttons
}
