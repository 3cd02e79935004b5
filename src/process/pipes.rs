//! Feeding a child and reading its lines, from one thread and without ever blocking on it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::job::MAX_PAYLOAD;
use crate::sys::io::{Interest, wait};
use crate::sys::process::never_block;

const CHUNK: usize = 8 * 1024;
/// Enough reads to empty the largest pipe, and no more: something may still be writing to it.
#[cfg(feature = "cli-work")]
const READS_TO_DRAIN: usize = 1024 * 1024 / CHUNK;

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "cli-work"), allow(dead_code))]
pub(super) enum Stream {
    Output,
    Errors,
    Answers,
}

pub(super) type Listener<'a> = &'a mut dyn FnMut(Stream, &str);

pub(super) struct Pipes {
    input: Option<File>,
    /// What is queued for the input, and how much of that has gone.
    unsent: Vec<u8>,
    sent: usize,
    input_ends: bool,
    sources: Vec<Source>,
}

struct Source {
    stream: Stream,
    /// `None` once it has ended.
    file: Option<File>,
    /// The start of a line.
    partial: Vec<u8>,
}

impl Pipes {
    pub(super) fn new(input: OwnedFd) -> io::Result<Self> {
        never_block(&input)?;
        Ok(Self {
            input: Some(input.into()),
            unsent: Vec::new(),
            sent: 0,
            input_ends: false,
            sources: Vec::new(),
        })
    }

    pub(super) fn add(&mut self, stream: Stream, source: OwnedFd) {
        self.sources.push(Source {
            stream,
            file: Some(source.into()),
            partial: Vec::new(),
        });
    }

    /// For a child that reads and answers on one socket. Also returns its end.
    pub(super) fn over_a_socket() -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut pipes = Self::new(ours.try_clone()?.into())?;
        pipes.add(Stream::Answers, ours.into());
        Ok((pipes, theirs))
    }

    /// Queues one line. JSON has line breaks only where a space does as well.
    pub(super) fn send(&mut self, line: &str) {
        self.unsent.extend(line.bytes().map(|byte| {
            if matches!(byte, b'\n' | b'\r') {
                b' '
            } else {
                byte
            }
        }));
        self.unsent.push(b'\n');
    }

    /// Closes the child's input once all that is queued has gone.
    #[cfg(feature = "cli-work")]
    pub(super) fn end_input(&mut self) {
        self.input_ends = true;
        self.feed();
    }

    #[cfg(feature = "cli-work")]
    pub(super) fn has_unsent_input(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(super) fn is_open(&self) -> bool {
        self.sources.iter().any(|source| source.file.is_some())
    }

    /// Writes what fits, waits for something to happen, and passes on the lines that have come.
    /// Returns whether anything happened.
    pub(super) fn exchange(&mut self, timeout: Duration, on_line: Listener) -> bool {
        self.feed();
        let mut interests = Vec::new();
        for file in self
            .sources
            .iter()
            .filter_map(|source| source.file.as_ref())
        {
            interests.push(Interest::read(file));
        }
        if let Some(input) = self.input.as_ref().filter(|_| !self.unsent.is_empty()) {
            interests.push(Interest::write(input));
        }
        let happened = wait(&mut interests, timeout);
        for (source, interest) in self
            .sources
            .iter_mut()
            .filter(|source| source.file.is_some())
            .zip(&interests)
        {
            if interest.is_ready() {
                source.read(on_line);
            }
        }
        happened
    }

    /// Passes on all that has been written so far, with or without an end of line.
    #[cfg(feature = "cli-work")]
    pub(super) fn drain(&mut self, on_line: Listener) {
        for _ in 0..READS_TO_DRAIN {
            if !self.is_open() || !self.exchange(Duration::ZERO, on_line) {
                break;
            }
        }
        for source in &mut self.sources {
            source.end_line(on_line);
        }
    }

    fn feed(&mut self) {
        if let Some(input) = self.input.as_mut().filter(|_| !self.unsent.is_empty()) {
            match input.write(&self.unsent[self.sent..]) {
                Ok(count) => self.sent += count,
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                // A child is free to ignore its input.
                Err(_) => self.sent = self.unsent.len(),
            }
        }
        if self.sent == self.unsent.len() {
            self.unsent = Vec::new();
            self.sent = 0;
            if self.input_ends {
                self.input = None;
            }
        }
    }
}

impl Source {
    fn read(&mut self, on_line: Listener) {
        let mut chunk = [0; CHUNK];
        let Some(Ok(count @ 1..)) = self.file.as_mut().map(|file| file.read(&mut chunk)) else {
            self.file = None;
            return self.end_line(on_line);
        };
        for piece in chunk[..count].split_inclusive(|&byte| byte == b'\n') {
            // Long output is passed on in parts. A long answer is cut, or its rest could pass for another.
            if self.partial.len() < MAX_PAYLOAD {
                self.partial.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n")
                || (self.stream != Stream::Answers && self.partial.len() >= CHUNK)
            {
                self.end_line(on_line);
            }
        }
    }

    fn end_line(&mut self, on_line: Listener) {
        let line = self.partial.trim_ascii_end();
        if !line.is_empty() {
            on_line(self.stream, &String::from_utf8_lossy(line));
        }
        self.partial = Vec::new();
    }
}
