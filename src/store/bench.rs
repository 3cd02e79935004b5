//! What `stdq bench` asks of Redis. It calls no script, so that every script call is a worker's.

use std::time::Duration;

use super::Store;
use crate::clock::parse_span;
use crate::error::Result;
use crate::job::Format;
use crate::redis::{Command, Word};
use crate::sys;

/// The queue that gets the load. The names of the benchmark's other queues start with it.
pub(crate) const QUEUE: &str = "bench";
/// Keeps the plain load between trials. No worker serves it.
const SHELF: &str = "bench:shelf";

pub(crate) struct Bench<'a>(pub &'a Store);

/// The server at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Gauges {
    pub queued: u64,
    pub failed: u64,
    pub connections: u64,
    pub script_calls: u64,
    pub cpu: Duration,
}

impl Bench<'_> {
    /// Whether no database has a key.
    pub(crate) fn is_vacant(&self) -> Result<bool> {
        let keyspace = self.0.call(&[&"INFO", &"keyspace"])?;
        Ok(!keyspace.text().contains("keys="))
    }

    /// Takes the load out of the queue, and keeps it.
    pub(crate) fn shelve(&self) -> Result<()> {
        let keys = &self.0.keys;
        self.0
            .call(&[&"RENAME", &keys.queue(QUEUE), &keys.queue(SHELF)])
            .map(drop)
    }

    /// Puts a copy of the whole load in the queue at once.
    pub(crate) fn release(&self) -> Result<()> {
        let keys = &self.0.keys;
        self.0
            .call(&[&"COPY", &keys.queue(SHELF), &keys.queue(QUEUE), &"REPLACE"])
            .map(drop)
    }

    /// Drops all but the queue's last job, and returns how many that was.
    pub(crate) fn cut_short(&self) -> Result<u64> {
        let queue = self.0.keys.queue(QUEUE);
        let last = match self.0.keys.format {
            Format::Sidekiq => 0,
            Format::Resque => -1,
        };
        let commands = [
            Command::new(&[&"MULTI"]),
            Command::new(&[&"LLEN", &queue]),
            Command::new(&[&"LTRIM", &queue, &last, &last]),
            Command::new(&[&"EXEC"]),
        ];
        let mut replies = self.0.with(|connection| connection.pipeline(&commands))?;
        let [length] = replies.pop().unwrap_or_default().checked()?.into_parts();
        Ok((length.integer() as u64).saturating_sub(1))
    }

    pub(crate) fn gauges(&self) -> Result<Gauges> {
        let keys = &self.0.keys;
        let mut reads = self.0.reads();
        reads.add(&[&"INFO", &"clients", &"cpu", &"commandstats"]);
        reads.add(&[&"LLEN", &keys.queue(QUEUE)]);
        reads.add(&[&"LLEN", &keys.failed()]);
        reads.add(&[&"ZCARD", &keys.retry()]);
        reads.add(&[&"ZCARD", &keys.dead()]);
        let mut replies = reads.send()?;
        let info = replies.next();
        let figure = |label| {
            let mut fields = info.text().split(['\r', '\n', ',']);
            fields.find_map(|field| field.strip_prefix(label))
        };
        let count = |label| figure(label).and_then(|text| text.parse().ok());
        let span = |label| figure(label).and_then(parse_span).unwrap_or_default();
        Ok(Gauges {
            queued: replies.count(),
            failed: replies.count() + replies.count() + replies.count(),
            connections: count("connected_clients:").unwrap_or(0),
            script_calls: count("cmdstat_evalsha:calls=").unwrap_or(0),
            cpu: span("used_cpu_user:") + span("used_cpu_sys:"),
        })
    }

    /// Deletes what a trial left. It goes by name rather than flushing, so that a job or any other
    /// key that someone else has added meanwhile is kept.
    pub(crate) fn clear_trial(&self, queues: &[String]) -> Result<()> {
        let keys = &self.0.keys;
        let host = sys::host::name();
        let mut ours = self.0.call(&[&"KEYS", &"*"])?.into_texts();
        ours.retain(|key| {
            key.starts_with(&keys.queue(QUEUE)) || keys.is_left_by_workers(key, &host)
        });
        ours.retain(|key| *key != keys.queue(SHELF));
        for some in ours.chunks(1000) {
            let keys = some.iter().map(|key| key as &dyn Word);
            self.0
                .call(&Vec::from_iter([&"DEL" as _].into_iter().chain(keys)))?;
        }
        for queue in queues {
            self.0.call(&[&"SREM", &keys.queues(), queue])?;
        }
        Ok(())
    }

    pub(crate) fn clear_schedule(&self) -> Result<()> {
        self.0.call(&[&"DEL", &self.0.keys.schedule()]).map(drop)
    }

    pub(crate) fn clear_shelf(&self) -> Result<()> {
        self.0.call(&[&"DEL", &self.0.keys.queue(SHELF)]).map(drop)
    }
}

impl super::Keys {
    /// Whether it is a key in which workers on `host` record themselves, their counts or failures.
    fn is_left_by_workers(&self, key: &str, host: &str) -> bool {
        const WHOLE: &str = "retry dead failed processes workers pruning_dead_workers_in_progress";
        const KINDS: &str = "stdq stat worker workers j h";
        let Some(key) = key.strip_prefix(&self.prefix) else {
            return false;
        };
        match key.split_once([':', '|']) {
            Some((kind, _)) => kind == host || KINDS.split(' ').any(|known| known == kind),
            None => WHOLE.split(' ').any(|known| known == key),
        }
    }
}
