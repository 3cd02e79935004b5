//! What must hold once the chaos is over.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use stdq::json::Value;
use stdq::{State, json};

use super::failover;
use super::fleet::{Disruption, Fleet};
use super::foreign;
use super::load::{Job, Kind, Load, ORDER_KEYS, Push, UNIQUE_KEYS};
use super::node::THREADS;
use crate::reliability::app::STEPS;
use crate::reliability::journal::{Entry, Journal};

/// The most that a worker holds: what it runs and has prefetched, and as much again for each of
/// the three syncs whose acks may be on their way.
const MOST_HELD: usize = 4 * (THREADS + 512);

struct Evidence<'a> {
    load: &'a Load,
    /// Each job's entries.
    stories: Vec<Vec<Entry<'a>>>,
    /// The dead jobs' payloads, by id.
    dead: HashMap<usize, Value>,
    /// The stretches of the journal in which there were two primaries, one of which was forgotten.
    failovers: Vec<Range<usize>>,
}

/// Checks every invariant, and returns the run's figures.
pub fn judge(fleet: &Fleet, load: &Load) -> Vec<(&'static str, usize)> {
    let journal = Journal::read(&fleet.redis);
    let evidence = Evidence::gather(fleet, load, &journal);
    let accepted = load.jobs.iter().filter(|job| job.push == Push::Accepted);
    let figures = vec![
        ("jobs accepted", accepted.count()),
        ("jobs lost", evidence.none_is_lost()),
        ("jobs whose push was unconfirmed", evidence.unconfirmed()),
        ("jobs recovered", evidence.recovered()),
        ("repeats", evidence.repeats_are_explained(fleet)),
        ("repeats in failovers", evidence.repeated_in_failovers()),
        ("jobs dead by design", evidence.deaths_are_explained()),
        ("jobs blamed for crashes", evidence.blamed_for_crashes()),
        ("jobs run in processes", evidence.run_in_processes()),
        ("unique jobs", evidence.unique_jobs_take_turns()),
        ("limited jobs", evidence.limits_hold()),
        ("ordered jobs", evidence.each_key_keeps_its_order()),
        ("follow-ups", evidence.a_success_has_its_effects_once(fleet)),
        ("alerts", evidence.each_death_has_one_alert(fleet)),
        ("batches", evidence.callbacks_follow_their_members()),
        ("expired jobs", evidence.expired_jobs_are_counted(fleet)),
        ("jobs resumed", evidence.saved_steps_are_not_repeated()),
        ("cron ticks", each_minute_has_one_tick(fleet)),
        ("torn writes of Redis's", fleet.torn_writes),
    ];
    fleet.sweep_up();
    no_stray_key_remains(fleet);
    figures
}

impl<'a> Evidence<'a> {
    fn gather(fleet: &Fleet, load: &'a Load, journal: &'a Journal) -> Self {
        let mut stories = vec![Vec::new(); load.jobs.len()];
        let (mut failovers, mut began) = (Vec::new(), 0);
        for entry in journal.entries() {
            match entry.event {
                failover::BEGAN => began = entry.place,
                failover::SETTLED => failovers.push(began..entry.place),
                _ if entry.id >= foreign::FIRST_ID => {}
                _ => stories[entry.id as usize].push(entry),
            }
        }
        let mut dead = HashMap::new();
        for job in fleet.redis.jobs("dead") {
            let earlier = dead.insert(job["args"][0].to().unwrap(), job);
            assert_eq!(earlier, None, "it died twice");
        }
        Self {
            load,
            stories,
            dead,
            failovers,
        }
    }

    /// Whether a failover fell between the first and the last thing that the job did.
    fn met_a_failover(&self, id: usize) -> bool {
        let story = &self.stories[id];
        let places = story.first().zip(story.last());
        places.is_some_and(|(first, last)| self.failover_between(first.place, last.place))
    }

    fn failover_between(&self, first: usize, last: usize) -> bool {
        let mut failovers = self.failovers.iter();
        failovers.any(|failover| first < failover.end && last > failover.start)
    }

    /// A push that no replica confirmed can vanish in a failover, even after its job has begun.
    fn may_have_vanished(&self, id: usize) -> bool {
        self.load.jobs[id].push == Push::Unconfirmed && self.met_a_failover(id)
    }

    fn ids(&self, kind: Kind) -> impl Iterator<Item = usize> {
        (0..self.load.jobs.len()).filter(move |&id| self.load.jobs[id].kind == kind)
    }

    /// The place in the journal at which a job first did this.
    fn first(&self, id: usize, event: &str) -> Option<usize> {
        let entry = self.stories[id].iter().find(|entry| entry.event == event)?;
        Some(entry.place)
    }

