//! The command line, as a user types it.

mod calls;
mod push;
mod settings;
mod signals;
mod status;
