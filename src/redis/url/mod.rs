//! Redis URLs. No error here quotes the URL, since any part of a malformed one may be a password.

mod query;

use std::fmt;

use super::TlsSettings;
use crate::error::{Error, Result};

#[derive(Clone, PartialEq)]
pub(crate) struct Url {
    /// The server, or all the sentinels.
    pub addresses: Vec<Address>,
    pub login: Login,
    pub database: u32,
    pub tls: Option<TlsSettings>,
    pub sentinel: Option<Sentinel>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Address {
    Tcp { host: String, port: u16 },
    Unix(String),
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Sentinel {
    pub primary: String,
    pub login: Login,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        parse(text.trim()).map_err(|cure| cure.within(&"the Redis URL is wrong"))
    }
}

impl Login {
    pub(super) fn is_revealed_by(&self, text: &str) -> bool {
        let password = self.password.as_deref().unwrap_or_default();
        !password.is_empty() && text.contains(password)
    }

    /// Reads what comes before the `@`. As in `redis-cli`, a lone word is the password.
    fn parse(text: &str) -> Parsed<Self> {
        let (user, password) = text.split_once(':').unwrap_or(("", text));
        Ok(Self {
            user: optional(user)?,
            password: optional(password)?,
        })
    }
}

/// The error says how to mend the URL.
type Parsed<T> = Result<T, &'static str>;

const SCHEMES: &str = "start it with redis://, rediss://, unix:// or redis+sentinel://";

/// A URL, taken apart and still encoded.
struct Parts<'a> {
    scheme: &'a str,
    login: &'a str,
    hosts: &'a str,
    path: &'a str,
    query: &'a str,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Parsed<Self> {
        let (scheme, rest) = split_scheme(text)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        // With a later @, what looks like the host or the path may be part of a password.
        let is_only_a_path = scheme.eq_ignore_ascii_case("unix") && authority.is_empty();
        if !is_only_a_path && (path.contains('@') || query.contains('@')) {
            return Err("in a password, write / as %2F, ? as %3F and @ as %40");
        }
        if query::mentions_a_password(hosts) || query::mentions_a_password(path) {
            return Err("put a ? before its first setting");
        }
        Ok(Self {
            scheme,
            login,
            hosts,
            path,
            query,
        })
    }
}

/// As in ioredis, a socket's path and a host with its port need no scheme. A lone word could be a
/// password in the wrong place, which an error must not show as a host.
fn split_scheme(text: &str) -> Parsed<(&str, &str)> {
    let has_port = || {
        let authority = text.split(['/', '?']).next().unwrap_or_default();
        let port = authority.rsplit_once(':').map(|(_, port)| port);
        port.is_some_and(|port| port.parse::<u16>().is_ok())
    };
    if let Some(split) = text.split_once("://") {
        Ok(split)
    } else if let Some(rest) = text.strip_prefix("//") {
        Ok(("redis", rest))
    } else if text.starts_with('/') || text.starts_with("unix:/") {
        Ok(("unix", text.trim_start_matches("unix:")))
    } else if has_port() {
        Ok(("redis", text))
    } else {
        Err(SCHEMES)
    }
}

fn parse(text: &str) -> Result<Url> {
    let parts = Parts::of(text).map_err(Error::invalid)?;
    if text.ends_with("#insecure") {
        return Err(Error::invalid(query::WEAKENS_TLS).within(&"#insecure is refused"));
    }
    let mut url = without_settings(&parts).map_err(Error::invalid)?;
    query::apply(parts.query, &mut url)?;
    if url.tls.is_some() && matches!(url.addresses[0], Address::Unix(_)) {
        return Err(Error::invalid("a Unix socket has no TLS"));
    }
    // A user that needs no password still has to log in.
    if url.login.user.is_some() {
        url.login.password.get_or_insert_default();
    }
    Ok(url)
}

