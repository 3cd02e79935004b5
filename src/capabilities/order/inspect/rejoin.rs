//! Returning dead jobs to their keys.
//!
//! A job that an operator killed regains its place, which its turn tells. So does one that its key
//! has waited for. Any other has had its turn, and joins the back.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::{OPERATE, OrderStatus, may_be_ordered};
use crate::capabilities::order::{FIELD, TURN, Turn};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Draft, Payload};
use crate::store::inspect::change::{MAX_MARKED, count_done, report};
use crate::store::inspect::scan::CHUNK_BYTES;
use crate::store::inspect::{Destination, Item, JobKey, Place, Plan, Planner, Record};
use crate::store::{Moves, Store};
use crate::util::sort;

/// The member of a job's mark which says that an operator killed it.
const KILLED: &str = "killed";
/// Stands for a key's first jid within one call, whose end releases the front of the list.
const VACANT: &str = "-";

/// A job on its way into its key's list.
pub(crate) struct Rejoining {
    key: String,
    jid: String,
    pub queue: String,
    /// As a score, or empty.
    due: String,
    payload: String,
    /// `None` for the back.
    turn: Option<u64>,
    was_killed: bool,
}

/// The dead jobs that are to be retried, by key. They are gathered first, since the dead set has
/// them in the order of their deaths.
#[derive(Default)]
pub(crate) struct Returns {
    keys: BTreeMap<String, Group>,
    /// The sum of the groups' quotas.
    pub wanted: usize,
}

#[derive(Default)]
struct Group {
    /// Each with its turn.
    jobs: Vec<(u64, Item)>,
    /// How many of them are to be retried. Those are the earliest, whichever were met first.
    quota: usize,
    earliest_killed: Option<u64>,
}

/// One move of a call.
struct Step {
    /// `None` for the dead set.
    from: Option<JobKey>,
    item: Item,
    plan: Plan,
}

/// Notes in the payload of a job that an operator kills that it is to regain its place.
pub(crate) fn note_kill(job: &Payload, place: &Place, draft: &mut Draft) {
    let Some(mark) = job.get(FIELD).filter(|_| has_joined(job)) else {
        return;
    };
    draft.set_text(FIELD, Draft::of(mark).set(KILLED, &true).finish().into());
    if !job.has(TURN) {
        // Among equal turns the order of death counts, but the first job is killed last.
        draft.set(TURN, &u32::from(matches!(place, Place::Order(_))));
    }
}

/// One that is yet to be admitted may have its mark already.
fn has_joined(job: &Payload) -> bool {
    Turn::of(job).is_some() && !job.has("stdq")
}

/// Removes what says where in its key a job was.
pub(crate) fn forget_place(job: &Payload, draft: &mut Draft) {
    if let Some(mark) = job.get(FIELD).filter(|mark| mark.is_object()) {
        draft.set_text(FIELD, Draft::of(mark).remove(&[KILLED]).finish().into());
    }
    draft.remove(&[TURN]);
}

impl Rejoining {
    /// `draft` is the job's next payload. `None` if the job is not ordered, or has yet to be admitted.
    pub(crate) fn of(job: &Payload, draft: &mut Draft, queue: &str) -> Option<Self> {
        let key = Turn::of(job).filter(|_| has_joined(job))?.key.into_owned();
        forget_place(job, draft);
        Some(Self {
            key,
            jid: job.jid().to_owned(),
            queue: queue.to_owned(),
            due: String::new(),
            // The script that releases a job adds the time.
            payload: draft.remove(&["enqueued_at"]).finish(),
            turn: Some(job.number(TURN).unwrap_or(0)),
            was_killed: job.get(FIELD)?.get(KILLED).is_some(),
        })
    }

    /// For a key's first job, which steps back behind an earlier one.
    fn giving_way(first: &Record) -> Option<Self> {
        let job = first.payload.as_ref()?;
        let due = first.at().map(Moment::from);
        let due = due.filter(|_| matches!(first.place(), Place::Schedule | Place::Retry));
        Some(Self {
            due: due.map(|due| due.to_string()).unwrap_or_default(),
            ..Self::of(job, &mut job.edit(), &first.queue()?)?
        })
    }
}

impl Returns {
    /// Without room, the job can still take the place of a later one of its key.
    pub(crate) fn add(&mut self, job: &Rejoining, item: &Item, has_room: bool) {
        if !has_room && !self.keys.contains_key(&job.key) {
            return;
        }
        let group = self.keys.entry(job.key.clone()).or_default();
        let turn = job.turn.unwrap_or(0);
        group.jobs.push((turn, item.clone()));
        if job.was_killed && group.earliest_killed.is_none_or(|other| turn < other) {
            group.earliest_killed = Some(turn);
        }
        group.quota += usize::from(has_room);
        self.wanted += usize::from(has_room);
    }
}

