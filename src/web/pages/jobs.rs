//! The jobs in one place, with search, paging and changes to all the matches.

use super::job_table::JobTable;
use super::page::{ROWS, Total};
use super::verb::Verb;
use super::{Page, batches, job, queues, search};
use crate::admin::{Filter, Place, Record};
use crate::capabilities::results::{State, Status};
use crate::error::Result;
use crate::web::html::{Html, Link, html};
use crate::web::parts::{card, choice, counted, note};

pub(super) fn link(place: &Place) -> Link {
    match place {
        Place::Schedule => Link::to("scheduled"),
        Place::Retry => Link::to("retries"),
        Place::Dead => Link::to("dead"),
        Place::Anywhere => Link::to("search"),
        _ => Link::to("jobs").with("in", place),
    }
}

pub(super) fn title(place: &Place) -> Html {
    match place {
        Place::Queue(name) => html!("Queue {}", name),
        Place::Schedule => html!("Scheduled"),
        Place::Retry => html!("Retries"),
        Place::Dead => html!("Dead"),
        Place::Limit(id) => html!("Waiting for {}", id),
        Place::Waiting => html!("Waiting for a limit"),
        Place::Order(key) => html!("In order behind the first of {}", key),
        Place::Ordered => html!("In order"),
        Place::Held => html!("Held"),
        Place::Running => html!("Running"),
        Place::Anywhere => html!("Search"),
    }
}

/// What the time of a job in this place is.
pub(super) fn time_name(place: &Place) -> &'static str {
    match place {
        Place::Schedule | Place::Retry => "Due",
        Place::Dead => "Died",
        Place::Running => "Started",
        Place::Anywhere => "Time",
        _ => "Enqueued",
    }
}

pub(super) fn why_empty(place: &Place) -> &'static str {
    match place {
        Place::Queue(_) => "This queue is empty.",
        Place::Schedule => "A job that is pushed with a delay waits here.",
        Place::Retry => "A job that fails waits here for its next attempt.",
        Place::Dead => "A job ends here when it has no retry left.",
        Place::Limit(_) | Place::Waiting => "A job waits here while its limit has no free slot.",
        Place::Order(_) | Place::Ordered => "A job waits here until those before it have ended.",
        Place::Held => "A stdq worker holds a job from its fetch to its end.",
        Place::Running => "Workers report their jobs every few seconds.",
        Place::Anywhere => "Every queue and set is empty.",
    }
}

pub(super) fn list(page: &Page, place: &Place) -> Result<Html> {
    let filter = search::filter(page);
    let mut rows = JobTable::new(page, place);
    let mut unsearched = 0;
    let total = read_page(page, place, &filter, &mut unsearched, &mut |job| {
        rows.add(job)
    })?;
    let has_matches = !matches!(total, Total::Exactly(0));
    let mut notes = Html::default();
    if !has_matches && let Some(status) = sought_status(page)? {
        if *place == Place::Anywhere && status.state.has_ended() && !is_dead(page, &status)? {
            return Ok(job::kept(page, &status));
        }
        let link = job::link_by_id(&status.jid).around(&"The job with that id");
        notes.add(&note(
            "main",
            &html!("{} has the status {}.", link, status.state.name()),
        ));
    }
    if unsearched > 0 {
        let jobs = counted(unsearched, "job");
        notes.add(&note(
            "main",
            &html!("The hidden arguments of {} were not searched.", jobs),
        ));
    }
    let table = if has_matches {
        rows.table
            .or("No more jobs", "The list ends before this page.")
    } else if filter.matches_all() {
        rows.table.or("No jobs", why_empty(place))
    } else {
        rows.table.or(
            "No job matches",
            "Case counts, and the class and the id must be exact.",
        )
    };

    // Emptying every place at once is left to the command line.
    let is_everything = *place == Place::Anywhere && filter.matches_all();
    let mut tools = Html::default();
    if has_matches && !is_everything && !page.site.guard.read_only {
        let scope = if filter.matches_all() {
            "all…"
        } else {
            "matches…"
        };
        for verb in Verb::for_place(place) {
            let link = page.still().with("ask", &verb.name());
            tools.add(&choice(&link, &format!("{} {scope}", verb.name()), false));
            if page.get("ask") == verb.name() {
                notes.add(&ask(page, place, &filter, verb)?);
            }
        }
    }
    if let Place::Queue(name) = place {
        notes.add(&queues::notice(page, name)?);
    }
    if !page.get("batch").is_empty() {
        notes.add(&batches::notice(page, page.get("batch"))?);
    }
    Ok(html!(
        "{}{}{}{}{}",
        page.heading(&title(place), &tools),
        notes,
        search::form(page),
        card("", &"", &table),
        page.pager(total)
    ))
}

/// The status of a kept job, if the search is for its id.
fn sought_status(page: &Page) -> Result<Option<Status>> {
    let mut ids = ["id", "text"].into_iter().map(|name| page.get(name).trim());
    match ids.find(|id| !id.is_empty()) {
        Some(id) if page.admin.has_jids() => page.admin.store().status(id),
        _ => Ok(None),
    }
}

/// Whether it is in the dead set, where the rest of the search has ruled it out.
fn is_dead(page: &Page, status: &Status) -> Result<bool> {
    Ok(status.state == State::Dead && page.admin.find(&Place::Dead, &status.jid)?.is_some())
}

/// Shows `visit` this page's jobs, and counts those of all the pages.
fn read_page(
    page: &Page,
    place: &Place,
    filter: &Filter,
    unsearched: &mut u64,
    visit: &mut dyn FnMut(&Record),
) -> Result<Total> {
    let mut filter = filter.clone();
    filter.reversed = *place == Place::Dead;
    if filter.matches_all() && *place != Place::Anywhere {
        let filter = filter.skip(page.skip()).limit(ROWS);
        page.admin.for_all(place, &filter, &mut |job| visit(&job))?;
        let place = page.admin.real_place(place)?;
        return Ok(Total::Exactly(page.admin.store().count(&place)?));
    }
    let read = |meet: &mut dyn FnMut(Record) -> bool| {
        if *place == Place::Anywhere {
            // What stdq's workers run is among the held jobs.
            let in_ruby = |job: Record| !job.runs_in_ruby || meet(job);
            page.admin.each(&Place::Running, &filter, in_ruby)?;
        }
        *unsearched = page.admin.search(place, &filter, meet)?;
        Ok(())
    };
    page.count_while_showing(read, |job| visit(&job))
}

/// Says how many jobs a change to all the matches is about, before it can be made.
fn ask(page: &Page, place: &Place, filter: &Filter, verb: Verb) -> Result<Html> {
    let mut count = 0;
    let mut unsuited = 0;
    let action = verb.action("");
    page.admin.for_all(place, filter, &mut |job| {
        if action
            .as_ref()
            .is_some_and(|action| action.applies_to(&job))
        {
            count += 1;
        } else {
            unsuited += 1;
        }
    })?;
    if count == 0 {
        let text = html!("{} applies to none of these jobs.", verb.name());
        return Ok(note("warn", &text));
    }
    let target = page.here.with("page", &"").with("at", place);
    let question = html!(
        "<b>{} {}?</b> {}This takes in every page, and jobs that arrive meanwhile. {}{}",
        verb.name(),
        counted(count, "job"),
        (unsuited > 0).then(|| html!("It does not apply to {} more. ", unsuited)),
        page.button(verb, &target.with("all", &"yes")),
        choice(&page.here, "Cancel", false)
    );
    Ok(note("warn", &question))
}
