//! Whether the worker and Redis agree on which jobs it holds.

pub(in crate::worker) struct Link {
    epoch: u64,
    /// Redis may hold jobs for this worker that it knows nothing of. No sync starts until the
    /// supervisor has compared the two.
    needs_reconcile: bool,
    has_reconciled: bool,
    /// Syncs whose outcome is still to come. The tokens limit them; this does not.
    open_syncs: usize,
    /// Those of them that return jobs to the front of a queue. Another sync would fetch past those.
    open_requeues: usize,
    next_number: u64,
}

impl Link {
    pub(super) fn new() -> Self {
        Self {
            epoch: 0,
            needs_reconcile: true,
            has_reconciled: false,
            open_syncs: 0,
            open_requeues: 0,
            next_number: 0,
        }
    }

    pub(in crate::worker) fn sync_opened(&mut self) {
        self.open_syncs += 1;
    }

    pub(in crate::worker) fn sync_closed(&mut self) {
        self.open_syncs -= 1;
    }

    pub(in crate::worker) fn requeue_opened(&mut self) {
        self.open_requeues += 1;
    }

    pub(in crate::worker) fn requeue_closed(&mut self) {
        self.open_requeues -= 1;
    }

    pub(in crate::worker) fn is_requeueing(&self) -> bool {
        self.open_requeues > 0
    }

    /// For a sync whose effect is unknown, a lost lease, or a Redis that may have forgotten moves.
    pub(in crate::worker) fn lose_track(&mut self) {
        self.needs_reconcile = true;
    }

    /// A new epoch voids every sync that is still on its way to Redis.
    pub(in crate::worker) fn next_epoch(&mut self) -> u64 {
        self.epoch += 1;
        self.epoch
    }

    pub(super) fn reconciled(&mut self) {
        self.needs_reconcile = false;
        self.has_reconciled = true;
    }

    pub(in crate::worker) fn has_reconciled(&self) -> bool {
        self.has_reconciled
    }

    /// The first of `count` numbers for held ids. None is ever used twice.
    pub(super) fn take_numbers(&mut self, count: usize) -> u64 {
        let first = self.next_number;
        self.next_number += count as u64;
        first
    }

    pub(in crate::worker) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(in crate::worker) fn needs_reconcile(&self) -> bool {
        self.needs_reconcile
    }

    /// What Redis holds cannot be compared while a sync may still change it.
    pub(in crate::worker) fn can_reconcile(&self) -> bool {
        self.needs_reconcile && self.is_idle()
    }

    pub(in crate::worker) fn is_idle(&self) -> bool {
        self.open_syncs == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reconcile_waits_for_open_syncs_and_numbers_go_on_after_it() {
        let mut link = Link::new();
        assert!(link.can_reconcile());
        link.reconciled();
        link.sync_opened();
        assert_eq!(link.take_numbers(10), 0);
        link.lose_track();
        assert!(!link.can_reconcile());
        link.sync_closed();
        assert!(link.can_reconcile());
        assert_eq!(link.next_epoch(), 1);
        assert_eq!(link.take_numbers(1), 10);
    }
}
