//! A job on its way to Redis.

mod admit;
mod declared;
mod encode;
mod members;
mod object;

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

#[cfg(feature = "cli-work")]
pub(crate) use declared::RETRY_OPTIONS;
pub(crate) use encode::{Encoder, Entry, check_queue_name};
pub(crate) use object::Span;

use super::args::list_text;
use super::{Args, Options, field};
use crate::capabilities::order::Order;
use crate::capabilities::unique::Unique;
use crate::capabilities::{batches, expiry, results};
use crate::clock::{Moment, milliseconds};
use crate::json::{Object, Raw, ToJson, Value};

/// The field that says why a job's codec failed. It never reaches Redis: it has the push refused,
/// even after a stay in an outbox.
const UNWRITABLE: &str = "stdq_unwritable";

/// One job to push. [`Job::with`](crate::Job::with) makes one, and these methods override the
/// job's defaults. It converts to and from the JSON that `stdq push --file` reads, with its jid.
///
/// ```
/// use std::time::Duration;
/// use stdq::Request;
///
/// let request = Request::new("ReportJob", (2026, true))
///     .queue("reports")
///     .delay(Duration::from_secs(300))
///     .field("tenant", "acme");
/// assert_eq!(request.get("tenant").and_then(|tenant| tenant.as_str()), Some("acme"));
/// ```
#[derive(Clone, Debug)]
#[must_use = "a request does nothing until it is pushed"]
pub struct Request {
    class: Cow<'static, str>,
    /// A JSON array.
    args: String,
    queue: Cow<'static, str>,
    due: Due,
    pub(crate) expires_in: Option<Duration>,
    pub(crate) unique: Option<Unique>,
    pub(crate) unique_key: Option<String>,
    pub(crate) order: Option<Order>,
    active_job: bool,
    fields: Object,
    /// Whether it was given a queue, and whether its class's options.
    has_queue: bool,
    has_defaults: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Due {
    After(Duration),
    At(Moment),
}

impl Request {
    /// A job whose class is known only at run time, on the queue `default`.
    pub fn new(class: impl Into<Cow<'static, str>>, args: impl Args) -> Self {
        Self::from_parts(class.into(), list_text(&args))
    }

    /// `args` must be the text of a JSON array.
    pub(crate) fn from_parts(class: Cow<'static, str>, args: String) -> Self {
        Self {
            class,
            args,
            queue: Options::DEFAULT.queue.into(),
            due: Due::After(Duration::ZERO),
            expires_in: None,
            unique: None,
            unique_key: None,
            order: None,
            active_job: false,
            fields: Object::default(),
            has_queue: false,
            has_defaults: false,
        }
    }

    /// A request that cannot be pushed, since its arguments could not be written.
    pub(super) fn unwritable(class: &'static str, cause: &str) -> Self {
        Self::new(class, ()).field(UNWRITABLE, cause)
    }

    /// Applies a job's defaults. Those that Ruby also reads go into the payload.
    pub(crate) fn defaults(mut self, options: &Options) -> Self {
        self.queue = options.queue.into();
        self = self.with_capabilities_of(options);
        self.has_defaults = true;
        if options.hides_args {
            self.fields.insert(field::HIDDEN, true);
        }
        self.set_class_defaults(options);
        if !options.tags.is_empty() {
            self.fields.insert("tags", options.tags);
        }
        self
    }

    fn with_capabilities_of(mut self, options: &Options) -> Self {
        self.expires_in = options.expires_in;
        self.unique = options.unique;
        self.order = options.order;
        match options.keep {
            Some(span) => self.keep(span),
            None => self,
        }
    }

    /// Fills in what it leaves open from its class's options, unless it was made from those.
    pub(crate) fn or_defaults(self, options: &Options) -> Self {
        if self.has_defaults {
            return self;
        }
        let mut usual = Self::from_parts("".into(), String::new()).defaults(options);
        for (name, value) in self.fields.iter() {
            usual.set_field(name, value);
        }
        Self {
            queue: if self.has_queue {
                self.queue
            } else {
                usual.queue
            },
            expires_in: self.expires_in.or(usual.expires_in),
            unique: self.unique.or(usual.unique),
            order: self.order.or(usual.order),
            fields: usual.fields,
            has_defaults: true,
            ..self
        }
    }

