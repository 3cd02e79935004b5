//! `stdq web`, and a worker's own endpoints.

use std::fs::File;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use super::Command;
use super::call::{Call, from_env};
use super::flags::Flag;
use super::setting::Setting;
use crate::error::{Error, Result};
use crate::log::{Log, LogFormat, LogLevel};
use crate::sys::signal::{Signal, Signals};
use crate::web::{Endpoints, Guard, Site};
use crate::worker::Duty;

pub(super) const COMMANDS: &[Command] = &[Command {
    name: "web",
    words: "",
    about: "Serve the dashboard, /metrics and /healthz\n\n\
        Any address but loopback needs a password, from STDQ_WEB_PASSWORD or --password-file.",
    example: "web\nweb --listen 0.0.0.0:8080 --allow-host jobs.example.org --password-file /run/secrets/stdq",
    flags: &[&[
        Flag::new("listen", "[IP:]PORT", "where to serve (127.0.0.1:7837)").short('l').key("web_listen"),
        Flag::new("read-only", "", "refuse every change").key("web_read_only"),
        HOSTS,
        PASSWORD_FILE,
    ]],
    run,
}];

pub(super) const WORK_FLAGS: &[Flag] = &[
    Flag::new("metrics", "[IP:]PORT", "serve /metrics and /healthz there").key("metrics"),
    HOSTS,
    PASSWORD_FILE,
];

const HOSTS: Flag =
    Flag::new("allow-host", "NAME", "a host name that HTTP requests may use; repeat it").key("web_hosts");
const PASSWORD_FILE: Flag =
    Flag::new("password-file", "FILE", "a file with the HTTP password; or set STDQ_WEB_PASSWORD")
        .key("web_password_file");

fn run(call: Call) -> Result<()> {
    let address = call.read("listen", address)?.unwrap_or((Ipv4Addr::LOCALHOST, 7837).into());
    let (client, guard) = (call.client()?, guard(&call, address, call.is_on("read-only")?)?);
    // As pid 1 it would ignore a signal that it did not catch.
    let signals = Signals::catch(&[Signal::TERM, Signal::INT]);
    let mut signals = signals.map_err(|cause| Error::cannot("catch signals", &cause))?;
    let site = Arc::new(Site { client, guard, log: Log::start(LogLevel::Info, LogFormat::Text, None)? });
    site.clone().open()?;
    signals.next();
    site.log.flush();
    Ok(())
}

pub(super) fn duty(call: &Call) -> Result<Option<(&'static str, Box<dyn Duty>)>> {
    let Some(address) = call.read("metrics", address)? else { return Ok(None) };
    Ok(Some(("web", Box::new(Endpoints::new(guard(call, address, true)?)?))))
}

fn address(setting: Setting) -> Result<SocketAddr> {
    let port = setting.text.strip_prefix("localhost:").unwrap_or(setting.text).parse::<u16>();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or(setting.text.parse());
    address.map_err(|_| setting.expected("a port, or an address such as 0.0.0.0:8080 or [::1]:8080"))
}

fn guard(call: &Call, address: SocketAddr, read_only: bool) -> Result<Guard> {
    let has_flag = call.given.flags.iter().any(|(name, _)| *name == PASSWORD_FILE.name);
    let password = match from_env("STDQ_WEB_PASSWORD").filter(|_| !has_flag) {
        Some(password) => Some(password.text.to_owned()),
        None => call.read(PASSWORD_FILE.name, password_in)?,
    };
    Guard::new(address, password, call.all(HOSTS.name)?.iter().map(|host| host.text).collect(), read_only)
}

fn password_in(path: Setting) -> Result<String> {
    let mut text = String::new();
    let read = File::open(path.text).and_then(|file| file.take(1025).read_to_string(&mut text));
    read.map_err(|cause| Error::invalid(format!("{}: cannot read {}: {cause}", path.origin, path.text)))?;
    let password = text.trim_start_matches('\u{feff}').trim();
    let is_sound = text.len() <= 1024 && password.lines().count() == 1;
    is_sound
        .then(|| password.to_owned())
        .ok_or_else(|| path.expected("a file with one line of at most 1 KiB"))
}
