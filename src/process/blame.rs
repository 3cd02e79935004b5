//! Whose fault it is when a job's process cannot start or ends badly: the job's, or the host's.

use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::handler::{Context, Reason};
use crate::job::Failure;
use crate::sys::family::memory_kills;
use crate::sys::own::is_out_of_descriptors;
use crate::sys::signal::Signal;

/// The signals that stop a worker. They are often sent to every process of a service.
const STOP_SIGNALS: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::QUIT];
/// How long the worker's own signal may lag behind one that ended a job's process.
const LAG_AFTER_A_SIGNAL: Duration = Duration::from_secs(1);
/// The same after any other bad end, since a process may trap the signal and exit as it likes.
const LAG_OTHERWISE: Duration = Duration::from_millis(20);

/// How many of the kernel's kills for lack of memory are accounted for.
static KNOWN_MEMORY_KILLS: OnceLock<AtomicU64> = OnceLock::new();

/// Whether the host lacked descriptors, processes, threads or memory.
pub(super) fn is_shortage(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::OutOfMemory)
        || is_out_of_descriptors(cause)
}

/// The failure of a job whose process could not be made.
pub(super) fn cannot(action: &str, class: &'static str, cause: &io::Error) -> Failure {
    let message = format!("cannot {action}: {cause}");
    if is_shortage(cause) {
        Failure::shortage(message)
    } else {
        Failure::never_ran(class, message)
    }
}

/// Gives `failure` if the job is to blame for its process's bad end, and otherwise the real cause.
pub(super) fn bad_end(cx: &Context, status: ExitStatus, failure: Failure) -> Failure {
    if was_stopped_with_the_worker(cx, status) {
        cx.interrupt(Reason::Shutdown).into()
    } else if was_killed_for_memory(status) {
        Failure::shortage("the kernel killed the job's process for lack of memory".into())
    } else {
        failure
    }
}

pub(super) fn was_stopped_with_the_worker(cx: &Context, status: ExitStatus) -> bool {
    // A shell passes on its child's signal as a status above 128.
    let number = status.signal().or(status.code().map(|code| code - 128));
    let was_signalled = STOP_SIGNALS.iter().any(|it| Some(it.number()) == number);
    let lag = if was_signalled {
        LAG_AFTER_A_SIGNAL
    } else {
        LAG_OTHERWISE
    };
    let deadline = Instant::now() + lag;
    loop {
        // QUIT tells no job to leave, so other failures during its long wait still count.
        if cx.host.wants(Reason::Shutdown) || (was_signalled && Signal::QUIT.has_come()) {
            return true;
        }
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(LAG_OTHERWISE / 4);
    }
}

/// Notes the kernel's count before any job runs, so that earlier kills are blamed for nothing.
pub(super) fn known_memory_kills() -> &'static AtomicU64 {
    KNOWN_MEMORY_KILLS.get_or_init(|| memory_kills().into())
}

/// The kernel does not say whom it killed, so each new kill accounts for one death by KILL.
fn was_killed_for_memory(status: ExitStatus) -> bool {
    let kill = Signal::KILL.number();
    if status.signal() != Some(kill) && status.code() != Some(128 + kill) {
        return false;
    }
    let total = memory_kills();
    let account_for_one = |known| (known < total).then_some(known + 1);
    known_memory_kills()
        .fetch_update(Ordering::Relaxed, Ordering::Relaxed, account_for_one)
        .is_ok()
}

/// As in "exited with status 3" or "was killed by signal 11 (SIGSEGV)".
pub(crate) fn ending(status: ExitStatus) -> String {
    if let Some(code) = status.code() {
        format!("exited with status {code}")
    } else if status.signal() == Some(Signal::KILL.number()) {
        "was killed by signal 9 (SIGKILL), perhaps for lack of memory".into()
    } else {
        format!("was killed by {status}").replace("signal: ", "signal ")
    }
}
