//! What the buttons of the schedules do.

use super::form;
use crate::error::{Error, Result};
use crate::web::html::html;
use crate::web::pages::Page;
use crate::web::pages::changes::Outcome;
use crate::web::pages::verb::Verb;

pub(in crate::web::pages) fn change(page: &Page, verb: Verb, name: &str) -> Result<Outcome> {
    let client = &page.admin.client;
    if verb == Verb::Add {
        if !page.site.adds_schedules {
            return Err(Error::invalid(
                "adding schedules needs --allow-new-schedules",
            ));
        }
        client.swap_schedule(None, &form::schedule(page, None)?)?;
        return with_next_tick(page, "Added", name.trim());
    }
    let Some(listing) = client.schedule(name)? else {
        return Ok(Outcome::nothing(&"there is no such schedule."));
    };
    Ok(match verb {
        Verb::Save => {
            client.swap_schedule(Some(&listing), &form::schedule(page, Some(&listing))?)?;
            with_next_tick(page, "Saved", name)?
        }
        Verb::PushNow => listing
            .run_now(client)
            .map(|_| Outcome::done(&"Pushed 1 job."))?,
        Verb::Pause if client.pause_schedule(name)? => Outcome::done(&html!("Paused {}.", name)),
        Verb::Pause => Outcome::nothing(&"it was paused already."),
        Verb::Resume if client.resume_schedule(name)? => with_next_tick(page, "Resumed", name)?,
        Verb::Resume => Outcome::nothing(&"it was not paused."),
        Verb::Delete if client.remove_schedule(name)? => Outcome::done(&html!("Deleted {}.", name)),
        Verb::Delete => Outcome::nothing(&"there is no such schedule."),
        _ => return Err(Error::invalid("there is no such change")),
    })
}

fn with_next_tick(page: &Page, done: &str, name: &str) -> Result<Outcome> {
    let listing = page.admin.client.schedule(name)?;
    let next = listing.and_then(|listing| listing.next_local_time());
    let next = next.map(|time| html!(" Its next tick is at {}.", time));
    Ok(Outcome::done(&html!("{} {}.{}", done, name, next)))
}
