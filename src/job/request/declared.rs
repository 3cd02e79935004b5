//! Telling a class's retry options, which a worker's config file overrides, from those of one push.
//! Both stand in the payload under Sidekiq's names, so that any worker obeys them.

use super::Request;
use crate::job::{Options, Payload, Retry};
use crate::json::{Object, Raw, Value};

pub(crate) const RETRY_OPTIONS: [&str; 4] = ["retry", "retry_for", "retry_queue", "dead"];
/// Lists those that came from the class. With `stdq_` in front, it would cost a job the fast path.
const CLASS_DEFAULTS: &str = "class_defaults";

impl Options {
    /// Those of the `RETRY_OPTIONS` that it sets, as a payload has them.
    pub(crate) fn retry_fields(&self) -> Object {
        let mut fields = Object::default();
        match self.retry {
            Some(Retry::Discard) => fields.insert("retry", false),
            Some(Retry::Times(count)) => fields.insert("retry", count),
            None => {}
        }
        if let Some(span) = self.retry_for {
            fields.insert("retry_for", span.as_secs().max(1));
        }
        if let Some(queue) = self.retry_queue {
            fields.insert("retry_queue", queue);
        }
        if !self.dead {
            fields.insert("dead", false);
        }
        fields
    }
}

impl Request {
    pub(super) fn set_class_defaults(&mut self, options: &Options) {
        let mut names = Vec::new();
        for (name, value) in options.retry_fields() {
            self.fields.set(&name, value);
            names.push(name);
        }
        if !names.is_empty() {
            self.fields.insert(CLASS_DEFAULTS, names);
        }
    }

    pub(super) fn unmark_class_default(&mut self, name: &str) {
        if RETRY_OPTIONS.contains(&name)
            && let Some(Value::Array(mut names)) = self.fields.remove(CLASS_DEFAULTS)
        {
            names.retain(|other| other.as_str() != Some(name));
            if !names.is_empty() {
                self.fields.set(CLASS_DEFAULTS, Value::Array(names));
            }
        }
    }
}

impl Payload {
    /// One of the `RETRY_OPTIONS`, unless it came from the class and the config file overrides it.
    pub(crate) fn retry_option(&self, name: &str, options: &Options) -> Option<Raw<'_>> {
        let is_from_class = || {
            let mut names = self.get(CLASS_DEFAULTS).into_iter().flat_map(Raw::items);
            names.any(|other| other.as_word() == name)
        };
        self.get(name)
            .filter(|_| !(options.overrides.contains(&name) && is_from_class()))
    }
}
