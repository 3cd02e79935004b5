//! The changes that a POST makes to jobs.

use super::changes::Outcome;
use super::verb::Verb;
use super::{Page, job, jobs, queues, search};
use crate::admin::coverage::Coverage;
use crate::admin::{Action, Place, Record};
use crate::error::{Error, Result};
use crate::web::html::{Html, Link, html};
use crate::web::parts::counted;

/// How often a change follows a job that keeps moving.
const MOST_CHASES: usize = 10;

/// Where a button on the page `from` posts a change to exactly this job.
pub(super) fn target(from: &Link, job: &Record) -> Link {
    from.with("at", job.place())
        .with("on", &job.id())
        .with("shown", &job.fingerprint())
}

/// Changes the job with this id, or with `all` every match of the page's search.
pub(super) fn change(page: &Page, verb: Verb, action: &Action, id: &str) -> Result<Outcome> {
    if id.is_empty() && page.get("all").is_empty() {
        return Err(Error::invalid(
            "name a job, or confirm that the change is for all",
        ));
    }
    let place = page.get("at").parse()?;
    let count_stopped = || match action {
        Action::Kill => page.admin.store().count_stopped_orders(),
        _ => Ok(0),
    };
    let stopped_before = count_stopped()?;
    let outcome = match id {
        "" => change_all(page, verb, action, &place)?,
        _ => change_one(page, verb, action, &place)?,
    };
    let stopped = count_stopped()?.saturating_sub(stopped_before);
    let keys = Link::to("ordered").around(&counted(stopped, "ordered key"));
    let mut warning = (stopped > 0).then(|| {
        html!(
            "This has stopped {}, as \"on_death\": \"stop\" asks. Retry the job, or let its key proceed.",
            keys
        )
    });
    if let Action::Move(queue) = action
        && outcome.changed > 0
        && !Coverage::of(&page.admin.processes()?).has(queue)
    {
        warning = Some(html!("No worker serves {}.", queue));
    }
    Ok(outcome.with_warning(warning))
}

fn change_all(page: &Page, verb: Verb, action: &Action, place: &Place) -> Result<Outcome> {
    let filter = search::filter(page);
    let mut there_already = 0;
    if let Action::Move(queue) = action {
        page.admin.for_all(place, &filter, &mut |job| {
            there_already += u64::from(job.queue().as_deref() == Some(queue));
        })?;
    }
    let remark = (there_already > 0)
        .then(|| html!(" {} had that queue already.", counted(there_already, "job")));
    Ok(match page.admin.apply(action, place, &filter)? {
        0 => Outcome::nothing(&html!("there is no job to which that applies.{}", remark)),
        changed => done(verb, action, changed, remark),
    })
}

/// A job that lives on is followed to where it is now, since one that retries every second is never
/// as it was shown. But a dead one has been revived on purpose, and one with no jid may be another.
fn change_one(page: &Page, verb: Verb, action: &Action, place: &Place) -> Result<Outcome> {
    let (id, shown) = (page.get("on"), page.get("shown"));
    let filter = job::filter(id, shown);
    if page.admin.apply(action, place, &filter)? > 0 {
        return Ok(done(verb, action, 1, None));
    }
    if *place != Place::Running && !page.admin.list(place, &filter)?.is_empty() {
        return Ok(Outcome::nothing(&"that does not apply to this job."));
    }
    let may_follow = *action != Action::Retry && *place != Place::Dead;
    let mut chases = 0;
    while let Some(job) = job::locate(page, id, shown)? {
        if !(may_follow && job.jid().is_some() && action.applies_to(&job)) || chases == MOST_CHASES
        {
            return Ok(has_moved(page, action, &job));
        }
        let as_it_is = job::filter(id, &job.fingerprint());
        if page.admin.apply(action, job.place(), &as_it_is)? > 0 {
            let remark = (job.place() != place)
                .then(|| html!(" By then it was in {}.", jobs::title(job.place())));
            return Ok(done(verb, action, 1, remark));
        }
        chases += 1;
    }
    Ok(Outcome::nothing(&"the job has finished, or was deleted."))
}

fn done(verb: Verb, action: &Action, changed: u64, remark: Option<Html>) -> Outcome {
    let (done, new_queue) = match action {
        Action::Retry => ("Enqueued", None),
        Action::Move(queue) => (
            "Moved",
            Some(html!(" The new queue is {}.", queues::link(queue))),
        ),
        Action::Kill => ("Killed", None),
        Action::Delete if verb == Verb::Abort => ("Aborted", None),
        Action::Delete => ("Deleted", None),
    };
    let text = html!(
        "{} {}.{}{}",
        done,
        counted(changed, "job"),
        new_queue,
        remark
    );
    let mut outcome = Outcome::done(&text);
    outcome.changed = changed;
    outcome
}

/// Says where the job is now, and offers the same action there.
fn has_moved(page: &Page, action: &Action, job: &Record) -> Outcome {
    if job.is_stopping {
        return Outcome::nothing(&"the job is stopping already.");
    }
    let is_the_same = |verb: &Verb| verb.action(page.get("to").trim()).as_ref() == Some(action);
    let again = Verb::for_job(job).into_iter().find(is_the_same);
    let name = match job.jid() {
        Some(_) => "It",
        None => "An equal job",
    };
    Outcome::nothing(&html!(
        "the job is no longer as it was shown. {} is now in {}.{}",
        job::link(job).around(&name),
        jobs::link(job.place()).around(&jobs::title(job.place())),
        again.and_then(|verb| page.button(verb, &target(&page.here, job)))
    ))
}
