//! A worker's heartbeat: its lease, and what dashboards show of it.

use std::time::{Duration, Instant};

use super::tally::CLASSES_PER_CALL;
use super::{Holder, Keys, Moves, Queue, Store, Tally};
use crate::capabilities::Started;
use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Draft, Payload};
use crate::json::{Object, Raw, Value};
use crate::redis::{Reply, Word};
use crate::{random, sys};

/// How long Sidekiq's record of a process outlives its last heartbeat.
const TTL: Duration = Duration::from_secs(60);
/// A larger job is only named in the record that it is running, which is written every second.
const MAX_SHOWN: usize = 8 * 1024;
const MAX_SHOWN_NAME: usize = 500;

/// What does not change about a worker.
pub(crate) struct Profile {
    pub queues: Vec<Queue>,
    pub concurrency: usize,
    pub tag: String,
    /// What dashboards show of each runner.
    pub runners: Vec<Value>,
    /// What a Ruby app adds to the record, or changes in it.
    pub app_info: Object,
    pub started_at: Moment,
}

/// A running job.
pub(crate) struct Busy<'a> {
    pub thread: usize,
    pub queue: &'a str,
    pub payload: &'a Payload,
    pub since: Moment,
    pub hides_args: bool,
}

pub(crate) struct Beat<'a> {
    pub profile: &'a Profile,
    pub busy: &'a [Busy<'a>],
    /// Those of the running jobs that a capability follows.
    pub started: &'a [Started<'a>],
    pub quiet: bool,
    pub stopping: bool,
    pub round_trip: Duration,
    /// The memory of a Ruby app's processes.
    pub app_kib: u64,
    pub tallies: &'a [(String, Tally)],
}

/// What a heartbeat learns.
pub(crate) struct Pulse {
    /// By Redis's clock.
    pub now: Moment,
    /// The worker whose lease ends first, and when.
    pub first_lease: Option<(String, Moment)>,
    pub needs_upkeep: bool,
}

/// As in `stdq 1.2.3`. A build without Cargo does not know the number.
pub(crate) fn version() -> String {
    [
        "stdq ",
        option_env!("CARGO_PKG_VERSION").unwrap_or("unnumbered"),
    ]
    .concat()
}

/// Reads the reply to a `TIME`.
pub(super) fn moment_in(time: Reply) -> Moment {
    let [seconds, micros] = time.into_parts();
    Moment::from_seconds(seconds.integer()) + Duration::from_micros(micros.integer() as u64)
}

impl Pulse {
    fn new(now: Moment, first_lease: Reply) -> Self {
        let [worker, ends] = first_lease.into_parts();
        let first_lease =
            Moment::from_score(ends.text()).map(|ends| (worker.text().to_owned(), ends));
        Self {
            now,
            first_lease,
            needs_upkeep: false,
        }
    }
}

impl Profile {
    pub(crate) fn new_identity(&self, keys: &Keys) -> String {
        keys.peer()
            .identity(&sys::host::name(), &random::id()[..12], self)
    }

    /// Never empty, since Resque cannot load a worker that has no queue.
    pub(crate) fn queue_list(&self) -> String {
        if self.queues.is_empty() {
            "nothing".into()
        } else {
            self.queue_names().join(",")
        }
    }

    fn queue_names(&self) -> Vec<&str> {
        self.queues.iter().map(|queue| &*queue.name).collect()
    }

    fn info(&self, identity: &str) -> String {
        let mut weights = Draft::of(Raw::NULL);
        for queue in &self.queues {
            weights.set(&queue.name, &queue.weight);
        }
        let weights = weights.finish();
        let is_weighted = self.queues.iter().any(|queue| queue.weight > 0);
        let mode = if is_weighted { "weighted" } else { "strict" };
        let threads = self.concurrency;
        let capsules = format!(
            r#"{{"default":{{"concurrency":{threads},"weights":{weights},"mode":"{mode}"}}}}"#
        );
        let mut info = Draft::of(Raw::trusted(r#"{"labels":["stdq"],"embedded":false}"#));
        info.set("hostname", &sys::host::name());
        info.set("pid", &std::process::id());
        info.set("identity", &identity);
        info.set("started_at", &self.started_at);
        info.set("tag", &self.tag);
        info.set("version", &version());
        info.set("concurrency", &threads);
        info.set("queues", &self.queue_names());
        if !self.runners.is_empty() {
            info.set("runners", &self.runners);
        }
        info.set_text("weights", format!("[{weights}]").into());
        info.set_text("capsules", capsules.into());
        for (name, value) in self.app_info.iter() {
            info.set(name, value);
        }
        info.finish()
    }
}

impl Busy<'_> {
    pub(super) fn shown(&self) -> String {
        let job = self.payload;
        let is_large = job.text().len() > MAX_SHOWN;
        if !is_large && !self.hides_args {
            return job.edit().finish();
        }
        let mut draft = Draft::of(Raw::NULL);
        for (name, text) in [
            ("class", job.class()),
            ("jid", job.jid()),
            ("queue", self.queue),
        ] {
            draft.set(name, &text.chars().take(MAX_SHOWN_NAME).collect::<String>());
        }
        draft.set(
            "args",
            &[if self.hides_args {
                "(hidden)"
            } else {
                "(too large to show)"
            }],
        );
        draft.finish()
    }

    fn record(&self) -> String {
        let mut record = Draft::of(Raw::NULL);
        record.set("queue", &self.queue);
        record.set("payload", &self.shown());
        record.set("run_at", &self.since.seconds());
        record.finish()
    }
}

impl Store {
    pub(crate) fn beat(&self, holder: &Holder, beat: &Beat) -> Result<Pulse> {
        let mut moves = self.moves();
        moves.renew_lease(holder).show_as_current(&holder.identity);
        let first_lease = moves.read_first_lease().last_answer();
        let time = moves.read_time().last_answer();
        let needs_upkeep = moves.find_upkeep(holder.dead_limits);
        moves.show(&holder.identity, beat).end();
        moves.record_starts(&holder.held, beat.started).end();
        let (tallies, more) = beat
            .tallies
            .split_at(beat.tallies.len().min(CLASSES_PER_CALL));
        moves.count(&holder.identity, tallies);

        let sent = Instant::now();
        let mut answers = moves.answers()?;
        let first_lease = answers.take(first_lease)?;
        let mut pulse = Pulse::new(self.set_clock(answers.take(time)?, sent), first_lease);
        pulse.needs_upkeep = answers.take(needs_upkeep).unwrap_or(false);
        // The lease is renewed, even if a dashboard's key could not be written.
        for complaint in answers.other_errors() {
            self.complain(complaint);
        }
        // Failing now would have the worker send again the counts that have arrived.
        if let Err(complaint) = self.count_in_pieces(&holder.identity, more) {
            self.complain(complaint);
        }
        Ok(pulse)
    }

