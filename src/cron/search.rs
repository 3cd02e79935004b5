//! Finding schedules, a page at a time.

use super::store::Row;
use super::{Listing, Schedule};
use crate::client::Client;
use crate::error::Result;
use crate::json::to_text;

const AT_ONCE: usize = 200;

/// Which schedules to list.
#[derive(Default)]
pub(crate) struct Search<'a> {
    /// In the name, the class or the description, in any case.
    pub text: &'a str,
    pub only_paused: bool,
    /// They take the place of the published ones of their names.
    pub declared: &'a [Schedule],
}

impl Client {
    /// The schedule of this name, configured or added.
    ///
    /// # Errors
    /// If Redis cannot be asked.
    pub fn schedule(&self, name: &str) -> Result<Option<Listing>> {
        Search::default().find(self, name)
    }

    /// A page of the schedules that have `text` in their name, class or description. The configured
    /// ones come first, and each kind is in the order of its names. An empty text matches all, and
    /// any other has them read until the page is full.
    ///
    /// # Errors
    /// If Redis cannot be asked.
    pub fn schedules(&self, text: &str, skip: usize, limit: usize) -> Result<Vec<Listing>> {
        let search = Search {
            text,
            ..Search::default()
        };
        search.page(self, skip, limit)
    }
}

impl Search<'_> {
    pub(crate) fn matches_all(&self) -> bool {
        self.text.is_empty() && !self.only_paused
    }

    /// All the configured ones, whether or not they match.
    pub(crate) fn configured(&self, client: &Client) -> Result<Vec<Listing>> {
        let rows = client.schedule_store()?.configured_schedules()?;
        let now = rows.now;
        let mut all = Listing::published(rows);
        for schedule in self.declared {
            let mut listing = Listing::declared(schedule, client.format(), now, &all)?;
            match Listing::position(&all, listing.name()) {
                Ok(position) => all[position] = listing,
                Err(position) => {
                    // It can be paused before any worker has published it.
                    (listing.row, _) = client.store().added_schedule(listing.name())?;
                    all.insert(position, listing);
                }
            }
        }
        Ok(all)
    }

    pub(crate) fn find(&self, client: &Client, name: &str) -> Result<Option<Listing>> {
        let mut configured = self.configured(client)?;
        if let Ok(position) = Listing::position(&configured, name) {
            return Ok(Some(configured.swap_remove(position)));
        }
        let (row, now) = client.store().added_schedule(name)?;
        Ok(Listing::added(row, client.format(), now))
    }

    pub(crate) fn page(&self, client: &Client, skip: usize, limit: usize) -> Result<Vec<Listing>> {
        let mut page = Vec::new();
        self.each(client, skip, &mut |listing| {
            page.push(listing);
            page.len() < limit
        })?;
        page.truncate(limit);
        Ok(page)
    }

    /// Gives `visit` each match after the first `skip`, until it returns false.
    pub(crate) fn each(
        &self,
        client: &Client,
        mut skip: usize,
        visit: &mut dyn FnMut(Listing) -> bool,
    ) -> Result<()> {
        let configured = self.configured(client)?;
        // With no condition, Redis can do the skipping.
        let mut unread = match self.matches_all() {
            true => skip.saturating_sub(configured.len()),
            false => 0,
        };
        skip -= unread;
        let text = self.text.to_lowercase();
        let mut offer = |listing: Listing| {
            let has_text = |part: &&str| part.to_lowercase().contains(&text);
            let parts = [listing.name(), listing.class(), listing.description()];
            if (self.only_paused && !listing.is_paused()) || !parts.iter().any(has_text) {
                return true;
            }
            let is_skipped = skip > 0;
            skip = skip.saturating_sub(1);
            is_skipped || visit(listing)
        };
        if !configured.into_iter().all(&mut offer) {
            return Ok(());
        }
        // Most of those that do not match can be told without reading their definitions.
        let quoted = to_text(&text);
        let may_match = |row: &Row| {
            (row.is_paused() || !self.only_paused)
                && row
                    .definition
                    .to_lowercase()
                    .contains(&quoted[1..quoted.len() - 1])
        };
        let mut last_name = String::new();
        loop {
            let places = u32::try_from(unread).unwrap_or(u32::MAX);
            let page = client
                .store()
                .added_schedules(&last_name, places, AT_ONCE)?;
            let Some(last) = page.rows.last() else {
                return Ok(());
            };
            (last_name, unread) = (last.name.clone(), 0);
            let read = |row| Listing::added(row, client.format(), page.now);
            if !page
                .rows
                .into_iter()
                .filter(may_match)
                .filter_map(read)
                .all(&mut offer)
            {
                return Ok(());
            }
        }
    }
}
