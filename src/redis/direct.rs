//! The way to the primary without the feature `failover`: it is the server in the URL.

use super::url::{Login, Url};
use super::{Connection, Server};
use crate::error::{Error, Result};

const CURE: &str = "which this stdq cannot use; build it with the feature `failover`";

pub(super) struct Route;

impl Route {
    pub(super) fn new(url: &Url, _key: &str) -> Result<Self> {
        match url.sentinel {
            Some(_) => Err(Error::invalid(format!("the URL names sentinels, {CURE}"))),
            None => Ok(Self),
        }
    }

    pub(super) fn reach(&self, server: &Server, login: &Login) -> Result<Connection> {
        let (connection, greeting) = server.greet(&server.url.addresses[0], login)?;
        greeting.check(&connection.address)?;
        if greeting.is_cluster() {
            let message = format!("Redis at {}: it is a Cluster, {CURE}", connection.address);
            return Err(Error::refused(message));
        }
        Ok(connection)
    }
}