impl Store {
    /// Returns to their keys all the dead jobs that the planner would, and leaves the others.
    pub(crate) fn rejoin_all(&self, dead: &JobKey, planner: &mut dyn Planner) -> Result<()> {
        let mut returns = Returns::default();
        self.each_item(&[Place::Dead], Default::default(), &mut |_, item| {
            if may_be_ordered(item)
                && let Some(plan) = planner.plan(dead.record(item))
                && let Destination::Order(job) = plan.to
            {
                returns.add(&job, item, true);
            }
            Ok(true)
        })?;
        self.rejoin_orders(dead, returns, planner)
    }

    pub(crate) fn rejoin_orders(
        &self,
        dead: &JobKey,
        returns: Returns,
        planner: &mut dyn Planner,
    ) -> Result<()> {
        let orders = self.orders_of(returns.keys.keys())?;
        let mut overtaken = self.overtaken(&returns, &orders)?;
        let firsts: HashMap<_, _> = orders.iter().map(|it| (&it.key, &it.first)).collect();
        let mut steps = VecDeque::new();
        for (key, mut group) in returns.keys {
            sort::by_key(&mut group.jobs, |(turn, _)| *turn);
            steps.extend(overtaken.remove(&key));
            for (_, item) in group.jobs.into_iter().take(group.quota) {
                let Some(mut plan) = planner.plan(dead.record(&item)) else {
                    continue;
                };
                if let Destination::Order(job) = &mut plan.to
                    && !job.was_killed
                    && firsts.get(&key).is_some_and(|first| **first != job.jid)
                {
                    job.turn = None;
                }
                let from = None;
                steps.push_back(Step { from, item, plan });
                let bytes: usize = steps.iter().map(|step| step.item.bytes.len()).sum();
                if steps.len() >= MAX_MARKED || bytes >= CHUNK_BYTES {
                    self.rejoin(dead, &mut steps, planner)?;
                }
            }
        }
        self.rejoin(dead, &mut steps, planner)
    }

    /// By key, the first jobs that came after a killed one, and that no worker holds.
    fn overtaken(
        &self,
        returns: &Returns,
        orders: &[OrderStatus],
    ) -> Result<HashMap<String, Step>> {
        let earliest = |order: &OrderStatus| returns.keys.get(&order.key)?.earliest_killed;
        let going_on = orders
            .iter()
            .filter(|order| !order.stopped && earliest(order).is_some());
        let going_on = Vec::from_iter(going_on.cloned());
        let mut steps = HashMap::new();
        let mut found = |index: usize, from: &JobKey, item: &Item, first: Record| {
            if !matches!(from.place, Place::Held | Place::Dead)
                && let Some(job) = Rejoining::giving_way(&first)
                && job.turn > earliest(&going_on[index])
            {
                let step = Step {
                    from: Some(from.clone()),
                    item: item.clone(),
                    plan: Plan {
                        to: Destination::Order(job),
                        marked: None,
                    },
                };
                steps.insert(going_on[index].key.clone(), step);
            }
        };
        self.find_firsts(&going_on, usize::MAX, &mut found)?;
        Ok(steps)
    }

    fn rejoin(
        &self,
        dead: &JobKey,
        steps: &mut VecDeque<Step>,
        planner: &mut dyn Planner,
    ) -> Result<()> {
        while !steps.is_empty() {
            let mut moves = self.list_moves();
            let mut keys = HashSet::new();
            for Step { from, item, plan } in &*steps {
                match from.as_ref().unwrap_or(dead) {
                    queue if matches!(queue.place, Place::Queue(_)) => {
                        moves.take_first_from(queue, item, plan)
                    }
                    other => moves.take_out(other, item, plan),
                };
                moves.end();
                if let Destination::Order(job) = &plan.to {
                    keys.insert(&job.key);
                }
            }
            for key in keys {
                moves.release_next(key, VACANT).end();
            }
            let mut results = moves.apply_each()?;
            let released = results.split_off(steps.len().min(results.len()));
            let done = steps.drain(..count_done(&results));
            let retried = done.zip(results).filter(|(step, _)| step.from.is_none());
            report(&Vec::from_iter(retried.map(|it| it.1)), 0, planner)?;
            for result in released {
                result.checked()?;
            }
        }
        Ok(())
    }
}

impl Moves<'_> {
    /// Unlike `take_out`, it finds the job however long its queue is.
    fn take_first_from(&mut self, queue: &JobKey, item: &Item, plan: &Plan) -> &mut Self {
        let payload = &item.bytes[..];
        self.using(&OPERATE)
            .step(&[&"find_first", &queue.name, &payload])
            .deliver(plan)
            .step(&[&"remove_first", &queue.name, &payload])
            .release(queue, item, plan)
    }

    /// Only for the calls of `rejoin`, which end by filling each vacancy.
    pub(crate) fn rejoin_order(&mut self, job: &Rejoining) -> &mut Self {
        let unclosed = job.payload.strip_suffix('}').unwrap_or_default();
        let entry = [&*job.due, &job.queue, &job.jid, unclosed].join("\n");
        let turn = job.turn.map(|turn| turn.to_string()).unwrap_or_default();
        self.using(&OPERATE)
            .step(&[&"rejoin_order", &job.key, &job.jid, &entry, &turn, &VACANT])
    }
}
