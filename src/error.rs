//! The one error type.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What went wrong, as one line that names the action and its cause. It never holds a password.
#[derive(Clone)]
pub struct Error(Box<Details>);

/// Boxed, so that a `Result` fits a register. That saves code at every `?`.
#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
}

/// What a caller can conclude from an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input or a setting is wrong. Nothing was done.
    Invalid,
    /// Redis cannot be reached, or cannot serve yet. Nothing was done, so a repeat is safe.
    Unavailable,
    /// The request was sent and not confirmed. Redis may have acted on it.
    Unconfirmed,
    /// A call on many jobs failed after it had dealt with some. The message says how many.
    Partial,
    /// Redis said no: a wrong password, a missing permission, no memory, an unsuitable server.
    Refused,
    /// Anything else, such as a file or a thread that the system would not give.
    Other,
}

/// `Result` with stdq's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
        }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    fn panicked(what: &str, panic: Box<dyn Any + Send>) -> Self {
        Self::other(format!("{what} panicked: {}", panic_message(&*panic)))
    }

    /// "cannot `action`: `cause`"
    pub(crate) fn cannot(action: &str, cause: &dyn fmt::Display) -> Self {
        Self::other(format!("cannot {action}: {cause}"))
    }

    /// Says where it happened, in front of the cause.
    pub(crate) fn within(self, context: &dyn fmt::Display) -> Self {
        Self::new(self.0.kind, format!("{context}: {self}"))
    }

    /// For a call on many jobs that had dealt with `count` of them.
    pub(crate) fn after(self, count: u64) -> Self {
        let kind = if self.0.kind == ErrorKind::Unconfirmed {
            self.0.kind
        } else {
            ErrorKind::Partial
        };
        if count == 0 {
            self
        } else {
            Self::new(kind, format!("after {count} jobs: {self}"))
        }
    }

    /// The sort of error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// What a `main` that returns it prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.0.kind)
    }
}

impl std::error::Error for Error {}

/// Runs work that can reach users' code. The error says that `what` panicked, and with what.
pub(crate) fn catching_panics<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Error::panicked(what, panic)))
}

/// What a caught panic said.
pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    if let Some(message) = panic.downcast_ref::<String>() {
        message
    } else {
        panic
            .downcast_ref::<&str>()
            .unwrap_or(&"a panic with no message")
    }
}