fn without_settings(parts: &Parts) -> Parsed<Url> {
    let scheme = parts.scheme.to_ascii_lowercase().replace("valkey", "redis");
    let mut url = Url {
        addresses: Vec::new(),
        login: Login::parse(parts.login)?,
        database: 0,
        tls: scheme.starts_with("rediss").then(TlsSettings::default),
        sentinel: None,
    };
    let path = parts.path.trim_matches('/');
    match &*scheme {
        "redis" | "rediss" => {
            url.addresses.push(address(parts.hosts, 6379)?);
            url.database = database(path)?;
        }
        "redis+sentinel" | "rediss+sentinel" => {
            let (name, number) = path.split_once('/').unwrap_or((path, ""));
            let primary = optional(name)?.ok_or("name the primary, as in …:26379/mymaster")?;
            for host in parts.hosts.split(',') {
                if host.is_empty() {
                    return Err("name each sentinel, as in redis+sentinel://a,b/mymaster");
                }
                url.addresses.push(address(host, 26379)?);
            }
            url.database = database(number)?;
            let login = Login::default();
            url.sentinel = Some(Sentinel { primary, login });
        }
        "unix" | "redis+unix" | "redis+socket" => {
            if !parts.hosts.is_empty() || parts.path.is_empty() {
                return Err("give the socket's whole path, as in unix:///run/redis.sock");
            }
            url.addresses.push(Address::Unix(decode(parts.path)?));
        }
        _ => return Err(SCHEMES),
    }
    // A lone word before the @ is the user if the password comes later.
    if !parts.login.contains(':') && query::has_password(parts.query) {
        url.login.user = url.login.password.take();
    }
    Ok(url)
}

fn address(text: &str, usual_port: u16) -> Parsed<Address> {
    let (host, port) = match text.strip_prefix('[') {
        Some(bracketed) => bracketed
            .split_once(']')
            .ok_or("close the IPv6 address with ]")?,
        None => text.split_at(text.find(':').unwrap_or(text.len())),
    };
    if host.contains([',', ' ']) {
        return Err("give one host, as in redis://127.0.0.1:6379 or redis://[::1]:6379");
    }
    let host = if host.is_empty() { "localhost" } else { host };
    let port = match port {
        "" => Some(usual_port),
        given => given
            .strip_prefix(':')
            .and_then(|digits| digits.parse().ok())
            .filter(|&port| port > 0),
    };
    Ok(Address::Tcp {
        host: host.to_owned(),
        port: port.ok_or("the port must be from 1 to 65535")?,
    })
}

fn database(text: &str) -> Parsed<u32> {
    match text {
        "" => Ok(0),
        _ => text.parse().or(Err("the database must be a number")),
    }
}

fn optional(text: &str) -> Parsed<Option<String>> {
    Ok(Some(decode(text)?).filter(|text| !text.is_empty()))
}

/// Undoes percent-encoding.
pub(crate) fn decode(text: &str) -> Result<String, &'static str> {
    const CURE: &str = "write a literal % as %25";
    let mut pieces = text.split('%');
    let mut decoded = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2).ok_or(CURE)?;
        let byte = u8::from_str_radix(hex, 16).ok();
        decoded.push(byte.filter(|_| !hex.starts_with('+')).ok_or(CURE)?);
        decoded.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(decoded).or(Err(CURE))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => f.write_str(path),
        }
    }
}

