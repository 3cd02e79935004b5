//! The names of Resque's keys that operators read too. `resque/keys.rs` has the others.

use super::{Keys, keys};

keys! {
    /// Resque's list of failures.
    #[cfg(any(feature = "resque", all(feature = "cli", feature = "process")))]
    failed() = shared "failed";
    /// Resque's hash of each worker's last heartbeat.
    worker_heartbeats() = shared "workers:heartbeat";
    /// Resque's record of the job that a worker is running.
    worker(identity) = shared "worker:";
    /// resque-scheduler's sorted set of the seconds at which jobs are due.
    delayed_seconds() = shared "delayed_queue_schedule";
    /// resque-scheduler's list of the jobs due in one second.
    delayed(second) = shared "delayed:";
    /// resque-scheduler's set of the lists that hold a payload.
    timestamps(payload) = shared "timestamps:";
}

impl Keys {
    /// How `timestamps` names a `delayed` list: without the namespace.
    pub(crate) fn delayed_member(second: &str) -> String {
        ["delayed:", second].concat()
    }

    /// Resque's record of when a worker started.
    pub(crate) fn worker_started(&self, identity: &str) -> String {
        self.worker(identity) + ":started"
    }
}
