//! One job.

use std::time::SystemTime;

use super::verb::Verb;
use super::{Page, job_changes, jobs, orders, queues, route};
use crate::admin::{Filter, Place, Record};
use crate::capabilities::expiry;
use crate::capabilities::order::Turn;
use crate::capabilities::results::{State, Status};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::Progress;
use crate::json::Raw;
use crate::web::chart::meter;
use crate::web::html::{Html, Link, Show, html};
use crate::web::parts::{card, class_name, clipped, empty, tag};
use crate::web::{backtrace, excerpt};

/// A payload can be 16 MiB.
const MOST_LETTERS: usize = 64 * 1024;

/// To whichever job has this id.
pub(super) fn link_by_id(id: &str) -> Link {
    Link::to("job").with("id", &id)
}

/// To exactly this copy of a job.
pub(super) fn link(record: &Record) -> Link {
    link_by_id(&record.id())
        .with("in", record.place())
        .with("copy", &record.fingerprint())
}

/// The same from a list, to which a change then leads back.
pub(super) fn link_from(page: &Page, record: &Record) -> Link {
    link(record).with("back", &page.here)
}

/// The first job with this id, and with this fingerprint unless that is empty.
pub(super) fn filter(id: &str, fingerprint: &str) -> Filter {
    let mut filter = Filter::new().id(id).limit(1);
    filter.fingerprint = Some(fingerprint.to_owned());
    filter
}

/// Finds a job wherever it has gone. One with no jid has another id in each place, so it is known
/// by the half of its fingerprint that lasts.
pub(super) fn locate(page: &Page, id: &str, fingerprint: &str) -> Result<Option<Record>> {
    let mut filter = Filter::new();
    match fingerprint.get(..fingerprint.len() / 2) {
        None | Some("") => filter = filter.id(id),
        Some(lasting) => filter.fingerprint = Some(lasting.to_owned()),
    }
    page.admin.locate(&filter)
}

/// `sought` is marked, if it is there.
pub(super) fn error(record: &Record, sought: &str, most_letters: usize) -> Option<Html> {
    let class = record.error_class();
    let class = class.map(|class| excerpt::of_text(&class, sought, 100));
    let message = record.error_message();
    match (
        class,
        message.map(|text| excerpt::of_text(&text, sought, most_letters)),
    ) {
        (Some(class), Some(message)) => Some(html!("{}: {}", class, message)),
        (class, message) => class.or(message),
    }
}

pub(super) fn arguments(record: &Record, sought: &str, most_letters: usize) -> Html {
    match record.class() {
        Some(_) => excerpt::of_json(&record.args_text(), sought, most_letters),
        None => excerpt::of_text(&record.args_text(), sought, most_letters),
    }
}

pub(super) fn progress(Progress { done, total }: Progress) -> Html {
    html!("{} of {}{}", done, total, meter("main", done, total))
}

/// The job that the page's query names. It may have moved on since the link was made.
fn find(page: &Page) -> Result<Option<Record>> {
    let id = page.get("id").trim();
    let copy = page.get("copy");
    let in_its_place = match page.get("in").parse() {
        Ok(Place::Anywhere) | Err(_) => None,
        Ok(place) => page.admin.list(&place, &filter(id, copy))?.pop(),
    };
    match in_its_place {
        None => locate(page, id, copy),
        found => Ok(found),
    }
}

pub(super) fn payload(page: &Page) -> Result<Option<Vec<u8>>> {
    Ok(find(page)?.map(|record| record.original().to_vec()))
}

pub(super) fn job(page: &Page) -> Result<Html> {
    let status = page.admin.store().status(page.get("id").trim())?;
    // A job that has succeeded is nowhere, so the search is spared.
    let has_succeeded = status
        .as_ref()
        .is_some_and(|it| it.state == State::Succeeded);
    let is_of_a_copy = !page.get("copy").is_empty();
    let found = if has_succeeded && !is_of_a_copy {
        None
    } else {
        find(page)?
    };
    let Some(record) = found else {
        return Ok(status.map_or_else(|| gone(page), |status| kept(page, &status)));
    };
    let list = back(page).unwrap_or_else(|| jobs::link(record.place()));
    let target = job_changes::target(&list, &record).with("from", &"job");
    let mut buttons = Html::default();
    for verb in Verb::for_job(&record) {
        buttons.add(&page.button(verb, &target));
    }
    let class = class_name(record.class(), 200);
    let heading = page.heading(&class, &buttons);
    page.title
        .set(html!("{} {}", class, clipped(&record.id(), 40)));
    let facts = card("", &"", &facts(page, &record, status.as_ref()));
    Ok(html!("{}{}{}", heading, facts, texts(&record)))
}

fn gone(page: &Page) -> Html {
    page.status.set(404);
    let why = "It has finished, or was deleted. Only jobs with \"keep\" leave a status behind.";
    page.listing("Job", &empty("This job is gone", why), None)
}

/// For a job of which there is nothing but its status.
pub(super) fn kept(page: &Page, status: &Status) -> Html {
    let class = class_name(Some(&status.class), 200);
    let mut content = page.heading(&class, &"");
    page.title
        .set(html!("{} {}", class, clipped(&status.jid, 40)));
    let mut facts = Facts::default();
    facts.add("Id", &html!("<code>{}</code>", clipped(&status.jid, 200)));
    facts.add_status(status);
    if status.state == State::Dead && !was_deleted(status) {
        let fate =
            "Not in the dead set. It was discarded, came too late, or has been removed from there.";
        facts.add("Where", &fate);
    }
    facts.add("Queue", &queues::link(&status.queue));
    content.add(&card("", &"", &facts.finish()));
    if let Some(result) = &status.result {
        let text = excerpt::of_json(&result.to_string(), "", MOST_LETTERS);
        content.add(&card("Result", &"", &html!("<pre>{}</pre>", text)));
    }
    if let Some(class) = &status.error_class {
        let message = status.error_message.as_deref().unwrap_or_default();
        let text = html!(
            "<pre class=\"bad\">{}: {}</pre>",
            class,
            excerpt::of_text(message, "", MOST_LETTERS)
        );
        content.add(&card("Error", &"", &text));
    }
    content
}

