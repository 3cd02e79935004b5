//! Standard output and error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use crate::error::{Error, Result};
use crate::log::printable;

/// For people. It goes to standard error, so that a script reads only results.
pub(super) fn remark(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text));
}

/// Ends the program quietly if the reader has gone, as `head` does.
pub(super) fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        written => written.map_err(|cause| Error::cannot("write the output", &cause)),
    }
}
