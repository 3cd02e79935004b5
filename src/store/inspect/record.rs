//! A job as an operator sees it.

use std::borrow::Cow;
use std::fmt;
use std::time::SystemTime;

use super::Place;
use crate::capabilities::{batches, order, unique};
use crate::clock::Moment;
use crate::job::{Draft, Payload, Progress, field};
use crate::json::{Raw, Value};

/// One job where it was found, or a payload that is no job.
///
/// All its text comes from whoever pushed it. Escape it before it reaches a page or a terminal.
#[derive(Clone)]
pub struct Record {
    pub(crate) payload: Option<Payload>,
    /// The bytes in Redis. In Resque's `failed` list they are a failure with the payload inside.
    pub(crate) stored: Vec<u8>,
    /// What is shown in place of those: what the dead set wraps, or all but hidden arguments.
    pub(super) shown: Option<String>,
    pub(crate) hides_args: bool,
    /// It is an entry of Resque's `failed` list.
    pub(super) is_failure: bool,
    pub(super) place: Place,
    /// What the place says about it, which counts for more than what the payload says.
    pub(super) queue: Option<String>,
    pub(super) at: Option<Moment>,
    pub(super) worker: Option<String>,
    /// Its field in its worker's held hash.
    pub(super) held_as: Option<String>,
    /// One of Ruby's workers is running it, so stdq can do nothing to it.
    pub(crate) runs_in_ruby: bool,
    /// It has been cancelled, and is yet to end.
    pub(crate) is_stopping: bool,
    pub(super) progress: Option<Progress>,
}

impl Record {
    pub(crate) const HIDDEN_ARGS: &str = r#"["(hidden)"]"#;

    /// The error class in the status of a job that an operator has deleted.
    pub(crate) const DELETED: &str = "Deleted";

    pub(super) fn new(place: Place, stored: &[u8]) -> Self {
        let payload = Payload::parse(stored.to_vec()).ok();
        let unwrapped = payload.as_ref().and_then(|job| job.string(field::ORIGINAL));
        let unwrapped = unwrapped.map(String::from);
        Self {
            payload: payload.filter(|_| unwrapped.is_none()),
            shown: unwrapped,
            hides_args: false,
            progress: None,
            stored: stored.to_vec(),
            is_failure: false,
            place,
            queue: None,
            at: None,
            worker: None,
            held_as: None,
            runs_in_ruby: false,
            is_stopping: false,
        }
    }

    /// An entry of Resque's `failed` list.
    pub(super) fn from_failure(stored: &[u8]) -> Self {
        let failure = str::from_utf8(stored)
            .ok()
            .and_then(|text| Raw::new(text).ok());
        let inner = failure
            .and_then(|failure| failure.get("payload"))
            .map_or("", Raw::text);
        let mut record = Self::new(Place::Dead, inner.as_bytes());
        record.stored = stored.to_vec();
        record.is_failure = failure.is_some();
        record.worker = record.fact("worker", "worker").map(String::from);
        record.at = record.failed_at().map(Moment::from);
        record
    }

    /// From now on, nothing that it shows has them.
    pub(crate) fn hide_args(&mut self) {
        let Some(job) = &self.payload else {
            return;
        };
        let mut draft = job.edit();
        draft
            .set_text("args", Self::HIDDEN_ARGS.into())
            .remove(&[unique::FIELD, order::FIELD]);
        let mut shown = draft.finish();
        if let Some(failure) = self.failure() {
            shown = Draft::of(failure)
                .set_text("payload", shown.into())
                .finish();
        }
        self.shown = Some(shown);
        self.place = masked_place(&self.place);
        self.hides_args = true;
    }

