//! The loop that fires the schedules that were added at run time. Redis keeps them in the order of
//! their next ticks, so a worker reads only those that are due, and remembers none.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::DAY;
use super::definition::Definition;
use super::expression::Expression;
use super::store::{Due, Fired, Row, Rows, Ticks};
use super::tick::Tick;
use super::timing::Timing;
use super::zone::Zone;
use crate::clock::Moment;
use crate::error::Result;
use crate::job::Entry;
use crate::worker::{BackgroundTask, Shared, Worker};

const AT_ONCE: usize = 100;
/// How long other workers leave due schedules to the one that last read some.
const TURN: Duration = Duration::from_millis(500);
/// However often it is woken, it waits this long for news, unless a tick comes first.
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// In seconds, for a schedule that cannot be fired here and now. Its tick is kept.
const AFTER_TROUBLE: i64 = 30;

/// Has a worker take its part in firing them.
pub(crate) fn attach(worker: &mut Worker) {
    if worker.settings.scheduler {
        let ticker = AddedTicker {
            next_look: Instant::now(),
        };
        // The watcher wakes the first.
        worker
            .tasks
            .insert(0, ("added schedules", Box::new(ticker)));
    }
}

struct AddedTicker {
    next_look: Instant,
}

/// What to do about a schedule that is due. `next` is when to look at it again.
enum Plan {
    Fire { tick: i64, job: Entry, next: i64 },
    PutOff { passed: Option<i64>, next: i64 },
}

impl BackgroundTask for AddedTicker {
    fn turn(&mut self, shared: &Shared) -> Result<Duration> {
        if !shared.has_added_schedules() {
            return Ok(Duration::MAX);
        }
        if let Some(pause) = self.next_look.checked_duration_since(Instant::now()) {
            return Ok(pause);
        }
        self.next_look = Instant::now() + BETWEEN_LOOKS;
        let pause = match shared
            .store()
            .due_schedules(shared.identity(), TURN, AT_ONCE)?
        {
            Due::Now(due) => fire_all(shared, &due).map(|()| Duration::ZERO)?,
            Due::After(pause) => pause,
        };
        self.next_look = Instant::now() + pause.min(BETWEEN_LOOKS);
        Ok(pause)
    }
}

fn fire_all(shared: &Shared, Rows { now, rows }: &Rows) -> Result<()> {
    let after_trouble = now.seconds() + AFTER_TROUBLE;
    let mut zones = HashMap::new();
    let mut ticks = Ticks::new(shared.store());
    let mut plans = Vec::new();
    for row in rows {
        let plan = plan(shared, row, *now, &mut zones).unwrap_or_else(|error| {
            shared.log.error(format_args!("cron {}: {error}", row.name));
            Plan::PutOff {
                passed: None,
                next: after_trouble,
            }
        });
        match &plan {
            Plan::Fire { tick, job, next } => ticks.fire_added(row, *tick, job, *next),
            Plan::PutOff { passed, next } => ticks.put_off(row, *passed, *next),
        }
        plans.push(plan);
    }

    let mut failed = Vec::new();
    for ((row, plan), fired) in rows.iter().zip(plans).zip(ticks.send()?) {
        match (plan, fired) {
            (Plan::Fire { tick, job, .. }, fired) => {
                let tick = Tick {
                    schedule: &row.name,
                    second: tick,
                };
                tick.report(shared, &job, &fired);
                failed.extend(matches!(fired, Fired::Failed(_)).then_some(row));
            }
            (Plan::PutOff { .. }, Fired::Failed(error)) => return Err(error),
            (Plan::PutOff { .. }, _) => {}
        }
    }
    if !failed.is_empty() {
        // They would stay first in line, and hold up all others.
        let mut delays = Ticks::new(shared.store());
        for row in failed {
            delays.put_off(row, None, after_trouble);
        }
        delays.send().map(drop)?;
    }
    Ok(())
}

fn plan(
    shared: &Shared,
    row: &Row,
    now: Moment,
    zones: &mut HashMap<String, Zone>,
) -> Result<Plan> {
    let definition = Definition::read(&row.definition)?;
    if !zones.contains_key(&definition.zone) {
        zones.insert(definition.zone.clone(), Zone::load(&definition.zone)?);
    }
    let timing = Timing {
        recurrence: Expression::parse(&definition.expression)?.recurrence,
        zone: zones[&definition.zone].clone(),
    };
    let done = row.done().unwrap_or(now.seconds());
    let next = timing.next_after(done.max(now.seconds()));
    let next = next.unwrap_or(now.seconds() + DAY);
    let Some(second) = timing.last_between(done, now.seconds()) else {
        return Ok(Plan::PutOff { passed: None, next });
    };
    let tick = Tick {
        schedule: &row.name,
        second,
    };
    Ok(
        match tick.job(shared, definition.request, definition.catch_up, now)? {
            Some(job) => Plan::Fire {
                tick: second,
                job,
                next,
            },
            None => Plan::PutOff {
                passed: Some(second),
                next,
            },
        },
    )
}
