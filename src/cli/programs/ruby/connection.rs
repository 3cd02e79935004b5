//! Connecting to the Redis that the app has configured, in the way that the app does.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, process};

use crate::cli::call::Call;
use crate::cli::flags;
use crate::cli::setting::Origin;
use crate::error::{Error, Result};
use crate::json::{self, Object, Value};
use crate::process::runner::Runner;
use crate::random;
use crate::ruby::Connection;
use crate::util::threads::lock;

/// How long a new connection waits for Ruby to give the password, before it tries the last one.
const LOGIN_PATIENCE: Duration = Duration::from_secs(1);

/// The app's Redis becomes the call's, unless a flag or the config file names one.
pub(super) fn adopt(call: &mut Call, connection: &Connection) -> Result<()> {
    if let Some(setting) = &connection.refusal
        && is_left_to_the_app(call, "redis")?
    {
        return Err(Error::invalid(format!(
            "the worker cannot connect as the app does, with {setting}; give it --redis, and any --tls- flags"
        )));
    }
    for name in flags::EVERYWHERE.iter().map(|flag| flag.name) {
        if !is_left_to_the_app(call, name)? {
            continue;
        }
        let text = |values: &Object| values.get(name).and_then(Value::as_str).map(String::from);
        let file = text(&connection.pems)
            .map(|pem| nameless_file(&pem))
            .transpose();
        let file = file.map_err(|cause| Error::cannot("keep the app's certificates", &cause))?;
        if let Some(value) = file.or(text(&connection.flags)) {
            call.given.flags.push((name, value.leak()));
        }
    }
    Ok(())
}

/// Each new connection asks the app for its password, which a proc may have changed.
pub(super) fn follow_the_password(
    call: &mut Call,
    connection: &Connection,
    runner: &Arc<Runner>,
) -> Result<()> {
    let is_the_apps = call.text("redis")? == connection.flags.get("redis").and_then(Value::as_str);
    let Some(login) = connection.login.clone().filter(|_| is_the_apps) else {
        return Ok(());
    };
    let last = Mutex::new(login);
    let runner = runner.clone();
    call.app.credentials = Some(Arc::new(move || {
        let answer = runner.ask("login", &Value::Null, LOGIN_PATIENCE);
        let mut last = lock(&last);
        if let Some(Ok(login)) = answer.as_deref().map(json::parse) {
            *last = login;
        }
        Ok(last.clone())
    }));
    Ok(())
}

fn is_left_to_the_app(call: &Call, flag: &str) -> Result<bool> {
    let origin = call.read(flag, |setting| Ok(setting.origin))?;
    Ok(matches!(origin, None | Some(Origin::Env(_))))
}

/// A path to a file that is deleted before it has its text, so that no key is ever left on disk.
fn nameless_file(text: &str) -> io::Result<String> {
    let path = env::temp_dir().join(format!("stdq-{}", random::id()));
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)?;
    fs::remove_file(path)?;
    file.write_all(text.as_bytes())?;
    Ok(format!("/proc/{}/fd/{}", process::id(), file.into_raw_fd()))
}
