//! Workers, as their heartbeats describe them: stdq's, Sidekiq's and Resque's.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::time::{Duration, SystemTime};

use super::{Place, Record, Replies, sorted};
use crate::clock::Moment;
use crate::error::Result;
use crate::job::Progress;
use crate::json::Raw;
use crate::store::peer::Side;
use crate::store::{Moves, Store};
use crate::util::sort;

/// With a job's id, the field of a worker's record that says when the job was cancelled.
const CANCELLED: &str = "cancelled:";

/// One worker process, as of its last heartbeat.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Process {
    /// Its identity, which no other process has.
    pub id: String,
    /// `stdq`, `sidekiq` or `resque`.
    pub runtime: &'static str,
    /// Its machine's name.
    pub host: String,
    /// Its pid there.
    pub pid: u32,
    /// Its tag, which may be empty.
    pub tag: String,
    /// The queues that it serves.
    pub queues: Vec<String>,
    /// How many jobs it can run at once.
    pub concurrency: u64,
    /// Its resident memory in bytes. Resque's workers do not tell.
    pub rss: Option<u64>,
    /// It takes no more jobs.
    pub quiet: bool,
    /// It is shutting down, or has been told to.
    pub stopping: bool,
    /// Its heartbeat is overdue, so it has probably been killed or cut off from Redis.
    pub silent: bool,
    /// When it started.
    pub started_at: Option<SystemTime>,
    /// When it last wrote its heartbeat.
    pub beat_at: Option<SystemTime>,
    /// Its jobs, the longest-running first.
    pub running: Vec<Record>,
    /// The long-lived programs that it hands jobs to.
    pub runners: Vec<Runner>,
}

/// One of a worker's runners, as it is configured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Runner {
    /// Its name in the config file.
    pub name: String,
    /// How many processes it may have.
    pub processes: u32,
    /// How many jobs each of them runs at once.
    pub threads: u32,
}

/// As in `py (2 × 8)`.
impl fmt::Display for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} × {})", self.name, self.processes, self.threads)
    }
}

impl Process {
    /// Whether it is alive and takes jobs.
    #[cfg(feature = "cli")]
    pub(crate) fn is_active(&self) -> bool {
        !(self.quiet || self.stopping || self.silent)
    }

    pub(crate) fn is_stdq(&self) -> bool {
        self.runtime == "stdq"
    }

    /// The longest time between two heartbeats, and some to spare.
    fn longest_silence(&self) -> Duration {
        Duration::from_secs(match self.runtime {
            "stdq" if !self.running.is_empty() => 5,
            "resque" => 90,
            _ => 15,
        })
    }
}

impl Store {
    pub(crate) fn processes(&self) -> Result<Vec<Process>> {
        let leases = self.leases()?;
        let mut processes = self.sidekiq_processes()?;
        if let Some(set) = self.keys.peer().worker_set(&self.keys) {
            // stdq's workers are among Resque's too, with less to tell.
            let ids = processes.iter().map(|process| &process.id);
            let ours = ids.chain(leases.keys()).map(String::as_str).collect();
            let rubys = self.resque_processes(&set, &ours)?;
            processes.extend(rubys);
        }
        let now = self.read_clock()?;
        for process in &mut processes {
            let silence = process.beat_at.map(|beat| now - Moment::from(beat));
            process.silent = silence > Some(process.longest_silence())
                || leases.get(&process.id).is_some_and(|ends| *ends < now);
            let runs_in_ruby = !process.is_stdq();
            for job in &mut process.running {
                job.runs_in_ruby = runs_in_ruby;
            }
        }
        self.read_progress(&mut processes)?;
        Ok(processes)
    }

    fn read_progress(&self, processes: &mut [Process]) -> Result<()> {
        let own = processes.iter_mut().filter(|process| process.is_stdq());
        let jobs: Vec<_> = own.flat_map(|process| &mut process.running).collect();
        let mut reads = self.reads();
        for job in &jobs {
            reads.add(&[&"HMGET", &self.keys.status(&job.id()), &"done", &"total"]);
        }
        for (job, reply) in jobs.into_iter().zip(reads.send()?.0) {
            if let [Ok(done), Ok(total)] = reply.into_parts().map(|count| count.text().parse()) {
                job.progress = Some(Progress { done, total });
            }
        }
        Ok(())
    }

