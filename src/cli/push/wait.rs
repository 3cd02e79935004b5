//! `stdq push --wait`

use std::time::Duration;

use super::report::Outcome;
use crate::capabilities::results::{self, State};
use crate::cli::output::print;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::job::Request;
use crate::log::printable;

/// For a class that keeps no status. It leaves time to ask again after an outage.
const KEEP: Duration = Duration::from_secs(600);

/// Prints the job's result. Any other end is an error.
pub(super) fn push_and_wait(
    client: &Client,
    mut request: Request,
    limit: Duration,
    json: bool,
) -> Result<()> {
    if request.get(results::FIELD).is_none() {
        request = request.keep(KEEP);
    }
    let pushed = client.push(request)?;
    let Some(jid) = pushed.jid() else {
        if json {
            print(&Outcome::of(&pushed).line())?;
        }
        return Err(Error::other("not pushed: a middleware stopped it"));
    };
    let status = client.wait(jid, limit).map_err(|error| {
        let what = if pushed.is_duplicate() {
            "it is a duplicate of"
        } else {
            "it was pushed as"
        };
        Error::other(format!("{what} {jid}, whose end is not known: {error}"))
    })?;
    if json {
        let outcome = Outcome::of(&pushed).with("state", status.state.to_string());
        let outcome = outcome.with("result", &status.result);
        print(
            &outcome
                .with("error", status.error().map(|it| it.to_string()))
                .line(),
        )?;
    }
    let error = status
        .error()
        .map_or(String::new(), |error| format!(": {error}"));
    match status.state {
        State::Succeeded if json => Ok(()),
        State::Succeeded if !error.is_empty() => Err(Error::other(format!(
            "the job {jid} succeeded, but left no result{error}"
        ))),
        State::Succeeded => print(&format!(
            "{}\n",
            printable(&status.result.unwrap_or_default())
        )),
        State::Dead if error.is_empty() => Err(Error::other(format!(
            "the job {jid} is dead: it expired, or was discarded, killed or deleted"
        ))),
        State::Dead => Err(Error::other(format!("the job {jid} is dead{error}"))),
        state => Err(Error::other(format!(
            "the time is up, and the job {jid} is still {state}{error}"
        ))),
    }
}
