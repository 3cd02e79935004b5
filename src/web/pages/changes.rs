//! What a POST can change. It is sent to the page that it is about, with `do` for its verb and
//! `on` for its object, and is answered with a redirect to that page.
//!
//! A page may be stale, so a button also says what was `shown`: which copy of a job, or which
//! owner of a lock. Anything else is left alone.

use super::verb::Verb;
use super::{Page, job, jobs, queues, search};
use crate::admin::coverage::Coverage;
use crate::admin::{Action, Filter, Place, Record};
use crate::error::{Error, ErrorKind, Result};
use crate::web::html::{Html, Link, Show, html};
use crate::web::parts::{counted, note};

pub(super) struct Outcome {
    changed: u64,
    note: Html,
}

impl Outcome {
    pub(super) fn done(text: &dyn Show) -> Self {
        Self {
            changed: 1,
            note: note("good", text),
        }
    }

    pub(super) fn nothing(reason: &dyn Show) -> Self {
        Self {
            changed: 0,
            note: note("warn", &html!("Nothing was changed: {}", reason)),
        }
    }

    fn with_warning(mut self, warning: Option<Html>) -> Self {
        self.note.add(&warning.map(|text| note("warn", &text)));
        self
    }
}

/// Makes the change, and returns where to go next.
pub(super) fn make(page: &Page) -> Result<Link> {
    let verb = Verb::with_label(page.get("do"));
    let verb = verb.ok_or_else(|| Error::invalid("there is no such change"))?;
    let on = page.get("on");
    let logged_change = || {
        let log = &page.site.log;
        let change = format!("{} {on} at {}", verb.label(), page.here);
        match apply(page, verb, on) {
            Ok(Outcome { changed, note }) => {
                log.info(format_args!("{change}: {changed} changed"));
                Ok(note)
            }
            Err(error) => {
                log.warn(format_args!("{change}: {error}"));
                Err(error)
            }
        }
    };
    let button = (!page.get("view").is_empty()).then(|| page.form.to_string());
    let note = page.site.presses.once(button.as_deref(), &logged_change)?;
    Ok(page.after_press(&note))
}

fn apply(page: &Page, verb: Verb, on: &str) -> Result<Outcome> {
    #[cfg(feature = "cron")]
    if page.here.page == "cron" {
        return super::cron::change(page, verb, on);
    }
    if let Some(action) = verb.action(page.get("to").trim()) {
        return change_jobs(page, verb, &action, on);
    }
    match verb {
        Verb::Pause => {
            page.admin.pause(on)?;
            let ignored = queues::ignored_pause(on, &page.admin.processes()?);
            Ok(Outcome::done(&html!("The queue {} is paused.", on)).with_warning(ignored))
        }
        Verb::Resume => {
            page.admin.resume(on)?;
            Ok(Outcome::done(&html!("The pause of {} has ended.", on)))
        }
        Verb::Quiet | Verb::Stop => order(page, verb, on),
        Verb::Release => release(page, on),
        Verb::Proceed => proceed(page, on),
        _ => Err(Error::invalid("there is no such change")),
    }
}

/// Changes the job with this id, or with `all` every match of the page's search.
fn change_jobs(page: &Page, verb: Verb, action: &Action, id: &str) -> Result<Outcome> {
    let filter = match (id, page.get("all")) {
        ("", "") => {
            return Err(Error::invalid(
                "name a job, or confirm that the change is for all",
            ));
        }
        ("", _) => search::filter(page),
        (id, _) => job::filter(id, page.get("shown")),
    };
    let place = page.get("at").parse()?;
    let changed = page.admin.apply(action, &place, &filter)?;
    if changed == 0 && id.is_empty() {
        return Ok(Outcome::nothing(&"there is no job to which that applies."));
    }
    if changed == 0 {
        return explain_miss(page, action, &place, &filter);
    }
    let done = match action {
        Action::Retry => "Enqueued",
        Action::Move(_) => "Moved",
        Action::Kill => "Killed",
        Action::Delete if verb == Verb::Abort => "Aborted",
        Action::Delete => "Deleted",
    };
    let mut text = html!("{} {}.", done, counted(changed, "job"));
    let mut warning = None;
    if let Action::Move(queue) = action {
        let link = queues::link(queue);
        text.add(&html!(" The new queue is {}.", link));
        if !Coverage::of(&page.admin.processes()?).has(queue) {
            warning = Some(html!("No worker serves {}.", queue));
        }
    }
    let outcome = Outcome::done(&text).with_warning(warning);
    Ok(Outcome { changed, ..outcome })
}

/// Says why one job was not changed. If it has moved, the note offers the same action there.
fn explain_miss(page: &Page, action: &Action, place: &Place, shown: &Filter) -> Result<Outcome> {
    if *place != Place::Running && !page.admin.list(place, shown)?.is_empty() {
        return Ok(Outcome::nothing(&"that does not apply to this job."));
    }
    let Some(job) = job::locate(page, page.get("on"), page.get("shown"))? else {
        return Ok(Outcome::nothing(&"the job has finished, or was deleted."));
    };
    let is_the_same = |verb: &Verb| verb.action(page.get("to").trim()).as_ref() == Some(action);
    let again = Verb::for_job(&job).into_iter().find(is_the_same);
    Ok(Outcome::nothing(&html!(
        "the job is no longer as it was shown. {} is now in {}.{}",
        job::link(&job).around(&if job.jid().is_some() {
            "It"
        } else {
            "An equal job"
        }),
        jobs::link(job.place()).around(&jobs::title(job.place())),
        again.and_then(|verb| page.button(verb, &target(&page.here, &job)))
    )))
}

/// Where a button on the page `from` posts a change to exactly this job.
pub(super) fn target(from: &Link, job: &Record) -> Link {
    from.with("at", job.place())
        .with("on", &job.id())
        .with("shown", &job.fingerprint())
}

fn order(page: &Page, verb: Verb, id: &str) -> Result<Outcome> {
    let processes = page.admin.processes()?;
    let Some(process) = processes.iter().find(|process| process.id == id) else {
        return Ok(Outcome::nothing(&"that worker has gone."));
    };
    if verb == Verb::Stop {
        page.admin.stop(process)?;
        Ok(Outcome::done(&"The worker is told to stop."))
    } else {
        page.admin.quiet(process)?;
        Ok(Outcome::done(&"The worker is told to be quiet."))
    }
}

fn release(page: &Page, name: &str) -> Result<Outcome> {
    Ok(if page.admin.unlock_from(name, shown(page))? {
        Outcome::done(&"The lock is released.")
    } else {
        Outcome::nothing(&"the job that was shown no longer has that lock.")
    })
}

fn proceed(page: &Page, key: &str) -> Result<Outcome> {
    match page.admin.proceed_from(key, shown(page)) {
        Ok(true) => Ok(Outcome::done(&"The key goes on without its first job.")),
        Ok(false) => Ok(Outcome::nothing(&"the key has gone on meanwhile.")),
        Err(error) if error.kind() == ErrorKind::Other => {
            Ok(Outcome::nothing(&html!("{}.", error.to_string())))
        }
        Err(error) => Err(error),
    }
}

fn shown<'a>(page: &Page<'a>) -> Option<&'a str> {
    Some(page.get("shown")).filter(|jid| !jid.is_empty())
}
