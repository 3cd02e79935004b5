//! What each signal does to a worker.

use std::mem;
use std::sync::Arc;

use super::{Mode, Shared};
use crate::error::{Error, Result};
use crate::handler::Reason;
use crate::sys::signal::{Guard, Signal, Signals};
use crate::util::threads::spawn;

/// Dropping the guard restores the signals' earlier dispositions, and ends the thread.
pub(super) fn guard(shared: &Arc<Shared>) -> Result<Option<Guard>> {
    if !shared.settings.handle_signals {
        return Ok(None);
    }
    let Signals { incoming, guard } =
        Signals::catch(&Signal::CONTROL).map_err(|cause| Error::cannot("catch signals", &cause))?;
    let worker = Arc::downgrade(shared);
    let answer_all = move || {
        for signal in incoming {
            if let Some(shared) = worker.upgrade() {
                answer(&shared, signal);
            }
        }
    };
    spawn("signals", Box::new(answer_all))?;
    if shared.settings.owns_process {
        // A second TERM must not turn the clean exit that follows into a death by signal.
        mem::forget(guard);
        return Ok(None);
    }
    Ok(Some(guard))
}

fn answer(shared: &Shared, signal: Signal) {
    match signal {
        Signal::TERM | Signal::INT => shared.stop(Some(shared.settings.shutdown_timeout)),
        Signal::QUIT => shared.stop(None),
        Signal::TSTP => shared.set_mode(Mode::Quiet),
        Signal::USR2 => shared.set_mode(Mode::Paused),
        Signal::CONT => shared.set_mode(Mode::Working),
        Signal::USR1 => shared.tell_running(Reason::Kill),
        Signal::TTIN => shared.log_threads(),
        _ => shared
            .log
            .info(format_args!("ignored HUP, which restarts only a swarm")),
    }
}
