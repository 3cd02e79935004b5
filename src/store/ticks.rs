//! Cron's state: each schedule's last tick, and the definitions that workers publish.

use std::time::Duration;

use super::Store;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::Entry;
use crate::redis::Reply;

/// What Redis has on one schedule.
pub(crate) struct Record {
    pub name: String,
    pub definition: String,
    pub last: Option<Moment>,
}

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

impl Store {
    /// Takes a tick and adds its job in one move, so that no crash can come between the two.
    pub(crate) fn tick(&self, name: &str, at: Moment, job: &Entry) -> Result<Fired> {
        let mut moves = self.adding_moves();
        moves.step(&[&"raise", &self.keys.ticks(), &name, &at.seconds()]).add(std::slice::from_ref(job));
        Ok(match moves.apply_each()?.pop().unwrap_or_default().checked() {
            Ok(Reply::Integer(0)) => Fired::Already,
            Ok(Reply::Nil) => Fired::Pushed(job.payload.jid().to_owned()),
            Ok(holder) => Fired::Skipped(holder.text().to_owned()),
            Err(error) => Fired::Failed(error),
        })
    }

    /// Redis's time, and the published schedules in the order of their names.
    pub(crate) fn schedules(&self) -> Result<(Moment, Vec<Record>)> {
        let mut look = self.moves();
        look.step(&[&"reply", &"TIME"]).end();
        for hash in [self.keys.schedules(), self.keys.ticks()] {
            look.step(&[&"reply", &"HGETALL", &hash]).end();
        }
        let [time, definitions, ticks] = look.apply()?.into_parts();
        let (ticks, mut records): (Vec<_>, _) = (ticks.into_pairs().collect(), Vec::<Record>::new());
        for (name, definition) in definitions.into_pairs() {
            let last = ticks.iter().find(|(other, _)| *other == name);
            let last = last.and_then(|(_, tick)| Moment::from_score(tick.text()));
            let record = Record { name: name.text().into(), definition: definition.text().into(), last };
            records.insert(records.partition_point(|other| other.name < record.name), record);
        }
        let [seconds, micros] = time.into_parts().map(|part| part.integer());
        Ok((Moment::from_seconds(seconds) + Duration::from_micros(micros as u64), records))
    }

    /// `definitions` has each name and then its text.
    pub(crate) fn publish_schedules(&self, definitions: &[String], forgotten: &[&str]) -> Result<()> {
        let (mut moves, schedules) = (self.moves(), self.keys.schedules());
        moves
            .step_over(&[&"HDEL", &schedules], forgotten)
            .step_over(&[&"HDEL", &self.keys.ticks()], forgotten);
        moves.step_over(&[&"HSET", &schedules], definitions).apply().map(drop)
    }
}
