//! What [`Handlers`](super::Handlers) collects, with the state's type erased.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Context, Next, SeatNeed, batch};
use crate::error::{Error, Result};
use crate::job::{Failure, JobResult, Options, Payload};
use crate::store::Screened;

/// The class of the handler for every class that has none of its own.
pub(crate) const ANY_CLASS: &str = "*";

/// Where this is false, the compiler leaves out all that a worker does for them.
const HAS_EXECUTORS: bool = cfg!(feature = "process");

pub(crate) type State = dyn Any + Send + Sync;
type Opener = Box<dyn FnOnce() -> Result<Box<State>, Failure> + Send>;
type Function = Box<dyn Fn(&State, &Context) -> JobResult + Send + Sync>;
type Middleware = Box<dyn Fn(&Context, Next) -> JobResult + Send + Sync>;
type FailureHook = Box<dyn Fn(&State, &Context, &Failure) + Send + Sync>;
type Hook = Box<dyn Fn(&State) + Send + Sync>;
type ForkHook = Box<dyn Fn(&mut State) -> JobResult + Send + Sync>;

/// A way to run a job in another process.
pub(crate) trait Executor: Send + Sync {
    /// Starts the processes that it keeps between jobs.
    #[cfg(feature = "process")]
    fn open(&self) -> Result<()> {
        Ok(())
    }
    /// Hears that a job has been fetched, and says what seat it needs.
    fn expect(&self, _job: &Payload) -> Option<SeatNeed> {
        None
    }
    /// Returns soon after [`Context::reason_to_kill`] gives a reason.
    fn run(&self, cx: &Context) -> JobResult;
    /// Hears that one of its jobs has died of something that its own process did not report.
    fn mourn(&self, _cx: &Context, _failure: &Failure) {}
    /// Has its say in due jobs before they are enqueued, if it wants one.
    fn screen(&self, _due: &[&[u8]]) -> Option<Screened> {
        None
    }
    /// Has its processes log what their threads are doing.
    fn log_threads(&self) {}
    /// The memory of the processes that dashboards show as part of the worker.
    fn resident_kib(&self) -> u64 {
        0
    }
    /// Hears that no more jobs will come.
    fn quiet(&self) {}
    /// Ends the processes that it keeps between jobs.
    fn close(&self) {}
}

#[cfg_attr(not(all(feature = "process", feature = "cli-work")), allow(dead_code))]
pub(crate) enum Body {
    Function(Function),
    Command(Arc<dyn Executor>),
    /// The job is not run, but moved to this queue.
    Forward(&'static str),
}

pub(crate) struct Handler {
    pub class: &'static str,
    pub options: Options,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "process"), allow(dead_code))]
pub(crate) enum Event {
    Startup,
    Quiet,
    Shutdown,
    Error,
    Death,
    BeforeFork,
    AfterFork,
}

pub(crate) struct Registry {
    /// Behind a mutex only to make it `Sync`.
    pub(super) opener: Mutex<Option<Opener>>,
    pub state: Box<State>,
    pub handlers: Vec<Handler>,
    /// The options of classes that are only pushed from here.
    pub declared: Vec<(&'static str, Options)>,
    /// A class that was given two functions.
    repeated: Option<&'static str>,
    /// Runs the functions whose jobs ask for a process of their own.
    pub isolator: Option<Arc<dyn Executor>>,
    #[cfg_attr(not(feature = "process"), allow(dead_code))]
    pub isolate_all: bool,
    pub(super) middleware: Vec<Middleware>,
    pub hooks: Vec<(Event, Hook)>,
    pub(super) failure_hooks: Vec<(Event, FailureHook)>,
    #[cfg_attr(not(feature = "process"), allow(dead_code))]
    pub fork_hooks: Vec<(Event, ForkHook)>,
}

impl Registry {
    pub(super) fn new(opener: Opener) -> Self {
        Self {
            opener: Mutex::new(Some(opener)),
            state: Box::new(()),
            handlers: Vec::new(),
            declared: Vec::new(),
            repeated: None,
            isolator: None,
            isolate_all: false,
            middleware: Vec::new(),
            hooks: Vec::new(),
            failure_hooks: Vec::new(),
            fork_hooks: Vec::new(),
        }
    }

