//! Choosing among the jobs of a place.

use std::collections::HashSet;

use super::Record;
use crate::json::{Raw, push_quoted};

/// Which jobs to list or change. A job must meet every condition, and at first there is none.
///
/// ```
/// use stdq::admin::Filter;
///
/// let second_page = Filter::new().class("MailJob").text("timed out").reverse().skip(25).limit(25);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    ids: HashSet<String>,
    class: Option<String>,
    pub(crate) queue: Option<String>,
    error: Option<String>,
    batch: Option<String>,
    text: String,
    value: Option<String>,
    /// What one search box was given: such text, an id, or part of a class.
    pub(crate) search: Option<String>,
    /// The start of a `Record::fingerprint`.
    pub(crate) fingerprint: Option<String>,
    pub(crate) lacks_class: bool,
    pub(crate) lacks_error_class: bool,
    /// Only jobs that are dead or have an error.
    pub(crate) has_failed: bool,
    pub(crate) reversed: bool,
    pub(crate) skip: usize,
    pub(crate) limit: Option<usize>,
}

impl Filter {
    /// A filter that every job passes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Jobs with this [id](Record::id), or with one that was given before.
    #[doc(alias = "jid")]
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.ids.insert(id.into());
        self
    }

    /// Jobs of this class. An Active Job has two: its own and its wrapper's.
    pub fn class(mut self, class: impl Into<String>) -> Self {
        self.class = Some(class.into());
        self
    }

    /// Jobs of this [queue](Record::queue).
    pub fn queue(mut self, name: impl Into<String>) -> Self {
        self.queue = Some(name.into());
        self
    }

    /// Jobs whose last error was of this class.
    pub fn error(mut self, class: impl Into<String>) -> Self {
        self.error = Some(class.into());
        self
    }

    /// Members of this batch.
    pub fn batch(mut self, id: impl Into<String>) -> Self {
        self.batch = Some(id.into());
        self
    }

    /// Jobs with this text in their arguments or their error. Case counts.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.text = text.into();
        self
    }

    /// Jobs that have exactly this string or number among their arguments, at any depth.
    pub fn value(mut self, value: impl Into<String>) -> Self {
        self.value = Some(value.into());
        self
    }

    /// Lists from the end of the place. A change cannot.
    pub fn reverse(mut self) -> Self {
        self.reversed = true;
        self
    }

    /// Passes over this many matches in a listing. A change cannot.
    pub fn skip(mut self, count: usize) -> Self {
        self.skip = count;
        self
    }

    /// Stops after this many matches.
    pub fn limit(mut self, count: usize) -> Self {
        self.limit = Some(count);
        self
    }

    /// Whether it has no condition. Order, `skip` and `limit` are none.
    pub(crate) fn matches_all(&self) -> bool {
        let named = [
            &self.class,
            &self.queue,
            &self.error,
            &self.batch,
            &self.value,
            &self.search,
            &self.fingerprint,
        ];
        self.ids.is_empty()
            && self.text.is_empty()
            && named.iter().all(|name| name.is_none())
            && !self.lacks_class
            && !self.lacks_error_class
            && !self.has_failed
    }

    /// How many jobs it names by their ids.
    pub(super) fn count_ids(&self) -> usize {
        self.ids.len()
    }

    /// Where nothing is escaped, a name that a job has must be somewhere in its text.
    pub(super) fn may_match(&self, stored: &[u8]) -> bool {
        let lacks = |name: &String| {
            !stored.contains(&b'\\')
                && str::from_utf8(stored).is_ok_and(|text| !text.contains(name))
        };
        ![&self.class, &self.error, &self.batch]
            .into_iter()
            .flatten()
            .any(lacks)
    }

    pub(super) fn matches(&self, record: &Record) -> bool {
        self.matches_facts(record) && self.matches_texts(record)
    }

    /// Whether the job might match, if its arguments were not hidden.
    pub(super) fn cannot_search(&self, record: &Record) -> bool {
        record.hides_args && self.matches_facts(record) && !self.matches_texts(record)
    }

    fn matches_texts(&self, record: &Record) -> bool {
        let is_an_argument = |value: &str| {
            let job = record.payload.as_ref().filter(|_| !record.hides_args);
            job.is_some_and(|job| has_value(job.args(), value))
        };
        (self.text.is_empty() || has_text(record, &self.text))
            && meets(&self.search, &|text| is_found_by(record, text))
            && meets(&self.value, &is_an_argument)
    }

    fn matches_facts(&self, record: &Record) -> bool {
        (self.ids.is_empty() || self.ids.contains(&*record.id()))
            && meets(&self.class, &|class| has_class(record, class))
            && meets(&self.queue, &|name| record.queue().as_deref() == Some(name))
            && meets(&self.error, &|class| {
                record.error_class().as_deref() == Some(class)
            })
            && meets(&self.batch, &|id| record.batch().as_deref() == Some(id))
            && (!self.has_failed || record.has_failed())
            && meets(&self.fingerprint, &|start| {
                record.fingerprint().starts_with(start)
            })
            && (!self.lacks_class || record.class().is_none_or(str::is_empty))
            && (!self.lacks_error_class || record.error_class().is_none_or(|it| it.is_empty()))
    }
}

fn meets(condition: &Option<String>, test: &dyn Fn(&str) -> bool) -> bool {
    condition.as_deref().is_none_or(test)
}

fn has_value(json: Raw, value: &str) -> bool {
    if json.is_array() {
        json.items().any(|item| has_value(item, value))
    } else if json.is_object() {
        json.members().any(|(_, member)| has_value(member, value))
    } else {
        json.as_word() == value
    }
}

fn is_found_by(record: &Record, text: &str) -> bool {
    record.id() == text
        || record.class().is_some_and(|class| class.contains(text))
        || has_text(record, text)
}

fn has_class(record: &Record, class: &str) -> bool {
    let Some(job) = &record.payload else {
        return false;
    };
    // Only a wrapper is worth a second look at the payload.
    job.class() == class
        || (class.contains("ActiveJob::") && job.string("class").as_deref() == Some(class))
}

fn has_text(record: &Record, text: &str) -> bool {
    let args = match record.hides_args {
        true => "".into(),
        false => record.args_text(),
    };
    // Clients differ in what they escape, so both sides are compared as stdq would write them.
    let is_in_escaped_args = || {
        let mut quoted = String::new();
        push_quoted(&mut quoted, text);
        let args = Raw::trusted(&args).to_value().to_string();
        args.contains(text) || args.contains(&quoted[1..quoted.len() - 1])
    };
    args.contains(text)
        || (record.payload.is_some() && args.contains('\\') && is_in_escaped_args())
        || [record.error_class(), record.error_message()]
            .iter()
            .flatten()
            .any(|error| error.contains(text))
}
