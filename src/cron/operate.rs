//! What only the command line and the dashboard do with a schedule.

use super::Listing;
use crate::capabilities::expiry;
use crate::client::Client;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::{Entry, Payload};
use crate::random;

impl Listing {
    /// Its next tick as its zone's clocks show it.
    pub(crate) fn next_local_time(&self) -> Option<String> {
        let tick = Moment::from(self.next_tick()?);
        Some(self.timing()?.local(tick.seconds()))
    }

    /// Pushes its job, apart from any tick, and returns the jid. It fails while the job's lock is taken.
    pub(crate) fn run_now(&self, client: &Client) -> Result<String> {
        let mut draft = self.job.payload.edit();
        let now = self.now;
        if client.store().keys.peer().has_jids() {
            draft
                .set("jid", &random::id())
                .set("created_at", &now)
                .set("enqueued_at", &now);
        }
        let payload = Payload::parse(draft.remove(&[expiry::FIELD]).finish().into())?;
        let job = Entry::new(payload, self.job.queue.clone());
        match client
            .store()
            .push(std::slice::from_ref(&job), client.replicas())?
            .pop()
            .flatten()
        {
            Some(jid) => Err(Error::other(format!("not pushed: job {jid} is under way"))),
            None => Ok(job.payload.jid().to_owned()),
        }
    }
}
