//! Listing and changing jobs.

use super::action::Change;
use super::failures::Groups;
use super::secrecy::Secrecy;
use super::{Action, Admin, FailureGroup, Filter, Place, Progress, Record};
use crate::error::Result;
use crate::store::inspect::{Planner, ScanOptions};

/// A job can slip from a place that is yet to be searched into one that has been.
const SEARCHES: usize = 3;

impl Admin {
    /// Shows `visit` each match in order, in constant memory, until it returns false.
    ///
    /// It is no snapshot. A job that stays in its place throughout is shown once, and one that
    /// comes or goes meanwhile may be missed.
    pub fn each(
        &self,
        place: &Place,
        filter: &Filter,
        mut visit: impl FnMut(Record) -> bool,
    ) -> Result<()> {
        self.search(place, filter, &mut visit).map(drop)
    }

    /// The matches, all in memory. Give the filter a [`limit`](Filter::limit).
    pub fn list(&self, place: &Place, filter: &Filter) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        self.for_all(place, filter, &mut |record| records.push(record))
            .map(|()| records)
    }

    /// The first job with this [id](Record::id), by a search of the whole place. A search of
    /// [`Anywhere`](Place::Anywhere) also finds a job that Ruby is running.
    pub fn find(&self, place: &Place, id: &str) -> Result<Option<Record>> {
        let filter = Filter::new().id(id).limit(1);
        match place {
            Place::Anywhere => self.locate(&filter),
            _ => Ok(self.list(place, &filter)?.pop()),
        }
    }

    /// The first match anywhere, even if it is on the move.
    pub(crate) fn locate(&self, filter: &Filter) -> Result<Option<Record>> {
        let filter = filter.clone().limit(1);
        for place in [&Place::Anywhere; SEARCHES]
            .into_iter()
            .chain([&Place::Running])
        {
            if let Some(job) = self.list(place, &filter)?.pop() {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    /// The matches among the retrying and the dead, or in one place, grouped by class and error
    /// class. The largest group comes first.
    pub fn failures(&self, place: Option<&Place>, filter: &Filter) -> Result<Vec<FailureGroup>> {
        let mut groups = Groups::default();
        let both = [self.retries(), &Place::Dead];
        let mut rest = filter.clone();
        let places = if place.is_some() {
            place.as_slice()
        } else {
            &both
        };
        for place in places {
            self.for_all(place, &rest.clone(), &mut |record| {
                rest.limit = rest.limit.map(|limit| limit.saturating_sub(1));
                if record.has_failed() {
                    groups.add(record);
                }
            })?;
        }
        Ok(groups.largest_first())
    }

    /// Changes every match, and returns how many there were. An empty filter clears the place.
    ///
    /// It takes time in proportion to the place's size, and is safe while workers and producers
    /// run. Each job changes in one atomic move, so an error or a crash midway loses none.
    pub fn apply(&self, action: &Action, place: &Place, filter: &Filter) -> Result<u64> {
        self.change(action, place, filter, false, &mut |_| ())
    }

    /// Like [`apply`](Self::apply), and reports after every few hundred jobs.
    pub fn apply_with_progress(
        &self,
        action: &Action,
        place: &Place,
        filter: &Filter,
        mut report: impl FnMut(Progress),
    ) -> Result<u64> {
        self.change(action, place, filter, false, &mut report)
    }

    /// How many jobs [`apply`](Self::apply) would change.
    pub fn dry_run(&self, action: &Action, place: &Place, filter: &Filter) -> Result<u64> {
        self.change(action, place, filter, true, &mut |_| ())
    }

    pub(crate) fn change(
        &self,
        action: &Action,
        place: &Place,
        filter: &Filter,
        is_dry: bool,
        report: &mut dyn FnMut(Progress),
    ) -> Result<u64> {
        let store = self.store();
        let now = &|| store.clock.now();
        let mut change = Change {
            action,
            filter,
            keys: &store.keys,
            secrecy: Secrecy::default(),
            started: now(),
            now,
            progress: Progress::default(),
            has_unsearched: false.into(),
            report,
        };
        change.check(place)?;
        let place = &self.real_place(place)?;
        change.secrecy = self.secrecy()?;
        change.started = store.read_clock()?;
        let outcome = match place {
            Place::Running => self.cancel_running(&mut change, is_dry),
            _ if is_dry => store.records(place, ScanOptions::default(), &mut |record| {
                let would_change = change.room() > 0 && change.plan(record).is_some();
                change.advance(1, would_change.into());
                change.room() > 0
            }),
            Place::Queue(name) if *action == Action::Delete && filter.matches_all() => store
                .change(place, &mut change)
                .and_then(|()| store.forget_queue(name)),
            Place::Anywhere if filter.count_ids() > 0 && *action != Action::Retry => (0..SEARCHES)
                .try_for_each(|_| {
                    let is_done = change.progress.changed >= filter.count_ids() as u64;
                    match is_done || change.room() == 0 {
                        true => Ok(()),
                        false => store.change(place, &mut change),
                    }
                }),
            _ => store.change(place, &mut change),
        };
        let changed = change.progress.changed;
        outcome
            .map(|()| changed)
            .map_err(|error| error.after(if is_dry { 0 } else { changed }))
    }

    /// Deletes the held job that a heartbeat showed as running.
    fn cancel(&self, worker: &str, running: &Record) -> Result<bool> {
        // With Resque the jid is one that the worker made up, which the held payload lacks, so only
        // the worker can drop the job.
        if !self.has_jids() {
            let (mut moves, id) = (self.store().moves(), running.id());
            return moves.cancel(worker, &id, &id).apply().map(|_| true);
        }
        let mut copies = self.list(&Place::Held, &Filter::new().id(running.id()))?;
        copies.retain(|held| held.worker() == Some(worker));
        // A heartbeat leaves out large arguments, so none of them may be equal.
        let has_other_args = |held: &&Record| held.args_text() != running.args_text();
        let Some(held) = copies.iter().min_by_key(has_other_args) else {
            return Ok(false);
        };
        let mut only_it = Filter::new();
        only_it.fingerprint = Some(held.fingerprint());
        Ok(self.apply(&Action::Delete, &Place::Held, &only_it)? > 0)
    }

    /// Only stdq's workers can be told to stop a job.
    fn cancel_running(&self, change: &mut Change, is_dry: bool) -> Result<()> {
        for process in self.processes()?.iter().filter(|it| it.is_stdq()) {
            for job in &process.running {
                let is_chosen = change.room() > 0 && !job.is_stopping && change.filter.matches(job);
                let is_changed = is_chosen && (is_dry || self.cancel(&process.id, job)?);
                change.advance(1, is_changed.into());
            }
        }
        Ok(())
    }

    pub(crate) fn for_all(
        &self,
        place: &Place,
        filter: &Filter,
        take: &mut dyn FnMut(Record),
    ) -> Result<()> {
        self.each(place, filter, |record| {
            take(record);
            true
        })
    }

    /// Returns how many jobs it passed over, since their hidden arguments could not be searched.
    pub(crate) fn search(
        &self,
        place: &Place,
        filter: &Filter,
        visit: &mut dyn FnMut(Record) -> bool,
    ) -> Result<u64> {
        // With no condition, Redis can skip by index.
        let unread = if filter.matches_all() { filter.skip } else { 0 };
        let mut skip = filter.skip - unread;
        let mut room = filter.limit.unwrap_or(usize::MAX);
        let secrecy = self.secrecy()?;
        let mut unsearched = 0;
        self.store().records(
            &self.real_place(place)?,
            ScanOptions {
                reversed: filter.reversed,
                skip: unread,
            },
            &mut |mut record| {
                secrecy.apply(&mut record);
                if room == 0 || !filter.matches(&record) {
                    unsearched += u64::from(filter.cannot_search(&record));
                    return room > 0;
                }
                if skip > 0 {
                    skip -= 1;
                    return true;
                }
                room -= 1;
                visit(record) && room > 0
            },
        )?;
        Ok(unsearched)
    }
}
