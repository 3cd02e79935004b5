//! Standard output.

use std::io::{self, ErrorKind, Write};

use crate::error::{Error, Result};

/// Ends the program quietly if the reader has gone, as `head` does.
pub(super) fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        written => written.map_err(|cause| Error::cannot("write the output", &cause)),
    }
}
