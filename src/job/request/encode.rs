//! From a request to the payload that Redis gets.

use std::borrow::Cow;
use std::mem;

use super::{Due, Request, UNWRITABLE};
use crate::capabilities;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::payload::Outline;
use crate::job::{Format, Payload, active_job, field};
use crate::json::{Raw, Style, ToJson, Value};
use crate::random::{self, Ids};

const MAX_SPARE: usize = 1024;

/// A request, checked and encoded.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub payload: Payload,
    pub queue: Cow<'static, str>,
    /// `None` for a job that is due now.
    pub at: Option<Moment>,
}

impl Entry {
    /// A job that is due now.
    pub(crate) fn new(payload: Payload, queue: impl Into<Cow<'static, str>>) -> Self {
        Self {
            payload,
            queue: queue.into(),
            at: None,
        }
    }

    /// Whether so many jobs, of so many bytes, are all that one call should add.
    pub(crate) fn fill_a_call(jobs: usize, bytes: usize) -> bool {
        jobs >= 1000 || bytes >= 1024 * 1024
    }

    pub(crate) fn in_calls(jobs: &[Self]) -> Vec<&[Self]> {
        let (mut count, mut bytes) = (0, 0);
        let ends_a_call = |job: &Self| {
            (count, bytes) = (count + 1, bytes + job.payload.text().len());
            let is_full = Self::fill_a_call(count, bytes);
            if is_full {
                (count, bytes) = (0, 0);
            }
            is_full
        };
        jobs.split_inclusive(ends_a_call).collect()
    }
}

/// What the jobs of one push can share, to spare each a call to the system and some allocations.
pub(crate) struct Encoder {
    format: Format,
    ids: Ids,
    /// The last time that was written, which seldom changes from one job to the next.
    stamp: Option<(Moment, String)>,
    spare: Vec<Vec<u8>>,
}

impl Encoder {
    pub(crate) fn new(format: Format) -> Self {
        Self {
            format,
            ids: Ids::new(),
            stamp: None,
            spare: Vec::new(),
        }
    }

    /// Keeps the buffer of a job that was sent, for a later one.
    pub(crate) fn recycle(&mut self, entry: Entry) {
        let buffer = entry.payload.into_bytes();
        if buffer.capacity() <= MAX_SPARE {
            self.spare.push(buffer);
        }
    }

    fn buffer(&mut self, capacity: usize) -> String {
        let mut buffer = self.spare.pop().unwrap_or_default();
        buffer.clear();
        buffer.reserve(capacity);
        String::from_utf8(buffer).unwrap_or_default()
    }

    fn stamp(&mut self, now: Moment) -> Raw<'_> {
        let millisecond = |time: Moment| (time.seconds(), time.millisecond());
        self.stamp
            .take_if(|(last, _)| millisecond(*last) != millisecond(now));
        Raw::trusted(&self.stamp.get_or_insert_with(|| (now, now.stamp())).1)
    }
}

impl Request {
    pub(crate) fn encode(mut self, format: Format, now: Moment) -> Result<Entry> {
        self.encode_with(&mut Encoder::new(format), now)
    }

    /// It uses the request up. That is borrowed only because moving it costs a copy.
    pub(crate) fn encode_with(&mut self, encoder: &mut Encoder, now: Moment) -> Result<Entry> {
        if self.get("jid").is_some() && !self.has_jid() {
            self.fields.insert("jid", random::id());
        }
        let entry = self.mark(now, &|_| false).and_then(|at| {
            self.check(encoder.format)?;
            if at.is_some() && self.get(field::FRONT).is_some() {
                return Err(Error::invalid(
                    "a job for the front cannot be delayed or debounced",
                ));
            }
            Ok(Entry {
                payload: self.payload(encoder, now, at)?,
                queue: mem::take(&mut self.queue),
                at,
            })
        });
        entry.map_err(|error| self.refusal(error))
    }

