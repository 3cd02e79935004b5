//! Which of the served queues may have jobs for the worker.
//!
//! A queue is *active* until a sync finds it empty. The watcher then *arms* it, and Redis's notice
//! of its next change makes it active again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;
use std::{mem, slice};

use super::seats::covers;
use crate::store::Queue;

/// Up to this many queues, every sync looks at them all, so their order never depends on a notice.
const FEW: usize = 16;

/// The queues that one sync fetches from.
#[derive(Default)]
pub(in crate::worker) struct Offer {
    pub queues: Vec<Queue>,
    /// `Queues::wakes` as it was then.
    wakes: u64,
}

#[derive(Default)]
pub(in crate::worker) struct Queues {
    served: Vec<Served>,
    positions: HashMap<Arc<str>, usize>,
    /// Those that runners have named since the worker started.
    named: Vec<Queue>,
    /// Each sync looks only at the queues of one section.
    is_in_sections: bool,
    any_active: bool,
    any_waiting: bool,
    /// Some have limits of their own, which every sync must then bring.
    pub any_limited: bool,
    /// Counts wakes, so that a reply cannot undo one that came after its request.
    wakes: u64,
    /// When a waiting job may be able to run, though no slot is freed.
    next_look: Option<Instant>,
}

struct Served {
    queue: Queue,
    is_active: bool,
    last_wake: u64,
    is_armed: bool,
    has_waiting: bool,
    /// Its key is not a list.
    is_broken: bool,
}

impl Queues {
    /// False if these are the queues that were served already.
    pub(in crate::worker) fn serve(&mut self, queues: Vec<Queue>) -> bool {
        if self.served.iter().map(|served| &served.queue).eq(&queues) {
            return false;
        }
        self.positions = queues
            .iter()
            .map(|queue| queue.name.clone())
            .zip(0..)
            .collect();
        let fresh = |queue| Served {
            queue,
            is_active: false,
            last_wake: 0,
            is_armed: false,
            has_waiting: false,
            is_broken: false,
        };
        self.served = queues.into_iter().map(fresh).collect();
        self.any_active = false;
        self.wake_all();
        true
    }

