//! The typed face of the registry.

use std::fmt;
use std::marker::PhantomData;

use super::registry::State;
use super::{Body, Context, Event, Handler, Next, Registry};
use crate::job::{Failure, Job, JobResult};

/// A program's handlers, the state that they share, and its middleware and hooks.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use stdq::{Context, Handlers, Job, JobResult};
///
/// const ADD: Job<u64> = Job::new("AddJob");
///
/// fn add(total: &AtomicU64, _cx: &Context, amount: u64) -> JobResult {
///     total.fetch_add(amount, Ordering::Relaxed);
///     Ok(())
/// }
///
/// let handlers = Handlers::new(AtomicU64::new(0))
///     .on(&ADD, add)
///     .around(|cx, next| if cx.queue() == "frozen" { Err("not now".into()) } else { next.run() })
///     .on_death(|_total, cx, failure| eprintln!("{} died: {failure}", cx.jid()));
///
/// let harness = stdq::testing::Harness::new(handlers)?;
/// harness.run(ADD.with(5))?;
/// assert_eq!(harness.state().load(Ordering::Relaxed), 5);
/// # Ok::<(), stdq::Error>(())
/// ```
#[must_use]
pub struct Handlers<S> {
    pub(crate) registry: Registry,
    state: PhantomData<fn(S) -> S>,
}

impl<S: Send + Sync + 'static> Handlers<S> {
    /// Handlers that share `state`.
    pub fn new(state: S) -> Self {
        Self::lazy(|| Ok(state))
    }

    /// Handlers whose state is built only in a process that runs jobs, when its worker starts.
    pub fn lazy(open: impl FnOnce() -> Result<S, Failure> + Send + 'static) -> Self {
        Self {
            registry: Registry::new(Box::new(|| Ok(Box::new(open()?)))),
            state: PhantomData,
        }
    }

    /// Runs `handler` for each job of this class. Arguments that do not fit are an ordinary failure.
    /// A worker refuses to start if a class has two.
    pub fn on<A: 'static>(
        mut self,
        job: &Job<A>,
        handler: impl Fn(&S, &Context, A) -> JobResult + Send + Sync + 'static,
    ) -> Self {
        let read = job.codec.read;
        let body = Body::Function(Box::new(move |state, cx| {
            handler(Self::typed(state), cx, cx.read_args(read)?)
        }));
        self.registry.add_once(Handler {
            class: job.class,
            options: job.options,
            body,
        });
        self
    }

    /// Wraps every job. The middleware added first is outermost. To share state with it, capture an `Arc`.
    pub fn around(
        mut self,
        middleware: impl Fn(&Context, Next) -> JobResult + Send + Sync + 'static,
    ) -> Self {
        self.registry.middleware.push(Box::new(middleware));
        self
    }

    /// Calls `hook` after each failure, but not for a snooze or a job that left for a shutdown.
    pub fn on_error(self, hook: impl Fn(&S, &Context, &Failure) + Send + Sync + 'static) -> Self {
        self.on_failure(Event::Error, hook)
    }

    /// Calls `hook` when a job is killed or has no retry left.
    pub fn on_death(self, hook: impl Fn(&S, &Context, &Failure) + Send + Sync + 'static) -> Self {
        self.on_failure(Event::Death, hook)
    }

    /// Calls `hook` before the worker takes its first job.
    pub fn on_startup(self, hook: impl Fn(&S) + Send + Sync + 'static) -> Self {
        self.on_event(Event::Startup, hook)
    }

    /// Calls `hook` when the worker stops taking jobs for good, as it also does when it shuts down.
    pub fn on_quiet(self, hook: impl Fn(&S) + Send + Sync + 'static) -> Self {
        self.on_event(Event::Quiet, hook)
    }

    /// Calls `hook` at the end of a shutdown, once the worker's jobs have ended or been put back.
    pub fn on_shutdown(self, hook: impl Fn(&S) + Send + Sync + 'static) -> Self {
        self.on_event(Event::Shutdown, hook)
    }

    fn on_failure(
        mut self,
        event: Event,
        hook: impl Fn(&S, &Context, &Failure) + Send + Sync + 'static,
    ) -> Self {
        let hook = move |state: &State, cx: &Context, failure: &Failure| {
            hook(Self::typed(state), cx, failure)
        };
        self.registry.failure_hooks.push((event, Box::new(hook)));
        self
    }

    fn on_event(mut self, event: Event, hook: impl Fn(&S) + Send + Sync + 'static) -> Self {
        self.registry
            .hooks
            .push((event, Box::new(move |state| hook(Self::typed(state)))));
        self
    }

    pub(crate) fn typed(state: &State) -> &S {
        state
            .downcast_ref()
            .expect("the state is built before any handler or hook runs")
    }
}

impl<S> fmt::Debug for Handlers<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.registry.handlers.iter().map(|handler| handler.class))
            .finish()
    }
}
