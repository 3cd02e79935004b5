//! The dashboard, Prometheus metrics and a health check, over a small HTTP server.

mod backtrace;
mod base64;
mod chart;
mod endpoints;
mod excerpt;
pub(crate) mod form;
mod guard;
mod html;
pub(crate) mod inflate;
mod metrics;
mod pages;
mod parts;
mod password;
mod presses;
pub(crate) mod request;
mod response;
mod server;
mod throttle;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use endpoints::Endpoints;
pub(crate) use guard::Guard;
pub(crate) use password::Password;

use crate::admin::Admin;
use crate::error::{Error, Result};
use crate::log::Log;
use crate::util::threads::spawn;
use presses::Presses;
use request::{Method, Request};
use response::Response;
use server::Server;

/// What the dashboard's requests share.
pub(crate) struct Site {
    admin: Admin,
    guard: Guard,
    pub log: Log,
    presses: Presses,
    /// That lets its users push any job, so it is not the default.
    #[cfg(feature = "cron")]
    adds_schedules: bool,
}

impl Site {
    pub(crate) fn new(admin: Admin, guard: Guard, log: Log) -> Self {
        Self {
            admin,
            guard,
            log,
            presses: Presses::default(),
            #[cfg(feature = "cron")]
            adds_schedules: false,
        }
    }

    #[cfg(feature = "cron")]
    pub(crate) fn with_new_schedules(mut self, are_allowed: bool) -> Result<Self> {
        if are_allowed && self.guard.read_only {
            return Err(Error::invalid(
                "give --read-only or --allow-new-schedules, not both",
            ));
        }
        self.adds_schedules = are_allowed;
        Ok(self)
    }

    /// Serves it on a thread of its own, until the process ends.
    pub(crate) fn open(self: Arc<Self>) -> Result<()> {
        let refused = |cause| Error::cannot(&format!("listen on {}", self.guard.address), &cause);
        let mut server = Server::bind(&self.guard).map_err(refused)?;
        let address = server.address();
        let redis = &self.admin.store().server.url;
        self.log.info(format_args!(
            "the dashboard is at http://{address}/ and shows Redis at {redis}"
        ));
        let serve = move || loop {
            server.turn(Duration::from_secs(1), &|| {
                let site = self.clone();
                Box::new(move |request| site.answer(request))
            });
        };
        spawn("web", Box::new(serve)).map(drop)
    }

    fn answer(&self, request: &Request) -> Response {
        match &*request.path {
            _ if request.method == Method::Post => pages::answer(self, request),
            "/healthz" => endpoints::health(self.admin.store().read_clock().is_ok()),
            "/metrics" => metrics::report(&self.admin.client, None),
            "/style.css" => Response::of("text/css", include_str!("style.css")),
            "/icon.svg" => Response::of("image/svg+xml", include_str!("icon.svg")),
            _ => pages::answer(self, request),
        }
    }
}
