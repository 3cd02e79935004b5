//! The form that adds a schedule, or gives an added one other times.

use std::time::Duration;

use crate::clock::{SPAN_FORMS, parse_span};
use crate::cron::{Listing, Schedule};
use crate::error::{Error, Result};
use crate::job::Request;
use crate::json::{Raw, Style};
use crate::parse;
use crate::web::html::{Html, html};
use crate::web::pages::Page;
use crate::web::pages::verb::Verb;
use crate::web::parts::{card, choice, empty, note};

/// A box's name, its label, and what it shows while it is empty.
type Field = (&'static str, &'static str, &'static str);

const NAME: Field = ("on", "Name", "");
const EXPRESSION: Field = (
    "expression",
    "Schedule",
    "such as 0 8 * * mon-fri, or @every 10m",
);
const ZONE: Field = ("zone", "Time zone", "UTC");
const DESCRIPTION: Field = ("description", "Description", "");

const TO_ADD: &[Field] = &[
    NAME,
    EXPRESSION,
    ZONE,
    ("job_class", "Class", ""),
    ("args", "Arguments, as a JSON array", "[]"),
    ("job_queue", "Queue", "default"),
    DESCRIPTION,
    ("catch_up", "Fire a missed tick up to this late", "1h"),
    (
        "skip",
        "Skip ticks while the last job runs, for at most",
        "never",
    ),
];
const TO_EDIT: &[Field] = &[
    EXPRESSION,
    ZONE,
    DESCRIPTION,
    ("catch_up", "Fire a missed tick up to this late", "as it is"),
];

pub(super) fn add_link(page: &Page) -> Option<Html> {
    let link = page.still().with("form", &"add");
    page.site
        .adds_schedules
        .then(|| choice(&link, "Add…", false))
}

pub(super) fn edit_link(page: &Page, name: &str) -> Html {
    if page.site.guard.read_only {
        return html!("{}", name);
    }
    let link = page.still().with("form", &"edit").with("on", &name);
    link.around(&name)
}

pub(super) fn asked_for(page: &Page) -> Result<Option<Html>> {
    Ok(match page.get("form") {
        _ if page.site.guard.read_only => None,
        "add" if page.site.adds_schedules => Some(form(page, Verb::Add, &|_| "", None)),
        "edit" => Some(match page.admin.client.schedule(page.get("on"))? {
            Some(listing) => form(page, Verb::Save, &|name| value(&listing, name), None),
            None => {
                page.status.set(404);
                page.listing(
                    "Cron",
                    &empty("There is no such schedule", "It may have been deleted."),
                    None,
                )
            }
        }),
        _ => None,
    })
}

fn value<'a>(listing: &'a Listing, name: &str) -> &'a str {
    match name {
        "expression" => listing.expression(),
        // An expression that names its zone may be given another, which this box would contradict.
        "zone" if listing.zone() != "UTC" && !listing.expression().contains(listing.zone()) => {
            listing.zone()
        }
        "description" => listing.description(),
        _ => "",
    }
}

fn sent_verb(page: &Page) -> Option<Verb> {
    Verb::named(page.get("do")).filter(|verb| matches!(verb, Verb::Add | Verb::Save))
}

/// Whether the request is this form's.
pub(in crate::web::pages) fn is_sent(page: &Page) -> bool {
    page.here.page == "cron" && sent_verb(page).is_some()
}

/// The form again as it was sent, under the cause.
pub(in crate::web::pages) fn refused(page: &Page, error: &Error) -> Html {
    let verb = sent_verb(page).unwrap_or(Verb::Add);
    let cause = note("bad", &error.to_string());
    form(page, verb, &|name| page.get(name), Some(cause))
}

fn form<'a>(page: &Page, verb: Verb, value: &dyn Fn(&str) -> &'a str, cause: Option<Html>) -> Html {
    let name = page.get("on");
    let (title, fields, target, delete) = match verb {
        Verb::Add => (html!("Add a schedule"), TO_ADD, page.still(), None),
        _ => {
            let target = page.still().with("on", &name);
            let delete = page.button(Verb::Delete, &target);
            (html!("{}", name), TO_EDIT, target, delete)
        }
    };
    let mut boxes = Html::default();
    for (name, label, hint) in fields {
        boxes.add(&html!(
            "<label><small>{}</small><input name=\"{}\" value=\"{}\" placeholder=\"{}\"></label>",
            label,
            name,
            value(name),
            hint
        ));
    }
    let form = html!(
        "<form class=\"fields\" method=\"post\" action=\"{}\">{}<div><button>{}</button> {}</div></form>",
        page.action(verb, &target),
        boxes,
        verb.name(),
        choice(&page.still(), "Cancel", false)
    );
    page.title.set(title.clone());
    html!(
        "<div class=\"bar\"><h1 id=\"content\" tabindex=\"-1\">{}</h1>{}</div>{}{}",
        title,
        delete,
        cause,
        card("", &"", &form)
    )
}

/// What the form says. An `old` schedule keeps its job.
pub(super) fn schedule(page: &Page, old: Option<&Listing>) -> Result<Schedule> {
    let expression = page.get("expression");
    let mut schedule = match old {
        Some(old) => old.with_expression(expression)?,
        None => Schedule::new(page.get("on").trim(), expression, request(page)?)?,
    };
    if let Some(zone) = given(page, "zone") {
        schedule = schedule.zone(zone)?;
    }
    if let Some(window) = span(page, "catch_up")? {
        schedule = schedule.catch_up(window);
    }
    if let Some(at_most) = span(page, "skip")? {
        schedule = schedule.skip_while_running(at_most);
    }
    Ok(schedule.description(page.get("description").trim()))
}

fn request(page: &Page) -> Result<Request> {
    let cure = "the arguments must be a JSON array, such as [\"a.png\", 640]";
    let args = Raw::new(given(page, "args").unwrap_or("[]"));
    let args = args.map_err(|error| Error::from(error).within(&cure))?;
    if !args.is_array() {
        return Err(Error::invalid(cure));
    }
    let class = page.get("job_class").trim().to_owned();
    let request = Request::from_parts(class.into(), args.rewritten(Style::Compact));
    Ok(request.queue(given(page, "job_queue").unwrap_or("default").to_owned()))
}

fn given<'a>(page: &Page<'a>, name: &str) -> Option<&'a str> {
    Some(page.get(name).trim()).filter(|text| !text.is_empty())
}

fn span(page: &Page, name: &str) -> Result<Option<Duration>> {
    let read = |text| parse::expect(parse_span(text), SPAN_FORMS, text);
    given(page, name).map(read).transpose()
}
