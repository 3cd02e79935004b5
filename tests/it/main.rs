//! Every integration test. Each starts its own servers, on private sockets or loopback ports.

mod support;

mod admin;
mod admission;
mod audit;
mod bench;
mod cli;
mod cron;
mod engine;
mod features;
mod peers;
mod process;
mod reliability;
#[cfg(feature = "ruby")]
mod ruby;
mod tidy;
mod upgrade;
mod vendoring;
mod web;