    fn has_ended(&self, id: usize) -> bool {
        self.first(id, "done").is_some() || self.dead.contains_key(&id)
    }

    fn unconfirmed(&self) -> usize {
        let is_callback = |job: &Job| matches!(job.kind, Kind::OnComplete | Kind::OnSuccess);
        let pushed = self.load.jobs.iter().filter(|job| !is_callback(job));
        pushed.filter(|job| job.push == Push::Unconfirmed).count()
    }

    fn recovered(&self) -> usize {
        let was_recovered = |story: &&Vec<Entry>| story.iter().any(|e| e.run.recoveries > 0);
        self.stories.iter().filter(was_recovered).count()
    }

    fn run_in_processes(&self) -> usize {
        let jobs = self.load.jobs.iter().zip(&self.stories);
        jobs.filter(|(job, story)| job.kind.runs_in_a_process() && !story.is_empty())
            .count()
    }

    fn blamed_for_crashes(&self) -> usize {
        self.dead.values().filter(|job| was_blamed(job)).count()
    }

    fn none_is_lost(&self) -> usize {
        let mut lost = Vec::new();
        for (id, &Job { kind, push }) in self.load.jobs.iter().enumerate() {
            let story = &self.stories[id];
            if kind == Kind::Expired && push != Push::Declined {
                let is_after_a_recovery = |entry: &Entry| entry.run.recoveries > 0;
                assert!(story.iter().all(is_after_a_recovery), "it ran: {story:?}");
            } else if push == Push::Declined {
                assert!(
                    story.is_empty() && !self.has_ended(id),
                    "{kind:?} job {id} ran: {story:?}"
                );
            } else if (push == Push::Accepted || !story.is_empty())
                && !self.has_ended(id)
                && !self.may_have_vanished(id)
            {
                lost.push((id, kind, push, story));
            }
        }
        assert!(
            lost.is_empty(),
            "{} jobs were lost, among them {:?}",
            lost.len(),
            &lost[..lost.len().min(10)]
        );
        lost.len()
    }

    fn deaths_are_explained(&self) -> usize {
        for (&id, job) in &self.dead {
            let must_die = matches!(self.load.jobs[id].kind, Kind::Doomed | Kind::Unknown);
            assert!(must_die || was_blamed(job), "this job died: {job}");
        }
        self.dead.len() - self.blamed_for_crashes()
    }

    /// Only a recovery explains a second end to one attempt, and only a fault explains a recovery.
    /// But TERM can end a process between its last word and its exit, and then its job is put back.
    fn repeats_are_explained(&self, fleet: &Fleet) -> usize {
        let mut repeats = 0;
        for (id, (job, story)) in self.load.jobs.iter().zip(&self.stories).enumerate() {
            if self.met_a_failover(id) {
                continue;
            }
            let is_end = |entry: &&Entry| matches!(entry.event, "done" | "failed");
            let ends: Vec<_> = story.iter().filter(is_end).collect();
            let runs: HashSet<_> = ends.iter().map(|end| end.run).collect();
            let attempts: HashSet<_> = runs.iter().map(|run| run.attempt).collect();
            assert!(
                runs.len() == ends.len() || job.kind.runs_in_a_process(),
                "an unexplained repeat: {story:?}"
            );
            repeats += ends.len() - attempts.len();
        }
        let can_end_a_lease = |kind: &&Disruption| **kind != Disruption::CutConnections;
        let most = fleet.disruptions.iter().filter(can_end_a_lease).count() * MOST_HELD;
        assert!(repeats <= most, "{repeats} repeats");
        repeats
    }

    /// A failover repeats what the old primary recorded after the replica had left it, so only a
    /// run that ended before the workers had moved.
    fn repeated_in_failovers(&self) -> usize {
        let mut repeats = 0;
        for id in (0..self.stories.len()).filter(|&id| self.met_a_failover(id)) {
            let mut earlier = HashMap::new();
            let is_end = |entry: &&Entry| matches!(entry.event, "done" | "failed");
            for end in self.stories[id].iter().filter(is_end) {
                let Some(first) = earlier.insert(end.run, end.place) else {
                    continue;
                };
                let is_explained = self.failover_between(first, end.place)
                    || self.load.jobs[id].kind.runs_in_a_process();
                assert!(
                    is_explained,
                    "an unexplained repeat: {:?}",
                    self.stories[id]
                );
                repeats += 1;
            }
        }
        repeats
    }

