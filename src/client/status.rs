//! Asking what has become of jobs.

use std::thread;
use std::time::{Duration, Instant};

use super::Client;
use crate::capabilities::results::Status;
use crate::error::{Error, ErrorKind, Result};
use crate::json::Value;

/// A wait looks again after an eighth of the time that it has waited, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

impl Client {
    /// Where a [kept](crate::Job::keep) job stands, in one call. `None` if there is no such job, it
    /// is not kept, or the time for which it was kept is over.
    ///
    /// # Errors
    /// If Redis cannot be asked.
    pub fn status(&self, jid: &str) -> Result<Option<Status>> {
        match &self.0.stand_in {
            Some(stand_in) => Ok(stand_in.status(jid, self.store().clock.now())),
            None => self.store().status(jid),
        }
    }

    /// Waits until a [kept](crate::Job::keep) job has succeeded or is dead, or `limit` has passed,
    /// and returns its status then.
    ///
    /// ```no_run
    /// use std::time::Duration;
    /// use stdq::{Client, Job};
    ///
    /// const ADD: Job<(u64, u64)> = Job::new("AddJob").keep(Duration::from_secs(600));
    ///
    /// let client = Client::from_env()?;
    /// let pushed = client.push(ADD.with((2, 3)))?;
    /// let status = client.wait(pushed.jid().unwrap(), Duration::from_secs(10))?;
    /// println!("{}: {:?}", status.state, status.result);
    /// # Ok::<(), stdq::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the job has no status, Redis refuses, or an outage lasts until the limit.
    pub fn wait(&self, jid: &str, limit: Duration) -> Result<Status> {
        let started = Instant::now();
        loop {
            let answer = self.status(jid);
            let waited = started.elapsed();
            let is_late = waited >= limit;
            match answer {
                Ok(Some(status)) if status.state.has_ended() || is_late => return Ok(status),
                Ok(None) => {
                    let problem = format!("the job {jid} is unknown, or is not kept");
                    return Err(Error::invalid(problem));
                }
                Err(error) if error.kind() == ErrorKind::Refused || is_late => return Err(error),
                Ok(Some(_)) | Err(_) => {}
            }
            thread::sleep(
                (waited / 8)
                    .clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
                    .min(limit - waited),
            );
        }
    }

    /// The jid and result of each member of a batch that has succeeded with one, in the order of
    /// the jids. They last as long as the batch, whether or not its members are kept.
    ///
    /// # Errors
    /// If Redis cannot be asked.
    pub fn batch_results(&self, id: &str) -> Result<Vec<(String, Value)>> {
        match &self.0.stand_in {
            Some(stand_in) => Ok(stand_in.batch_results(id)),
            None => self.store().batch_results(id),
        }
    }
}

#[cfg(feature = "cli-work")]
impl Status {
    /// Its last error's class and message, or whichever of them it has.
    pub(crate) fn error(&self) -> Option<String> {
        match (&self.error_class, &self.error_message) {
            (Some(class), Some(message)) => Some(format!("{class}: {message}")),
            (class, message) => class.clone().or(message.clone()),
        }
    }
}