    /// Tells dashboards, which may have no config, whether each class's arguments are hidden.
    /// A name that ends in a colon is one that such a class's limits or order share.
    pub(crate) fn publish_hidden(&self, classes: &[(String, bool)]) -> Result<()> {
        let key = self.keys.hidden_classes();
        let mut moves = self.moves();
        for (class, is_hidden) in classes {
            match is_hidden {
                true => moves.set_add(&key, class),
                false => moves.set_remove(&key, class),
            };
        }
        moves.apply().map(drop)
    }

    pub(crate) fn read_pulse(&self) -> Result<Pulse> {
        let mut look = self.moves();
        look.read_first_lease().read_time();
        let [first_lease, time] = look.apply()?.into_parts();
        Ok(Pulse::new(moment_in(time), first_lease))
    }

    /// Reads the reply to a `TIME`, and goes by it unless it was too slow to say what time it is now.
    pub(super) fn set_clock(&self, time: Reply, sent: Instant) -> Moment {
        let now = moment_in(time);
        let round_trip = sent.elapsed();
        if round_trip < Duration::from_secs(1) {
            self.clock.set(now + round_trip / 2);
        }
        now
    }

    /// A worker's last word. If it still holds jobs, its lease ends now so that others take them.
    pub(crate) fn retire(&self, holder: &Holder, tallies: &[(String, Tally)]) -> Result<()> {
        let mut moves = self.moves();
        let promoter = self.keys.promoter();
        moves.require_value(&promoter, &holder.identity);
        moves.delete(&[&promoter]).end();
        moves
            .end_lease(&holder.identity)
            .forget(&holder.identity)
            .end();
        self.count_in_pieces(&holder.identity, tallies)?;
        moves.apply().map(drop)
    }
}

impl Moves<'_> {
    fn show(&mut self, identity: &str, beat: &Beat) -> &mut Self {
        let keys = self.keys;
        let now = self.now;
        let process = keys.process(identity);
        let rss = sys::host::resident_kib(std::process::id()).unwrap_or(0) + beat.app_kib;
        self.set_add(&keys.processes(), identity);
        self.hash_set(
            &process,
            &[
                (&"info", &beat.profile.info(identity)),
                (&"concurrency", &beat.profile.concurrency),
                (&"beat", &now),
                (&"busy", &beat.busy.len()),
                (&"quiet", &beat.quiet.to_string()),
                (&"stopping", &beat.stopping.to_string()),
                (&"rss", &rss),
                (&"rtt_us", &(beat.round_trip.as_micros() as u64)),
            ],
        );
        self.expire(&process, TTL);

        let records: Vec<_> = beat
            .busy
            .iter()
            .map(|job| (job.thread, job.record()))
            .collect();
        let fields: Vec<(&dyn Word, &dyn Word)> = records
            .iter()
            .map(|(thread, record)| (thread as _, record as _))
            .collect();
        for key in keys.work(identity) {
            self.delete(&[&key]);
            if !fields.is_empty() {
                self.hash_set(&key, &fields).expire(&key, TTL);
            }
        }
        keys.peer().show_worker(self, identity, beat);
        self
    }

    /// Removes every trace of a worker, provided that it holds no job.
    pub(super) fn forget(&mut self, identity: &str) -> &mut Self {
        let keys = self.keys;
        let [work, old_work] = keys.work(identity);
        self.require_no_key(&keys.held(identity));
        self.hash_delete(&keys.epochs(), &[identity]);
        self.sorted_remove(&keys.leases(), &identity);
        self.set_remove(&keys.current_workers(), identity);
        self.delete(&[
            &keys.process(identity),
            &work,
            &old_work,
            &keys.signals(identity),
        ]);
        self.set_remove(&keys.processes(), identity);
        keys.peer().forget_worker(self, identity);
        self
    }
}
