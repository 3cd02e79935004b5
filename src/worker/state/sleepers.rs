//! Which threads are asleep, so that none is woken twice or for nothing.

use std::time::Instant;

#[derive(Default)]
pub(in crate::worker) struct Sleepers {
    /// In the order in which they fell asleep.
    processors: Vec<usize>,
    /// One has been woken, and has yet to look.
    is_waking: bool,
    /// When the supervisor will look without being asked.
    supervisor_wakes_at: Option<Instant>,
}

impl Sleepers {
    pub(in crate::worker) fn processor_sleeps(&mut self, index: usize) {
        self.processors.push(index);
    }

    pub(in crate::worker) fn processor_woke(&mut self, index: usize) {
        if let Some(place) = self.processors.iter().rposition(|&other| other == index) {
            self.processors.remove(place);
        }
        self.is_waking = false;
    }

    /// The last to fall asleep. So no more threads work than the load needs, and the others' stacks
    /// and allocator caches stay untouched.
    pub(in crate::worker) fn processor_to_wake(&self) -> Option<usize> {
        self.processors.last().copied().filter(|_| !self.is_waking)
    }

    pub(in crate::worker) fn waking_processor(&mut self) {
        self.is_waking = true;
    }

    pub(in crate::worker) fn supervisor_sleeps(&mut self, until: Option<Instant>) {
        self.supervisor_wakes_at = until;
    }

    pub(in crate::worker) fn supervisor_would_miss(&self, timer: Instant) -> bool {
        self.supervisor_wakes_at.is_none_or(|time| timer < time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_processor_to_sleep_is_the_first_to_wake_and_one_wakes_at_a_time() {
        let mut sleepers = Sleepers::default();
        for index in [4, 0, 2] {
            sleepers.processor_sleeps(index);
        }
        sleepers.processor_woke(0);
        for index in [2, 4] {
            assert_eq!(sleepers.processor_to_wake(), Some(index));
            sleepers.waking_processor();
            assert_eq!(sleepers.processor_to_wake(), None);
            sleepers.processor_woke(index);
        }
        assert_eq!(sleepers.processor_to_wake(), None);
    }
}
