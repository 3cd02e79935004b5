//! A crash-safe background job worker on Redis, with nothing but `std`. It shares queues with
//! Sidekiq and Resque.
//!
//! A [`Job`] declares a kind of job, a [`Client`] pushes it, and [`Handlers`] run it: in a
//! [`Worker`] inside your program, under the `stdq` command line, or in a [`testing::Harness`].
//!
//! ```
//! use stdq::{Context, Failure, Handlers, Job, JobResult};
//!
//! stdq::json_struct! { pub struct Invoice { pub order: u64, pub note: Option<String> } }
//!
//! const MAIL: Job<Invoice> = Job::new("Billing::MailJob").queue("mail").retries(5);
//!
//! fn mail(orders: &Vec<u64>, cx: &Context, invoice: Invoice) -> JobResult {
//!     if !orders.contains(&invoice.order) {
//!         return Err(Failure::discard("the order is gone"));
//!     }
//!     cx.checkpoint()?;
//!     cx.log(format!("mailed the invoice for order {}", invoice.order));
//!     Ok(())
//! }
//!
//! let harness = stdq::testing::Harness::new(Handlers::new(vec![7]).on(&MAIL, mail))?;
//! harness.client().push(MAIL.with(Invoice { order: 7, note: None }))?;
//! assert!(harness.drain()[0].failure().is_none());
//! # Ok::<(), stdq::Error>(())
//! ```

// Each group of modules uses only the groups above it.
mod sys;

mod clock;
mod error;
mod log;
mod parse;
mod random;
mod util;

pub mod json;

mod pool;

mod redis;

mod capabilities;
mod job;
mod store;

mod client;

mod handler;

mod worker;

#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "process")]
mod process;

#[cfg(feature = "ruby")]
mod ruby;

#[cfg(feature = "cron")]
pub mod cron;

#[cfg(feature = "admin")]
pub mod admin;

#[cfg(feature = "web")]
mod web;

#[cfg(any(feature = "cli", feature = "cli-work"))]
pub mod cli;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
#[path = "../fuzz/targets/mod.rs"]
pub mod fuzz;

pub use capabilities::batches::{Batch, BatchStatus};
pub use capabilities::limits::Limit;
pub use capabilities::order::Order;
pub use capabilities::results::{State, Status};
pub use capabilities::unique::Unique;
pub use client::{Client, ClientBuilder, Pushed};
pub use error::{Error, ErrorKind, Result};
pub use handler::{Context, Handlers, Interrupted, Next};
pub use job::{Args, Codec, Death, Failure, Format, Job, JobResult, Progress, Request};
pub use log::{LogFormat, LogLevel};
pub use worker::{Worker, WorkerHandle};

impl Worker {
    /// Builds the handlers' state and starts the worker. If Redis is down, it keeps trying.
    ///
    /// # Errors
    /// If a setting is wrong, the state cannot be built, or Redis refuses the worker.
    pub fn start(mut self) -> Result<WorkerHandle> {
        self.check()?;
        self.registry.open()?;
        #[cfg(feature = "process")]
        process::attach(&mut self)?;
        #[cfg(feature = "cron")]
        cron::attach(&mut self);
        #[cfg(feature = "failover")]
        worker::failover::attach(&mut self);
        self.launch()
    }
}

/// Compiles and runs the manual's examples.
#[cfg(all(
    doctest,
    feature = "cli",
    feature = "cron",
    feature = "process",
    feature = "testing"
))]
#[doc = include_str!("../docs/cron.md")]
#[doc = include_str!("../docs/features.md")]
#[doc = include_str!("../docs/operating.md")]
#[doc = include_str!("../docs/processes.md")]
#[doc = include_str!("../docs/redis.md")]
#[doc = include_str!("../docs/results.md")]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/security.md")]
#[doc = include_str!("../README.md")]
struct Manual;
