//! The last tick of each schedule.
