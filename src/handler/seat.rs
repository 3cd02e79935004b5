//! Seats: a runner's room for jobs, which the worker gives out before a job claims or starts.

/// What a job needs of its runner.
#[derive(Clone, Copy)]
pub(crate) struct SeatNeed {
    pub runner: u32,
    /// It may be what kills its runner, so no other job may be in the process.
    pub is_alone: bool,
    /// The runner logs the job's start itself.
    pub is_logged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Seat {
    pub process: u32,
    /// The process's own number for the row that the seat is in.
    pub row: u32,
}

/// What a runner tells the worker about a run.
#[derive(Clone, Copy)]
pub(crate) enum Remark {
    /// The job was handed back before it began.
    NeverStarted,
    /// The runner has logged how it ended.
    EndLogged,
}