    fn unique_jobs_take_turns(&self) -> usize {
        let mut holders = HashMap::new();
        let mut accepted = 0;
        for id in self.ids(Kind::Unique) {
            let Some(place) = self.first(id, "accepted") else {
                continue;
            };
            accepted += 1;
            if let Some(holder) = holders.insert(id as u32 % UNIQUE_KEYS, id) {
                let had_ended = self.first(holder, "done").is_some_and(|done| done < place);
                assert!(
                    had_ended || self.dead.contains_key(&holder),
                    "job {id} was accepted during job {holder}"
                );
            }
        }
        assert!(accepted > holders.len(), "no lock was ever released");
        accepted
    }

    /// The entries of these jobs' last runs, in the journal's order. A last run is the one whose
    /// worker kept its lease to the end.
    fn last_runs(&self, kind: Kind) -> Vec<Entry<'a>> {
        let mut entries = Vec::<Entry>::new();
        let counts = |id: &usize| !self.dead.contains_key(id) && !self.met_a_failover(*id);
        for id in self.ids(kind).filter(counts) {
            let story = &self.stories[id];
            let last = story.iter().map(|entry| entry.run).max();
            entries.extend(story.iter().filter(|entry| Some(entry.run) == last));
        }
        entries.sort_by_key(|entry| entry.place);
        entries
    }

    fn limits_hold(&self) -> usize {
        let entries = self.last_runs(Kind::Limited);
        let mut running = Vec::new();
        for entry in &entries {
            if entry.event == "began" {
                assert!(
                    running.len() < 2 && !running.contains(&entry.pid),
                    "{entry:?} beside {running:?}"
                );
                running.push(entry.pid);
            } else {
                running.retain(|pid| *pid != entry.pid);
            }
        }
        entries.len() / 2
    }

    /// A push that was not confirmed may have arrived after later ones, so it has no known place.
    fn each_key_keeps_its_order(&self) -> usize {
        let mut latest = HashMap::new();
        let mut count = 0;
        for id in self.ids(Kind::Ordered) {
            if self.load.jobs[id].push != Push::Accepted || self.dead.contains_key(&id) {
                continue;
            }
            count += 1;
            if let Some(earlier) = latest.insert(id as u32 % ORDER_KEYS, id) {
                let began = self.stories[id][0].place;
                assert!(
                    self.first(earlier, "done").unwrap() < began,
                    "job {id} began before job {earlier} was done"
                );
            }
        }
        count
    }

    /// However often a parent ran, its second attempt alone leaves a follow-up and a result.
    fn a_success_has_its_effects_once(&self, fleet: &Fleet) -> usize {
        let has_succeeded = |id: &usize| self.has_ended(*id) && !self.dead.contains_key(id);
        let client = fleet.redis.client();
        let status = |id: usize| client.status(&format!("parent{id}")).unwrap();
        let is_there = |id: &usize| !self.may_have_vanished(*id) || status(*id).is_some();
        let parents = self
            .ids(Kind::Parent)
            .filter(has_succeeded)
            .filter(is_there);
        let expected: Vec<_> = parents.map(|id| (id, 2)).collect();
        let pushed = fleet.redis.jobs("queue:follow-ups").into_iter();
        let mut pushed: Vec<(usize, u32)> = pushed.map(|job| job["args"].to().unwrap()).collect();
        pushed.sort();
        assert_eq!(pushed, expected);

        for &(id, attempt) in &expected {
            let status = status(id).unwrap();
            assert_eq!(status.state, State::Succeeded, "{status:?}");
            assert_eq!(status.result, Some(json!(attempt)), "{status:?}");
        }
        expected.len()
    }

    fn each_death_has_one_alert(&self, fleet: &Fleet) -> usize {
        if !fleet.raises_alerts {
            return 0;
        }
        let alerts = fleet.redis.jobs("queue:alerts").into_iter();
        let id = |alert: Value| alert["args"][0]["args"][0].to().unwrap();
        let mut alerted: Vec<usize> = alerts.map(id).collect();
        let mut dead: Vec<usize> = self.dead.keys().copied().collect();
        alerted.sort();
        dead.sort();
        assert_eq!(alerted, dead);
        alerted.len()
    }

    /// A callback that was enqueued twice has already shown as an unexplained repeat.
    fn callbacks_follow_their_members(&self) -> usize {
        let exists =
            |members: &&Range<usize>| (members.start..members.end + 2).any(|id| self.has_ended(id));
        let is_sure =
            |members: &&Range<usize>| !(*members).clone().any(|id| self.may_have_vanished(id));
        let batches: Vec<_> = self
            .load
            .batches
            .iter()
            .filter(exists)
            .filter(is_sure)
            .collect();
        for &members in &batches {
            let on_complete = members.end;
            let on_success = members.end + 1;
            let succeeded = !members.clone().any(|id| self.dead.contains_key(&id));
            assert!(
                (members.start..=on_complete).all(|id| self.has_ended(id)),
                "batch {members:?} is stuck"
            );
            assert_eq!(self.has_ended(on_success), succeeded, "batch {members:?}");
            let survivors = members.clone().filter(|id| !self.dead.contains_key(id));
            let last_member = survivors.filter_map(|id| self.first(id, "done")).max();
            for callback in [on_complete, on_success] {
                let ran_at = self.first(callback, "done");
                assert!(
                    ran_at.is_none() || ran_at > last_member,
                    "batch {members:?} called back early"
                );
            }
        }
        batches.len()
    }

    /// One that was recovered counts as started, and so runs.
    fn expired_jobs_are_counted(&self, fleet: &Fleet) -> usize {
        let pushed = |push| {
            self.ids(Kind::Expired)
                .filter(|&id| self.load.jobs[id].push == push && !self.has_ended(id))
                .count()
        };
        let surely = pushed(Push::Accepted);
        let counted = fleet.redis.number(&["GET", "stdq:stat:expired"]) as usize;
        assert!(
            (surely..=surely + pushed(Push::Unconfirmed)).contains(&counted),
            "{counted} of {surely} expired"
        );
        counted
    }

    /// Returns how many jobs went on from a cursor.
    fn saved_steps_are_not_repeated(&self) -> usize {
        let mut resumed = 0;
        let finished = |&id: &usize| self.first(id, "done").is_some() && !self.met_a_failover(id);
        for id in self.ids(Kind::Resumable).filter(finished) {
            let story = &self.stories[id];
            for step in 0..STEPS {
                let taken = format!("step{step}");
                let saved = format!("saved{step}");
                assert!(
                    self.first(id, &taken).is_some(),
                    "step {step} was skipped: {story:?}"
                );
                let mut rest = story.iter().skip_while(|entry| entry.event != saved);
                // A worker that has lost the job may still be finishing a step.
                let Some(save) = rest.next() else { continue };
                assert!(
                    !rest.any(|entry| entry.event == taken && entry.run >= save.run),
                    "{story:?}"
                );
            }
            let start = story.iter().rfind(|entry| entry.event == "step0").unwrap();
            let is_of_a_later_run = |entry: &Entry| {
                entry.run > start.run || (entry.run == start.run && entry.pid != start.pid)
            };
            resumed += usize::from(story.iter().any(is_of_a_later_run));
        }
        resumed
    }
}