    fn failure(&self) -> Option<Raw<'_>> {
        let text = self
            .is_failure
            .then(|| str::from_utf8(&self.stored).ok())??;
        Some(Raw::trusted(text.trim_ascii()))
    }

    /// What [`Filter::id`](crate::admin::Filter::id) finds it by: its jid, or else a digest of its
    /// bytes, which equal payloads share.
    pub fn id(&self) -> Cow<'_, str> {
        self.jid()
            .map_or_else(|| digest(&[&self.stored]).into(), Cow::from)
    }

    /// Tells this copy of a job from any other. Its first half stays the same wherever
    /// the job goes, and the second changes when it moves or is rewritten.
    pub(crate) fn fingerprint(&self) -> String {
        let args = self.real_args();
        let class = self.class().unwrap_or_default();
        let job = digest(&[class.as_bytes(), self.jid().unwrap_or(&args).as_bytes()]);
        let worker = self.worker().unwrap_or_default().as_bytes();
        let queue = self.queue.as_deref().unwrap_or_default().as_bytes();
        let copy = match (&self.place, &self.held_as) {
            // A running job's bytes change whenever it saves a cursor.
            (_, Some(field)) => digest(&[worker, field.as_bytes()]),
            (Place::Running, _) => digest(&[worker, args.as_bytes()]),
            // Resque's equal payloads can be due at different times.
            (Place::Schedule, _) => {
                let due = self.at.unwrap_or_default().to_string();
                digest(&[&self.stored, due.as_bytes()])
            }
            _ => digest(&[&self.stored, queue]),
        };
        job + &copy
    }

    /// Its jid. Resque's payloads have none.
    pub fn jid(&self) -> Option<&str> {
        self.payload
            .as_ref()
            .map(Payload::jid)
            .filter(|jid| !jid.is_empty())
    }

    /// Its class, or an Active Job's inner class. `None` for a payload that is no job.
    pub fn class(&self) -> Option<&str> {
        self.payload.as_ref().map(Payload::class)
    }

    /// Its arguments as the text of a JSON array, or all of a payload that is no job.
    /// Arguments that are [hidden](crate::Job::hide_args) read `["(hidden)"]`.
    pub fn args_text(&self) -> Cow<'_, str> {
        if self.hides_args {
            return Self::HIDDEN_ARGS.into();
        }
        self.real_args()
    }

    fn real_args(&self) -> Cow<'_, str> {
        self.payload
            .as_ref()
            .map_or_else(|| self.text(), |job| job.args().text().into())
    }

    /// All of it, as a producer or a worker wrote it.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.original())
    }

    pub(crate) fn original(&self) -> &[u8] {
        self.shown.as_ref().map_or(&self.stored, String::as_bytes)
    }

    /// Any field of its payload.
    pub fn get(&self, name: &str) -> Option<Value> {
        match name {
            "args" if self.hides_args => Some(Raw::trusted(Self::HIDDEN_ARGS).to_value()),
            unique::FIELD | order::FIELD if self.hides_args => None,
            _ => self.payload.as_ref()?.get(name).map(Raw::to_value),
        }
    }

    /// The one place where it is.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The queue that it is in, came from or is bound for.
    pub fn queue(&self) -> Option<Cow<'_, str>> {
        let known = if let Place::Queue(name) = &self.place {
            Some(name)
        } else {
            self.queue.as_ref()
        };
        known.map(Cow::from).or_else(|| self.fact("queue", "queue"))
    }

    /// When it is due, died or started running. In any other place, when it was enqueued.
    pub fn at(&self) -> Option<SystemTime> {
        self.at
            .or_else(|| self.payload.as_ref()?.moment("enqueued_at"))
            .map(SystemTime::from)
    }

    /// The [id](super::Process::id) of the worker that holds or runs it. With Resque, also of the
    /// one in which it failed.
    pub fn worker(&self) -> Option<&str> {
        self.worker.as_deref()
    }

    /// The class of its last error.
    pub fn error_class(&self) -> Option<Cow<'_, str>> {
        self.fact("error_class", "exception")
    }

    /// The message of its last error.
    pub fn error_message(&self) -> Option<Cow<'_, str>> {
        self.fact("error_message", "error")
    }

    /// Whether it is dead or has an error.
    pub(crate) fn has_failed(&self) -> bool {
        self.place == Place::Dead || self.error_class().is_some() || self.error_message().is_some()
    }

    /// When it last failed.
    pub fn failed_at(&self) -> Option<SystemTime> {
        let stamp = self
            .fact("retried_at", "failed_at")
            .or_else(|| self.fact("failed_at", "failed_at"));
        Moment::parse(&stamp?).map(SystemTime::from)
    }

    /// How many attempts it has spent.
    pub fn failures(&self) -> u32 {
        self.payload
            .as_ref()
            .map_or(0, |job| job.attempt() - 1)
            .max(self.is_failure.into())
    }

    /// The id of the batch that it is a member of.
    pub fn batch(&self) -> Option<Cow<'_, str>> {
        self.payload.as_ref()?.string(batches::FIELD)
    }

    /// The [name](crate::admin::LockStatus::name) of the unique lock that it took when it was pushed.
    /// That name is made of its arguments, so it is hidden with them.
    pub fn lock(&self) -> Option<String> {
        let lock = unique::Lock::of(self.payload.as_ref()?).filter(|_| !self.hides_args);
        lock.map(|lock| lock.name)
    }

    /// The ordered [key](crate::admin::OrderStatus::key) that it joined when it was pushed.
    pub fn order(&self) -> Option<String> {
        let key = order::Turn::of(self.payload.as_ref()?)?.key;
        Some(if self.hides_args {
            masked(&key)
        } else {
            key.into()
        })
    }

    /// How far it has come, if it is [running](Place::Running), is kept, and has said.
    pub fn progress(&self) -> Option<Progress> {
        self.progress
    }

    /// A line for `stdq push --file`: the payload with its queue and its error, `at` if it is yet
    /// to be due, and `stdq_id` if it has no jid. `None` for a payload that is no job.
    /// It has the real arguments, even if they are hidden.
    #[cfg(feature = "cli")]
    pub(crate) fn to_pushable(&self) -> Option<Value> {
        let job = self.payload.as_ref()?;
        let mut line = job.edit();
        order::inspect::forget_place(job, &mut line);
        let id = self.jid().is_none().then(|| self.id());
        let error = [
            ("error_class", self.error_class()),
            ("error_message", self.error_message()),
        ];
        for (name, text) in [("queue", self.queue()), ("stdq_id", id)]
            .into_iter()
            .chain(error)
        {
            if let Some(text) = text {
                line.set(name, &text);
            }
        }
        if matches!(self.place, Place::Schedule | Place::Retry) {
            line.set("at", &self.at);
        }
        Some(Raw::trusted(&line.finish()).to_value())
    }

    /// A field that Sidekiq keeps in the payload, and a failure of Resque's keeps beside it.
    pub(crate) fn fact(&self, inside: &str, beside: &str) -> Option<Cow<'_, str>> {
        let found = if self.is_failure {
            self.failure()?.get(beside)
        } else {
            self.payload.as_ref()?.get(inside)
        };
        found.filter(|raw| raw.text() != "null").map(Raw::as_word)
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Record")
            .field(&self.place)
            .field(&self.text())
            .finish()
    }
}

