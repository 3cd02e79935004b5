//! The dashboard, Prometheus metrics and a health check, over a small HTTP server.

#![allow(dead_code)]

pub(crate) mod form;
pub(crate) mod request;
