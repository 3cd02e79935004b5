//! Logging trouble with Redis once, however many threads meet it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind};
use crate::log::Log;
use crate::util::threads::lock;

const REPEAT_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct OutageLog {
    outage: AtomicBool,
    recent: Mutex<Vec<(String, Instant)>>,
}

impl OutageLog {
    /// Takes note of how a call to Redis went.
    pub(super) fn note(&self, log: &Log, error: Option<&Error>) {
        match error {
            Some(error) => self.report(log, error),
            None if self.is_outage() && self.outage.swap(false, Relaxed) => {
                log.info(format_args!("Redis is back"))
            }
            None => {}
        }
    }

    pub(super) fn report(&self, log: &Log, error: &Error) {
        if matches!(
            error.kind(),
            ErrorKind::Unavailable | ErrorKind::Unconfirmed
        ) {
            if !self.outage.swap(true, Relaxed) {
                log.warn(format_args!("{error}; trying again until it answers"));
            }
            return;
        }
        let mut recent = lock(&self.recent);
        let message = error.to_string();
        recent.retain(|(_, logged)| logged.elapsed() < REPEAT_AFTER);
        if !recent.iter().any(|(earlier, _)| *earlier == message) {
            log.error(format_args!("{message}"));
            recent.push((message, Instant::now()));
        }
    }

    pub(super) fn is_outage(&self) -> bool {
        self.outage.load(Relaxed)
    }
}
