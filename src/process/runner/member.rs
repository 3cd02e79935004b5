//! What the pool knows of one process.

use std::sync::Arc;
use std::time::Instant;

use super::inbox::Inbox;
use super::input::Input;
use super::{Protocol, RunnerSettings};
use crate::worker::Row;

const QUIET: &str = "{\"quiet\":true}\n";

pub(super) struct Member {
    pub id: u32,
    pub stage: Stage,
    pub pid: Option<u32>,
    /// Taking it ends the process's input.
    pub input: Option<Arc<Input>>,
    /// The jobs and questions that it has yet to answer, by id.
    pub exchanges: Vec<(u64, Arc<Inbox>)>,
    pub jobs_taken: u32,
    /// When a job last came or went.
    pub last_active: Instant,
    /// A job did not stop when it was told to.
    pub must_be_killed: bool,
    /// Another process can start beside it. An adapter's says so once its app's hooks allow that.
    pub has_made_way: bool,
    /// It has said that it is about to exit, so that is no crash.
    pub is_stopping: bool,
    protocol: Protocol,
    rows: Vec<Row>,
    /// The most seats in a row, as the worker last heard. `None` if the rows have changed since.
    offered: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Starting,
    Serving,
    /// It takes no more jobs, and exits once it has none.
    Retiring,
}

impl Member {
    pub(super) fn new(id: u32, input: Input, settings: &RunnerSettings) -> Self {
        let mut member = Self {
            id,
            stage: Stage::Starting,
            pid: None,
            input: Some(input.into()),
            exchanges: Vec::new(),
            jobs_taken: 0,
            last_active: Instant::now(),
            must_be_killed: false,
            has_made_way: false,
            is_stopping: false,
            protocol: settings.protocol,
            rows: Vec::new(),
            offered: None,
        };
        if settings.protocol == Protocol::Public {
            member.set_row(Row {
                number: 0,
                section: Arc::default(),
                seats: settings.threads,
            });
        }
        member
    }

    /// If the process has gone, its jobs hear of that from its monitor.
    pub(super) fn send(&self, line: &str) {
        if let Some(input) = &self.input {
            input.send(line);
        }
    }

    pub(super) fn quiet(&mut self) {
        match self.protocol {
            Protocol::Public => self.has_made_way = true,
            Protocol::Adapter { .. } => self.send(QUIET),
        }
    }

    pub(super) fn retire(&mut self) {
        if self.stage != Stage::Retiring {
            self.stage = Stage::Retiring;
            self.quiet();
        }
    }

    pub(super) fn set_row(&mut self, row: Row) {
        self.rows.retain(|other| other.number != row.number);
        self.rows.extend((row.seats > 0).then_some(row));
        self.offered = None;
    }

    /// The rows to offer the worker, unless it has them already.
    pub(super) fn new_offer(&mut self, max_jobs: Option<u32>) -> Option<Vec<Row>> {
        let most = match (self.stage, max_jobs) {
            (Stage::Serving, None) => usize::MAX,
            (Stage::Serving, Some(max)) => {
                max.saturating_sub(self.jobs_taken) as usize + self.exchanges.len()
            }
            _ => 0,
        };
        if self.offered.replace(most) == Some(most) {
            return None;
        }
        let capped = |row: &Row| Row {
            seats: row.seats.min(most),
            ..row.clone()
        };
        Some(self.rows.iter().filter(|_| most > 0).map(capped).collect())
    }
}
