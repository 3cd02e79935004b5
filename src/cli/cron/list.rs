//! `stdq cron` with no word.

use std::time::SystemTime;

use crate::admin::Secrecy;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::operate::list::Pages;
use crate::cli::operate::table::{Row, row};
use crate::cli::output::print;
use crate::cli::setting::Setting;
use crate::clock::Moment;
use crate::cron::{Listing, Schedule, Search};
use crate::error::Result;

pub(super) const FLAGS: &[Flag] = &[
    Flag::new(
        "text",
        "TEXT",
        "only schedules with this in their name, class or description",
    ),
    Flag::new("paused", "", "only paused schedules"),
    Flag::new("skip", "N", "leave out the first N that match"),
    Flag::new("limit", "N", "only the first N that match").short('n'),
    Flag::new("json", "", "print one JSON object for each schedule"),
];

pub(super) fn list(call: &Call, declared: &[Schedule]) -> Result<()> {
    let search = Search {
        text: call.text("text")?.unwrap_or_default(),
        only_paused: call.is_on("paused")?,
        declared,
    };
    let skip = call.read("skip", Setting::count)?.unwrap_or(0);
    let limit = call.read("limit", Setting::count)?.unwrap_or(usize::MAX);
    let as_json = call.is_on("json")?;
    let admin = call.admin()?;
    let secrecy = admin.secrecy()?;
    let mut pages = Pages::new(&admin, as_json)?;
    let mut count = 0;
    search.each(&admin.client, skip, &mut |listing| {
        count += 1;
        if count <= limit {
            pages.add(row(&listing, &secrecy), listing.job.payload.text().len());
        }
        count < limit
    })?;
    if count == 0 && skip == 0 && search.matches_all() && !as_json {
        return print("no schedules; add one with `cron add`, or under \"cron\" in stdq.json\n");
    }
    pages.finish("such schedules")
}

fn row(listing: &Listing, secrecy: &Secrecy) -> Row {
    let seconds = |time: Option<SystemTime>| time.map(|time| Moment::from(time).seconds());
    row! {
        "name": Name = listing.name(),
        "schedule": Text = listing.expression(),
        "zone": Text = listing.zone(),
        "class": Text = listing.class(),
        "added": Text = !listing.is_configured(),
        "paused": Text = listing.is_paused(),
        "last_at": Time = seconds(listing.last_tick()),
        "last_success_at": Time = seconds(listing.last_success()),
        "next_at": Time = seconds(listing.next_tick()),
        "local_time": Name = listing.next_local_time(),
        "no_worker": Text = listing.is_unserved(),
        "description": Text = listing.description(),
        "args": Json = secrecy.args_of(&listing.job.payload).to_value(),
        "queue": Json = &*listing.job.queue,
    }
}
