//! A request as a JSON object: a line of a file of jobs, or a row of an outbox.

use std::time::Duration;

use super::{Due, Request, members};
use crate::capabilities::unique::{self, Unique};
use crate::capabilities::{batches, order};
use crate::clock::{LONGEST_SPAN, Moment, SPAN_FORMS, parse_span};
use crate::job::{Options, args, as_list, check_queue_name, field};
use crate::json::{Error, FromJson, Object, Raw, Style, ToJson, Value};
use crate::parse::{self, SWITCH_FORMS};
use crate::random;

/// The member that holds what is no field of the payload, so that no name is taken from those.
pub(super) const SETTINGS: &str = "stdq";
/// Each is compared with all before it.
const MAX_MEMBERS: usize = 1000;

/// A request that has no jid is given one, so that it is the same job however often it is read.
impl ToJson for Request {
    fn to_json(&self) -> Value {
        let mut job = Object::default();
        job.insert("class", &self.class);
        job.set("args", self.args());
        job.insert("queue", &self.queue);
        let mut own_fields = Object::default();
        for (name, value) in self.fields.iter() {
            let is_taken = matches!(name, "at" | SETTINGS) || members::correction(name).is_some();
            match is_taken {
                true => own_fields.insert(name, value),
                false => job.insert(name, value),
            };
        }
        if !self.has_jid() {
            job.insert("jid", random::id());
        }

        if let Some(mark) = order::mark_for(self) {
            job.set(order::FIELD, mark);
        }

        let mut settings = Object::default();
        match self.due {
            // So many seconds would be read as milliseconds.
            Due::At(time) if time.date().year > 5000 => job.insert("at", time.iso8601()),
            Due::At(time) => job.insert("at", time),
            Due::After(Duration::ZERO) => {}
            Due::After(delay) => settings.insert("in", Span(delay)),
        }
        if let Some(span) = self.expires_in {
            settings.insert("expires_in", Span(span));
        }
        if let Some(unique) = self.unique {
            settings.set("unique", unique.to_setting());
        }
        if let Some(unique) = self.unique.filter(|unique| unique.by.is_some()) {
            settings.insert("unique_key", unique.key_for(self));
        } else if let Some(key) = &self.unique_key {
            settings.insert("unique_key", key);
        }
        if let Some(id) = job.remove(batches::FIELD) {
            settings.set("batch", id);
        }
        if let Some(is_for_the_front) = job.remove(field::FRONT) {
            settings.set("front", is_for_the_front);
        }
        if self.active_job {
            settings.insert("active_job", true);
        }
        if own_fields != Object::default() {
            settings.insert("fields", own_fields);
        }
        if settings != Object::default() {
            job.insert(SETTINGS, settings);
        }
        Value::Object(job)
    }
}

impl FromJson for Request {
    fn from_json(job: Raw<'_>) -> Result<Self, Error> {
        let request = Self::from_object(job, &Options::DEFAULT)?;
        Ok(Self {
            has_defaults: false,
            ..request
        })
    }
}

impl Request {
    /// What the object says, over the `options` of its class.
    pub(crate) fn from_object(job: Raw, options: &Options) -> Result<Self, Error> {
        let class: String = job.member("class")?;
        let args = as_list(job.get("args").unwrap_or(Raw::NULL));
        let args = Raw::trusted(&args).rewritten(Style::Compact);
        let mut request = Self::from_parts(class.into(), args).defaults(options);
        // A job that was listed has whatever fields its app gave it.
        let was_pushed = job.get("created_at").is_some() || job.get("enqueued_at").is_some();
        let mut names = Vec::new();
        for (name, value) in job.members() {
            let name = name.as_word();
            let read = match members::correction(&name) {
                _ if names.contains(&name) => Err(Error::new("it is given twice".into())),
                Some(cure) if !was_pushed => Err(Error::new(format!(
                    "{cure}; a field of your own by this name goes in \"stdq\": {{\"fields\": {{…}}}}"
                ))),
                _ if names.len() >= MAX_MEMBERS => {
                    Err(Error::new("a job has at most 1,000 members".into()))
                }
                _ => request.with_member(&name, value),
            };
            request = read.map_err(|error| error.under(format_args!(".{name:.60}")))?;
            names.push(name);
        }
        let is_set = |object: Option<Raw>, name| object.and_then(|it| present(it, name)).is_some();
        if is_set(Some(job), "at") && is_set(job.get(SETTINGS), "in") {
            return Err(Error::new("give \"at\" or \"in\", not both".into()));
        }
        Ok(request)
    }

