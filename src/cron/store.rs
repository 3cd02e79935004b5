//! Cron's calls to Redis. `schedules.lua` describes the keys, and each step under the same name.

use std::time::Duration;

use crate::clock::{Moment, milliseconds};
use crate::error::{Error, Result};
use crate::job::Entry;
use crate::redis::{Reply, Word};
use crate::store::{Moves, Part, Store, lua};

static SCHEDULES: Part = Part {
    needs: &[],
    source: lua!("schedules.lua"),
};

/// One schedule as Redis has it.
#[derive(Clone, Default)]
pub(super) struct Row {
    pub name: String,
    pub definition: String,
    after: String,
    pub last_tick: Option<Moment>,
    pub last_success: Option<Moment>,
}

/// Some schedules, and Redis's time as they were read.
pub(super) struct Rows {
    pub now: Moment,
    pub rows: Vec<Row>,
}

#[cfg(feature = "cli")]
pub(crate) struct Counts {
    pub all: usize,
    pub paused: usize,
}

pub(super) enum Due {
    Now(Rows),
    /// None is, or it is another worker's turn.
    After(Duration),
}

/// What became of an attempt at a tick.
pub(super) enum Fired {
    /// It was taken before, or the schedule has been paused or changed.
    Not,
    Pushed,
    /// The job with this jid has the unique lock.
    Skipped(String),
    Failed(Error),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Saved {
    Added,
    Replaced,
}

pub(super) enum Refusal {
    Configured,
    /// It is not as the caller has read it.
    Changed,
}

pub(super) enum Removal {
    Done,
    Absent,
    /// It is kept, and this is its definition.
    Configured(String),
}

impl Row {
    /// A schedule of which Redis knows nothing.
    pub(super) fn absent(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.after == "paused"
    }

    /// The second up to which its ticks are dealt with.
    pub(super) fn done(&self) -> Option<i64> {
        let after = self.after.parse().ok();
        after.max(self.last_tick.map(Moment::seconds))
    }

    fn read(reply: Reply) -> Self {
        let [name, definition, after, ticked, succeeded] = reply.into_parts();
        Self {
            name: name.text().to_owned(),
            definition: definition.text().to_owned(),
            after: after.text().to_owned(),
            last_tick: Moment::from_score(ticked.text()),
            last_success: Moment::from_score(succeeded.text()),
        }
    }
}

impl Rows {
    fn read(reply: Reply) -> Self {
        let [now, rows] = reply.into_parts();
        Self {
            now: Moment::from_score(now.text()).unwrap_or_default(),
            rows: rows.into_items().map(Row::read).collect(),
        }
    }
}

impl Fired {
    fn read(reply: Reply) -> Self {
        match reply.checked() {
            Ok(Reply::Integer(0)) => Self::Not,
            Ok(duplicates) => match duplicates.into_items().next().map(Reply::into_parts) {
                Some([_, original]) => Self::Skipped(original.text().to_owned()),
                None => Self::Pushed,
            },
            Err(error) => Self::Failed(error),
        }
    }
}

impl Store {
    fn schedule_step(&self, words: &[&dyn Word]) -> Result<Reply> {
        self.moves().using(&SCHEDULES).step(words).apply_one()
    }

    pub(super) fn configured_schedules(&self) -> Result<Rows> {
        self.schedule_step(&[&"read_configured_schedules"])
            .map(Rows::read)
    }

    pub(super) fn added_schedule(&self, name: &str) -> Result<(Row, Moment)> {
        let mut found = Rows::read(self.schedule_step(&[&"read_added_schedule", &name])?);
        Ok((
            found.rows.pop().unwrap_or_else(|| Row::absent(name)),
            found.now,
        ))
    }

    /// It may give fewer than `count` though more follow, but not none.
    pub(super) fn added_schedules(&self, last_name: &str, skip: u32, count: usize) -> Result<Rows> {
        self.schedule_step(&[&"read_added_schedules", &last_name, &skip, &count])
            .map(Rows::read)
    }

    /// How many there are, and when the first is to be looked at.
    #[cfg(feature = "cli")]
    pub(crate) fn count_added_schedules(&self) -> Result<(Counts, Option<Moment>)> {
        let [all, paused, first] = self
            .schedule_step(&[&"count_added_schedules"])?
            .into_parts();
        let [all, paused] = [all, paused].map(|count| count.integer() as usize);
        Ok((Counts { all, paused }, Moment::from_score(first.text())))
    }

    /// Both the added ones and those that workers have published.
    #[cfg(feature = "cli")]
    pub(crate) fn count_schedules(&self) -> Result<Counts> {
        let (added, _) = self.count_added_schedules()?;
        let configured = self.configured_schedules()?.rows;
        Ok(Counts {
            all: added.all + configured.len(),
            paused: added.paused + configured.iter().filter(|row| row.is_paused()).count(),
        })
    }

