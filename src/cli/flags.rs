//! Flags, and reading a command line.

use super::hint::nearest;
use super::{Command, commands};
use crate::error::{Error, Result};
use crate::sys::own;

/// One flag, and the other ways to give its setting.
#[derive(Clone, Copy)]
pub(super) struct Flag {
    pub name: &'static str,
    /// What its value stands for. It is empty for a switch.
    pub value: &'static str,
    pub help: &'static str,
    pub short: Option<char>,
    pub env: Option<&'static str>,
    /// Its key in the config file.
    pub key: Option<&'static str>,
}

impl Flag {
    pub(super) const fn new(name: &'static str, value: &'static str, help: &'static str) -> Self {
        Self {
            name,
            value,
            help,
            short: None,
            env: None,
            key: None,
        }
    }

    /// Whether a later one takes its place, as a wrapper script needs. That goes for an amount or a setting,
    /// unless whoever gives two would expect both to count.
    pub(super) fn can_be_overridden(&self) -> bool {
        let is_one_of_many = matches!(
            self.name,
            "tls-ca" | "require" | "on-death" | "listen" | "metrics"
        );
        let is_an_amount = matches!(
            self.value,
            "" | "N" | "THREADS" | "TIME" | "SECONDS" | "SIZE"
        );
        is_an_amount || (self.key.is_some() && !is_one_of_many)
    }

    pub(super) const fn short(self, letter: char) -> Self {
        Self {
            short: Some(letter),
            ..self
        }
    }

    pub(super) const fn env(self, variable: &'static str) -> Self {
        Self {
            env: Some(variable),
            ..self
        }
    }

    pub(super) const fn key(self, key: &'static str) -> Self {
        Self {
            key: Some(key),
            ..self
        }
    }
}

pub(super) const EVERYWHERE: &[Flag] = &[
    Flag::new(
        "config",
        "FILE",
        "the config file (stdq.json, if there is one)",
    )
    .short('C')
    .env("STDQ_CONFIG"),
    Flag::new("redis", "URL", "where Redis is (redis://127.0.0.1:6379)")
        .env("REDIS_URL")
        .key("redis"),
    Flag::new(
        "format",
        "sidekiq|resque",
        "whose keys and payloads to use (sidekiq)",
    )
    .env("STDQ_FORMAT")
    .key("format"),
    Flag::new(
        "namespace",
        "PREFIX",
        "a prefix for every key (none, or resque with Resque)",
    )
    .env("STDQ_NAMESPACE")
    .key("namespace"),
    Flag::new(
        "redis-timeout",
        "SECONDS",
        "the limit on each call to Redis (5)",
    )
    .key("redis_timeout"),
    Flag::new(
        "wait-for-replicas",
        "N",
        "how many replicas must confirm a push (0)",
    )
    .key("wait_for_replicas"),
    Flag::new(
        "tls-ca",
        "FILE",
        "the certificates to trust for rediss:// (the system's)",
    )
    .env("STDQ_TLS_CA")
    .key("tls_ca"),
    Flag::new("tls-cert", "FILE", "a client certificate for rediss://")
        .env("STDQ_TLS_CERT")
        .key("tls_cert"),
    Flag::new(
        "tls-key",
        "FILE",
        "its private key (in the certificate's file)",
    )
    .env("STDQ_TLS_KEY")
    .key("tls_key"),
    Flag::new(
        "tls-insecure",
        "",
        "accept any server's certificate, such as a self-signed one",
    )
    .env("STDQ_TLS_INSECURE")
    .key("tls_insecure"),
];

pub(super) enum Line {
    Help(Option<&'static Command>),
    Version,
    Run(Given),
}

/// A command line that names a command, and only flags that it has.
pub(super) struct Given {
    pub command: &'static Command,
    /// Each flag's name and value. A switch has the value `true` unless it says otherwise.
    pub flags: Vec<(&'static str, &'static str)>,
    pub words: Vec<&'static str>,
}

impl Given {
    pub(super) fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|(given, _)| *given == name)
    }

    /// The value of a flag that takes one. The error quotes neither, since it may be a URL.
    pub(super) fn only(&self, name: &str) -> Result<Option<&'static str>> {
        let given = self.flags.iter().filter(|(given, _)| *given == name);
        let mut values = given.map(|(_, value)| *value);
        let first = values.next();
        if values.any(|other| Some(other) != first) {
            return Err(Error::invalid(format!(
                "--{name} is given twice, and takes only one value"
            )));
        }
        Ok(first)
    }
}

