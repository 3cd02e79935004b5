//! Moves a worker to the new primary as soon as the sentinels name one, even if it is idle.

use std::time::Duration;

use super::{BackgroundTask, Shared, Worker};
use crate::error::Result;
use crate::redis::Moved;
use crate::redis::url::Address;

const INTERVAL: Duration = Duration::from_millis(200);

pub(crate) fn attach(worker: &mut Worker) {
    if worker.client.store().server.url.sentinel.is_some() {
        worker.tasks.push(("failover", Box::<Failover>::default()));
    }
}

#[derive(Default)]
struct Failover {
    primary: Option<Address>,
    is_unanswered: bool,
}

impl BackgroundTask for Failover {
    fn turn(&mut self, shared: &Shared) -> Result<Duration> {
        let primary = match shared.store().server.check_primary() {
            None => return Ok(Duration::MAX),
            Some(Ok(primary)) => primary,
            // The primary may be well, so this is no outage.
            Some(Err(error)) => {
                if !std::mem::replace(&mut self.is_unanswered, true) {
                    shared.log.warn(format_args!("{error}"));
                }
                return Ok(5 * INTERVAL);
            }
        };
        self.is_unanswered = false;
        if let Some(old) = self.primary.as_ref().filter(|old| **old != primary) {
            shared.log.warn(format_args!("{}", Moved(old, &primary)));
            shared.wakeups.hang_up_watcher();
            shared.update(|state| state.link.lose_track());
        }
        self.primary = Some(primary);
        Ok(INTERVAL)
    }
}
