//! Everything that stdq keeps in Redis: the names of the keys, and the moves between them.

mod ack;
mod admission;
#[cfg(all(feature = "cli", feature = "process"))]
pub(crate) mod bench;
mod commands;
mod emptiness;
mod eviction;
mod fetch;
mod held;
#[cfg(feature = "admin")]
pub(crate) mod inspect;
mod jobs;
mod keys;
mod moves;
mod packed;
mod peer;
mod places;
mod presence;
mod push;
mod recovery;
#[cfg(feature = "resque")]
mod resque;
#[cfg(any(feature = "admin", feature = "resque"))]
mod resque_keys;
mod schedule;
mod script;
mod sidekiq;
mod steps;
mod sync;
mod tally;
mod upgrade;
mod upkeep;
mod watch;

pub(crate) use ack::{Ack, Unrecorded};
pub(crate) use admission::{ADMITTERS_TURN, Admission, AdmissionPlan, Admitting, Decision, Picked};
pub(crate) use fetch::{FETCH, Fetch, Fetched, SCREEN, Screen};
pub(crate) use held::{HeldId, Holder, Queue};
pub(crate) use jobs::{BACKLOG, JOBS, pack_ids};
pub(crate) use keys::{Keys, keys};
pub(crate) use moves::{Answer, Answers, Moves};
pub(crate) use packed::{Groups, Packed};
#[cfg(feature = "cli-work")]
pub(crate) use presence::version;
pub(crate) use presence::{Beat, Busy, Profile, Pulse};
pub(crate) use push::ADD;
pub(crate) use schedule::{DueRules, NextDue, Screened};
pub(crate) use script::{Part, lua};
#[cfg(feature = "ruby")]
pub(crate) use sidekiq::identity as sidekiq_identity;
pub(crate) use sync::{JobClaim, SyncReply, SyncRequest};
pub(crate) use tally::{Ending, Tally};
pub(crate) use upgrade::UPGRADE;
pub(crate) use upkeep::DeadLimits;
pub(crate) use watch::Watch;

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::clock::{Clock, Moment, milliseconds};
use crate::error::{Error, ErrorKind, Result};
use crate::pool::{Loan, Pool};
use crate::redis::{Connection, Reply, Server, Word};
use crate::util::threads::lock;

/// The most payload bytes that one call moves for one purpose, give or take a last payload.
/// `lua/steps.lua` has the same figure.
pub(crate) const MAX_BYTES: usize = 256 * 1024;
const MAX_COMPLAINTS: usize = 32;

/// The permit to make a call, and the connection to make it on.
pub(crate) type Token<'a> = Loan<'a, Option<Connection>>;

/// One Redis, in one format and namespace.
pub(crate) struct Store {
    pub server: Server,
    pub keys: Keys,
    pub clock: Arc<Clock>,
    tokens: Pool<Option<Connection>>,
    has_reconnected: AtomicBool,
    /// What went wrong without stopping a move, until a worker logs it.
    complaints: Mutex<Vec<Error>>,
}

impl Store {
    /// Connects only when a connection is first needed.
    pub(crate) fn new(server: Server, keys: Keys, tokens: usize) -> Self {
        Self {
            server,
            keys,
            clock: Arc::new(Clock::new()),
            tokens: Pool::new(tokens),
            has_reconnected: AtomicBool::new(false),
            complaints: Mutex::default(),
        }
    }

    /// The same Redis through tokens of its own, which no push can tie up.
    pub(crate) fn with_own_tokens(&self, tokens: usize) -> Self {
        Self {
            clock: self.clock.clone(),
            ..Self::new(self.server.clone(), self.keys.clone(), tokens)
        }
    }

    pub(crate) fn token(&self) -> Result<Token<'_>> {
        let problem = "no connection to Redis came free in time";
        let token = self.tokens.take(self.server.timeout);
        token.ok_or_else(|| Error::new(ErrorKind::Unavailable, problem))
    }

    pub(crate) fn try_token(&self) -> Option<Token<'_>> {
        self.tokens.try_take()
    }

    pub(crate) fn has_free_token(&self) -> bool {
        self.tokens.has_free()
    }

    /// Closes the connections, and lends no more.
    pub(crate) fn close(&self) {
        self.tokens.shut();
    }

    /// The token's connection if it is still good, or else a new one.
    pub(crate) fn connection<'a>(&self, token: &'a mut Token) -> Result<&'a mut Connection> {
        if token.take_if(|old| !old.is_reusable()).is_some() {
            self.has_reconnected.store(true, Relaxed);
        }
        match &mut **token {
            Some(connection) => Ok(connection),
            empty => Ok(empty.insert(self.server.connect()?)),
        }
    }

    /// Whether a connection was lost since the last time of asking. The next one may reach a Redis
    /// that has restarted or failed over, and so has forgotten moves.
    pub(crate) fn take_reconnection(&self) -> bool {
        self.has_reconnected.swap(false, Relaxed)
    }

    /// Lends a connection. If Redis turns `work` away without acting, as a demoted primary does,
    /// it gets one more try on a new connection.
    pub(crate) fn with<T>(&self, work: impl Fn(&mut Connection) -> Result<T>) -> Result<T> {
        let mut token = self.token()?;
        match work(self.connection(&mut token)?) {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                work(self.connection(&mut token)?)
            }
            outcome => outcome,
        }
    }

    pub(crate) fn call(&self, words: &[&dyn Word]) -> Result<Reply> {
        self.with(|connection| connection.call(words))
    }

    /// A set's members.
    pub(crate) fn read_set(&self, key: &str) -> Result<Vec<String>> {
        let mut look = self.moves();
        Ok(look
            .reply_to(&[&"SMEMBERS", &key])
            .apply_one()?
            .into_texts())
    }

    /// Redis's time, which the store's clock follows from here on.
    pub(crate) fn read_clock(&self) -> Result<Moment> {
        self.clock.set(presence::moment_in(self.call(&[&"TIME"])?));
        Ok(self.clock.now())
    }

    pub(crate) fn complain(&self, complaint: Error) {
        let mut complaints = lock(&self.complaints);
        let is_new = complaints
            .iter()
            .all(|other| other.to_string() != complaint.to_string());
        if is_new && complaints.len() < MAX_COMPLAINTS {
            complaints.push(complaint);
        }
    }

    pub(crate) fn take_complaints(&self) -> Vec<Error> {
        mem::take(&mut lock(&self.complaints))
    }

    /// Marks the data with this layout's version, or fails if a newer stdq has marked it.
    pub(crate) fn claim_layout(&self) -> Result<()> {
        let mut moves = self.moves();
        moves.step(&[&"SET", &self.keys.layout(), &1, &"NX"]);
        moves.apply().map(drop)
    }
}

/// Redis does not say which key has the wrong type. `lua/steps.lua` does the same for scripts.
fn naming_key(reply: Reply, key: &str) -> Reply {
    match reply {
        Reply::Error(said) if said.starts_with("WRONGTYPE") => Reply::Error(format!(
            "WRONGTYPE the key {key} holds the wrong kind of value"
        )),
        reply => reply,
    }
}
