//! A worker's own `/metrics` and `/healthz`.

use std::io::ErrorKind;
use std::time::Duration;

use super::guard::Guard;
use super::metrics;
use super::request::Refusal;
use super::response::Response;
use super::server::Server;
use crate::error::{Error, Result};
use crate::worker::{BackgroundTask, Shared};

pub(crate) struct Endpoints {
    guard: Guard,
    /// A swarm's workers share one address, and so do an old worker and its replacement. One of
    /// them has it, and the others keep trying.
    server: Option<Server>,
    has_waited: bool,
}

impl Endpoints {
    /// Refuses an address that waiting will not free. It keeps no socket, which a fork would inherit.
    pub(crate) fn new(guard: Guard) -> Result<Self> {
        bind(&guard).map(|_| Self {
            guard,
            server: None,
            has_waited: false,
        })
    }
}

fn bind(guard: &Guard) -> Result<Option<Server>> {
    match Server::bind(guard) {
        Err(cause) if cause.kind() == ErrorKind::AddrInUse => Ok(None),
        bound => bound
            .map(Some)
            .map_err(|cause| Error::cannot(&format!("listen on {}", guard.address), &cause)),
    }
}

impl BackgroundTask for Endpoints {
    fn turn(&mut self, shared: &Shared) -> Result<Duration> {
        if let Some(server) = &mut self.server {
            server.turn(Duration::from_millis(200), &|| {
                let client = shared.client.clone();
                let status = shared.status();
                Box::new(move |request| match &*request.path {
                    "/healthz" => health(status.can_fetch),
                    "/metrics" => metrics::report(&client, Some(status)),
                    _ => Refusal(404, "a worker serves only /metrics and /healthz").into(),
                })
            });
            return Ok(Duration::ZERO);
        }
        self.server = bind(&self.guard)?;
        if let Some(server) = &self.server {
            shared.log.info(format_args!(
                "/metrics and /healthz are at http://{}/",
                server.address()
            ));
            return Ok(Duration::ZERO);
        }
        if !self.has_waited {
            self.has_waited = true;
            let address = self.guard.address;
            shared.log.info(format_args!(
                "another process has {address}; this one serves there once it is free"
            ));
        }
        Ok(Duration::from_millis(250))
    }
}

/// It gives no cause, since it answers without a password.
pub(super) fn health(is_well: bool) -> Response {
    let (status, text) = if is_well {
        (200, "ok\n")
    } else {
        (503, "Redis is not answering\n")
    };
    Response::text(status, text.to_owned())
}
