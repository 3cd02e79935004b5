//! The marks that a job lacks because its client did not know its options: those of its class, and
//! those in its own member `stdq`.

use super::object::SETTINGS;
use super::{Request, members};
use crate::capabilities::{self, Admission};
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::{Draft, Entry, Options, Payload, check_queue_name, field};
use crate::json::{Raw, Style};

impl Payload {
    pub(crate) fn needs_admission(&self, options: &Options) -> bool {
        self.has_settings
            || (options.has_capabilities() && self.missing_marks(options).next().is_some())
    }

    /// Those for which it must pass through a capability's `pushed` hook.
    pub(crate) fn missing_marks(&self, options: &Options) -> impl Iterator<Item = &'static str> {
        capabilities::marks_needed(options, Admission::BeforeItRuns).filter(|mark| !self.has(mark))
    }

    /// Its text with what makes any fetch stop at it, for a worker that has fetched it unawares.
    pub(crate) fn for_admission(&self) -> String {
        let mut draft = self.edit();
        // Written anew, since the screen would not know its name with an escape in it.
        let settings = self.get(SETTINGS).map_or("{}", Raw::text);
        draft.remove(&[field::SCREENED, SETTINGS]);
        draft.set_text(SETTINGS, settings.into()).finish()
    }

    /// Its text with the ending that lets a fetch take it.
    pub(crate) fn past_the_screen(&self) -> String {
        let mut draft = self.edit();
        let draft = draft.remove(&[field::SCREENED]);
        draft.set(field::SCREENED, &true).finish()
    }

    /// The job for the back of its queue, if it was pushed to the front though its class needs it
    /// to keep its place among the others.
    pub(crate) fn out_of_turn(&self, options: &Options) -> Option<Self> {
        let mut needed = capabilities::marks_needed(options, Admission::BeforeItIsFetched);
        let has_jumped = self.is_for_the_front() && needed.any(|mark| !self.has(mark));
        let text = has_jumped.then(|| self.edit().remove(&[field::FRONT]).finish())?;
        Self::parse(text.into()).ok()
    }

    /// The job as a client that knew all would have pushed it, at the time when this one did.
    pub(crate) fn admitted(&self, queue: &str, options: &Options, now: Moment) -> Result<Entry> {
        let mut request = self.as_request(options)?;
        for mark in self.marks() {
            request.set_mark(mark, self.get(mark));
        }
        let pushed_at = self.own_time().map_or(now, |time| time.min(now));
        let at = request.mark(pushed_at, &|mark| self.has(mark))?;
        if self.jid().contains('\n') {
            return Err(Error::invalid("its jid has a line break"));
        }

        // A push that defers its job through another queue than its own always gives it a delay.
        let is_passing_through =
            self.has_a_mark() && self.get(SETTINGS).is_some_and(|it| it.get("in").is_some());
        let own_queue = is_passing_through.then(|| self.string("queue")).flatten();
        let own_queue = own_queue.filter(|name| check_queue_name(name).is_ok());
        let queue = own_queue.as_deref().unwrap_or(queue);

        let mut draft = self.edit();
        draft.remove(&[SETTINGS]);
        for (name, value) in request.fields.iter().filter(|(name, _)| !self.has(name)) {
            draft.set(name, value);
        }
        if self.has_started() {
            capabilities::once_started(self, options, &mut draft);
        }
        if at.is_some() || !self.has("queue") {
            draft.set("queue", &queue);
        }
        Ok(Entry {
            at,
            ..Entry::new(finish(draft, at)?, queue.to_owned())
        })
    }

    /// For the dead set, when it cannot be admitted.
    pub(crate) fn refused(&self, queue: &str, cause: &Error, now: Moment) -> Result<Self> {
        let mut draft = self.edit();
        draft.set("queue", &queue).set("failed_at", &now);
        draft.set("error_class", &"BadOptions");
        draft.set("error_message", &format!("{:.1000}", cause.to_string()));
        Self::parse_any_size(draft.finish().into())
    }

    fn as_request(&self, options: &Options) -> Result<Request> {
        let class = self.class().to_owned();
        let request = Request::from_parts(class.into(), self.args().text().to_owned());
        let mut request = request.with_capabilities_of(options);
        let Some(settings) = self.has_settings.then(|| self.get(SETTINGS)).flatten() else {
            return Ok(request);
        };
        let settings = without_echoes(settings, options);
        let read = request.read_settings(Raw::trusted(&settings));
        read.map_err(|error| error.under(format_args!("{SETTINGS}")))?;
        if request.active_job {
            return Err(Error::invalid(
                "stdq.active_job: only a push by stdq can wrap a job",
            ));
        }
        if request.get(field::FRONT).is_some() {
            return Err(Error::invalid(
                "stdq.front: only the push itself can put a job at the front",
            ));
        }
        Ok(request)
    }
}

/// Sidekiq copies a class's `sidekiq_options` into each payload. The worker has those already, with
/// what the config file overrides.
fn without_echoes(settings: Raw, options: &Options) -> String {
    let Some(declared) = options.declared.filter(|_| settings.is_object()) else {
        return settings.text().to_owned();
    };
    let mut draft = Draft::of(settings);
    for (name, value) in settings.members() {
        let name = name.as_word();
        let is_same =
            |usual: Raw| usual.rewritten(Style::Canonical) == value.rewritten(Style::Canonical);
        if members::CLASS_OPTIONS.contains(&&*name)
            || Raw::trusted(declared).get(&name).is_some_and(is_same)
        {
            draft.remove(&[&name]);
        }
    }
    draft.finish()
}

/// Ruby finds a delayed job by parsing it, writing it again, and looking for those bytes.
fn finish(mut draft: Draft, at: Option<Moment>) -> Result<Payload> {
    let text = match at {
        None => draft.finish(),
        Some(_) => Raw::trusted(&draft.remove(&["enqueued_at"]).finish()).rewritten(Style::Ruby),
    };
    Payload::parse(text.into())
}
