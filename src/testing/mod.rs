//! Testing handlers with no Redis, through the real encoding and the real executor.
//!
//! ```
//! use std::time::Duration;
//! use stdq::testing::{Ending, Harness};
//! use stdq::{Handlers, Job};
//!
//! const SIGN_UP: Job<String> = Job::new("SignUpJob");
//! const REMIND: Job<String> = Job::new("RemindJob");
//! const DAY: Duration = Duration::from_secs(86_400);
//!
//! let handlers = Handlers::new(())
//!     .on(&SIGN_UP, |_, cx, email| Ok(cx.client().push(REMIND.with(email).delay(DAY)).map(drop)?))
//!     .on(&REMIND, |_, _, _email| Err("the mail server is down".into()));
//! let harness = Harness::new(handlers)?;
//!
//! assert_eq!(harness.run(SIGN_UP.with("a@example.org".into()))?.ending(), Ending::Succeeded);
//! assert_eq!(harness.enqueued()[0].args(), stdq::json!(["a@example.org"]));
//! assert!(harness.drain().is_empty());
//!
//! harness.advance(DAY);
//! assert_eq!(harness.drain()[0].ending(), Ending::Retried);
//! # Ok::<(), stdq::Error>(())
//! ```
//!
//! Jobs run one at a time on the calling thread, so limits and `isolate` have no effect. There is no
//! worker either, so no start-up, quiet or shutdown hook runs, and `Admin` cannot use the client.
//! For those, a [`Server`] is a real Redis of the test's own.

mod client;
mod memory;
mod server;
mod views;

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use server::Server;
pub use views::{Ending, Enqueued, Ran};

use crate::capabilities::{Acked, Fate, Started};
use crate::client::{Client, ClientBuilder};
use crate::error::{Error, Result};
use crate::handler::{Context, Handlers, Host, Outcome, Reason, Registry};
use crate::job::{Disposition, Entry, Options, Payload, Place, Progress, Request};
use crate::json::{Raw, Value};
use crate::log::{LogLevel, Subject};
use crate::store::HeldId;
use crate::util::threads::lock;
use memory::Memory;

/// Handlers, and a client that pushes to memory.
pub struct Harness<S> {
    registry: Arc<Registry>,
    client: Client,
    memory: Arc<Mutex<Memory>>,
    state: PhantomData<fn(S) -> S>,
}

