//! One worker of a swarm.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::{Group, Plan};
use crate::client::Client;
use crate::process::notice;
use crate::process::pipes::Pipes;
use crate::sys::launch::{Child, Descriptors};
use crate::sys::process;
use crate::sys::signal::Signal;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Stage {
    Starting,
    /// It has reached Redis, and has yet to stay up for long enough to be trusted.
    Ready,
    Settled,
    /// It has been told to go, and is not replaced when it does.
    Leaving,
}

pub(super) struct Member {
    pub pid: u32,
    pub group: &'static str,
    pub stage: Stage,
    /// When it entered its stage.
    pub since: Instant,
    /// It is to go, once another has taken its place.
    pub is_stale: bool,
    /// It takes no more jobs, so it is not worth keeping when a restart fails.
    pub is_quiet: bool,
    /// Known from the moment at which it answers signals, and before it holds any job.
    pub identity: Option<String>,
    /// The Redis that it uses, which a later plan may not.
    pub client: Option<Client>,
    /// It runs its app's start-up hooks once its input ends.
    pub awaits_turn: bool,
    /// Another worker's app can run those hooks beside it.
    pub has_made_way: bool,
    /// The worker's standard input, until that is ended.
    input: Option<UnixStream>,
    /// Signals that would have killed or stopped it when they came.
    deferred: Vec<Signal>,
    pub notices: Pipes,
    _child: Child,
}

impl Member {
    /// It gets a process group of its own, so that a terminal's signals reach it only once, and a
    /// TERM if the swarm is killed.
    pub(super) fn start(plan: &Plan, group: &Group) -> io::Result<Self> {
        let (notices, theirs) = Pipes::over_a_socket()?;
        let input = Some(theirs.try_clone()?);
        let mut launch = plan.worker.clone();
        launch.words.extend_from_slice(&group.flags);
        let swarm = std::process::id().to_string();
        let variables = [
            (notice::SWARM, &*swarm),
            ("NOTIFY_SOCKET", ""),
            ("WATCHDOG_USEC", ""),
        ];
        let descriptors = Descriptors {
            input: Some(theirs.into()),
            ..Descriptors::default()
        };
        let child = launch.spawn(&variables, descriptors, Signal::TERM)?;
        Ok(Self {
            pid: child.pid,
            group: group.name,
            stage: Stage::Starting,
            since: Instant::now(),
            is_stale: false,
            is_quiet: false,
            identity: None,
            client: group.uses_known_redis.then(|| plan.client.clone()),
            awaits_turn: false,
            has_made_way: false,
            input,
            deferred: Vec::new(),
            notices,
            _child: child,
        })
    }

    pub(super) fn read_notices(&mut self) {
        let mut is_ready = false;
        self.notices
            .exchange(
                Duration::ZERO,
                &mut |_, line| match line.strip_prefix(notice::IDENTITY) {
                    Some(identity) => self.identity = Some(identity.to_owned()),
                    None if line == notice::QUIET => self.is_quiet = true,
                    None if line == notice::AWAITS_TURN => self.awaits_turn = true,
                    None if line == notice::MADE_WAY => self.has_made_way = true,
                    None => is_ready |= line == notice::READY,
                },
            );
        if is_ready && self.stage == Stage::Starting {
            self.enter(Stage::Ready);
        }
        // Whatever inherits its input should find that empty.
        if self.identity.is_some() {
            self.give_turn();
        }
    }

    pub(super) fn give_turn(&mut self) {
        self.awaits_turn = false;
        if let Some(input) = self.input.take() {
            let _ = input.shutdown(Shutdown::Read);
        }
    }

    pub(super) fn stays_in(&self, group: &Group) -> bool {
        self.group == group.name && self.stage != Stage::Leaving
    }

    pub(super) fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.since = Instant::now();
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        self.deferred.push(signal);
        self.deliver_signals();
    }

    pub(super) fn deliver_signals(&mut self) {
        if self.identity.is_some() {
            for signal in self.deferred.drain(..) {
                process::signal(self.pid, signal);
            }
        }
    }

    /// One that is still starting holds no job, and may never get far enough to answer a QUIT.
    pub(super) fn dismiss(&mut self, signal: Signal) {
        self.read_notices();
        self.enter(Stage::Leaving);
        process::signal(
            self.pid,
            if self.identity.is_some() {
                signal
            } else {
                Signal::TERM
            },
        );
    }
}
