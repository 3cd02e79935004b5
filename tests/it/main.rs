//! Every integration test. Each starts its own servers, on private sockets or loopback ports.

mod support;

mod admin;
mod bench;
mod cron;
mod process;
mod reliability;
mod web;
mod worker;
