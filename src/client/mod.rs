//! Pushing jobs.

mod builder;
mod environment;
mod push;
mod status;

use std::fmt;
use std::sync::Arc;

pub use builder::ClientBuilder;
#[cfg(feature = "cli-work")]
pub(crate) use environment::{URL_VARIABLE, read_config, url_variable, variable};

use crate::capabilities::batches::{Batch, BatchStatus, Opening};
use crate::capabilities::results::Status;
use crate::clock::Moment;
use crate::error::Result;
use crate::job::{Entry, Format, Request};
use crate::json::Value;
use crate::store::Store;

type Middleware = Box<dyn Fn(Request) -> Option<Request> + Send + Sync>;

/// Pushes jobs. Clones are cheap and share a pool of connections, which open on first use.
///
/// ```no_run
/// use std::time::Duration;
/// use stdq::{Client, Job};
///
/// const RESIZE: Job<(String, u32)> = Job::new("ResizeJob");
///
/// let client = Client::from_env()?;
/// client.push(RESIZE.with(("a.png".into(), 640)).delay(Duration::from_secs(60)))?;
/// client.push_all([320, 1280].map(|width| RESIZE.with(("a.png".into(), width))))?;
/// # Ok::<(), stdq::Error>(())
/// ```
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    store: Store,
    replicas: u32,
    middleware: Vec<Middleware>,
    stand_in: Option<Arc<dyn StandIn>>,
}

/// Takes Redis's place in a test.
pub(crate) trait StandIn: Send + Sync {
    fn push(
        &self,
        entries: &[Entry],
        batch: Option<&Opening>,
        now: Moment,
    ) -> Result<Vec<Option<String>>>;
    fn batch(&self, id: &str) -> Option<BatchStatus>;
    fn batch_results(&self, id: &str) -> Vec<(String, Value)>;
    fn status(&self, jid: &str, now: Moment) -> Option<Status>;
}

/// What a push did with a job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pushed {
    /// Redis has it.
    #[non_exhaustive]
    Accepted {
        /// Its jid. With Resque, whose payloads have none, it is empty.
        jid: String,
    },
    /// It is unique, and an equal job is under way.
    #[non_exhaustive]
    Duplicate {
        /// That job's jid.
        jid: String,
    },
    /// A [middleware](ClientBuilder::middleware) stopped it.
    Stopped,
}

impl Pushed {
    /// The jid of the job, or of the one that it duplicates.
    pub fn jid(&self) -> Option<&str> {
        match self {
            Self::Accepted { jid } | Self::Duplicate { jid } if !jid.is_empty() => Some(jid),
            _ => None,
        }
    }

    /// Whether an equal unique job was under way.
    pub fn is_duplicate(&self) -> bool {
        matches!(self, Self::Duplicate { .. })
    }
}

impl Client {
    /// A client for the Redis at `url`, in Sidekiq's format.
    ///
    /// # Errors
    /// If the URL is wrong.
    pub fn new(url: &str) -> Result<Self> {
        Self::builder().url(url).build()
    }

    /// A client that reaches what `stdq work` does in this environment and working directory. It
    /// reads `REDIS_URL`, `STDQ_FORMAT`, `STDQ_NAMESPACE` and the `STDQ_TLS_` variables, and takes
    /// what they leave open from the file that `STDQ_CONFIG` names, or else from `stdq.json`.
    ///
    /// # Errors
    /// If one of them is wrong.
    pub fn from_env() -> Result<Self> {
        Self::builder().build()
    }

    /// For a client with other settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Pushes one job.
    ///
    /// # Errors
    /// Only after [`Unconfirmed`](crate::ErrorKind::Unconfirmed) may Redis have the job.
    pub fn push(&self, request: Request) -> Result<Pushed> {
        self.push_all([request])
            .map(|mut pushed| pushed.pop().unwrap_or(Pushed::Stopped))
    }

    /// Pushes many jobs, a thousand to a call. The results are in the same order.
    ///
    /// # Errors
    /// As for [`push`](Self::push), since each call takes all its jobs or none. If earlier calls
    /// went through, the error says how many jobs they had, and is [`Partial`](crate::ErrorKind::Partial)
    /// unless it is `Unconfirmed`.
    pub fn push_all(&self, requests: impl IntoIterator<Item = Request>) -> Result<Vec<Pushed>> {
        self.push_chunks(&mut requests.into_iter())
    }

    /// Pushes a batch and its first members, at most 100,000 of them, in one atomic call.
    ///
    /// # Errors
    /// As for [`push`](Self::push); if the batch's parent does not exist; or with Resque's format.
    pub fn push_batch(
        &self,
        batch: Batch,
        members: impl IntoIterator<Item = Request>,
    ) -> Result<Vec<Pushed>> {
        self.push_members(batch, &mut members.into_iter())
    }

    /// A batch's progress, or `None` if it does not exist or has expired.
    ///
    /// # Errors
    /// If Redis cannot be asked.
    pub fn batch(&self, id: &str) -> Result<Option<BatchStatus>> {
        match &self.0.stand_in {
            Some(stand_in) => Ok(stand_in.batch(id)),
            None => self.store().batch(id),
        }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    #[cfg(feature = "cron")]
    pub(crate) fn replicas(&self) -> u32 {
        self.0.replicas
    }

    #[cfg(feature = "cron")]
    pub(crate) fn is_stood_in_for(&self) -> bool {
        self.0.stand_in.is_some()
    }

    pub(crate) fn format(&self) -> Format {
        self.store().keys.format
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({})", self.store().server.url)
    }
}
