//! Cron's state: each schedule's last tick, and the definitions that workers publish.

use std::collections::HashMap;

use super::presence::moment_in;
use super::{Moves, Store};
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::Entry;
use crate::redis::Reply;

/// What became of an attempt at a tick.
pub(crate) enum Fired {
    /// This tick, or a later one, was taken before.
    Already,
    /// Under this jid.
    Pushed(String),
    /// The job with this jid has the unique lock.
    Skipped(String),
    Failed(Error),
}

pub(crate) struct Published {
    pub name: String,
    pub definition: String,
    pub last_tick: Option<Moment>,
    /// When one of its jobs last succeeded in a stdq worker.
    pub last_success: Option<Moment>,
}

impl Store {
    /// Takes a tick and adds its job in one move, so that no crash can come between the two.
    pub(crate) fn tick(&self, name: &str, at: Moment, job: &Entry) -> Result<Fired> {
        let mut moves = self.adding_moves();
        let jobs = std::slice::from_ref(job);
        moves.check_places(jobs).end();
        moves
            .raise(&self.keys.ticks(), name, &at.seconds())
            .add(jobs)
            .read_duplicates(jobs);
        Ok(
            match moves.apply_each()?.pop().unwrap_or_default().checked() {
                Ok(Reply::Integer(0)) => Fired::Already,
                Ok(duplicates) => match duplicates.into_items().next().map(Reply::into_parts) {
                    Some([_, original]) => Fired::Skipped(original.text().to_owned()),
                    None => Fired::Pushed(job.payload.jid().to_owned()),
                },
                Err(error) => Fired::Failed(error),
            },
        )
    }

    /// Redis's time, and the schedules that workers have published.
    pub(crate) fn schedules(&self) -> Result<(Moment, Vec<Published>)> {
        let keys = &self.keys;
        let mut look = self.moves();
        look.read_time()
            .read_hash(&keys.schedules())
            .read_hash(&keys.ticks());
        look.read_hash(&keys.schedule_successes());
        let [time, definitions, ticks, successes] = look.apply()?.into_parts();
        let ticks = times_by_name(ticks);
        let successes = times_by_name(successes);
        let published = |(name, definition): (Reply, Reply)| Published {
            name: name.text().to_owned(),
            definition: definition.text().to_owned(),
            last_tick: ticks.get(name.text()).copied(),
            last_success: successes.get(name.text()).copied(),
        };
        Ok((
            moment_in(time),
            definitions.into_pairs().map(published).collect(),
        ))
    }
}

fn times_by_name(hash: Reply) -> HashMap<String, Moment> {
    let entry = |(name, seconds): (Reply, Reply)| {
        (
            name.text().to_owned(),
            Moment::from_seconds(seconds.integer()),
        )
    };
    hash.into_pairs().map(entry).collect()
}

/// Changes to the published schedules, sent in one call.
pub(crate) struct Publication<'a>(Moves<'a>);

impl<'a> Publication<'a> {
    pub(crate) fn new(store: &'a Store) -> Self {
        Self(store.moves())
    }

    pub(crate) fn define(&mut self, name: &str, definition: &str) {
        self.0
            .hash_set(&self.0.keys.schedules(), &[(&name, &definition)]);
    }

    pub(crate) fn forget(&mut self, name: &str) {
        let keys = self.0.keys;
        for hash in [keys.schedules(), keys.ticks(), keys.schedule_successes()] {
            self.0.hash_delete(&hash, &[name]);
        }
    }

    pub(crate) fn send(&self) -> Result<()> {
        self.0.apply().map(drop)
    }
}
