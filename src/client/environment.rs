//! A client's settings from environment variables and the config file, as every command reads them.

use std::fs::File;
use std::io::{ErrorKind, Read};

use super::ClientBuilder;
use crate::clock::{SPAN_FORMS, parse_span};
use crate::error::{Error, Result};
use crate::job::Format;
use crate::json::{self, Raw};
use crate::parse::{self, COUNT_FORMS, SWITCH_FORMS, expect};
use crate::redis::Url;

pub(crate) const URL_VARIABLE: &str = "REDIS_URL";
const MAX_CONFIG: u64 = 1024 * 1024;

/// Each setting's key in the config file, and its variable if it has one.
const SETTINGS: [(&str, Option<&str>); 9] = [
    ("redis", Some(URL_VARIABLE)),
    ("format", Some("STDQ_FORMAT")),
    ("namespace", Some("STDQ_NAMESPACE")),
    ("redis_timeout", None),
    ("wait_for_replicas", None),
    ("tls_ca", Some("STDQ_TLS_CA")),
    ("tls_cert", Some("STDQ_TLS_CERT")),
    ("tls_key", Some("STDQ_TLS_KEY")),
    ("tls_insecure", Some("STDQ_TLS_INSECURE")),
];

impl ClientBuilder {
    pub(super) fn from_env() -> Result<Self> {
        let path = variable("STDQ_CONFIG");
        let (path, text) = read_config(path.as_deref())?;
        let config = match text.trim_ascii() {
            "" => Raw::NULL,
            _ => Raw::new(&text).map_err(|error| Error::from(error).within(&path))?,
        };
        let url_variable = url_variable()?;
        let mut builder = Self::default();
        for (key, name) in SETTINGS {
            let name = name.map(|name| if key == "redis" { &url_variable } else { name });
            let (origin, text) = match (name, name.and_then(variable), config.get(key)) {
                (Some(name), Some(text), _) => (name.to_owned(), text),
                (.., Some(value)) if value.is_array() || value.is_object() => {
                    return Err(Error::invalid(format!(
                        "{path}: {key}: expected a single value"
                    )));
                }
                (.., Some(value)) if value.text() != "null" => {
                    (format!("{path}: {key}"), value.as_word().into_owned())
                }
                _ => continue,
            };
            builder
                .set(key, &text)
                .map_err(|error| error.within(&origin))?;
        }
        builder.or_local_url()
    }

    /// Takes the setting that has this key in the config file.
    pub(crate) fn set(&mut self, key: &str, text: &str) -> Result<()> {
        match key {
            "redis" => self.url = Some(Url::parse(text).map(|_| text.into())?),
            "format" => self.format = Some(expect(format(text), "sidekiq or resque", text)?),
            "namespace" => {
                let name = (text == text.trim()).then(|| text.into());
                self.namespace = Some(expect(name, "a prefix with no space around it", text)?);
            }
            "redis_timeout" => self.timeout = Some(expect(parse_span(text), SPAN_FORMS, text)?),
            "wait_for_replicas" => {
                self.replicas = Some(expect(parse::count(text), COUNT_FORMS, text)?)
            }
            "tls_ca" => self.tls.ca = Some(text.into()),
            "tls_cert" => self.tls.certificate = Some(text.into()),
            "tls_key" => self.tls.key = Some(text.into()),
            "tls_insecure" => self.tls.insecure = expect(parse::switch(text), SWITCH_FORMS, text)?,
            _ => return Err(Error::invalid("it is no setting of a client")),
        }
        Ok(())
    }

    /// For settings that are complete, so that nothing more is looked up.
    pub(crate) fn or_local_url(self) -> Result<Self> {
        match (&self.url, variable("REDIS_PROVIDER")) {
            (Some(_), _) => Ok(self),
            (None, None) => Ok(self.url("redis://127.0.0.1:6379")),
            (None, Some(name)) => Err(Error::invalid(format!(
                "REDIS_PROVIDER names the variable {name:.60}, which is not set"
            ))),
        }
    }
}

fn format(text: &str) -> Option<Format> {
    match &*text.trim().to_ascii_lowercase() {
        "sidekiq" => Some(Format::Sidekiq),
        "resque" => Some(Format::Resque),
        _ => None,
    }
}

/// The name and the strict JSON of the file at `path`, or else of `stdq.json`, which need not exist.
pub(crate) fn read_config(path: Option<&str>) -> Result<(&str, String)> {
    let name = path.unwrap_or("stdq.json");
    let mut text = String::new();
    match File::open(name).and_then(|file| file.take(MAX_CONFIG + 1).read_to_string(&mut text)) {
        Err(cause) if path.is_none() && cause.kind() == ErrorKind::NotFound => Ok((name, text)),
        Err(cause) => Err(Error::invalid(format!("cannot read {name}: {cause}"))),
        Ok(size) if size as u64 > MAX_CONFIG => {
            Err(Error::invalid(format!("{name} is over the limit of 1 MiB")))
        }
        Ok(_) => Ok((name, json::strict(&text))),
    }
}

/// The name of the variable with the URL. As in Sidekiq, `REDIS_PROVIDER` can name another.
pub(crate) fn url_variable() -> Result<String> {
    match variable("REDIS_PROVIDER") {
        Some(name) if name.contains([':', '=']) => Err(Error::invalid(
            "REDIS_PROVIDER must be the name of the variable that has the URL, not the URL itself",
        )),
        Some(name) if variable(&name).is_some() => Ok(name),
        _ => Ok(URL_VARIABLE.to_owned()),
    }
}

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(|value| value.to_string_lossy().into_owned())
}