fn was_blamed(dead_job: &Value) -> bool {
    dead_job["error_class"].as_str() == Some("WorkerCrash")
}

fn each_minute_has_one_tick(fleet: &Fleet) -> usize {
    let count = fleet.redis.jobs("queue:ticks").len();
    let last = fleet.redis.number(&["HGET", "stdq:cron", "minutely"]);
    // Workers that start late in a minute may first reach Redis in the next.
    let first_minutes = fleet.started_at / 60..=(fleet.started_at + 15) / 60;
    assert!(
        first_minutes.contains(&(last / 60 + 1 - count as i64)),
        "{count} ticks from {} to {last}",
        fleet.started_at
    );
    count
}

fn no_stray_key_remains(fleet: &Fleet) {
    const LASTING: &str = "queues queue:ticks queue:follow-ups queue:alerts dead stdq:admitted stdq:orders:mixed \
        stdq:layout stdq:deadlines stdq:limits:declared stdq:batches stdq:cron stdq:cron:succeeded stdq:schedules";
    const COUNTS: [&str; 2] = ["stat:", "stdq:stat:"];
    const EXPIRING: [&str; 8] = [
        "stdq:admitter:",
        "stdq:backlog:",
        "stdq:traces:",
        "j|",
        "h|",
        "stdq:times:",
        "stdq:batch:",
        "stdq:job:",
    ];
    let mut strays = fleet.redis.keys("*");
    let mut connection = fleet.redis.connect();
    strays.retain(|key| {
        let starts_with = |start: &&str| key.starts_with(start);
        let lasts = COUNTS.iter().any(starts_with) || LASTING.split(' ').any(|name| name == key);
        let expires = EXPIRING.iter().any(starts_with)
            && !key.ends_with(":pending")
            && (connection.call(&["TTL", key]).to() != Ok(-1)
                || !connection
                    .call(&["ZSCORE", "stdq:deadlines", key])
                    .is_null());
        !(lasts || expires)
    });
    assert_eq!(strays, [""; 0]);
}