    pub(super) fn due_schedules(&self, worker: &str, turn: Duration, count: usize) -> Result<Due> {
        let turn = milliseconds(turn);
        Ok(
            match self.schedule_step(&[&"read_due_schedules", &worker, &turn, &count])? {
                Reply::Integer(wait) => Due::After(Duration::from_millis(wait as u64)),
                rows => Due::Now(Rows::read(rows)),
            },
        )
    }

    pub(super) fn set_schedule(
        &self,
        name: &str,
        definition: &str,
        expected: Option<&str>,
        replicas: u32,
    ) -> Result<Result<Saved, Refusal>> {
        let mut moves = self.adding_moves();
        moves
            .using(&SCHEDULES)
            .long_step(&[&"set_schedule", &name, &definition], expected.as_slice());
        Ok(match self.change_schedule(moves, replicas)?.text() {
            "added" => Ok(Saved::Added),
            "replaced" => Ok(Saved::Replaced),
            "configured" => Err(Refusal::Configured),
            _ => Err(Refusal::Changed),
        })
    }

    /// A configured one goes only if `published` is its definition.
    pub(super) fn remove_schedule(
        &self,
        name: &str,
        published: &str,
        replicas: u32,
    ) -> Result<Removal> {
        let mut moves = self.moves();
        moves
            .using(&SCHEDULES)
            .step(&[&"remove_schedule", &name, &published]);
        Ok(match self.change_schedule(moves, replicas)? {
            Reply::Integer(0) => Removal::Absent,
            Reply::Integer(_) => Removal::Done,
            definition => Removal::Configured(definition.text().to_owned()),
        })
    }

    /// Whether that is a change, or `None` if there is no such schedule.
    pub(super) fn set_schedule_paused(
        &self,
        name: &str,
        pauses: bool,
        is_declared: bool,
        replicas: u32,
    ) -> Result<Option<bool>> {
        let [pauses, is_declared] = [pauses, is_declared].map(u32::from);
        let mut moves = self.moves();
        moves
            .using(&SCHEDULES)
            .step(&[&"set_schedule_paused", &name, &pauses, &is_declared]);
        let result = self.change_schedule(moves, replicas)?;
        Ok((result != Reply::Nil).then(|| result.integer() == 1))
    }

    fn change_schedule(&self, mut moves: Moves, replicas: u32) -> Result<Reply> {
        let result = moves.answer(|reply| reply);
        self.replicated(&moves, replicas)?.take(result)
    }

    /// Each is a name and a definition. The result has, for each, that of the added schedule whose
    /// place it has taken.
    pub(super) fn publish_schedules(&self, all: &[(&str, String)]) -> Result<Vec<Option<String>>> {
        let mut moves = self.moves();
        for (name, definition) in all {
            let words: [&dyn Word; 3] = [&"publish_schedule", name, definition];
            moves.using(&SCHEDULES).step(&words).end();
        }
        let replaced = |old: Reply| (old != Reply::Nil).then(|| old.text().to_owned());
        Ok(moves.apply()?.into_items().map(replaced).collect())
    }
}

/// Ticks that are sent in one call, each as a move of its own.
pub(super) struct Ticks<'a>(Moves<'a>);

impl<'a> Ticks<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        let mut moves = store.adding_moves();
        moves.using(&SCHEDULES);
        Self(moves)
    }

    /// Takes a configured schedule's tick and adds its job, so that no crash comes between the two.
    pub(super) fn fire(&mut self, name: &str, tick: i64, job: &Entry) {
        self.0.push_tick(name, tick, job);
    }

    /// The same for an added schedule, which is next looked at in the second `next`.
    pub(super) fn fire_added(&mut self, row: &Row, tick: i64, job: &Entry, next: i64) {
        self.0
            .require_schedule(row)
            .step(&[&"look_again", &row.name, &next])
            .push_tick(&row.name, tick, job);
    }

    /// Leaves an added schedule until `next`. A `passed` tick is given up.
    pub(super) fn put_off(&mut self, row: &Row, passed: Option<i64>, next: i64) {
        self.0.require_schedule(row);
        if let Some(tick) = passed {
            self.0.step(&[&"pass_tick", &row.name, &tick]);
        }
        self.0.step(&[&"look_again", &row.name, &next]).end();
    }

    /// One result for each. An error means that Redis did not take the call, or did not answer.
    pub(super) fn send(self) -> Result<impl Iterator<Item = Fired> + use<>> {
        Ok(self.0.apply_each()?.into_iter().map(Fired::read))
    }
}

impl Moves<'_> {
    fn require_schedule(&mut self, row: &Row) -> &mut Self {
        self.step(&[&"require_schedule", &row.name, &row.definition, &row.after])
    }

    /// A tick is not used up if its job's place has the wrong type.
    fn push_tick(&mut self, name: &str, tick: i64, job: &Entry) {
        let jobs = std::slice::from_ref(job);
        self.expect_places(jobs)
            .step(&[&"take_tick", &name, &tick])
            .add(jobs)
            .read_duplicates(jobs)
            .end();
    }
}