impl<S: Send + Sync + 'static> Harness<S> {
    /// Builds the handlers' state.
    ///
    /// # Errors
    /// If that fails.
    pub fn new(handlers: Handlers<S>) -> Result<Self> {
        Self::with_client(handlers, Client::builder())
    }

    /// The same, with a client's format and middleware. Its URL is never used.
    ///
    /// # Errors
    /// If the state or the client cannot be built.
    pub fn with_client(handlers: Handlers<S>, mut client: ClientBuilder) -> Result<Self> {
        let mut registry = handlers.registry;
        registry.open()?;
        let registry = Arc::new(registry);
        let memory = Arc::new(Mutex::new(Memory::new(Arc::downgrade(&registry))));
        client.stand_in = Some(memory.clone());
        Ok(Self {
            registry,
            client: client.url("unix:///dev/null").build()?,
            memory,
            state: PhantomData,
        })
    }

    /// The handlers' state.
    pub fn state(&self) -> &S {
        Handlers::<S>::typed(&*self.registry.state)
    }

    /// The client to give to the code under test.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The jobs that are queued, scheduled, behind another in their order or to be retried, in
    /// the order in which they got there.
    pub fn enqueued(&self) -> Vec<Enqueued> {
        lock(&self.memory)
            .world
            .jobs
            .iter()
            .map(|entry| self.view(entry.clone()))
            .collect()
    }

    /// The jobs that have died.
    pub fn dead(&self) -> Vec<Enqueued> {
        lock(&self.memory)
            .dead
            .iter()
            .map(|entry| self.view(entry.clone()))
            .collect()
    }

    /// Runs one job now. What it pushes, its follow-ups and its retry are enqueued.
    ///
    /// # Errors
    /// If the job could not be pushed, or its member `stdq` is wrong.
    pub fn run(&self, request: Request) -> Result<Ran> {
        let mut entry = self
            .client
            .prepare(request)?
            .ok_or_else(|| Error::invalid("a middleware stopped the job"))?;
        let options = self.registry.options(entry.payload.class());
        if entry.payload.needs_admission(options) {
            let now = self.client.store().clock.now();
            entry = entry.payload.admitted(&entry.queue, options, now)?;
        }
        Ok(self.execute(entry))
    }

    /// Runs jobs until none is due, which is never if one keeps snoozing for no time.
    pub fn drain(&self) -> Vec<Ran> {
        let next = || {
            let mut memory = lock(&self.memory);
            memory.take_next().or_else(|| {
                memory.catch_up(self.client.store().clock.now());
                memory.take_next()
            })
        };
        std::iter::from_fn(next)
            .map(|entry| self.execute(entry))
            .collect()
    }

    /// Moves the clock on, so that later jobs become due, and locks, statuses and batches expire.
    pub fn advance(&self, span: Duration) {
        let clock = &self.client.store().clock;
        clock.set(clock.now() + span);
        lock(&self.memory).catch_up(clock.now());
    }

    fn execute(&self, mut entry: Entry) -> Ran {
        entry.payload = entry.payload.identified();
        let options = self.registry.options(entry.payload.class());
        let host = Inline {
            registry: &self.registry,
            memory: &self.memory,
            job: &entry,
            progress: Mutex::default(),
        };
        let cx = Context::new(&entry.payload, &entry.queue, options, &self.client, &host);
        let outcome = Outcome::expired(&cx).unwrap_or_else(|| {
            host.record_start(None);
            self.registry.execute(&cx)
        });
        let mut effects = cx.take_effects().unwrap_or_default();
        effects.keep_those_of(&outcome.disposition);
        effects.failure = outcome.failure;

        let (fate, ending) = (
            Fate::after(&outcome.disposition),
            ending_of(&outcome.disposition),
        );
        let ack = Acked {
            effects: Some(&effects),
            ..Acked::new(1, &entry.payload, &entry.queue, fate)
        };
        let now = self.client.store().clock.now();
        lock(&self.memory).ack(&ack, in_next_place(outcome.disposition), now);
        let progress = *lock(&host.progress);
        Ran {
            job: self.view(entry),
            ending,
            result: effects.result.map(|json| Raw::trusted(&json).to_value()),
            failure: effects.failure,
            progress,
        }
    }

    fn view(&self, entry: Entry) -> Enqueued {
        Enqueued {
            due_in: entry.at.unwrap_or_default() - self.client.store().clock.now(),
            entry,
        }
    }
}

fn ending_of(disposition: &Disposition) -> Ending {
    match disposition {
        Disposition::Succeeded => Ending::Succeeded,
        Disposition::Moved(Place::Retry(_), _) => Ending::Retried,
        Disposition::Moved(Place::Schedule(_), _) => Ending::Snoozed,
        Disposition::Moved(Place::Dead, _) => Ending::Dead,
        Disposition::Expired => Ending::Expired,
        _ => Ending::Discarded,
    }
}

fn in_next_place(disposition: Disposition) -> Option<Entry> {
    let Disposition::Moved(place, text) = disposition else {
        return None;
    };
    let payload = Payload::parse(text.into()).ok()?;
    let queue = payload.string("queue");
    let queue = queue.map_or(Options::DEFAULT.queue.into(), String::from);
    let mut entry = Entry::new(payload, queue);
    if let Place::Schedule(at) | Place::Retry(at) = place {
        entry.at = Some(at);
    }
    Some(entry)
}

impl<S> fmt::Debug for Harness<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness")
            .field("enqueued", &lock(&self.memory).world.jobs)
            .finish_non_exhaustive()
    }
}

/// Never interrupts a job, and logs where the test runner captures it.
struct Inline<'a> {
    registry: &'a Registry,
    memory: &'a Mutex<Memory>,
    job: &'a Entry,
    progress: Mutex<Option<Progress>>,
}

impl Inline<'_> {
    fn record_start(&self, progress: Option<Progress>) {
        let id = HeldId {
            number: 0,
            queue: self.job.queue.as_ref().into(),
        };
        lock(self.memory).started(&Started {
            id: &id,
            job: &self.job.payload,
            progress,
        });
    }
}

impl Host for Inline<'_> {
    fn wants(&self, _: Reason) -> bool {
        false
    }

    fn save(&self, _: &Value) -> Result<()> {
        Ok(())
    }

    fn progress(&self, progress: Progress) {
        *lock(&self.progress) = Some(progress);
        self.record_start(Some(progress));
    }

    fn options_of(&self, class: &str) -> Options {
        *self.registry.options(class)
    }

    fn log(&self, _: LogLevel, subject: Subject, message: fmt::Arguments) {
        println!(
            "{}",
            crate::log::printable(&format_args!("{}: {message}", subject.class))
        );
    }
}