    /// The queue that it goes to.
    pub fn queue(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.has_queue = true;
        self.queue = name.into();
        self
    }

    /// Runs it this long after the push, by Redis's clock.
    pub fn delay(mut self, span: Duration) -> Self {
        self.due = Due::After(span);
        self
    }

    /// Runs it at this time, or now if that has passed.
    pub fn at(mut self, time: SystemTime) -> Self {
        self.due = Due::At(time.into());
        self
    }

    /// Puts it at the front of its queue, and ahead of the jobs that wait for the same limit. An
    /// ordered job still waits for the earlier ones of its key. It cannot have a delay as well.
    pub fn front(self) -> Self {
        self.field(field::FRONT, true)
    }

    /// As [`Job::retries`](crate::Job::retries).
    pub fn retries(self, count: u32) -> Self {
        self.field("retry", count)
    }

    /// As [`Job::no_retry`](crate::Job::no_retry).
    pub fn no_retry(self) -> Self {
        self.field("retry", false)
    }

    /// As [`Job::tags`](crate::Job::tags).
    pub fn tags(self, tags: &[&str]) -> Self {
        self.field("tags", tags)
    }

    /// As [`Job::expires_in`](crate::Job::expires_in).
    pub fn expires_in(mut self, span: Duration) -> Self {
        self.expires_in = Some(span);
        self
    }

    /// For a batch's callback, which is due at a time that nobody knows yet.
    pub(crate) fn never_expiring(mut self) -> Self {
        if self.expires_in.take().is_some() {
            self.set_mark(expiry::FIELD, false);
        }
        self
    }

    /// As [`Job::unique`](crate::Job::unique).
    pub fn unique(mut self, unique: Unique) -> Self {
        self.unique = Some(unique);
        self
    }

    /// Has a unique job compared by this key instead of its arguments.
    pub fn unique_key(mut self, key: impl Into<String>) -> Self {
        self.unique_key = Some(key.into());
        self
    }

    /// As [`Job::ordered`](crate::Job::ordered).
    pub fn ordered(mut self, order: Order) -> Self {
        self.order = Some(order);
        self
    }

    /// As [`Job::keep`](crate::Job::keep).
    pub fn keep(self, span: Duration) -> Self {
        self.field(results::FIELD, milliseconds(span))
    }

    /// Adds it to a batch that was pushed earlier.
    pub fn batch(self, id: &str) -> Self {
        self.field(batches::FIELD, id)
    }

    /// Pushes it as one of Rails's Active Jobs, in the wrapper that Ruby needs to run it. The
    /// arguments go as they are, so a record is `{"_aj_globalid": "gid://…"}`.
    pub fn active_job(mut self) -> Self {
        self.active_job = true;
        self
    }

    /// Sets a field of the payload, other than `class`, `args` and `queue`.
    pub fn field(mut self, name: &str, value: impl ToJson) -> Self {
        self.set_field(name, &value);
        self
    }

    fn set_field(&mut self, name: &str, value: &dyn ToJson) {
        self.unmark_class_default(name);
        self.fields.set(name, value.to_json());
    }

    /// Replaces the arguments.
    pub fn with_args(mut self, args: impl Args) -> Self {
        self.args = list_text(&args);
        self
    }

    /// The class.
    pub fn class(&self) -> &str {
        &self.class
    }

    /// The arguments, as an array.
    pub fn args(&self) -> Value {
        self.raw_args().to_value()
    }

    pub(crate) fn raw_args(&self) -> Raw<'_> {
        Raw::trusted(&self.args)
    }

    /// The queue that it goes to.
    pub fn queue_name(&self) -> &str {
        &self.queue
    }

    /// A field that was set.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields.get(name)
    }

    /// Whether a wrong clock would make it run early or late, or expire.
    pub(crate) fn depends_on_the_time(&self) -> bool {
        self.due != Due::After(Duration::ZERO)
            || self.expires_in.is_some()
            || self.unique.is_some_and(|unique| !unique.delay().is_zero())
    }

    pub(crate) fn set_mark(&mut self, field: &str, mark: impl ToJson) {
        self.fields.set(field, mark.to_json());
    }

    fn has_jid(&self) -> bool {
        self.get("jid")
            .is_some_and(|jid| !jid.is_null() && jid.as_str() != Some(""))
    }
}
