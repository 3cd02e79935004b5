//! The producer, and its record of what it pushed.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use stdq::{Batch, Client, ErrorKind, Pushed, Request, Result};

use super::Fleet;
use crate::reliability::app::{self, Journal, Run};
use crate::support::Dice;

pub const UNIQUE_KEYS: u32 = 3;
pub const ORDER_KEYS: u32 = 11;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Quick,
    Slow,
    Flaky,
    Doomed,
    Delayed,
    Unique,
    Limited,
    Resumable,
    Ordered,
    /// It has a result and a follow-up.
    Parent,
    Expired,
    NotExpired,
    Fork,
    Command,
    Persistent,
    Runner,
    /// No worker has a handler for it, and it asks to be dropped at its first failure.
    Unknown,
    OnComplete,
    OnSuccess,
}

impl Kind {
    pub fn runs_in_a_process(self) -> bool {
        matches!(
            self,
            Self::Fork | Self::Command | Self::Persistent | Self::Runner
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Push {
    Accepted,
    /// Redis may have it.
    Unconfirmed,
    /// It was a duplicate, or Redis was away or full.
    Declined,
}

#[derive(Clone, Copy)]
pub struct Job {
    pub kind: Kind,
    pub push: Push,
}

pub struct Load {
    /// By id.
    pub jobs: Vec<Job>,
    /// Each one's members. The next two ids are its callbacks'.
    pub batches: Vec<Range<usize>>,
    /// 200 kinds to draw from.
    mix: Vec<Kind>,
    accepted: usize,
    client: Client,
    /// After each push.
    pause: Duration,
    journal: Journal,
    dice: Dice,
}

impl Load {
    pub fn new(fleet: &Fleet, shares: &[(Kind, usize)], dice: Dice) -> Self {
        let kinds = shares.iter().flat_map(|&(kind, share)| vec![kind; share]);
        let mut mix: Vec<_> = kinds.collect();
        mix.resize(200, Kind::Quick);
        let timeout = Duration::from_millis(500);
        let (client, pause) = match &fleet.standby {
            None => (fleet.producers_proxy.client(timeout), Duration::ZERO),
            // A failover takes seconds, and the pushes must go on through it.
            Some(standby) => {
                let client = Client::builder().url(standby.sentinels.url(""));
                let client = client.timeout(timeout).wait_for_replicas(1);
                (client.build().unwrap(), Duration::from_millis(100))
            }
        };
        Self {
            jobs: Vec::new(),
            batches: Vec::new(),
            mix,
            accepted: 0,
            client,
            pause,
            journal: Journal::open(fleet.redis.folder.path()),
            dice,
        }
    }

    /// Pushes until Redis has accepted this many jobs in all.
    pub fn push_until(&mut self, total: usize) {
        while self.accepted < total {
            let first = self.jobs.len();
            let outcome = if self.dice.one_in(5) {
                self.push_batch()
            } else {
                self.push_mix(total)
            };
            match outcome {
                Ok(results) => {
                    for (id, pushed) in (first..).zip(results) {
                        self.note(id, &pushed);
                    }
                }
                Err(error) if error.kind() == ErrorKind::Unconfirmed => {}
                Err(error) if error.kind() == ErrorKind::Unavailable || is_full(&error) => {
                    for job in &mut self.jobs[first..] {
                        job.push = Push::Declined;
                    }
                    thread::sleep(Duration::from_millis(20));
                }
                Err(error) => panic!("{error}"),
            }
            thread::sleep(self.pause);
        }
    }

    fn note(&mut self, id: usize, pushed: &Pushed) {
        let job = &mut self.jobs[id];
        if pushed.is_duplicate() {
            job.push = Push::Declined;
            return;
        }
        job.push = Push::Accepted;
        self.accepted += 1;
        if job.kind == Kind::Unique {
            self.journal.write("accepted", id as u32, Run::default());
        }
    }

    fn push_mix(&mut self, total: usize) -> Result<Vec<Pushed>> {
        let mut requests = Vec::new();
        for _ in 0..(total - self.accepted).min(125) {
            let kind = self.dice.pick(&self.mix);
            requests.push(self.request(kind));
        }
        self.client.push_all(requests)
    }

    /// Its callbacks stay unconfirmed, since they are not pushed: their members say if they must run.
    fn push_batch(&mut self) -> Result<Vec<Pushed>> {
        let last = self
            .dice
            .pick(&[Kind::Doomed, Kind::Quick, Kind::Resumable]);
        let kinds = [Kind::Quick, Kind::Slow, Kind::Flaky, Kind::Delayed, last];
        self.batches
            .push(self.jobs.len()..self.jobs.len() + kinds.len());
        let members = kinds.map(|kind| self.request(kind));
        let batch = Batch::new("chaos").on_complete(self.request(Kind::OnComplete));
        let batch = batch.on_success(self.request(Kind::OnSuccess));
        self.client.push_batch(batch, members)
    }

    fn request(&mut self, kind: Kind) -> Request {
        let id = self.jobs.len() as u32;
        let push = Push::Unconfirmed;
        self.jobs.push(Job { kind, push });
        match kind {
            Kind::Quick | Kind::OnComplete | Kind::OnSuccess => app::QUICK.with(id),
            Kind::Slow => app::SLOW.with(id),
            Kind::Flaky => app::FLAKY.with(id),
            Kind::Doomed => app::DOOMED.with(id),
            Kind::Delayed => app::QUICK.with(id).delay(self.dice.milliseconds(500)),
            Kind::Unique => app::UNIQUE
                .with(id)
                .unique_key((id % UNIQUE_KEYS).to_string()),
            Kind::Limited => app::LIMITED.with(id),
            Kind::Resumable => app::RESUMABLE.with(id),
            Kind::Ordered => app::ORDERED.with((id, id % ORDER_KEYS)),
            Kind::Parent => app::PARENT.with(id).field("jid", format!("parent{id}")),
            // Long past, so that no difference between clocks can let it start.
            Kind::Expired => app::QUICK.with(id).field("stdq_expires_at", 1_000_000_000),
            Kind::NotExpired => app::QUICK.with(id).expires_in(Duration::from_secs(86_400)),
            // With no retry, an attempt that the host's trouble spends shows as a death.
            Kind::Fork => app::FORK.with(id).retries(0),
            Kind::Command => Request::new("CommandJob", id).retries(0),
            Kind::Persistent => Request::new("PersistentJob", id).retries(0),
            Kind::Runner => Request::new("RunnerJob", id).retries(0),
            Kind::Unknown if id.is_multiple_of(2) => Request::new("UnknownJob", id).no_retry(),
            Kind::Unknown => Request::new("UnknownJob", id)
                .retries(0)
                .field("dead", false),
        }
    }
}

fn is_full(error: &stdq::Error) -> bool {
    error.kind() == ErrorKind::Refused && error.to_string().contains("maxmemory")
}
