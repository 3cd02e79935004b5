//! Watching a swarm's workers: their start, their memory, and their deaths.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::member::{Member, Stage};
use super::{Delay, IDLE, STEADY, Swarm, roster};
use crate::clock::Seconds;
use crate::error::{Error, Result};
use crate::log::Count;
use crate::process::blame::ending;
use crate::random::Backoff;
use crate::sys::signal::Signal;
use crate::sys::{host, process};
use crate::util::threads::spawn;

impl Swarm {
    /// Finds out what has become of the workers.
    pub(super) fn check_workers(&mut self) -> Result<()> {
        while let Some((pid, status)) = process::reap() {
            // As pid 1 it also collects orphans.
            if let Some(index) = self.members.iter().position(|member| member.pid == pid) {
                let member = self.members.remove(index);
                self.handle_exit(member, status)?;
            }
        }
        for index in 0..self.members.len() {
            self.check_worker(index)?;
            if self.members[index].awaits_turn {
                self.make_way_for(index);
            }
        }
        Ok(())
    }

    fn check_worker(&mut self, index: usize) -> Result<()> {
        let member = &mut self.members[index];
        member.read_notices();
        member.deliver_signals();
        self.has_booted |= member.identity.is_some();
        let pid = member.pid;
        let name = member.group;
        let age = member.since.elapsed();
        let group = self
            .plan
            .groups
            .iter()
            .find(|group| group.name == member.group);
        // With Redis down, a worker is not ready but can do no better than to keep trying.
        let must_hurry = member.identity.is_none() || self.fallback.is_some();
        match (member.stage, group.and_then(|group| group.max_memory)) {
            (Stage::Starting, _) if must_hurry && age > self.plan.start_timeout => {
                member.enter(Stage::Leaving);
                process::signal(pid, Signal::KILL);
                return self.fail(
                    name,
                    true,
                    &format!("worker {pid} was not ready after {} s", Seconds(age)),
                );
            }
            (Stage::Ready, _) if age >= self.plan.settle => member.enter(Stage::Settled),
            (Stage::Settled, Some(limit)) if !member.is_stale && age >= IDLE => {
                if let Some(kib) = host::resident_kib(pid).filter(|kib| kib * 1024 > limit) {
                    self.log.warn(format_args!(
                        "replacing worker {pid}, which has grown to {kib} KiB"
                    ));
                    member.is_stale = true;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// An app's start-up hooks may bind a port or start a scheduler, so the worker that it replaces
    /// goes first.
    fn make_way_for(&mut self, index: usize) {
        let name = self.members[index].group;
        let group = self.plan.groups.iter().find(|group| group.name == name);
        if let Some(surplus) = group.and_then(|group| roster::surplus(group, &self.members)) {
            self.members[surplus].dismiss(Signal::QUIT);
        }
        let is_in_the_way =
            |it: &Member| it.group == name && it.stage == Stage::Leaving && !it.has_made_way;
        let must_wait = self.members.iter().any(is_in_the_way);
        let member = &mut self.members[index];
        // The wait is no part of its time to start.
        member.since = Instant::now();
        if !must_wait {
            member.give_turn();
        }
    }

    fn handle_exit(&mut self, mut member: Member, status: ExitStatus) -> Result<()> {
        member.read_notices();
        self.has_booted |= member.identity.is_some();
        self.recover(&member);
        let news = format!("worker {} {}", member.pid, ending(status));
        let group = self
            .plan
            .groups
            .iter_mut()
            .find(|group| group.name == member.group);
        match (member.stage, group) {
            (Stage::Leaving, _) if status.success() || member.identity.is_none() => {}
            (Stage::Leaving, _) => self.log.warn(format_args!("{news}")),
            (_, Some(group)) if status.success() && self.plan.until_empty => {
                group.count = group.count.saturating_sub(1);
            }
            _ if !self.has_booted && status.code() == Some(2) => return Err(Error::invalid(news)),
            (stage, _) => {
                if member.since.elapsed() > STEADY {
                    self.delays.remove(member.group);
                }
                return self.fail(
                    member.group,
                    stage < Stage::Settled && !member.is_stale,
                    &news,
                );
            }
        }
        Ok(())
    }

    /// A new worker's failure ends a restart. It ends the swarm if no worker has ever started.
    pub(super) fn fail(&mut self, group: &'static str, is_new: bool, why: &str) -> Result<()> {
        if !self.has_booted {
            return Err(Error::other(format!("the swarm cannot start: {why}")));
        }
        let delay = self.delays.entry(group).or_insert_with(|| Delay {
            backoff: Backoff::new(Duration::from_millis(200), STEADY),
            next_start: Instant::now(),
        });
        delay.next_start = Instant::now() + delay.backoff.next_pause();
        match self.fallback.take_if(|_| is_new) {
            Some(plan) => {
                roster::keep_the_oldest(&plan.groups, &mut self.members);
                self.plan = plan;
                self.log_failed_restart(why);
            }
            None => self.log.error(format_args!("{why}")),
        }
        Ok(())
    }

    /// Puts a dead worker's jobs back, on a thread so that a slow Redis holds up no signal.
    fn recover(&mut self, member: &Member) {
        let (Some(worker), Some(client)) = (member.identity.clone(), member.client.clone()) else {
            return;
        };
        let log = self.log.clone();
        let recover = move || match client
            .store()
            .end_lease(&worker)
            .and_then(|()| client.store().recover(&worker))
        {
            Ok(0) => {}
            Ok(jobs) => log.warn(format_args!(
                "recovered {} from {worker}",
                Count(jobs, "job")
            )),
            Err(error) => log.warn(format_args!(
                "any jobs of {worker} must wait for its lease: {error}"
            )),
        };
        self.recoveries.retain(|recovery| !recovery.is_finished());
        self.recoveries.extend(spawn("recovery", Box::new(recover)));
    }

    pub(super) fn log_failed_restart(&self, why: &str) {
        self.log.error(format_args!(
            "the restart failed, and the old workers stay: {why}"
        ));
    }
}
