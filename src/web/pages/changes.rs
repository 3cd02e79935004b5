//! What a POST can change. It is sent to the page that it is about, with `do` for its verb and
//! `on` for its object, and is answered with a redirect to that page.
//!
//! A page may be stale, so a button also says what was `shown`: which copy of a job, or which
//! owner of a lock. Any other job or lock is left alone.

use super::verb::Verb;
use super::{Page, job, job_changes, queues};
use crate::error::{Error, ErrorKind, Result};
use crate::web::html::{Html, Link, Show, html};
use crate::web::parts::note;

pub(super) struct Outcome {
    pub(super) changed: u64,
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

    pub(super) fn with_warning(mut self, warning: Option<Html>) -> Self {
        self.note.add(&warning.map(|text| note("warn", &text)));
        self
    }
}

/// Makes the change, and returns where to go next.
pub(super) fn make(page: &Page) -> Result<Link> {
    let verb = Verb::named(page.get("do"));
    let verb = verb.ok_or_else(|| Error::invalid("there is no such change"))?;
    let on = page.get("on");
    let logged_change = || {
        let log = &page.site.log;
        let change = format!("{} {on} at {}", verb.name(), page.here);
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

/// Where to go after a button's change has failed: back to the page that it was on, with a note.
pub(super) fn refused(page: &Page, error: Error) -> Result<Link> {
    if page.get("view").is_empty() {
        return Err(error);
    }
    let text = html!("{} failed: {}.", page.get("do"), error.to_string());
    let id = page.site.presses.once(None, &|| Ok(note("bad", &text)))?;
    if page.get("from") != "job" {
        return Ok(page.after_press(&id));
    }
    let job = job::link_by_id(page.get("on")).with("in", &page.get("at"));
    let job = job.with("copy", &page.get("shown"));
    Ok(job.with("back", &page.here).with("note", &id))
}

fn apply(page: &Page, verb: Verb, on: &str) -> Result<Outcome> {
    #[cfg(feature = "cron")]
    if page.here.page == "cron" {
        return super::cron::change(page, verb, on);
    }
    if let Some(action) = verb.action(page.get("to").trim()) {
        return job_changes::change(page, verb, &action, on);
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
        Verb::Set => super::limits::set(page, on),
        Verb::Reset => super::limits::reset(page, on),
        _ => Err(Error::invalid("there is no such change")),
    }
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
