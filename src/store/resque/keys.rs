//! The names of Resque's keys, beside those in `resque_keys.rs`.

use crate::store::{Keys, keys};

keys! {
    /// Resque's switch that pauses every worker when it is `true`.
    pause_all() = shared "pause-all-workers";
    /// Resque's set of the identities of workers.
    workers() = shared "workers";
}

impl Keys {
    /// Taken by the resque-scheduler process that moves due jobs. Its name has the namespace twice.
    pub(crate) fn scheduler_lock(&self) -> String {
        self.shared(&self.prefix, "resque_scheduler_master_lock")
    }

    /// Resque's counter of one worker's `processed` or `failed` jobs.
    pub(crate) fn worker_stat(&self, name: &str, identity: &str) -> String {
        self.stat(name) + ":" + identity
    }
}
