//! Reaching the primary: finding it, logging in, and checking that stdq can use it.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dial::{self, unavailable};
use super::route::Route;
use super::url::{Address, Login, Url};
use super::{Command, Connection, Connector, Reply, nothing_done};
use crate::error::{Error, Result, catching_panics};

const TOO_OLD: &str = "it is too old; stdq needs Redis 7.0 or Valkey 7.2, or later";

/// Gives the user and the password for each new connection.
pub(crate) type Credentials = Arc<dyn Fn() -> io::Result<(String, String)> + Send + Sync>;

/// Everything needed to reach Redis.
#[derive(Clone)]
pub(crate) struct Server {
    pub url: Url,
    pub timeout: Duration,
    pub connector: Option<Connector>,
    pub credentials: Option<Credentials>,
    pub(super) route: Arc<Route>,
}

/// What a server says of itself.
#[derive(Default)]
pub(super) struct Greeting {
    version: Option<u32>,
    mode: String,
    role: String,
}

impl Server {
    /// In a Cluster, it leads to the node that has `key`.
    pub(crate) fn new(url: Url, timeout: Duration, key: &str) -> Result<Self> {
        Ok(Self {
            route: Arc::new(Route::new(&url, key)?),
            url,
            timeout,
            connector: None,
            credentials: None,
        })
    }

    /// What the user should be told of these settings.
    pub(crate) fn warning(&self) -> Option<&'static str> {
        let tls = self.url.tls.as_ref();
        tls.is_some_and(|tls| tls.insecure).then_some(
            "Redis's certificate is not verified, so anyone on the way to it can pose as it",
        )
    }

    pub(crate) fn connect(&self) -> Result<Connection> {
        let mut connection = self.route.reach(self, &self.login()?)?;
        if self.url.database > 0 {
            connection
                .call(&[&"SELECT", &self.url.database])
                .map_err(nothing_done)?;
        }
        Ok(connection)
    }

    fn login(&self) -> Result<Login> {
        let Some(credentials) = &self.credentials else {
            return Ok(self.url.login.clone());
        };
        let (user, password) = catching_panics("it", || credentials().map_err(unavailable))
            .map_err(|cause| unavailable(cause).within(&"cannot get the credentials for Redis"))?;
        Ok(Login {
            user: Some(user),
            password: Some(password),
        })
    }

    /// Connects and logs in.
    pub(super) fn greet(&self, address: &Address, login: &Login) -> Result<(Connection, Greeting)> {
        let mut hello = Command::new(&[&"HELLO", &2]);
        if let Some(password) = &login.password {
            let user = login.user.as_deref().unwrap_or("default");
            hello.extend(&[&"AUTH", &user, password]);
        }
        let (mut connection, answer) = self.open_with(address, &hello)?;
        let problem = match answer {
            Reply::Error(said) if said.starts_with("ERR unknown") => TOO_OLD,
            Reply::Error(said) if said.starts_with("NOAUTH") => {
                "it wants a password; put it in the URL, as in redis://:PASSWORD@HOST"
            }
            Reply::Error(said) if said.starts_with("WRONGPASS") => "the user or password is wrong",
            // A server or a proxy may quote the request.
            Reply::Error(said) if login.is_revealed_by(&said) => "it refused the login",
            reply => {
                let greeting = Greeting::from(connection.accept(reply)?);
                return Ok((connection, greeting));
            }
        };
        let message = format!("Redis at {address}: {problem}");
        Err(Error::refused(message))
    }

    /// Sentinels and Cluster nodes often announce bare addresses, while their certificates have only
    /// the name that users are given. So a certificate for a name in the URL will do for those too.
    fn open_with(&self, address: &Address, hello: &Command) -> Result<(Connection, Reply)> {
        let open = |connector| {
            let mut connection = dial::open(address, self.timeout, connector).map_err(|error| {
                error.within(&format_args!("cannot connect to Redis at {address}"))
            })?;
            let answer = connection.exchange(&[hello]);
            Ok((
                connection,
                answer.map_err(|error| self.unanswered(address, error))?,
            ))
        };
        let start = Instant::now();
        let mut opened = open(self.connector.clone());
        if let (Some(connector), None) = (&self.connector, name_of(address)) {
            for name in self.url.addresses.iter().filter_map(name_of) {
                let Err(first) = &opened else { break };
                if start.elapsed() >= self.timeout {
                    break;
                }
                let (connector, own_name) = (connector.clone(), name.to_owned());
                opened = open(Some(Arc::new(move |socket, _| {
                    connector(socket, &own_name)
                })))
                .map_err(|error: Error| {
                    match error.to_string() == first.to_string() {
                        true => error,
                        false => error.within(&format_args!("{first}; and as {name}")),
                    }
                });
            }
        }
        opened
    }

    /// A server that wants TLS hangs up on anything else.
    fn unanswered(&self, address: &Address, error: Error) -> Error {
        match (address, &self.connector) {
            (Address::Tcp { .. }, None) => {
                unavailable(format!("{error} (if it wants TLS, use rediss://)"))
            }
            _ => nothing_done(error),
        }
    }
}

/// Its host, unless that is an IP address.
fn name_of(address: &Address) -> Option<&str> {
    match address {
        Address::Tcp { host, .. } if host.parse::<IpAddr>().is_err() => Some(host),
        _ => None,
    }
}

impl From<Reply> for Greeting {
    fn from(reply: Reply) -> Self {
        let mut greeting = Self::default();
        for (name, value) in reply.into_pairs() {
            let value = value.text();
            match name.text() {
                "version" => {
                    greeting.version = value.split('.').next().and_then(|major| major.parse().ok())
                }
                "mode" => greeting.mode = value.to_owned(),
                "role" => greeting.role = value.to_owned(),
                _ => {}
            }
        }
        greeting
    }
}

impl Greeting {
    pub(super) fn is_cluster(&self) -> bool {
        self.mode == "cluster"
    }

    /// Whether stdq can use the server at this address.
    pub(super) fn check(&self, address: &Address) -> Result<()> {
        let problem = if self.version.is_some_and(|major| major < 7) {
            Error::refused(TOO_OLD)
        } else if self.mode == "sentinel" {
            Error::refused("it is a sentinel; use redis+sentinel://HOST:PORT/PRIMARY")
        } else if self.role == "replica" && !self.is_cluster() {
            // A Cluster's replica would name the primary.
            unavailable("it is a replica, not the primary")
        } else {
            return Ok(());
        };
        Err(problem.within(&format_args!("Redis at {address}")))
    }
}
