//! `stdq push --stream`: each line is pushed as it arrives, together with those that came with it.

use std::io::{self, Write};

use super::file::Lines;
use super::report::{Outcome, Totals};
use super::{Converter, file};
use crate::cli::output::remark;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::job::Request;
use crate::log::Count;

pub(super) fn push(client: &Client, path: &str, jobs: &Converter, json: bool) -> Result<()> {
    let mut lines = Lines::open(path)?;
    let mut stream = Stream {
        client,
        json,
        arrived: Vec::new(),
        totals: Totals::default(),
    };
    let mut refused = 0;
    while let Some(line) = lines.next()? {
        match file::job(&line, lines.number, &|job| jobs.convert(job)) {
            Ok(request) => stream
                .arrived
                .extend(request.map(|job| (lines.number, job))),
            Err(error) => {
                stream.push_arrived()?;
                stream.refuse(lines.number, &error)?;
                refused += 1;
                lines.skip_rest_of(&line)?;
            }
        }
        if !lines.has_next() {
            stream.push_arrived()?;
        }
    }
    if !json {
        tell(&stream.totals.line())?;
    }
    match refused {
        0 => Ok(()),
        _ => Err(Error::invalid(format!(
            "refused {}",
            Count(refused, "line")
        ))),
    }
}

struct Stream<'a> {
    client: &'a Client,
    json: bool,
    /// Each with the number of its line.
    arrived: Vec<(usize, Request)>,
    totals: Totals,
}

impl Stream<'_> {
    fn push_arrived(&mut self) -> Result<()> {
        let (numbers, requests): (Vec<_>, Vec<_>) = self.arrived.drain(..).unzip();
        let Some(first) = numbers.first() else {
            return Ok(());
        };
        let pushed = self.client.push_all(requests);
        let pushed = pushed.map_err(|error| error.within(&format_args!("from line {first} on")))?;
        self.totals.add(&pushed);
        if !self.json {
            return Ok(());
        }
        let line = |(job, number)| Outcome::of(job).with("line", number).line();
        tell(&String::from_iter(pushed.iter().zip(numbers).map(line)))
    }

    fn refuse(&self, number: usize, error: &Error) -> Result<()> {
        if !self.json {
            remark(format_args!("not pushed: {error}"));
            return Ok(());
        }
        let outcome = Outcome::new(None, "refused").with("line", number);
        tell(&outcome.with("error", error.to_string()).line())
    }
}

/// Losing the reader is an error here, since the lines still to come would not be pushed.
fn tell(text: &str) -> Result<()> {
    let written = io::stdout().write_all(text.as_bytes());
    written.map_err(|cause| Error::cannot("write the output", &cause))
}
