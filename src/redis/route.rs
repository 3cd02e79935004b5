//! The way to a primary that can change: through sentinels, or among a Cluster's nodes.

use std::sync::Mutex;

use super::cluster::Cluster;
use super::sentinel::{self, Heard};
use super::url::{Address, Login, Url};
use super::{Connection, Server};
use crate::error::{Error, ErrorKind, Result};
use crate::random;

pub(super) struct Route {
    cluster: Cluster,
    pub heard: Mutex<Heard>,
}

impl Route {
    /// In a Cluster, it leads to the node that has `key`.
    pub(super) fn new(_url: &Url, key: &str) -> Result<Self> {
        Ok(Self {
            cluster: Cluster::new(key),
            heard: Mutex::default(),
        })
    }

    pub(super) fn reach(&self, server: &Server, login: &Login) -> Result<Connection> {
        let mut reached = self.reach_primary(server, login);
        match (&mut reached, &server.url.sentinel) {
            (Ok(connection), Some(_)) => connection.named_through = Some(server.clone().into()),
            (Err(_), Some(_)) => sentinel::distrust(&self.heard),
            (_, None) => {}
        }
        reached
    }

    fn reach_primary(&self, server: &Server, login: &Login) -> Result<Connection> {
        let seed = &server.url.addresses[0];
        let (connection, greeting) = match &server.url.sentinel {
            Some(sentinel) => server.greet(&sentinel::find_primary(server, sentinel)?, login)?,
            None => self.cluster.greet_any(seed, server, login)?,
        };
        greeting.check(&connection.address)?;
        if greeting.is_cluster() {
            return self.cluster.follow(connection, server, login);
        }
        Ok(connection)
    }
}

/// The first success. It starts at a random address, so that a server that is stuck or out of date
/// cannot decide every try.
pub(super) fn try_each<T>(
    addresses: &[Address],
    attempt: impl Fn(&Address) -> Result<T>,
) -> Result<T> {
    let (before, after) = addresses.split_at(random::number() as usize % addresses.len());
    let mut errors = Vec::new();
    for address in after.iter().chain(before) {
        match attempt(address) {
            Ok(found) => return Ok(found),
            Err(error) => errors.push(error),
        }
    }
    // A refusal ends a worker at its start, so it stands only if every server gives one.
    let is_temporary = |error: &Error| error.kind() != ErrorKind::Refused;
    let chosen = errors.iter().position(is_temporary).unwrap_or(0);
    Err(errors.swap_remove(chosen))
}
