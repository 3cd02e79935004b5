//! One worker of the fleet, behind a proxy of its own.

use std::process::Command;
use std::time::Instant;
use std::{env, mem};

use super::failover::Standby;
use super::tunnel::Tunnel;
use crate::reliability::proxy::Proxy;
use crate::support::{Finished, Program, Redis, beside, example};

pub const THREADS: usize = 5;
/// Enough for an idle worker, and too few for a command or two beside it.
pub const FEW_DESCRIPTORS: u32 = 20;
/// What most systems start a process with.
const USUAL_DESCRIPTORS: u32 = 1024;

/// Which build of `tests/apps/chaos.rs` runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    Current,
    Released,
}

impl Version {
    pub fn command(self, redis: &Redis, args: &[&str]) -> Command {
        match self {
            Self::Current => example("chaos", redis, args),
            Self::Released => {
                let path = env::var("STDQ_RELEASED_APP").expect("tests/released names the build");
                beside(redis, path.as_ref(), args)
            }
        }
    }
}

/// How workers reach Redis: through their proxies, unless sentinels name it.
#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Plain,
    Tls,
    Sentinel,
}

pub struct Node {
    version: Version,
    pub worker: Program,
    pub proxy: Proxy,
    url: String,
    _tunnel: Option<Tunnel>,
    /// When its worker is thawed, and its connections and descriptors work again.
    pub heals_at: Option<Instant>,
}

impl Node {
    pub fn start(
        version: Version,
        transport: Transport,
        redis: &Redis,
        standby: Option<&Standby>,
    ) -> Self {
        let proxy = Proxy::before(redis);
        let tunnel = (transport == Transport::Tls).then(|| Tunnel::before(&proxy));
        let url = tunnel.as_ref().map_or_else(|| proxy.url(), Tunnel::url);
        let url = standby.map_or(url, |standby| standby.sentinels.url(""));
        Self {
            version,
            worker: start_worker(version, redis, &url),
            proxy,
            url,
            _tunnel: tunnel,
            heals_at: None,
        }
    }

    /// Starts a new worker, and returns the old one.
    pub fn replace_worker(&mut self, redis: &Redis) -> Program {
        let new = start_worker(self.version, redis, &self.url);
        mem::replace(&mut self.worker, new)
    }

    /// For the worker and its descendants, of which some may end before their turn.
    pub fn limit_descriptors(&self, count: u32) {
        for pid in self.worker.family() {
            let mut prlimit = Command::new("prlimit");
            Finished::run(prlimit.args([format!("--pid={pid}"), format!("--nofile={count}:")]));
        }
    }

    pub fn heal(&mut self) {
        if self.heals_at.take().is_some() {
            self.worker.signal("CONT");
            self.limit_descriptors(USUAL_DESCRIPTORS);
        }
        self.proxy.set_rule(|_| None);
    }
}

fn start_worker(version: Version, redis: &Redis, url: &str) -> Program {
    let mut command = version.command(redis, &["work", "--lease", "1", "--redis-timeout", "0.5"]);
    Program::start(command.args(["--redis", url, "-c", &THREADS.to_string()]))
}
