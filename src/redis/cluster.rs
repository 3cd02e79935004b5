//! Finding the one node of a Cluster that has all our keys.
//!
//! While a slot moves, its keys are spread over two nodes, and a script that uses keys which it has
//! not declared could half apply on either. So in a Cluster every script also declares a key that
//! never exists. The node that is giving the slot away cannot tell it from a key that has left, and
//! answers `ASK` or `TRYAGAIN` without starting the script. The node that is getting the slot
//! serves only clients that say `ASKING`, which stdq never does. No script runs until the slot is
//! whole again.
//!
//! Any redirection ends a connection. The next one asks for the same key, and so finds the slot's
//! owner and waits for a move to end.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use super::dial::unavailable;
use super::route::try_each;
use super::server::Greeting;
use super::url::{Address, Login};
use super::{Command, Connection, Reply, Server, nothing_done, refusal};
use crate::error::{Error, Result};
use crate::util::threads::lock;

const PAUSE: Duration = Duration::from_millis(20);
/// Any live node will do, and each that is dead can cost a timeout.
pub(crate) const MAX_NODES: usize = 16;

pub(super) struct Cluster {
    absent_key: String,
    /// As the last connection heard. They lead to the new owner when the URL's node has failed.
    nodes: Mutex<Vec<Address>>,
}

impl Cluster {
    /// For the slot of `key`.
    pub(super) fn new(key: &str) -> Self {
        Self {
            absent_key: format!("{key}:absent"),
            nodes: Mutex::default(),
        }
    }

    /// Connects to `seed`, or once that has turned out to be a Cluster's node, to any of its nodes.
    pub(super) fn greet_any(
        &self,
        seed: &Address,
        server: &Server,
        login: &Login,
    ) -> Result<(Connection, Greeting)> {
        let mut nodes = lock(&self.nodes).clone();
        if !nodes.contains(seed) {
            nodes.push(seed.clone());
        }
        try_each(&nodes, |node| {
            let (connection, greeting) = server.greet(node, login)?;
            // Its address may have gone to a server that has nothing to do with us.
            if node != seed && !greeting.is_cluster() {
                return Err(unavailable(format!("{node} has left the Cluster")));
            }
            Ok((connection, greeting))
        })
    }

    /// Goes from any node to the one that has the whole slot.
    pub(super) fn follow(
        &self,
        mut connection: Connection,
        server: &Server,
        login: &Login,
    ) -> Result<Connection> {
        if !has_hash_tag(&self.absent_key) {
            let cure = refusal::NEEDS_A_HASH_TAG;
            let message = format!(
                "Redis at {}: it is a Cluster, so {cure}",
                connection.address
            );
            return Err(Error::refused(message));
        }
        let start = Instant::now();
        let probe = Command::new(&[&"EXISTS", &self.absent_key]);
        let mut redirected = false;
        loop {
            let reply = connection.exchange(&[&probe]).map_err(nothing_done)?;
            let said = match &reply {
                Reply::Error(said) if start.elapsed() < server.timeout => said.as_str(),
                _ => "",
            };
            if let Some(owner) = refusal::new_owner(said) {
                // Two nodes can name each other for a moment.
                if redirected {
                    thread::sleep(PAUSE);
                }
                redirected = true;
                let owner = parse_endpoint(owner, &connection.address)?;
                connection = server.greet(&owner, login)?.0;
            } else if refusal::is_slot_moving(said) {
                thread::sleep(PAUSE);
            } else {
                connection.accept(reply)?;
                break;
            }
        }
        let slots = connection.call(&[&"CLUSTER", &"SLOTS"]);
        *lock(&self.nodes) = nodes_in(slots.map_err(nothing_done)?, &connection.address);
        connection.absent_key = Some(self.absent_key.clone());
        Ok(connection)
    }
}

/// In `CLUSTER SLOTS`, each range comes with its two ends, and then its primary and replicas.
pub(crate) fn nodes_in(slots: Reply, speaker: &Address) -> Vec<Address> {
    let mut nodes = Vec::new();
    for range in slots.into_items() {
        for node in range.into_items().skip(2) {
            let [host, port] = node.into_parts();
            let endpoint = format!("{}:{}", host.text(), port.integer());
            if let Ok(node) = parse_endpoint(&endpoint, speaker)
                && nodes.len() < MAX_NODES
                && !nodes.contains(&node)
            {
                nodes.push(node);
            }
        }
    }
    nodes
}

/// Only what is between a key's first `{` and the next `}` decides its slot, unless that is nothing.
fn has_hash_tag(key: &str) -> bool {
    key.split_once('{')
        .and_then(|(_, rest)| rest.split_once('}'))
        .is_some_and(|(tag, _)| !tag.is_empty())
}

/// A node writes IPv6 without brackets, and no host for "the one that you reached me on".
pub(crate) fn parse_endpoint(endpoint: &str, speaker: &Address) -> Result<Address> {
    let (host, port) = endpoint.rsplit_once(':').unwrap_or_default();
    let host = match speaker {
        Address::Tcp { host: same, .. } if host.is_empty() => same,
        _ => host,
    };
    match port.parse() {
        Ok(port @ 1..) if !matches!(host, "" | "?") => Ok(Address::Tcp {
            host: host.to_owned(),
            port,
        }),
        _ => {
            let problem =
                format!("Redis at {speaker} names a node {endpoint}, which is no address");
            Err(Error::refused(problem))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_braces_make_a_tag() {
        for key in ["{jobs}:a", "shop:{a}b:c", "{{a}}:b"] {
            assert!(has_hash_tag(key), "{key}");
        }
        for key in ["jobs:a", "{}:{a}", "}a{:b", "{a:b"] {
            assert!(!has_hash_tag(key), "{key}");
        }
    }

    #[test]
    fn an_endpoint_has_any_of_the_forms_that_nodes_write() {
        let speaker = Address::Tcp {
            host: "seed".into(),
            port: 1,
        };
        let read = |endpoint| Some(parse_endpoint(endpoint, &speaker).ok()?.to_string());
        assert_eq!(read("node:7000").as_deref(), Some("node:7000"));
        assert_eq!(read("::1:7000").as_deref(), Some("[::1]:7000"));
        assert_eq!(read(":7000").as_deref(), Some("seed:7000"));
        assert_eq!(
            ["?:7000", "node", "node:70000"].map(read),
            [None, None, None]
        );
    }
}