    /// Turns its options into the marks that are not there yet. The result is when it is due, unless
    /// that is now.
    pub(super) fn mark(
        &mut self,
        now: Moment,
        is_there: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Moment>> {
        let mut due = match self.due {
            Due::After(delay) => now + delay,
            Due::At(time) => time.max(now),
        };
        for capability in capabilities::ALL {
            if !capability.field().is_some_and(is_there) {
                capability.mark(self, now, &mut due)?;
            }
        }
        Ok((due > now).then_some(due))
    }

    fn refusal(&self, error: Error) -> Error {
        error.within(&format_args!("cannot push {}", self.class))
    }

    fn check(&self, format: Format) -> Result<()> {
        let has_any = |names: &[&str]| self.fields.iter().any(|(name, _)| names.contains(&name));
        if self.class.is_empty() {
            return Err(Error::invalid("a job needs a class"));
        }
        if let Some(cause) = self.get(UNWRITABLE).and_then(Value::as_str) {
            return Err(Error::invalid(format!(
                "cannot write its argument: {cause}"
            )));
        }
        if has_any(&["class", "args", "queue"]) {
            return Err(Error::invalid(
                "class, args and queue cannot be set as fields",
            ));
        }
        if self
            .fields
            .iter()
            .any(|(name, mark)| capabilities::is_mark(name) && *mark != Value::Bool(false))
        {
            format.check_carries("unique jobs, batches, expiry, or ordered or kept jobs")?;
            // Scripts store it on a line of its own.
            let jid = self.get("jid").and_then(|jid| jid.as_str());
            if jid.is_some_and(|jid| jid.contains('\n')) {
                return Err(Error::invalid("its jid has a line break"));
            }
        }
        check_queue_name(&self.queue)
    }

    fn payload(&self, encoder: &mut Encoder, now: Moment, at: Option<Moment>) -> Result<Payload> {
        let format = encoder.format;
        let (class, args) = if self.active_job {
            let job = active_job::wrap(&self.class, Raw::trusted(&self.args), &self.queue, now);
            (active_job::wrapper_class(format), Cow::Owned(job))
        } else {
            (&*self.class, Cow::Borrowed(&*self.args))
        };
        let mut text = encoder.buffer(args.len() + 192);
        let mut outline = Outline::default();
        let mut write = |text: &mut String, name: &str, value: &dyn ToJson| {
            let start = text.len();
            value.write_json(text);
            outline.note(name.as_bytes(), start..text.len());
        };
        match self.get(field::FRONT) {
            None => text.push_str("{\"class\":"),
            Some(is_for_the_front) => {
                text.push_str("{\"stdq_front\":");
                write(&mut text, field::FRONT, is_for_the_front);
                text.push_str(",\"class\":");
            }
        }
        write(&mut text, "class", &class);

        // Adds a member unless a field overrides it. Its name and punctuation are one copy.
        macro_rules! add {
            ($name:literal, $value:expr) => {
                if self.get($name).is_none() {
                    text.push_str(concat!(",\"", $name, "\":"));
                    write(&mut text, $name, &$value);
                }
            };
        }
        add!("args", Raw::trusted(&args));
        // A delayed job is in no queue yet, so only its payload can say where it belongs.
        if format.describes_jobs() || at.is_some() {
            add!("queue", self.queue);
        }
        if format.describes_jobs() {
            add!("retry", Raw::trusted("true"));
            if self.active_job {
                add!("wrapped", self.class);
            }
            add!("jid", encoder.ids.next());
            let stamp = encoder.stamp(now);
            add!("created_at", stamp);
            if at.is_none() {
                add!("enqueued_at", stamp);
            }
        }
        for (name, value) in self.fields.iter().filter(|(name, _)| *name != field::FRONT) {
            text.push(',');
            name.write_json(&mut text);
            text.push(':');
            write(&mut text, name, value);
        }
        text.push('}');
        // Ruby finds a delayed job by parsing it, writing it again, and looking for those bytes.
        match at {
            Some(_) => Payload::parse(Raw::trusted(&text).rewritten(Style::Ruby).into()),
            None => Payload::written(text, outline),
        }
    }
}

impl Format {
    /// Whether a payload has an id, its queue and its times. Resque finds a job by its exact
    /// bytes, so there it gets no field that was not asked for.
    fn describes_jobs(self) -> bool {
        self == Self::Sidekiq
    }

    /// Fails if the format's payloads have no id, on which these `features` rest.
    pub(crate) fn check_carries(self, features: &str) -> Result<()> {
        if self.describes_jobs() {
            return Ok(());
        }
        let problem = format!("{self:?}'s format cannot carry {features}");
        Err(Error::invalid(problem))
    }
}

pub(crate) fn check_queue_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > 255 || name.contains(char::is_control) {
        return Err(Error::invalid(
            "a queue's name must be 1 to 255 bytes, with no control character",
        ));
    }
    Ok(())
}
