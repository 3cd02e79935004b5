//! Telling whoever started this process how it is doing: a swarm, or systemd.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};
use std::{env, process};

/// Holds a swarm's pid. Its workers' standard input is a socket, on which it hears their notices.
pub(super) const SWARM: &str = "STDQ_SWARM";

pub(super) const READY: &str = "READY=1";
pub(super) const RELOADING: &str = "RELOADING=1";
pub(super) const QUIET: &str = "STATUS=quiet";
pub(super) const STOPPING: &str = "STOPPING=1";
/// The start of a notice that only a swarm heeds.
pub(super) const IDENTITY: &str = "X_STDQ_IDENTITY=";
/// Its app has loaded, and has start-up hooks. It waits for the end of its input to run them.
pub(super) const AWAITS_TURN: &str = "X_STDQ_AWAITS_TURN=1";
/// Another worker's app can now run its start-up hooks beside this one's.
pub(super) const MADE_WAY: &str = "X_STDQ_MADE_WAY=1";

/// A notice that cannot be delivered has nobody waiting for it.
pub(super) fn send(notice: &str) {
    let _ = match env::var("NOTIFY_SOCKET") {
        _ if is_in_a_swarm() => to_swarm(notice),
        Ok(path) => to_systemd(&path, notice),
        Err(_) => Ok(()),
    };
}

/// In a swarm, waits until the worker that this one replaces has made way.
#[cfg(feature = "ruby")]
pub(crate) fn await_turn() {
    if is_in_a_swarm() && to_swarm(AWAITS_TURN).is_ok() {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
    }
}

fn is_in_a_swarm() -> bool {
    number(SWARM) == Some(std::os::unix::process::parent_id().into())
}

fn to_swarm(notice: &str) -> io::Result<()> {
    File::from(io::stdin().as_fd().try_clone_to_owned()?)
        .write_all([notice, "\n"].concat().as_bytes())
}

fn to_systemd(path: &str, notice: &str) -> io::Result<()> {
    let address = match path.strip_prefix('@') {
        #[cfg(target_os = "linux")]
        Some(name) => <SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(name)?,
        _ => SocketAddr::from_pathname(path)?,
    };
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(Duration::from_secs(1)))?;
    socket.send_to_addr(notice.as_bytes(), &address).map(drop)
}

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok()?.parse().ok()
}

/// systemd's watchdog, which must be fed if the unit has one.
pub(super) struct Watchdog {
    interval: Option<Duration>,
    due: Instant,
}

impl Watchdog {
    pub(super) fn new() -> Self {
        let is_ours = number("WATCHDOG_PID").is_none_or(|pid| pid == process::id().into());
        let limit = number("WATCHDOG_USEC").filter(|&micros| is_ours && micros > 0);
        Self {
            interval: limit.map(|micros| Duration::from_micros(micros / 2)),
            due: Instant::now(),
        }
    }

    /// Returns how long it can be left alone.
    pub(super) fn feed(&mut self) -> Duration {
        let Some(interval) = self.interval else {
            return Duration::MAX;
        };
        let now = Instant::now();
        if now >= self.due {
            send("WATCHDOG=1");
            self.due = now + interval;
        }
        self.due - now
    }
}