    /// False if all of them were known.
    #[cfg(all(feature = "process", feature = "cli-work"))]
    pub(in crate::worker) fn add_named<'a>(
        &mut self,
        queues: impl Iterator<Item = &'a Queue>,
        given: &[Queue],
    ) -> bool {
        let known = self.named.len();
        for queue in queues {
            self.is_in_sections = true;
            if !given
                .iter()
                .chain(&self.named)
                .any(|it| it.name == queue.name)
            {
                self.named.push(queue.clone());
            }
        }
        self.named.len() > known
    }

    pub(in crate::worker) fn named(&self) -> &[Queue] {
        &self.named
    }

    /// The same as `offer`, for a section's queues in its own order and with its own weights.
    pub(super) fn offer_for(&self, section: &[Queue]) -> Offer {
        let mut offer = self.offer();
        if !section.is_empty() {
            let mut rest = mem::take(&mut offer.queues);
            for given in section {
                let is_given = |queue: &mut Queue| covers(slice::from_ref(given), &queue.name);
                let weight = given.weight;
                let own = rest.extract_if(.., is_given);
                offer
                    .queues
                    .extend(own.map(|queue| Queue { weight, ..queue }));
            }
        }
        offer
    }

    pub(super) fn any_active_in(&self, section: &[Queue]) -> bool {
        let mut active = self.served.iter().filter(|served| served.is_active);
        self.any_active && active.any(|served| covers(section, &served.queue.name))
    }

    pub(super) fn offer(&self) -> Offer {
        let may_have_jobs =
            |served: &&Served| self.are_few() || served.is_active || served.has_waiting;
        let queues = self
            .served
            .iter()
            .filter(may_have_jobs)
            .map(|served| served.queue.clone());
        Offer {
            queues: queues.collect(),
            wakes: self.wakes,
        }
    }

    /// Notes what a fetch found. The result is the queues that were not known to be broken.
    pub(super) fn fetched(
        &mut self,
        offer: &Offer,
        empty: &[Arc<str>],
        broken: &[Arc<str>],
    ) -> Vec<Arc<str>> {
        for queue in &offer.queues {
            if let Some(served) = self.find(&queue.name) {
                served.is_active = true;
            }
        }
        let mut newly_broken = Vec::new();
        for name in empty {
            let Some(served) = self.find(name) else {
                continue;
            };
            served.is_active = served.last_wake > offer.wakes;
            served.has_waiting = false;
            let is_broken = broken.contains(name);
            if is_broken && !served.is_broken {
                newly_broken.push(name.clone());
            }
            served.is_broken = is_broken;
        }
        self.any_active = self.served.iter().any(|served| served.is_active);
        newly_broken
    }

    pub(super) fn have_waiting(&mut self, names: &[Arc<str>], next_look: Option<Instant>) {
        for name in names {
            if let Some(served) = self.find(name) {
                served.has_waiting = true;
            }
        }
        self.any_waiting = self.served.iter().any(|served| served.has_waiting);
        self.next_look = self.next_look.into_iter().chain(next_look).min();
    }

    pub(super) fn wake_waiting_if_due(&mut self, now: Instant) {
        if self.next_look.take_if(|time| *time <= now).is_some() {
            self.wake_where(|served| served.has_waiting);
        }
    }

    pub(super) fn wake_all(&mut self) {
        self.wake_where(|_| true);
    }

    pub(in crate::worker) fn wake(&mut self, name: &str) {
        self.wakes += 1;
        let wakes = self.wakes;
        if let Some(served) = self.find(name) {
            served.is_active = true;
            served.last_wake = wakes;
            self.any_active = true;
        }
    }

    /// A notice is sent once, so the queue must be armed again.
    pub(in crate::worker) fn noticed(&mut self, name: &str) {
        self.wake(name);
        if let Some(served) = self.find(name) {
            served.is_armed = false;
        }
    }

    pub(in crate::worker) fn disarm_all(&mut self) {
        for served in &mut self.served {
            served.is_armed = false;
        }
    }

    pub(in crate::worker) fn needs_arming(&self) -> bool {
        let syncs_see_all = self.are_few() && self.any_active && !self.is_in_sections;
        !syncs_see_all && self.served.iter().any(Served::needs_arming)
    }

    /// The queues that the caller now arms.
    pub(in crate::worker) fn arm(&mut self) -> Vec<Arc<str>> {
        let mut names = Vec::new();
        for served in self
            .served
            .iter_mut()
            .filter(|served| served.needs_arming())
        {
            served.is_armed = true;
            names.push(served.queue.name.clone());
        }
        names
    }

    pub(in crate::worker) fn all_armed(&self) -> bool {
        self.served.iter().all(|served| served.is_armed)
    }

    pub(in crate::worker) fn are_few(&self) -> bool {
        self.served.len() <= FEW
    }

    pub(super) fn any_active(&self) -> bool {
        self.any_active
    }

    pub(in crate::worker) fn any_waiting(&self) -> bool {
        self.any_waiting
    }

    pub(super) fn next_look(&self) -> Option<Instant> {
        self.next_look
    }

    fn wake_where(&mut self, should_wake: fn(&Served) -> bool) {
        self.wakes += 1;
        for served in self.served.iter_mut().filter(|served| should_wake(served)) {
            served.is_active = true;
            served.last_wake = self.wakes;
            self.any_active = true;
        }
    }

    fn find(&mut self, name: &str) -> Option<&mut Served> {
        self.served.get_mut(*self.positions.get(name)?)
    }
}

impl Served {
    fn needs_arming(&self) -> bool {
        !self.is_active && !self.is_armed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serving(count: usize) -> Queues {
        let mut queues = Queues::default();
        let queue = |number| Queue {
            name: format!("q{number}").into(),
            weight: 0,
        };
        queues.serve((0..count).map(queue).collect());
        queues
    }

    fn find_all_empty(queues: &mut Queues, offer: &Offer) {
        let names: Vec<_> = offer
            .queues
            .iter()
            .map(|queue| queue.name.clone())
            .collect();
        queues.fetched(offer, &names, &[]);
    }

    #[test]
    fn a_sync_offers_all_of_a_few_queues_but_only_the_active_of_many() {
        for (count, offered) in [(3, 3), (1000, 1)] {
            let mut queues = serving(count);
            let offer = queues.offer();
            find_all_empty(&mut queues, &offer);
            assert_eq!(queues.arm().len(), count);
            queues.noticed("q1");
            assert_eq!(queues.offer().queues.len(), offered);
        }
    }

    #[test]
    fn a_reply_does_not_undo_a_later_wake() {
        let mut queues = serving(1);
        let offer = queues.offer();
        queues.wake("q0");
        find_all_empty(&mut queues, &offer);
        assert!(queues.any_active());
    }

    #[test]
    fn a_queue_with_waiting_jobs_wakes_at_its_next_look() {
        let now = Instant::now();
        let mut queues = serving(1);
        let offer = queues.offer();
        find_all_empty(&mut queues, &offer);
        queues.have_waiting(&["q0".into()], Some(now));
        assert!(!queues.any_active());
        queues.wake_waiting_if_due(now);
        assert!(queues.any_active());
        assert_eq!(queues.next_look(), None);
    }
}