    /// Every worker's running jobs, the longest-running first.
    pub(super) fn running(&self) -> Result<Vec<Record>> {
        let processes = self.processes()?.into_iter();
        let mut running: Vec<_> = processes.flat_map(|process| process.running).collect();
        sort::by_key(&mut running, |job| (job.at, job.id().into_owned()));
        Ok(running)
    }

    /// How many jobs are held by workers that are silent, or are not among `processes` at all.
    pub(crate) fn count_orphans(&self, processes: &[Process]) -> Result<u64> {
        let alive = processes.iter().filter(|process| !process.silent);
        let alive: HashSet<_> = alive.map(|process| process.id.as_str()).collect();
        let mut reads = self.reads();
        for worker in self.leases()?.keys().filter(|id| !alive.contains(&id[..])) {
            reads.add(&[&"HLEN", &self.keys.held(worker)]);
        }
        Ok(reads.send()?.sum())
    }

    pub(crate) fn signal(&self, worker: &str, order: &str) -> Result<()> {
        self.moves().signal(worker, order).apply().map(drop)
    }

    /// When each worker's lease ends, or has ended.
    pub(super) fn leases(&self) -> Result<BTreeMap<String, Moment>> {
        let key = self.keys.leases();
        let leases = self
            .reads()
            .one(&[&"ZRANGE", &key, &0, &-1, &"WITHSCORES"])?;
        Ok(leases
            .into_pairs()
            .filter_map(|(id, ends)| Some((id.text().into(), Moment::from_score(ends.text())?)))
            .collect())
    }

    fn sidekiq_processes(&self) -> Result<Vec<Process>> {
        let keys = &self.keys;
        let mut reads = self.reads();
        let ids = sorted(reads.one(&[&"SMEMBERS", &keys.processes()])?.into_texts());
        for id in &ids {
            let [work, old_work] = keys.work(id);
            reads.add(&[&"HGETALL", &keys.process(id)]);
            reads.add(&[&"HVALS", &work]).add(&[&"HVALS", &old_work]);
            reads.add(&[&"LRANGE", &keys.signals(id), &0, &-1]);
        }
        let mut replies = reads.send()?;
        let read = |id| from_sidekiq(id, &mut replies);
        Ok(ids.into_iter().filter_map(read).collect())
    }

    fn resque_processes(&self, set: &str, except: &HashSet<&str>) -> Result<Vec<Process>> {
        let keys = &self.keys;
        let mut reads = self.reads();
        let mut ids = sorted(reads.one(&[&"SMEMBERS", &set])?.into_texts());
        ids.retain(|id| !except.contains(id.as_str()));
        for id in &ids {
            reads.add(&[&"MGET", &keys.worker(id), &keys.worker_started(id)]);
            reads.add(&[&"HGET", &keys.worker_heartbeats(), id]);
        }
        let mut replies = reads.send()?;
        let read = |id| from_resque(id, &mut replies);
        Ok(ids.into_iter().map(read).collect())
    }
}

impl Moves<'_> {
    /// Tells a worker to stop the job that it knows by `name`, and notes that under the job's `id`
    /// in the worker's record, if it still has one.
    pub(crate) fn cancel(&mut self, worker: &str, name: &str, id: &str) -> &mut Self {
        let (record, now) = (self.keys.process(worker), self.now);
        self.signal(worker, &format!("CANCEL {name}"));
        self.optional(&mut |moves| {
            moves.require_key(&record);
            moves.hash_set(&record, &[(&format!("{CANCELLED}{id}"), &now)]);
        })
    }

    fn signal(&mut self, worker: &str, order: &str) -> &mut Self {
        let key = self.keys.signals(worker);
        // A stdq worker's orders go with its lease, so that Redis cannot evict one.
        self.list_push(&key, Side::Left, &[order])
            .optional(&mut |moves| {
                moves.step(&[&"lacks", &"ZSCORE", &moves.keys.leases(), &worker]);
                moves.expire(&key, Duration::from_secs(60));
            })
    }
}

