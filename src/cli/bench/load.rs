//! The loads that use a feature. Each is set beside the plain load, to show what the feature costs.

use std::time::Duration;

use crate::capabilities::batches::Batch;
use crate::capabilities::order::Order;
use crate::capabilities::unique::Unique;
use crate::client::Client;
use crate::error::Result;
use crate::job::Request;
use crate::util::named::named;

/// One job in this many is a *mark*, which tells the benchmark that it ran. Under a limit, a ping
/// behind the load would overtake the jobs that wait. A prime falls on every key alike.
pub(super) const MARK_EVERY: u64 = 101;
const KEYS: u64 = 1000;
const HOUR: Duration = Duration::from_secs(3600);

crate::json_struct! { struct Parcel { kind: String } }

/// The arguments of a job that does nothing. A mark has a pipe's path for its `text`.
pub(super) fn arguments(text: &str, number: u64, kind: &str) -> impl crate::job::Args + use<> {
    let kind = kind.to_owned();
    (text.to_owned(), number, Parcel { kind })
}

named! {
    /// Its name is its word on the command line, and the class of its jobs.
    #[derive(Clone, Copy, PartialEq)]
    pub(super) enum Load {
        Expiring as "expiring",
        Rate as "rate",
        Keyed as "keyed",
        Concurrent as "concurrent",
        Unique as "unique",
        Batch as "batch",
        Due as "due",
        Failing as "failing",
        Ordered as "ordered",
        FollowUp as "follow-up",
        Kept as "kept",
        /// These are pushed as any client would, and their class has the option.
        AdmittedUnique as "admitted-unique",
        AdmittedOrdered as "admitted-ordered",
        AdmittedKept as "admitted-kept",
        /// Plain jobs, with one in a hundred that has to be admitted.
        Shared as "shared",
    }
}

impl Load {
    /// What a worker's config file says of its class.
    pub(super) fn option(self) -> Option<&'static str> {
        match self {
            Self::Rate => Some(r#""limit": {"rate": 10000000, "per": "1s"}"#),
            Self::Keyed => Some(r#""limit": {"concurrent": 1, "by": "2.kind"}"#),
            Self::Concurrent => Some(r#""limit": {"concurrent": 10}"#),
            Self::Failing => Some(r#""backoff": ["1h"]"#),
            Self::AdmittedUnique => Some(r#""unique": {"ttl": "1h", "by": "1"}"#),
            Self::AdmittedOrdered => Some(r#""ordered": {"by": "2.kind"}"#),
            Self::AdmittedKept => Some(r#""keep": "1h""#),
            _ => None,
        }
    }

    pub(super) fn job(self, text: &str, number: u64) -> Request {
        let key = (number % KEYS).to_string();
        let job = Request::new(self.name(), arguments(text, number, &key));
        match self {
            Self::Expiring => job.expires_in(HOUR),
            Self::Unique => job.unique(Unique::until_done(HOUR).by("1")),
            Self::Due => job.delay(Duration::from_millis(1)),
            Self::Ordered => job.ordered(Order::by("2.kind")),
            Self::Kept => job.keep(HOUR),
            Self::Shared if number.is_multiple_of(100) => Self::AdmittedKept.job(text, number),
            _ => job,
        }
    }

    pub(super) fn push(self, client: &Client, jobs: impl Iterator<Item = Request>) -> Result<()> {
        if self == Self::Batch {
            client.push_batch(Batch::new("bench"), jobs)?;
        } else {
            client.push_all(jobs)?;
        }
        Ok(())
    }
}
