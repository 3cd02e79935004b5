//! Running one job: users' handlers, middleware and hooks.

mod batch;
mod block_on;
mod context;
mod effects;
mod execute;
mod handlers;
mod registry;
mod seat;

pub use context::{Context, Interrupted};
pub use execute::Next;
pub use handlers::Handlers;

pub(crate) use context::{Host, Reason};
pub(crate) use execute::Outcome;
#[cfg(feature = "process")]
pub(crate) use registry::Executor;
pub(crate) use registry::{ANY_CLASS, Body, Event, Handler, Registry};
pub(crate) use seat::{Remark, Seat, SeatNeed};
