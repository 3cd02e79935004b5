//! `stdq web`, and a worker's own endpoints.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use super::Command;
use super::call::{Call, from_env};
use super::flags::Flag;

use crate::error::{Error, Result};
use crate::log::{Log, LogFormat, LogLevel};
use crate::sys::signal::{Signal, Signals};
use crate::web::{Endpoints, Guard, Password, Site};
use crate::worker::BackgroundTask;

pub(super) const COMMANDS: &[Command] = &[Command {
    name: "web",
    words: "",
    about: "Serve the dashboard, /metrics and /healthz\n\n\
        Any address but loopback needs a password, from STDQ_WEB_PASSWORD or --password-file.",
    example: "web\nweb --listen 0.0.0.0:8080 --allow-host jobs.example.org --password-file /run/secrets/stdq",
    flags: &[&[
        Flag::new("listen", "[IP:]PORT", "where to serve (127.0.0.1:7837)")
            .short('l')
            .key("web_listen"),
        Flag::new("read-only", "", "refuse every change").key("web_read_only"),
        #[cfg(feature = "cron")]
        Flag::new(
            "allow-new-schedules",
            "",
            "let its users add schedules, and so push any job",
        )
        .key("web_allow_new_schedules"),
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

const HOSTS: Flag = Flag::new(
    "allow-host",
    "NAME",
    "a host name that HTTP requests may use; repeat it",
)
.key("web_hosts");
const PASSWORD_FILE: Flag = Flag::new(
    "password-file",
    "FILE",
    "a file with the HTTP password; or set STDQ_WEB_PASSWORD",
)
.key("web_password_file");

fn run(call: Call) -> Result<()> {
    let address = address(&call, "listen")?.unwrap_or((Ipv4Addr::LOCALHOST, 7837).into());
    let admin = call.admin()?;
    let guard = guard(&call, address, call.is_on("read-only")?)?;
    // As pid 1 it would ignore a signal that it did not catch.
    let signals = Signals::catch(&[Signal::TERM, Signal::INT]);
    let mut signals = signals.map_err(|cause| Error::cannot("catch signals", &cause))?;
    let log = Log::start(LogLevel::Info, LogFormat::Text, None)?;
    let site = Site::new(admin, guard, log);
    #[cfg(feature = "cron")]
    let site = site.with_new_schedules(call.is_on("allow-new-schedules")?)?;
    let site = Arc::new(site);
    site.clone().open()?;
    signals.next();
    site.log.flush();
    Ok(())
}

pub(super) fn task(call: &Call) -> Result<Option<(&'static str, Box<dyn BackgroundTask>)>> {
    let Some(address) = address(call, "metrics")? else {
        // In the config file they may be meant for `stdq web`.
        if let Some(flag) = [HOSTS, PASSWORD_FILE]
            .iter()
            .find(|it| call.given.has(it.name))
            && call.config.get("groups").is_none()
        {
            let problem = format!("--{} is for --metrics, so give that too", flag.name);
            return Err(Error::invalid(problem));
        }
        return Ok(None);
    };
    Ok(Some((
        "web",
        Box::new(Endpoints::new(guard(call, address, true)?)?),
    )))
}

fn address(call: &Call, flag: &str) -> Result<Option<SocketAddr>> {
    let Some(text) = call.text(flag)? else {
        return Ok(None);
    };
    let port = text
        .strip_prefix("localhost:")
        .unwrap_or(text)
        .parse::<u16>();
    let address = port
        .map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or(text.parse());
    let expected = "expected a port, or an address such as 0.0.0.0:8080";
    address
        .map(Some)
        .map_err(|_| Error::invalid(format!("{flag}: {expected}, found {text:.60}")))
}

fn guard(call: &Call, address: SocketAddr, read_only: bool) -> Result<Guard> {
    let has_flag = call.beats_the_environment(PASSWORD_FILE.name);
    let password = match from_env("STDQ_WEB_PASSWORD").filter(|_| !has_flag) {
        Some(password) => Some(Password::Fixed(password.text)),
        None if !has_flag && std::env::var_os("STDQ_WEB_PASSWORD").is_some() => {
            return Err(Error::invalid(
                "STDQ_WEB_PASSWORD is empty; give it a password, or unset it",
            ));
        }
        None => call
            .text(PASSWORD_FILE.name)?
            .map(Password::in_file)
            .transpose()?,
    };
    let hosts: Vec<_> = call.all(HOSTS.name)?.iter().map(|host| host.text).collect();
    Guard::new(address, password, hosts.leak(), read_only)
}