/// Where the server is, without the credentials.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(sentinel) = &self.sentinel {
            write!(f, "{} through the sentinels ", sentinel.primary)?;
        }
        for (index, address) in self.addresses.iter().enumerate() {
            write!(f, "{}{address}", if index > 0 { "," } else { "" })?;
        }
        if self.database > 0 {
            write!(f, ", database {}", self.database)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_gives_its_server_and_login() {
        for (text, server, user, password) in [
            ("redis://cache", "cache:6379", None, None),
            (
                " REDIS://:p%40ss@[::1]:7000/3\r\n",
                "[::1]:7000, database 3",
                None,
                Some("p@ss"),
            ),
            (
                "redis://app:a@b:c@cache/",
                "cache:6379",
                Some("app"),
                Some("a@b:c"),
            ),
            (
                "unix://app:pw@/run/r.sock?db=2",
                "/run/r.sock, database 2",
                Some("app"),
                Some("pw"),
            ),
            (
                "redis+sentinel://:pw@a,b:1/main",
                "main through the sentinels a:26379,b:1",
                None,
                Some("pw"),
            ),
        ] {
            let url = Url::parse(text).unwrap();
            assert_eq!(url.to_string(), server);
            assert_eq!(
                (url.login.user.as_deref(), url.login.password.as_deref()),
                (user, password)
            );
        }
    }

    #[test]
    fn other_clients_forms_mean_what_they_do_there() {
        for (theirs, ours) in [
            ("redis://pw@cache", "redis://:pw@cache:6379/0"),
            ("redis://app@cache?password=pw", "redis://app:pw@cache"),
            ("redis://app@cache?Password=pw", "redis://app:pw@cache"),
            (
                "redis://cache?ssl_ca_certs=ca.pem&SSL=true",
                "rediss://cache?ssl_ca_certs=ca.pem",
            ),
            ("redis://app:@cache", "redis://cache?username=app"),
            ("valkey://cache", "redis://cache"),
            ("valkeys://cache", "rediss://cache"),
            ("valkey+sentinel://a/main", "redis+sentinel://a/main"),
            ("redis://", "redis://localhost"),
            ("redis://:pw@:7000/2", "redis://:pw@localhost:7000/2"),
            ("cache:7000/2", "redis://cache:7000/2"),
            (":pw@cache:7000", "redis://:pw@cache:7000"),
            ("//cache", "redis://cache"),
            ("/run/r.sock?db=1", "unix:///run/r.sock?db=1"),
            ("unix:/run/r.sock", "unix:///run/r.sock"),
            ("redis+socket:///run/r.sock", "unix:///run/r.sock"),
            (
                "redis://cache?protocol=3&family=0&socket_timeout=5",
                "redis://cache",
            ),
            (
                "redis://cache?connectTimeout=100&ssl=False",
                "redis://cache",
            ),
            (
                "redis://cache?ssl_cert_reqs=CERT_REQUIRED&ssl=true",
                "rediss://cache",
            ),
        ] {
            assert!(
                Url::parse(theirs).unwrap() == Url::parse(ours).unwrap(),
                "{theirs}"
            );
        }
        let url = Url::parse("rediss://cache?ssl_ca_certs=%2Fca.pem").unwrap();
        assert_eq!(url.tls.unwrap().ca, Some("/ca.pem".into()));
    }

    #[test]
    fn a_wrong_url_gets_a_cure_and_keeps_its_secret() {
        for (text, cure) in [
            ("s3cret", "redis://"),
            ("redis://:s3cret/x@cache", "%2F"),
            ("redis://user:1?s3cret@cache", "%3F"),
            ("rediss://:s3cret@cache?ssl_cert_reqs=none", "ssl_cert_reqs"),
            ("rediss://cache?ssl_check_hostname=false", "--tls-insecure"),
            ("rediss://:s3cret@cache/#insecure", "#insecure"),
            ("rediss://cache?ssl=false", "setting ssl"),
            ("redis://cache?ssl_ca_certs=ca.pem", "rediss://"),
            ("redis://cache?keyPrefix=app", "--namespace"),
            ("redis://cache?password=a&s3cret=b", "a setting"),
            ("redis://cache?Password=a&s3cret=b", "a setting"),
            (
                "redis+sentinel://a/main?sentinelPassword=a&s3cret=b",
                "a setting",
            ),
            ("redis+sentinel://a/main&sentinelPassword=s3cret", "?"),
            ("unix:///run/redis.sock&Password=s3cret", "?"),
            ("redis://cache?s3cret", "a setting"),
            ("unix:///run/redis.sock?ssl=true", "no TLS"),
            ("redis://:s3cret%@cache", "%25"),
            ("redis://user:s3cret", "port"),
            ("redis://cache/s3cret", "number"),
            ("redis://cache?pass=s3cret", "password"),
            ("unix:///run/redis.sock&password=s3cret", "?"),
            ("unix://s3cret.sock", "whole path"),
            ("redis+sentinel://:s3cret@a", "primary"),
        ] {
            let message = Url::parse(text).err().unwrap().to_string();
            assert!(
                message.contains(cure) && !message.contains("s3cret"),
                "{text}: {message}"
            );
        }
    }
}