/// `None` for a worker whose record has expired, which Sidekiq leaves in its set for a while.
fn from_sidekiq(id: String, replies: &mut Replies) -> Option<Process> {
    let fields: Vec<_> = replies.next().into_pairs().collect();
    let work = replies.next().into_texts();
    let old_work = replies.next().into_texts();
    let orders = replies.next().into_texts();

    let field = |name: &str| {
        let found = fields.iter().find(|(other, _)| other.text() == name);
        found.map_or("", |(_, value)| value.text())
    };
    let info = Raw::new(field("info")).ok()?;
    let word = |name| {
        let text = info.get(name).and_then(Raw::as_str);
        text.map(String::from).unwrap_or_default()
    };
    let number = |name| info.get(name).map_or(field(name), Raw::text).parse::<u32>();
    let queues = info.get("queues").unwrap_or(Raw::NULL).items();
    let runners = info.get("runners").unwrap_or(Raw::NULL);
    let rss_kib = field("rss").parse::<u64>().ok().filter(|&kib| kib > 0);
    let mut running = running(&id, if work.is_empty() { &old_work } else { &work });
    for job in &mut running {
        // A run that began since then is another.
        let cancelled_at = Moment::parse(field(&format!("{CANCELLED}{}", job.id())));
        job.is_stopping = cancelled_at.is_some() && cancelled_at >= job.at;
    }
    Some(Process {
        runtime: if word("version").starts_with("stdq") {
            "stdq"
        } else {
            "sidekiq"
        },
        host: word("hostname"),
        pid: number("pid").unwrap_or(0),
        tag: word("tag"),
        queues: queues.map(|name| name.as_word().into_owned()).collect(),
        concurrency: number("concurrency").unwrap_or(0).into(),
        rss: rss_kib.map(|kib| kib.saturating_mul(1024)),
        quiet: field("quiet") == "true",
        stopping: field("stopping") == "true" || orders.iter().any(|order| order == "TERM"),
        silent: false,
        started_at: info.get("started_at").and_then(|raw| time(raw.text())),
        beat_at: time(field("beat")),
        runners: runners.items().filter_map(runner).collect(),
        running,
        id,
    })
}

fn runner(raw: Raw) -> Option<Runner> {
    let count = |name| raw.get(name)?.text().parse().ok();
    Some(Runner {
        name: raw.get("name")?.as_word().into_owned(),
        processes: count("processes")?,
        threads: count("threads")?,
    })
}

/// Its id is `host:pid:queue,queue`.
fn from_resque(id: String, replies: &mut Replies) -> Process {
    let [work, started] = replies.next().into_parts();
    let beat = replies.next();
    let (host, rest) = id.split_once(':').unwrap_or((&id, ""));
    let (pid, queues) = rest.split_once(':').unwrap_or((rest, ""));
    Process {
        runtime: "resque",
        host: host.to_owned(),
        pid: pid.parse().unwrap_or(0),
        tag: String::new(),
        queues: queues.split(',').map(String::from).collect(),
        concurrency: 1,
        rss: None,
        quiet: false,
        stopping: false,
        silent: false,
        started_at: time(started.text()),
        beat_at: time(beat.text()),
        runners: Vec::new(),
        running: running(&id, &[work.text().to_owned()]),
        id,
    }
}

/// Sidekiq writes the payload as a string, and Resque as an object.
fn running(worker: &str, entries: &[String]) -> Vec<Record> {
    let record = |entry: Raw| {
        let word = |name| entry.get(name).map(Raw::as_word);
        let payload = word("payload").unwrap_or_default();
        Record {
            queue: word("queue").map(String::from),
            worker: Some(worker.to_owned()),
            at: word("run_at").and_then(|text| Moment::parse(&text)),
            ..Record::new(Place::Running, payload.as_bytes())
        }
    };
    let entries = entries.iter().filter_map(|entry| Raw::new(entry).ok());
    let mut records: Vec<_> = entries.map(record).collect();
    sort::by_key(&mut records, |job| (job.at, job.id().into_owned()));
    records
}

fn time(text: &str) -> Option<SystemTime> {
    Moment::parse(text).map(SystemTime::from)
}
