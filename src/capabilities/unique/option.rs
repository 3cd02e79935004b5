//! The option that makes a job unique.

use std::time::Duration;

use crate::clock::parse_span;
use crate::job::{Request, Span, args};
use crate::json::{Error, Object, Raw, Style, Value};
use crate::parse;

const FORMS: &str = r#"true, a ttl such as "10m", or an object with a "ttl""#;
/// For `"unique": true`. A job that vanishes, as through Sidekiq's UI, keeps its lock this long.
const USUAL_TTL: Duration = Duration::from_secs(86_400);
/// A debounced job that is overdue can still be replaced for this long.
const WHILE_NO_WORKER_PROMOTES: Duration = Duration::from_secs(86_400);

/// When two jobs of a class count as the same, for [`Job::unique`](crate::Job::unique).
///
/// They do when their arguments are equal as JSON values, in which the order of keys does not
/// count and `1.0` is `1`, unless [`by`](Self::by) or
/// [`Request::unique_key`](crate::Request::unique_key) says otherwise. The lock ends after `ttl`
/// at the latest, counted from when the job is due.
///
/// ```
/// use std::time::Duration;
/// use stdq::{Job, Unique, testing::Harness};
///
/// const SYNC: Job<u64> = Job::new("SyncJob").unique(Unique::until_done(Duration::from_secs(600)));
///
/// let client = Harness::new(stdq::Handlers::new(()))?.client().clone();
/// let (first, second) = (client.push(SYNC.with(7))?, client.push(SYNC.with(7))?);
/// assert!(second.is_duplicate());
/// assert_eq!(second.jid(), first.jid());
/// # Ok::<(), stdq::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unique {
    pub(super) ttl: Duration,
    pub(super) until: Until,
    pub(crate) by: Option<&'static str>,
}

crate::json_struct! {
    /// What ends the lock before its ttl does.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) enum Until { Started as "started", Done as "done", Ttl as "ttl", Replaced as "replaced" }
}

impl Unique {
    const fn new(until: Until, ttl: Duration) -> Self {
        let by = None;
        Self { ttl, until, by }
    }

    /// An equal job can be pushed once this one has started.
    pub const fn until_started(ttl: Duration) -> Self {
        Self::new(Until::Started, ttl)
    }

    /// An equal job can be pushed once this one has succeeded, died or been dropped.
    pub const fn until_done(ttl: Duration) -> Self {
        Self::new(Until::Done, ttl)
    }

    /// An equal job can be pushed only after `ttl`, whatever becomes of this one.
    pub const fn until_ttl(ttl: Duration) -> Self {
        Self::new(Until::Ttl, ttl)
    }

    /// The job is delayed by `span`. An equal one that is pushed meanwhile replaces it, under the
    /// same jid, and is delayed by `span` in its turn.
    pub const fn debounce(span: Duration) -> Self {
        Self::new(Until::Replaced, span)
    }

    /// The least delay of a job.
    pub(crate) fn delay(self) -> Duration {
        if self.until == Until::Replaced {
            self.ttl
        } else {
            Duration::ZERO
        }
    }

    /// How long after its job is due the lock lasts at most.
    pub(super) fn lifetime(self) -> Duration {
        if self.until == Until::Replaced {
            WHILE_NO_WORKER_PROMOTES
        } else {
            self.ttl
        }
    }

    /// Compares only one argument. The path `"0"` is the first, and `"0.account"` or just
    /// `"account"` is its member. A job that lacks it is compared by all its arguments.
    #[must_use]
    pub const fn by(mut self, path: &'static str) -> Self {
        self.by = Some(path);
        self
    }

    /// What a job shares with those of its class that count as equal to it.
    pub(crate) fn key_for(self, request: &Request) -> String {
        let list = request.raw_args();
        let compared = self.by.and_then(|path| args::at(list, path));
        let own_key = request.unique_key.clone();
        own_key.unwrap_or_else(|| key_of(compared.unwrap_or(list)))
    }

    /// Its form in a request's JSON, where a key stands in for `by`.
    pub(crate) fn to_setting(self) -> Value {
        let mut setting = Object::default();
        if self.until == Until::Replaced {
            setting.insert("debounce", Span(self.ttl));
        } else {
            setting.insert("until", self.until);
            setting.insert("ttl", Span(self.ttl));
        }
        Value::Object(setting)
    }

    /// The members that a setting can have. `by` is left to the caller, since it must be kept.
    pub(crate) const KEYS: &[&str] = &["ttl", "until", "debounce", "by"];

    /// Reads an object, a ttl alone, or a switch. `None` is `false`.
    pub(crate) fn from_setting(setting: Raw) -> Result<Option<Self>, Error> {
        if !setting.is_object() {
            let word = setting.as_word();
            let ttl = parse_span(&word).filter(|_| word != "0").map(Some);
            let ttl = ttl.or_else(|| Some(parse::switch(&word)?.then_some(USUAL_TTL)));
            let ttl = ttl.ok_or_else(|| Error::expected(FORMS, setting))?;
            return Ok(ttl.map(Self::until_done));
        }
        setting.only(Self::KEYS)?;
        let until = setting.member::<Option<String>>("until")?;
        let kind = match until.as_deref().map(str::to_ascii_lowercase).as_deref() {
            None | Some("done") => Self::until_done,
            Some("started") => Self::until_started,
            Some("ttl") => Self::until_ttl,
            Some(_) => return Err(Error::expected("\"until\": done, started or ttl", setting)),
        };
        match (setting.member("debounce")?, setting.member("ttl")?, until) {
            (None, Some(Span(ttl)), _) => Ok(Some(kind(ttl))),
            (Some(Span(span)), None, None) => Ok(Some(Self::debounce(span))),
            (None, None, _) => Err(Error::expected("a \"ttl\", such as \"10m\"", setting)),
            (Some(_), ..) => Err(Error::new(r#""debounce" takes no "ttl" or "until""#.into())),
        }
    }
}

pub(crate) fn key_of(compared: Raw) -> String {
    match compared.as_str() {
        Some(text) => text.into_owned(),
        None => compared.rewritten(Style::Canonical),
    }
}
