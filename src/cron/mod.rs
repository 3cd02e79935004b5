//! Jobs on a schedule.
