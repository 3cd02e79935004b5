//! How one kind of job's arguments become JSON, and come back.

use std::fmt::{self, Display};

use super::Args;
use crate::json::{Error, Raw, Style};

/// The functions that write and read a job's arguments. [`codec!`](crate::codec) makes one.
pub struct Codec<A> {
    /// Gives the text of a JSON array, or says why it cannot.
    pub(crate) write: fn(&A) -> Result<String, String>,
    pub(crate) read: fn(Raw) -> Result<A, Error>,
}

/// Makes a [`Codec`] for [`Job::with_codec`](crate::Job::with_codec) from two functions, such as
/// `serde_json::to_string` and `serde_json::from_str`. The first writes the job's one argument as
/// JSON, and the second reads that text. Each returns a `Result` whose error can be displayed.
///
/// An error in writing is the push's error, and one in reading is the job's failure.
///
/// ```
/// use std::net::IpAddr;
/// use stdq::{Job, codec};
///
/// fn write(address: &IpAddr) -> Result<String, std::convert::Infallible> {
///     Ok(format!("\"{address}\""))
/// }
///
/// fn read(json: &str) -> Result<IpAddr, std::net::AddrParseError> {
///     json.trim_matches('"').parse()
/// }
///
/// const BAN: Job<IpAddr> = Job::with_codec("BanJob", codec!(write, read));
/// assert_eq!(BAN.with([192, 0, 2, 1].into()).args(), stdq::json!(["192.0.2.1"]));
/// ```
// A macro, since `serde_json::from_str` is generic over its text's lifetime, and so is no `fn(&str)`.
#[macro_export]
macro_rules! codec {
    ($write:expr, $read:expr $(,)?) => {
        $crate::Codec::new(
            |argument| $crate::Codec::write_one(argument, $write),
            |list| $crate::Codec::read_one(list, $read),
        )
    };
}

impl<A: Args> Codec<A> {
    pub(crate) const NATIVE: Self = Self::new(|args| Ok(super::list_text(args)), A::from_args);
}

/// What `codec!` expands to.
#[doc(hidden)]
impl<A> Codec<A> {
    pub const fn new(
        write: fn(&A) -> Result<String, String>,
        read: fn(Raw) -> Result<A, Error>,
    ) -> Self {
        Self { write, read }
    }

    pub fn write_one<E: Display>(
        argument: &A,
        write: impl FnOnce(&A) -> Result<String, E>,
    ) -> Result<String, String> {
        let text = write(argument).map_err(|error| error.to_string())?;
        let json = Raw::new(&text).map_err(|error| format!("it is not JSON: {error}"))?;
        Ok(format!("[{}]", json.rewritten(Style::Compact)))
    }

    pub fn read_one<'a, E: Display>(
        list: Raw<'a>,
        read: impl FnOnce(&'a str) -> Result<A, E>,
    ) -> Result<A, Error> {
        let mut items = list.items();
        // As with any job, an argument that is missing reads as `null`.
        let (only, None) = (items.next().unwrap_or(Raw::NULL), items.next()) else {
            return Err(Error::expected("one argument", list));
        };
        read(only.text()).map_err(|error| Error::new(error.to_string()).under(format_args!("[0]")))
    }
}

impl<A> Clone for Codec<A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A> Copy for Codec<A> {}

impl<A> fmt::Debug for Codec<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codec").finish_non_exhaustive()
    }
}