    /// Builds the state, unless that was done already.
    pub(crate) fn open(&mut self) -> Result<()> {
        if let Some(class) = self.repeated {
            return Err(Error::invalid(format!("{class} has two handlers")));
        }
        if let Some(opener) = self
            .opener
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
        {
            let opened = guarded(opener);
            self.state = opened
                .map_err(|cause| Error::cannot("build the handlers' state", &cause.message()))?;
        }
        Ok(())
    }

    /// If the class has a handler already, `open` will refuse.
    pub(super) fn add_once(&mut self, handler: Handler) {
        if self.own_position(handler.class).is_some() {
            self.repeated.get_or_insert(handler.class);
        }
        self.add(handler);
    }

    /// It replaces the class's earlier handler, as a command does a function.
    pub(crate) fn add(&mut self, handler: Handler) {
        self.handlers.retain(|other| other.class != handler.class);
        self.handlers.push(handler);
    }

    /// Where the class's own handler is, or else the one for any class.
    pub(crate) fn position(&self, class: &str) -> Option<usize> {
        let for_any = || {
            self.own_position(ANY_CLASS)
                .filter(|_| class != batch::CLASS)
        };
        self.own_position(class).or_else(for_any)
    }

    /// Whether the class's jobs run in this worker.
    pub(crate) fn runs(&self, class: &str) -> bool {
        let handler = self.find(class);
        handler.is_some_and(|handler| !matches!(handler.body, Body::Forward(_)))
    }

    pub(crate) fn own_position(&self, class: &str) -> Option<usize> {
        self.handlers
            .iter()
            .position(|handler| handler.class == class)
    }

    pub(crate) fn find(&self, class: &str) -> Option<&Handler> {
        self.position(class).map(|index| &self.handlers[index])
    }

    /// A class that has no handler and is not declared has the defaults.
    pub(crate) fn options(&self, class: &str) -> &Options {
        let declared = |class| self.declared.iter().find(|(name, _)| *name == class);
        match self.find(class) {
            Some(handler) => &handler.options,
            None => declared(class)
                .or_else(|| declared(ANY_CLASS))
                .map_or(&Options::DEFAULT, |(_, options)| options),
        }
    }

    /// Runs an event's hooks, and returns the panics among them.
    pub(crate) fn announce(&self, event: Event) -> Vec<Failure> {
        for executor in self.executors() {
            match event {
                Event::Quiet => executor.quiet(),
                Event::Shutdown => executor.close(),
                _ => {}
            }
        }
        let hooks = self.hooks.iter().filter(|(wanted, _)| *wanted == event);
        hooks
            .filter_map(|(_, hook)| panic_in(&|| hook(&*self.state)))
            .collect()
    }

    /// Runs the hooks on one side of a fork, up to the first that fails.
    #[cfg(feature = "process")]
    pub(crate) fn prepare(&mut self, event: Event) -> JobResult {
        let mut hooks = self
            .fork_hooks
            .iter()
            .filter(|(wanted, _)| *wanted == event);
        hooks
            .try_for_each(|(_, hook)| guarded(|| hook(&mut *self.state)))
            .map_err(Failure::before_the_job_ran)
    }

    #[cfg(feature = "process")]
    pub(crate) fn open_executors(&self) -> Result<()> {
        self.executors().try_for_each(Executor::open)
    }

    /// Each comes once, however many classes it runs.
    pub(crate) fn executors(&self) -> impl Iterator<Item = &dyn Executor> {
        let mut executors = Vec::<&dyn Executor>::new();
        let commands = self.handlers.iter().filter_map(Handler::executor);
        for executor in commands
            .chain(self.isolator.as_deref())
            .filter(|_| HAS_EXECUTORS)
        {
            if !executors.iter().any(|known| ptr::addr_eq(*known, executor)) {
                executors.push(executor);
            }
        }
        executors.into_iter()
    }
}

impl Handler {
    pub(crate) fn executor(&self) -> Option<&dyn Executor> {
        match &self.body {
            Body::Command(command) if HAS_EXECUTORS => Some(&**command),
            _ => None,
        }
    }

    pub(crate) fn runs_in_a_process(&self) -> bool {
        self.options.isolate || matches!(self.body, Body::Command(_))
    }
}

/// Runs users' code, and turns its panic into a failure.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Failure::from_panic(&*panic)))
}

pub(super) fn panic_in(hook: &dyn Fn()) -> Option<Failure> {
    catch_unwind(AssertUnwindSafe(hook))
        .err()
        .map(|panic| Failure::from_panic(&*panic))
}
