//! Who may ask for what. Every request passes here before anything is done for it.

use std::net::{IpAddr, SocketAddr};

use super::base64;
use super::password::Password;
use super::request::{Method, Refusal, Request};
use crate::error::{Error, Result};

pub(super) const WRONG_PASSWORD: Refusal = Refusal(401, "give the password, with any user name");

#[derive(Clone, Copy)]
pub(crate) struct Guard {
    pub(super) address: SocketAddr,
    password: Option<Password>,
    /// The names that it is reached by, besides `localhost` and any IP address.
    hosts: &'static [&'static str],
    pub(super) read_only: bool,
}

impl Guard {
    pub(crate) fn new(
        address: SocketAddr,
        password: Option<Password>,
        hosts: &'static [&'static str],
        read_only: bool,
    ) -> Result<Self> {
        if password.is_none() && !address.ip().is_loopback() {
            let cure = "set STDQ_WEB_PASSWORD, or give --password-file";
            return Err(Error::invalid(format!(
                "{address} is not on loopback, so it needs a password; {cure}"
            )));
        }
        Ok(Self {
            address,
            password,
            hosts,
            read_only,
        })
    }

    pub(super) fn check(&self, request: &Request) -> Result<(), Refusal> {
        if is_health_check(request) {
            return Ok(());
        }
        if !request.header("host").is_some_and(|host| self.is_own(host)) {
            return Err(Refusal(
                403,
                "this host name is not allowed; give it to --allow-host",
            ));
        }
        if !self.has_password(request) {
            return Err(WRONG_PASSWORD);
        }
        let is_change = request.method == Method::Post;
        if is_change && self.read_only {
            return Err(Refusal(403, "nothing can be changed here: it is read-only"));
        }
        if is_change && !self.is_from_own_page(request) {
            return Err(Refusal(
                403,
                "a change must come from the dashboard's own pages",
            ));
        }
        Ok(())
    }

    /// Whether its answer would tell if a password is the right one.
    pub(super) fn tries_a_password(&self, request: &Request) -> bool {
        self.password.is_some()
            && request.header("authorization").is_some()
            && !is_health_check(request)
    }

    /// Another site can point its name at this address, but it cannot be named as an address is.
    fn is_own(&self, host: &str) -> bool {
        let name = without_port(host);
        let address = name
            .strip_prefix('[')
            .and_then(|name| name.strip_suffix(']'))
            .unwrap_or(name);
        address.parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || self.is_listed(name)
    }

    fn is_listed(&self, name: &str) -> bool {
        self.hosts
            .iter()
            .any(|host| without_port(host).eq_ignore_ascii_case(name))
    }

    /// Browsers set both headers, and no page can. Over plain HTTP they may send only `Origin`.
    fn is_from_own_page(&self, request: &Request) -> bool {
        let Some((_, origin)) = request
            .header("origin")
            .and_then(|origin| origin.split_once("://"))
        else {
            return false;
        };
        let is_host = request
            .header("host")
            .is_some_and(|host| host.eq_ignore_ascii_case(origin));
        match request.header("sec-fetch-site") {
            // A proxy in front may have rewritten the host.
            Some(site) => {
                site == "same-origin" && (is_host || self.is_listed(without_port(origin)))
            }
            None => is_host,
        }
    }

    fn has_password(&self, request: &Request) -> bool {
        let Some(password) = self.password else {
            return true;
        };
        // A file that cannot be read lets nobody in.
        let Ok(password) = password.read() else {
            return false;
        };
        let given = request
            .header("authorization")
            .and_then(|header| header.split_once(' '));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
        let pair = given
            .and_then(|(_, encoded)| base64::decode(encoded.trim_start()))
            .unwrap_or_default();
        pair.splitn(2, |&byte| byte == b':')
            .nth(1)
            .is_some_and(|given| is_same(given, password.as_bytes()))
    }
}

/// It tells nothing but yes or no, and many probes can send no password.
fn is_health_check(request: &Request) -> bool {
    request.path == "/healthz" && request.method != Method::Post
}

fn without_port(host: &str) -> &str {
    host.rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name)
}

/// The time that it takes does not depend on how much of a guess is right.
fn is_same(guess: &[u8], secret: &[u8]) -> bool {
    let pairs = guess.iter().zip(secret.iter().cycle());
    pairs.fold(guess.len() ^ secret.len(), |wrong, (a, b)| {
        std::hint::black_box(wrong | usize::from(a ^ b))
    }) == 0
}
