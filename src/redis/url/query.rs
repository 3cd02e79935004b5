//! What follows a URL's `?`, under the names that the usual clients give it.

use super::{Parsed, Url, database, decode, optional};
use crate::error::{Error, Result};
use crate::parse;

/// They tune another client, and change neither where data goes nor who can read it.
const TUNING: [&str; 26] = [
    "clientname",
    "commandtimeout",
    "connectionname",
    "connecttimeout",
    "decoderesponses",
    "dialtimeout",
    "enableofflinequeue",
    "enablereadycheck",
    "encoding",
    "family",
    "healthcheckinterval",
    "keepalive",
    "lazyconnect",
    "maxconnections",
    "maxretries",
    "maxretriesperrequest",
    "poolsize",
    "protocol",
    "readtimeout",
    "reconnectattempts",
    "retryontimeout",
    "socketconnecttimeout",
    "socketkeepalive",
    "sockettimeout",
    "timeout",
    "writetimeout",
];

const SAID_TWICE: &str = "the URL gives it twice, with different values";
const NEEDS_TLS: &str = "it needs rediss://";
pub(super) const WEAKENS_TLS: &str = "it turns off a check of the server's certificate; remove it, and if you mean that, use --tls-insecure";

/// One `name=value`.
struct Setting<'a> {
    written_name: &'a str,
    /// In lower case and without `_`, since clients differ in both.
    name: String,
    value: &'a str,
    /// Then what looks like its name may be the rest of a password with an `&` in it.
    follows_a_password: bool,
}

fn settings(query: &str) -> Vec<Setting<'_>> {
    let mut settings = Vec::new();
    let mut follows_a_password = false;
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (written_name, value) = pair.split_once('=').unwrap_or_default();
        settings.push(Setting {
            written_name,
            name: written_name.to_ascii_lowercase().replace('_', ""),
            value,
            follows_a_password,
        });
        follows_a_password |= mentions_a_password(pair);
    }
    settings
}

pub(super) fn mentions_a_password(text: &str) -> bool {
    text.to_ascii_lowercase().contains("password=")
}

pub(super) fn apply(query: &str, url: &mut Url) -> Result<()> {
    let settings = settings(query);
    // Whether there is TLS decides what the other settings may say.
    let is_switch = |setting: &&Setting| matches!(&*setting.name, "ssl" | "tls");
    let switches = settings.iter().filter(is_switch);
    let others = settings.iter().filter(|setting| !is_switch(setting));
    for setting in switches.chain(others) {
        let differs = |other: &Setting| other.name == setting.name && other.value != setting.value;
        if settings.iter().any(differs) {
            return Err(setting.refusal(SAID_TWICE));
        }
        set(&setting.name, setting.value, url).map_err(|cure| setting.refusal(cure))?;
    }
    Ok(())
}

/// Whether it gives the password for Redis itself.
pub(super) fn has_password(query: &str) -> bool {
    let settings = settings(query);
    settings.iter().any(|setting| setting.name == "password")
}

impl Setting<'_> {
    fn refusal(&self, cure: &str) -> Error {
        Error::invalid(if self.name.is_empty() || self.follows_a_password {
            format!("a setting after its ? is refused: {cure}")
        } else {
            format!("its setting {:.40} is refused: {cure}", self.written_name)
        })
    }
}

fn set(name: &str, value: &str, url: &mut Url) -> Parsed<()> {
    let word = value.to_ascii_lowercase();
    let is_on = parse::switch(value) == Some(true);
    let is_off = parse::switch(value) == Some(false);
    match (name, &mut url.sentinel, &mut url.tls) {
        ("db", ..) if url.database > 0 && url.database != database(value)? => {
            return Err(SAID_TWICE);
        }
        ("db", ..) => url.database = database(value)?,
        ("username", ..) => fill(&mut url.login.user, value)?,
        ("password", ..) => fill(&mut url.login.password, value)?,
        ("sentinelusername", Some(sentinel), _) => sentinel.login.user = optional(value)?,
        ("sentinelpassword", Some(sentinel), _) => sentinel.login.password = optional(value)?,

        ("ssl" | "tls", _, tls) if is_on => *tls = Some(tls.take().unwrap_or_default()),
        ("ssl" | "tls", _, None) if is_off => {}
        ("ssl" | "tls", ..) => return Err("write rediss:// for TLS, and redis:// for none"),
        ("sslcacerts", _, Some(tls)) => tls.ca = Some(decode(value)?.into()),
        ("sslcertfile", _, Some(tls)) => tls.certificate = Some(decode(value)?.into()),
        ("sslkeyfile", _, Some(tls)) => tls.key = Some(decode(value)?.into()),
        ("sslcacerts" | "sslcertfile" | "sslkeyfile" | "sslcertreqs", _, None) => {
            return Err(NEEDS_TLS);
        }
        ("sslcheckhostname", _, None) if is_on => return Err(NEEDS_TLS),
        ("sslcertreqs", ..) if matches!(&*word, "required" | "cert_required") => {}
        ("sslcheckhostname", ..) if is_on => {}
        ("skipverify", ..) if is_off => {}
        ("sslcertreqs" | "sslcheckhostname" | "skipverify", ..) => return Err(WEAKENS_TLS),

        ("keyprefix" | "namespace", ..) => return Err("give the prefix with --namespace"),
        _ if TUNING.contains(&name) => {}
        _ => {
            return Err("stdq knows db, username, password and the others in docs/redis.md");
        }
    }
    Ok(())
}

/// For a part that can also stand before the `@`.
fn fill(part: &mut Option<String>, value: &str) -> Parsed<()> {
    match optional(value)? {
        value if part.is_none() || *part == value => *part = value,
        _ => return Err(SAID_TWICE),
    }
    Ok(())
}
