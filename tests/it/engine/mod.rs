//! The library's main job, with workers embedded in the tests.

mod client;
mod codecs;
mod fetching;
mod futures;
mod harness;
mod json;
mod lifecycle;
mod payloads;
mod retries;
mod scheduling;
