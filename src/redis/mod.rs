//! A small Redis client. It knows nothing of jobs.

#[cfg(feature = "failover")]
pub(crate) mod cluster;
mod connection;
mod dial;
pub(crate) mod refusal;
pub(crate) mod resp;
#[cfg_attr(not(feature = "failover"), path = "direct.rs")]
mod route;
mod script;
#[cfg(feature = "failover")]
mod sentinel;
mod server;
mod socket;
mod tls;
pub(crate) mod url;

pub(crate) use connection::{Connection, nothing_done};
pub(crate) use dial::{Connector, connector_from};
pub(crate) use resp::{Command, Reply, Word};
pub(crate) use script::Script;
#[cfg(feature = "failover")]
pub(crate) use sentinel::Moved;
pub(crate) use server::{Credentials, Server};
pub(crate) use socket::Socket;
pub(crate) use tls::TlsSettings;
pub(crate) use url::Url;