impl Command {
    pub(super) fn summary(&self) -> &'static str {
        self.about.lines().next().unwrap_or_default()
    }

    pub(super) fn all_flags(&self) -> impl Iterator<Item = &'static Flag> + Clone + use<> {
        self.flags.iter().copied().flatten().chain(EVERYWHERE)
    }
}

/// Takes `-c 5`, `-c5`, `-vc5`, `--concurrency 5` and `--concurrency=5`. The flags that every
/// command has may come before its name.
pub(super) fn parse(line: Vec<&'static str>) -> Result<Line> {
    let mut command = None::<&'static Command>;
    let mut flags = Vec::new();
    let mut words = Vec::new();
    let mut wants_help = false;
    let mut line = line.into_iter();
    while let Some(word) = line.next() {
        match (word, command) {
            ("-h" | "--help", _) | ("help", None) => wants_help = true,
            ("-V" | "--version", _) => return Ok(Line::Version),
            ("--", Some(_)) => words.extend(&mut line),
            _ if word.starts_with('-') && word != "-" => {
                read_flags(word, &mut line, command, &mut flags)?
            }
            // Any other error would show it, with its password.
            _ if word.split_once("://").is_some_and(|(scheme, _)| {
                scheme.starts_with("redis") || scheme.starts_with("valkey") || scheme == "unix"
            }) =>
            {
                return Err(Error::invalid("give the URL after --redis"));
            }
            (_, Some(_)) => words.push(word),
            (_, None) => command = Some(find_command(word)?),
        }
    }
    match command {
        _ if wants_help => Ok(Line::Help(command)),
        None => Err(Error::invalid(format!(
            "name a command; `{} --help` lists them",
            own::program()
        ))),
        Some(command) if command.words.is_empty() && !words.is_empty() => Err(Error::invalid(
            format!("{} takes only flags, not {}", command.name, words[0]),
        )),
        Some(command) => Ok(Line::Run(Given {
            command,
            flags,
            words,
        })),
    }
}

fn find_command(name: &str) -> Result<&'static Command> {
    commands()
        .find(|command| command.name == name)
        .ok_or_else(|| {
            let hint = match nearest(name, &mut commands().map(|command| command.name)) {
                Some(nearest) => format!("the nearest is {nearest}"),
                None => format!("`{} --help` lists them", own::program()),
            };
            Error::invalid(format!("there is no command {name}; {hint}"))
        })
}

fn read_flags(
    word: &'static str,
    line: &mut dyn Iterator<Item = &'static str>,
    command: Option<&'static Command>,
    flags: &mut Vec<(&'static str, &'static str)>,
) -> Result<()> {
    let known = command
        .map_or(&[][..], |command| command.flags)
        .iter()
        .copied()
        .flatten()
        .chain(EVERYWHERE);
    let unknown = |shown: &str| {
        let long = shown.strip_prefix("--").filter(|_| command.is_some());
        let names = &mut known.clone().map(|flag| flag.name);
        Error::invalid(match long.and_then(|long| nearest(long, names)) {
            Some(nearest) => format!("there is no flag {shown}; the nearest is --{nearest}"),
            None => format!(
                "there is no flag {shown} here; see `{} {} --help`",
                own::program(),
                command.map_or("COMMAND", |command| command.name)
            ),
        })
    };
    let mut add = |flag: &Flag, attached: Option<&'static str>| {
        let value = if flag.value.is_empty() {
            attached.or(Some("true"))
        } else {
            attached.or_else(|| line.next())
        };
        let missing = || {
            Error::invalid(format!(
                "--{0} needs a value, as in --{0} {1}",
                flag.name, flag.value
            ))
        };
        value
            .map(|value| flags.push((flag.name, value)))
            .ok_or_else(missing)
    };
    if let Some(long) = word.strip_prefix("--") {
        let (name, attached) = long
            .split_once('=')
            .map_or((long, None), |(name, value)| (name, Some(value)));
        let flag = known
            .clone()
            .find(|flag| flag.name == name)
            .ok_or_else(|| unknown(&word[..name.len() + 2]))?;
        return add(flag, attached);
    }
    let mut letters = word[1..].chars();
    while let Some(letter) = letters.next() {
        let flag = known.clone().find(|flag| flag.short == Some(letter));
        let flag = flag.ok_or_else(|| unknown(&format!("-{letter}")))?;
        let rest = letters.as_str();
        if !flag.value.is_empty() {
            return add(
                flag,
                (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest)),
            );
        }
        add(flag, None)?;
    }
    Ok(())
}