/// What a masked key has between its name and its digest.
pub(crate) const MASK: &str = ":hidden-";

/// The key of a lock, a limit or an order is a name, and often a colon and a value from arguments.
pub(crate) fn name_of(key: &str) -> &str {
    // A class's own colons come in pairs.
    let colon = key.replace("::", "..").find(':');
    &key[..colon.unwrap_or(key.len())]
}

/// Such a key, with a digest in place of its value.
pub(crate) fn masked(key: &str) -> String {
    match name_of(key) {
        name if matches!(&key[name.len()..], "" | ":*") => key.to_owned(),
        name => [name, MASK, &digest(&[key.as_bytes()])].concat(),
    }
}

pub(crate) fn masked_place(place: &Place) -> Place {
    match place {
        Place::Order(key) => Place::Order(masked(key)),
        Place::Limit(id) => {
            let (kind, key) = id.split_once(':').unwrap_or(("", id));
            Place::Limit([kind, ":", &masked(key)].concat())
        }
        _ => place.clone(),
    }
}

/// FNV-1a, since an id must mean the same to every build of stdq.
fn digest(parts: &[&[u8]]) -> String {
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let hash = parts
        .iter()
        .copied()
        .flatten()
        .fold(0xcbf2_9ce4_8422_2325, mix);
    format!("{hash:016x}")
}
