//! A client's settings.

use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::{Client, Inner, Middleware, StandIn};
use crate::error::{Error, Result};
use crate::job::{Format, Request};
use crate::redis::url::Address;
use crate::redis::{Connector, Credentials, Server, TlsSettings, Url, connector_from};
use crate::store::{Keys, Store};

/// Settings for a [`Client`].
///
/// ```
/// use stdq::{Client, Format};
///
/// let client = Client::builder()
///     .url("redis://:secret@cache.internal:6380/2")
///     .format(Format::Resque)
///     .middleware(|request| Some(request.field("tenant", "acme")))
///     .build()?;
/// # Ok::<(), stdq::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct ClientBuilder {
    pub(super) url: Option<String>,
    pub(super) format: Option<Format>,
    pub(super) namespace: Option<String>,
    connections: Option<usize>,
    pub(super) timeout: Option<Duration>,
    pub(super) replicas: Option<u32>,
    pub(super) tls: TlsSettings,
    connector: Option<Connector>,
    credentials: Option<Credentials>,
    middleware: Vec<Middleware>,
    pub(crate) stand_in: Option<Arc<dyn StandIn>>,
}

impl ClientBuilder {
    /// Where Redis is: `redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]`, the same with `rediss://` for
    /// TLS, `unix:///PATH[?db=DB]`, or `redis+sentinel://HOST:PORT,HOST:PORT/PRIMARY[/DB]`. Without
    /// it, the URL and all else that is not set here are as for [`Client::from_env`].
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// Whose keys and payloads to use: Sidekiq's unless set.
    pub fn format(mut self, format: Format) -> Self {
        self.format = Some(format);
        self
    }

    /// A prefix for every key: none unless set, or `resque` with Resque's format. In a Cluster it
    /// needs a hash tag, as in `{jobs}`.
    pub fn namespace(mut self, prefix: impl Into<String>) -> Self {
        self.namespace = Some(prefix.into());
        self
    }

    /// The most connections that it opens: 2 unless set.
    pub fn connections(mut self, count: usize) -> Self {
        self.connections = Some(count);
        self
    }

    /// The limit on each connect, read and write, and on waiting for a connection: 5 s unless set.
    #[doc(alias = "redis_timeout")]
    pub fn timeout(mut self, span: Duration) -> Self {
        self.timeout = Some(span);
        self
    }

    /// Has each push wait, for half the timeout at most, until this many replicas have it.
    pub fn wait_for_replicas(mut self, count: u32) -> Self {
        self.replicas = Some(count);
        self
    }

    /// Trusts only the certificates in this PEM file, not the system's. Like the other TLS settings,
    /// it needs the feature `openssl` and a `rediss://` URL.
    pub fn tls_ca(mut self, file: impl Into<PathBuf>) -> Self {
        self.tls.ca = Some(file.into());
        self
    }

    /// Shows the server the certificate in this PEM file.
    pub fn tls_cert(mut self, file: impl Into<PathBuf>) -> Self {
        self.tls.certificate = Some(file.into());
        self
    }

    /// That certificate's key, if it is in a file of its own.
    pub fn tls_key(mut self, file: impl Into<PathBuf>) -> Self {
        self.tls.key = Some(file.into());
        self
    }

    /// Accepts any certificate, as a provider with self-signed ones requires. Anyone on the way to
    /// Redis can then pose as it, and a worker warns of that.
    pub fn tls_insecure(mut self, insecure: bool) -> Self {
        self.tls.insecure = insecure;
        self
    }

    /// Gets the user and the password for each new connection, in place of the URL's, so that they
    /// can change while the program runs. The connection waits for it.
    pub fn credentials(
        mut self,
        get: impl Fn() -> io::Result<(String, String)> + Send + Sync + 'static,
    ) -> Self {
        self.credentials = Some(Arc::new(get));
        self
    }

    /// Wraps each TCP connection, given its host's name. With a TLS crate, this allows `rediss://`.
    pub fn connector<S: io::Read + io::Write + Send + 'static>(
        mut self,
        wrap: impl Fn(TcpStream, &str) -> io::Result<S> + Send + Sync + 'static,
    ) -> Self {
        self.connector = Some(connector_from(wrap));
        self
    }

    /// Adds a step that sees each job before it is pushed. It can change the job, or stop it by
    /// returning `None`. Steps run in the order they were added.
    pub fn middleware(
        mut self,
        step: impl Fn(Request) -> Option<Request> + Send + Sync + 'static,
    ) -> Self {
        self.middleware.push(Box::new(step));
        self
    }

    /// Makes the client, without connecting yet.
    ///
    /// # Errors
    /// If a setting is wrong.
    pub fn build(mut self) -> Result<Client> {
        if self.url.is_none() {
            self = self.or(Self::from_env()?);
        }
        let keys = Keys::new(self.format.unwrap_or_default(), self.namespace.as_deref())?;
        let server = self.server(&keys)?;
        if self.connections == Some(0) {
            return Err(Error::invalid(
                "a client's number of connections must be above zero",
            ));
        }
        Ok(Client(Arc::new(Inner {
            store: Store::new(server, keys, self.connections.unwrap_or(2)),
            replicas: self.replicas.unwrap_or(0),
            middleware: self.middleware,
            stand_in: self.stand_in,
        })))
    }

    fn or(self, environment: Self) -> Self {
        Self {
            url: environment.url,
            format: self.format.or(environment.format),
            namespace: self.namespace.or(environment.namespace),
            timeout: self.timeout.or(environment.timeout),
            replicas: self.replicas.or(environment.replicas),
            tls: self.tls.or(environment.tls),
            ..self
        }
    }

    fn server(&self, keys: &Keys) -> Result<Server> {
        let timeout = self.timeout.unwrap_or(Duration::from_secs(5));
        if timeout.is_zero() {
            return Err(Error::invalid("a client's timeout must be above zero"));
        }
        let mut url = Url::parse(self.url.as_deref().unwrap_or_default())?;
        url.tls = url.tls.map(|in_url| self.tls.clone().or(in_url));
        let connector = self.connector_for(&url)?;
        let mut server = Server::new(url, timeout, &keys.layout())?;
        server.connector = connector;
        server.credentials = self.credentials.clone();
        Ok(server)
    }

    /// A TLS setting that would be ignored is an error, since its user counts on it.
    fn connector_for(&self, url: &Url) -> Result<Option<Connector>> {
        let has_settings = *url.tls.as_ref().unwrap_or(&self.tls) != TlsSettings::default();
        match (&url.tls, &self.connector) {
            _ if self.stand_in.is_some() => Ok(None),
            (Some(tls), None) => tls.connector().map(Some),
            (None, _) if has_settings => Err(Error::invalid(
                "a TLS setting is given, but the URL does not start with rediss://",
            )),
            (_, Some(_)) if has_settings => Err(Error::invalid(
                "a client with a connector of its own takes no TLS settings",
            )),
            (_, Some(_)) if matches!(url.addresses[0], Address::Unix(_)) => Err(Error::invalid(
                "a connector wraps TCP connections, but the URL names a Unix socket",
            )),
            (_, connector) => Ok(connector.clone()),
        }
    }
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("format", &self.format)
            .finish_non_exhaustive()
    }
}
