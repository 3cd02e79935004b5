//! A request as a JSON object: a line of a file of jobs, or a row of an outbox.

use std::time::Duration;

use super::{Due, Request, members};
use crate::capabilities::unique::{self, Unique};
use crate::capabilities::{batches, order, results};
use crate::clock::{LONGEST_SPAN, Moment, SPAN_FORMS, milliseconds, parse_span};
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
        read_members(job, &mut |name, value| match members::correction(name) {
            Some(cure) if !was_pushed => Err(Error::new(format!(
                "{cure}; a field of your own by this name goes in \"stdq\": {{\"fields\": {{…}}}}"
            ))),
            _ => request.read_member(name, value),
        })?;
        let is_set = |object: Option<Raw>, name| object.and_then(|it| present(it, name)).is_some();
        if is_set(Some(job), "at") && is_set(job.get(SETTINGS), "in") {
            return Err(Error::new("give \"at\" or \"in\", not both".into()));
        }
        Ok(request)
    }

    fn read_member(&mut self, name: &str, value: Raw) -> Result<(), Error> {
        let word = value.as_word();
        match name {
            "class" | "args" => {}
            // A job that was listed or exported has these, and they are not the new job's.
            "enqueued_at" | field::ID | field::FRONT | unique::FIELD | batches::FIELD => {}
            "queue" | "at" | "retry" | "retry_for" | "retry_queue" | "dead" | "tags" | SETTINGS
                if value.text() == "null" => {}
            "queue" => (self.queue, self.has_queue) = (String::from_json(value)?.into(), true),
            "at" => match Moment::parse(&word) {
                Some(time) => self.due = Due::At(time),
                None => return Err(Error::expected(Moment::FORMS, value)),
            },
            // Sidekiq ignores a count that is written as 5.0 or "5".
            "retry" => match (parse::count(&word), parse::switch(&word)) {
                (Some(count), _) => self.set_field(name, &count),
                (_, Some(retries)) => self.set_field(name, &retries),
                _ => return Err(Error::expected("a number of retries, true or false", value)),
            },
            "retry_for" => self.set_field(name, &Span::from_json(value)?.0.as_secs().max(1)),
            "retry_queue" if value.as_str().is_none() || check_queue_name(&word).is_err() => {
                return Err(Error::expected("the name of a queue", value));
            }
            "dead" => self.set_field(name, &switch(value)?),
            "tags" if !value.is_array() => self.set_field(name, &[String::from_json(value)?]),
            "jid" => self.set_field(name, &Option::<String>::from_json(value)?),
            SETTINGS => self.read_settings(value)?,
            _ => self.set_field(name, &value),
        }
        Ok(())
    }

    pub(super) fn read_settings(&mut self, settings: Raw) -> Result<(), Error> {
        if !settings.is_object() {
            return Err(Error::expected("an object", settings));
        }
        settings.only(members::SETTINGS)?;
        read_members(settings, &mut |name, value| self.read_setting(name, value))
    }

    fn read_setting(&mut self, name: &str, value: Raw) -> Result<(), Error> {
        match name {
            _ if value.text() == "null" => {}
            "in" => self.due = Due::After(Span::from_json(value)?.0),
            "expires_in" => self.expires_in = Some(Span::from_json(value)?.0),
            "keep" => self.set_field(results::FIELD, &milliseconds(Span::from_json(value)?.0)),
            "unique" => {
                self.unique = Unique::from_setting(value)?;
                // The mark keeps a worker from applying the class's option after all.
                if self.unique.is_none() {
                    self.set_mark(unique::FIELD, false);
                }
                if let Some(path) = present(value, "by") {
                    let found = args::at(Raw::trusted(&self.args), &path.as_word());
                    let found =
                        found.ok_or_else(|| Error::expected("a path to an argument", path))?;
                    self.unique_key.get_or_insert_with(|| unique::key_of(found));
                }
            }
            "ordered" => {
                let mark = order::mark_from_setting(value, &self.class, self.raw_args())?;
                self.order = None;
                self.set_mark(order::FIELD, mark);
            }
            "front" if switch(value)? => self.set_field(field::FRONT, &true),
            "front" => {}
            "unique_key" => self.unique_key = Some(String::from_json(value)?),
            "batch" => self.set_field(batches::FIELD, &String::from_json(value)?),
            "active_job" => self.active_job = switch(value)?,
            _ if !value.is_object() => return Err(Error::expected("an object", value)),
            _ => {
                for (name, value) in value.members() {
                    self.set_field(&name.as_word(), &value);
                }
            }
        }
        Ok(())
    }
}

/// Gives `read` each member. An error says which it is about.
fn read_members(
    object: Raw,
    read: &mut dyn FnMut(&str, Raw) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut names = Vec::new();
    for (name, value) in object.members() {
        let name = name.as_word();
        let outcome = match names.len() {
            _ if names.contains(&name) => Err(Error::new("it is given twice".into())),
            MAX_MEMBERS.. => Err(Error::new("a job has at most 1,000 members".into())),
            _ => read(&name, value),
        };
        outcome.map_err(|error| error.under(format_args!(".{name:.60}")))?;
        names.push(name);
    }
    Ok(())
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
