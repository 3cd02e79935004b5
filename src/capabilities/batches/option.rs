//! Groups of jobs.

use std::time::Duration;

use crate::job::{Entry, Request};
use crate::random;

/// A group of jobs with callbacks, for [`Client::push_batch`](crate::Client::push_batch).
///
/// Each callback is a job, and is enqueued exactly once. A member adds more members with
/// [`Request::batch`], and nests a group with [`inside`](Self::inside).
///
/// ```
/// use stdq::{Batch, Handlers, Job, testing::Harness};
///
/// const PAGE: Job<u32> = Job::new("PageJob");
/// const BIND: Job<String> = Job::new("BindJob");
///
/// let handlers = Handlers::new(()).on(&PAGE, |_, _, _| Ok(())).on(&BIND, |_, _, _| Ok(()));
/// let harness = Harness::new(handlers)?;
///
/// let book = Batch::new("render the book");
/// let bind = BIND.with(book.id().to_owned());
/// harness.client().push_batch(book.on_success(bind), (1..=3).map(|page| PAGE.with(page)))?;
/// assert_eq!(harness.drain().last().unwrap().job().class(), "BindJob");
/// # Ok::<(), stdq::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a batch does nothing until it is pushed"]
pub struct Batch {
    pub(crate) opening: Opening,
    pub(crate) on_complete: Option<Request>,
    pub(crate) on_success: Option<Request>,
}

/// A new batch, ready to store.
#[derive(Clone, Debug)]
pub(crate) struct Opening {
    pub id: String,
    pub description: String,
    pub parent: Option<String>,
    pub ttl: Duration,
    pub on_complete: Option<Entry>,
    pub on_success: Option<Entry>,
}

impl Batch {
    /// A batch that dashboards show under this description.
    pub fn new(description: impl Into<String>) -> Self {
        let opening = Opening {
            id: random::id(),
            description: description.into(),
            parent: None,
            ttl: Duration::from_secs(30 * 86_400),
            on_complete: None,
            on_success: None,
        };
        Self {
            opening,
            on_complete: None,
            on_success: None,
        }
    }

    /// Its id, which is known before the push so that a callback can take it as an argument.
    pub fn id(&self) -> &str {
        &self.opening.id
    }

    /// Enqueued when every member has ended: succeeded, died, or been dropped or deleted.
    pub fn on_complete(mut self, callback: Request) -> Self {
        self.on_complete = Some(callback);
        self
    }

    /// Enqueued when every member has succeeded.
    pub fn on_success(mut self, callback: Request) -> Self {
        self.on_success = Some(callback);
        self
    }

    /// Makes this batch, and its callbacks, members of another.
    pub fn inside(mut self, parent: impl Into<String>) -> Self {
        self.opening.parent = Some(parent.into());
        self
    }

    /// How long its state is kept: 30 days unless set, and at most a day after its success.
    pub fn ttl(mut self, span: Duration) -> Self {
        self.opening.ttl = span;
        self
    }
}

/// A batch's progress, from [`Client::batch`](crate::Client::batch). A nested batch counts as one
/// member, and each of its callbacks as another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchStatus {
    /// The batch's id.
    pub id: String,
    /// What it was pushed as.
    pub description: String,
    /// How many members it has had.
    pub total: u64,
    /// How many have not ended yet. Those that wait for a retry are among them.
    pub pending: u64,
    /// How many have died, or been dropped or deleted.
    pub failed: u64,
}
