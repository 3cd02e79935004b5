//! Asking the sentinels where the primary is.
//!
//! After a planned failover the old primary goes on taking writes for some ten seconds, and then
//! drops them. Nothing on a connection shows that, so the sentinels are asked again while it is in use.

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::route::try_each;
use super::url::{Address, Sentinel};
use super::{Connection, Server, nothing_done};
use crate::error::{Error, Result};
use crate::util::threads::lock;

const FRESH_FOR: Duration = Duration::from_millis(500);
/// A push may be waiting for the answer, and the primary may be well although its sentinels are not.
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE_AFTER_NO_ANSWER: Duration = Duration::from_secs(30);

/// What the clones of a `Server` have heard.
#[derive(Default)]
pub(super) struct Heard {
    primary: Option<Address>,
    answered_at: Option<Instant>,
    next_check: Option<Instant>,
    /// Sentinels learn of a failover one by one. Keeping to one means never hearing old news after new.
    informant: Option<Connection>,
}

impl Server {
    /// Where the sentinels say that the primary is now. `None` if the URL has none.
    pub(crate) fn check_primary(&self) -> Option<Result<Address>> {
        let sentinel = self.url.sentinel.as_ref()?;
        let mut hasty = self.clone();
        hasty.timeout = self.timeout.min(CHECK_TIMEOUT);
        Some(ask_again(&hasty, sentinel))
    }

    /// As far as the sentinels have said. It asks them if that was a while ago.
    fn is_still_primary(&self, address: &Address) -> bool {
        let is_due = |time: &mut Instant| *time <= Instant::now();
        let is_my_turn = lock(&self.route.heard).next_check.take_if(is_due).is_some();
        if is_my_turn
            && let Some(Ok(primary)) = self.check_primary()
            && primary != *address
        {
            // A worker asks more often and logs this itself. A producer has no log.
            let _ = writeln!(io::stderr(), "stdq: {}", Moved(address, &primary));
        }
        lock(&self.route.heard).primary.as_ref() == Some(address)
    }
}

impl Connection {
    /// As far as the sentinels have said, if they named its address.
    pub(super) fn is_to_primary(&self) -> bool {
        let server = self.named_through.as_deref();
        server.is_none_or(|server| server.is_still_primary(&self.address))
    }
}

/// It displays as the news of a failover from one address to another.
pub(crate) struct Moved<'a>(pub &'a Address, pub &'a Address);

impl std::fmt::Display for Moved<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self(old, new) = self;
        write!(
            f,
            "the sentinels have moved the primary from {old} to {new}"
        )
    }
}

pub(super) fn find_primary(server: &Server, sentinel: &Sentinel) -> Result<Address> {
    let heard = lock(&server.route.heard);
    let is_fresh = heard
        .answered_at
        .is_some_and(|time| time.elapsed() < FRESH_FOR);
    let known = heard.primary.clone().filter(|_| is_fresh);
    drop(heard);
    known.map_or_else(|| ask_again(server, sentinel), Ok)
}

fn ask_again(server: &Server, sentinel: &Sentinel) -> Result<Address> {
    let informant = {
        let mut heard = lock(&server.route.heard);
        heard.next_check = Some(Instant::now() + PAUSE_AFTER_NO_ANSWER);
        heard.informant.take().filter(Connection::is_reusable)
    };
    let ask_any = || {
        try_each(&server.url.addresses, |address| {
            ask(server.greet(address, &sentinel.login)?.0, sentinel)
        })
    };
    let (mut informant, primary) = informant
        .and_then(|informant| ask(informant, sentinel).ok())
        .map_or_else(ask_any, Ok)
        .map_err(|error| nothing_done(error).within(&"no sentinel named the primary"))?;
    let is_hasty = informant
        .set_timeout(server.timeout.min(CHECK_TIMEOUT))
        .is_ok();
    *lock(&server.route.heard) = Heard {
        primary: Some(primary.clone()),
        answered_at: Some(Instant::now()),
        next_check: Some(Instant::now() + FRESH_FOR),
        informant: is_hasty.then_some(informant),
    };
    Ok(primary)
}

/// For a sentinel that named a server which is no primary, so that the next try may ask another.
pub(super) fn distrust(heard: &Mutex<Heard>) {
    let mut heard = lock(heard);
    heard.informant = None;
    heard.answered_at = None;
}

fn ask(mut informant: Connection, sentinel: &Sentinel) -> Result<(Connection, Address)> {
    let name = &sentinel.primary;
    let [host, port] = informant
        .call(&[&"SENTINEL", &"GET-MASTER-ADDR-BY-NAME", name])?
        .into_parts();
    let Ok(port) = port.text().parse() else {
        let problem = format!("{} watches none called {name}", informant.address);
        return Err(Error::refused(problem));
    };
    let host = host.text().to_owned();
    Ok((informant, Address::Tcp { host, port }))
}