    fn with_member(self, name: &str, value: Raw) -> Result<Self, Error> {
        let word = value.as_word();
        Ok(match name {
            "class" | "args" => self,
            // A job that was listed or exported has these, and they are not the new job's.
            "enqueued_at" | field::ID | field::FRONT | unique::FIELD | batches::FIELD => self,
            "queue" | "at" | "retry" | "retry_for" | "retry_queue" | "dead" | "tags" | SETTINGS
                if value.text() == "null" =>
            {
                self
            }
            "queue" => self.queue(String::from_json(value)?),
            "at" => match Moment::parse(&word) {
                Some(time) => self.at(time.into()),
                None => return Err(Error::expected(Moment::FORMS, value)),
            },
            // Sidekiq ignores a count that is written as 5.0 or "5".
            "retry" => match (parse::count(&word), parse::switch(&word)) {
                (Some(count), _) => self.retries(count),
                (_, Some(retries)) => self.field(name, retries),
                _ => return Err(Error::expected("a number of retries, true or false", value)),
            },
            "retry_for" => self.field(name, Span::from_json(value)?.0.as_secs().max(1)),
            "retry_queue" if value.as_str().is_none() || check_queue_name(&word).is_err() => {
                return Err(Error::expected("the name of a queue", value));
            }
            "dead" => self.field(name, switch(value)?),
            "tags" if !value.is_array() => self.field(name, [String::from_json(value)?]),
            "jid" => self.field(name, Option::<String>::from_json(value)?),
            SETTINGS => self.with_settings(value)?,
            _ => self.field(name, value),
        })
    }

    pub(super) fn with_settings(mut self, settings: Raw) -> Result<Self, Error> {
        if !settings.is_object() {
            return Err(Error::expected("an object", settings));
        }
        settings.only(members::SETTINGS)?;
        let mut names = Vec::new();
        for (name, value) in settings.members() {
            let name = name.as_word();
            let read = match value.text() {
                _ if names.contains(&name) => Err(Error::new("it is given twice".into())),
                "null" => Ok(self),
                _ => self.with_setting(&name, value),
            };
            self = read.map_err(|error| error.under(format_args!(".{name}")))?;
            names.push(name);
        }
        Ok(self)
    }

    fn with_setting(mut self, name: &str, value: Raw) -> Result<Self, Error> {
        Ok(match name {
            "in" => self.delay(Span::from_json(value)?.0),
            "expires_in" => self.expires_in(Span::from_json(value)?.0),
            "keep" => self.keep(Span::from_json(value)?.0),
            "unique" => {
                self.unique = Unique::from_setting(value)?;
                // The mark keeps a worker from applying the class's option after all.
                if self.unique.is_none() {
                    self.set_mark(unique::FIELD, false);
                }
                if let Some(path) = present(value, "by") {
                    let found = args::at(self.raw_args(), &path.as_word());
                    let found =
                        found.ok_or_else(|| Error::expected("a path to an argument", path))?;
                    let key = self
                        .unique_key
                        .clone()
                        .unwrap_or_else(|| unique::key_of(found));
                    self.unique_key = Some(key);
                }
                self
            }
            "ordered" => {
                let mark = order::mark_from_setting(value, &self.class, self.raw_args())?;
                self.order = None;
                self.set_mark(order::FIELD, mark);
                self
            }
            "front" if switch(value)? => self.front(),
            "front" => self,
            "unique_key" => self.unique_key(String::from_json(value)?),
            "batch" => self.batch(&String::from_json(value)?),
            "active_job" => Self {
                active_job: switch(value)?,
                ..self
            },
            _ => {
                let fields = Object::from_json(value)?;
                let fields = fields.iter();
                fields.fold(self, |request, (name, value)| request.field(name, value))
            }
        })
    }
}

fn present<'a>(object: Raw<'a>, name: &str) -> Option<Raw<'a>> {
    object.get(name).filter(|value| value.text() != "null")
}

fn switch(value: Raw) -> Result<bool, Error> {
    parse::switch(&value.as_word()).ok_or_else(|| Error::expected(SWITCH_FORMS, value))
}

/// Written in seconds, and read in any of the forms that the command line takes.
pub(crate) struct Span(pub Duration);

impl ToJson for Span {
    fn to_json(&self) -> Value {
        self.0.min(LONGEST_SPAN).as_secs_f64().to_json()
    }
}

impl FromJson for Span {
    fn from_json(raw: Raw<'_>) -> Result<Self, Error> {
        parse_span(&raw.as_word())
            .map(Self)
            .ok_or_else(|| Error::expected(SPAN_FORMS, raw))
    }
}