fn was_deleted(status: &Status) -> bool {
    status.state == State::Dead && status.error_class.as_deref() == Some(Record::DELETED)
}

#[derive(Default)]
struct Facts(Html);

impl Facts {
    /// One with nothing to show is left out.
    fn add(&mut self, name: &str, value: &dyn Show) {
        let value = html!("{}", value);
        if !value.is_empty() {
            self.0.add(&html!("<dt>{}</dt><dd>{}</dd>", name, value));
        }
    }

    fn add_status(&mut self, status: &Status) {
        let tone = match status.state {
            State::Succeeded => "good",
            State::Retrying => "warn",
            State::Dead => "bad",
            _ => "main",
        };
        let name = match was_deleted(status) {
            true => "deleted",
            false => status.state.name(),
        };
        self.add("State", &tag(tone, name));
        self.add("Progress", &status.progress.map(progress));
    }

    fn finish(self) -> Html {
        html!("<dl>{}</dl>", self.0)
    }
}

/// The list that led here, with its search and its page.
fn back(page: &Page) -> Option<Link> {
    let given = page.get("back").strip_prefix("./")?;
    let (path, query) = given.split_once('?').unwrap_or((given, ""));
    let mut link = Link::to(route(path)?.path);
    link.query.read(query.as_bytes());
    Some(link)
}

/// The error, the backtrace, the arguments and the payload.
fn texts(record: &Record) -> Html {
    let mut cards = Html::default();
    let mut add = |title, aside: &dyn Show, tone, text: Html| {
        let text = html!("<pre class=\"{}\">{}</pre>", tone, text);
        cards.add(&card(title, aside, &text));
    };
    if let Some(error) = error(record, "", MOST_LETTERS) {
        add("Error", &"", "bad", error);
    }
    let backtrace = backtrace::of(record).filter(|frames| !frames.is_empty());
    if let Some(frames) = &backtrace {
        add("Backtrace", &"", "", clipped(frames, 2 * MOST_LETTERS));
    }
    if record.class().is_some() {
        add("Arguments", &"", "", arguments(record, "", MOST_LETTERS));
    }
    let mut whole = link(record);
    whole.page = "payload";
    let payload = by_member(
        &String::from_utf8_lossy(record.original()),
        backtrace.is_some(),
    );
    add(
        "Payload",
        &whole.around(&"All of it, as stored"),
        "",
        payload,
    );
    cards
}

fn facts(page: &Page, record: &Record, status: Option<&Status>) -> Html {
    let mut facts = Facts::default();
    let time = |time: Option<SystemTime>| {
        let exact = Moment::from(time?).iso8601();
        Some(html!("{} <small>{}</small>", page.when(time), exact))
    };
    let stamp = |name| time(record.payload.as_ref()?.moment(name).map(Into::into));
    let batch = |id: &str| Link::to("search").with("batch", &id).around(&id);
    let place = record.place();
    let failures = u64::from(record.failures());
    facts.add("Id", &html!("<code>{}</code>", clipped(&record.id(), 200)));
    if let Some(status) = status {
        facts.add_status(status);
    }
    facts.add("Where", &jobs::link(place).around(&jobs::title(place)));
    facts.add("Queue", &record.queue().as_deref().map(queues::link));
    facts.add("Created", &stamp("created_at"));
    facts.add(jobs::time_name(place), &time(record.at()));
    facts.add("Expires", &stamp(expiry::FIELD));
    facts.add("Failures", &(failures > 0).then_some(failures));
    facts.add("Last failed", &time(record.failed_at()));
    facts.add("Worker", &record.worker());
    facts.add("Batch", &record.batch().as_deref().map(batch));
    facts.add(
        "Unique lock",
        &record.lock().map(|name| clipped(&name, 200)),
    );
    let turn = record.payload.as_ref().and_then(Turn::of);
    let stops = turn.is_some_and(|turn| turn.stops_on_death);
    let stops =
        stops.then(|| html!(" <small>It stops if its first job dies or is killed.</small>"));
    let order = |key: String| html!("{}{}", orders::link(&key), stops);
    facts.add("Ordered key", &record.order().map(order));
    facts.finish()
}

/// An object with each member on a line of its own, and any other text as it is.
fn by_member(text: &str, has_backtrace: bool) -> Html {
    let Some(object) = Raw::new(text).ok().filter(|raw| raw.is_object()) else {
        return clipped(text, MOST_LETTERS);
    };
    let line = |(key, value): (Raw, Raw)| {
        let name = key.as_word();
        let is_backtrace = name == "error_backtrace" || (name == "backtrace" && value.is_array());
        let value = if has_backtrace && is_backtrace {
            "(shown above)"
        } else {
            value.text()
        };
        format!("  {}: {value}", key.text())
    };
    let lines: Vec<_> = object.members().map(line).collect();
    excerpt::of_json(&format!("{{\n{}\n}}", lines.join(",\n")), "", MOST_LETTERS)
}
