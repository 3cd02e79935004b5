//! Reading a file of jobs: a JSON object on each line, or one JSON array of them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::AsFd;

use crate::error::{Error, Result};
use crate::job::{MAX_PAYLOAD, Request};
use crate::json::Raw;

/// An array is read whole, where lines are read one by one.
const MAX_ARRAY: usize = 256 * 1024 * 1024;
const MAX_LINE: usize = MAX_PAYLOAD + "\r\n".len();

/// Makes a job's object into a request.
type Convert<'a> = &'a dyn Fn(Raw) -> Result<Request>;

/// A file's lines, each cut off just past the longest that a job can be.
pub(super) struct Lines<'a> {
    name: &'a str,
    input: BufReader<File>,
    /// That of the last one.
    pub number: usize,
}

impl<'a> Lines<'a> {
    /// The path `-` is standard input.
    pub(super) fn open(path: &'a str) -> Result<Self> {
        let (name, file) = match path {
            "-" => ("standard input", standard_input()),
            _ => (path, File::open(path)),
        };
        let file = file.map_err(|cause| Error::cannot(&format!("read {name}"), &cause))?;
        Ok(Self {
            name,
            input: BufReader::with_capacity(64 * 1024, file),
            number: 0,
        })
    }

    pub(super) fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        let mut limited = self.input.by_ref().take(MAX_LINE as u64 + 1);
        let length = limited.read_until(b'\n', &mut line).map_err(unreadable)?;
        self.number += 1;
        Ok((length > 0).then_some(line))
    }

    /// Whether another is there to be had without waiting.
    pub(super) fn has_next(&self) -> bool {
        self.input.buffer().contains(&b'\n')
    }

    /// For one that may have been cut off.
    pub(super) fn skip_rest_of(&mut self, line: &[u8]) -> Result<()> {
        if !line.ends_with(b"\n") {
            self.input.skip_until(b'\n').map_err(unreadable)?;
        }
        Ok(())
    }
}

fn standard_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

pub(super) fn read(path: &str, convert: Convert) -> Result<Vec<Request>> {
    let lines = Lines::open(path)?;
    let name = lines.name;
    read_all(lines, convert)
        .map_err(|error| error.within(&format_args!("nothing was pushed from {name}")))
}

fn read_all(mut lines: Lines, convert: Convert) -> Result<Vec<Request>> {
    let mut requests = Vec::new();
    while let Some(line) = lines.next()? {
        let start = without_mark(&line);
        if requests.is_empty() && start.trim_ascii_start().starts_with(b"[") {
            return read_array(start.chain(lines.input), lines.number, convert);
        }
        requests.extend(job(&line, lines.number, convert)?);
    }
    Ok(requests)
}

/// `None` for a blank line.
pub(super) fn job(line: &[u8], number: usize, convert: Convert) -> Result<Option<Request>> {
    let on_line = |error: Error| error.within(&format_args!("line {number}"));
    if line.len() > MAX_LINE {
        return Err(on_line(Error::invalid("it is over the limit of 16 MiB")));
    }
    let text = as_text(without_mark(line).trim_ascii_end()).map_err(on_line)?;
    if text.is_empty() {
        return Ok(None);
    }
    let job = Raw::new(text).map_err(|error| error.starting_on_line(number))?;
    convert(job).map(Some).map_err(on_line)
}

/// Files that were joined have a byte order mark in the middle.
fn without_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}

fn read_array(input: impl Read, first_line: usize, convert: Convert) -> Result<Vec<Request>> {
    let mut bytes = Vec::new();
    let mut limited = input.take(MAX_ARRAY as u64 + 1);
    if limited.read_to_end(&mut bytes).map_err(unreadable)? > MAX_ARRAY {
        return Err(Error::invalid(
            "an array of jobs has a limit of 256 MiB; write one job on each line",
        ));
    }
    let array = Raw::new(as_text(&bytes)?).map_err(|error| error.starting_on_line(first_line))?;
    let jobs = array.items().zip(1..).map(|(job, number): (Raw, usize)| {
        convert(job).map_err(|error| error.within(&format_args!("job {number} of the array")))
    });
    jobs.collect()
}

fn as_text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::invalid("it is not UTF-8"))
}

fn unreadable(cause: io::Error) -> Error {
    Error::cannot("read it", &cause)
}
