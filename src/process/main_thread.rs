//! What the main thread does while a worker runs: the `ps` title, notices, and the task of pid 1.

use std::sync::Arc;
use std::time::Duration;

use super::notice::{self, Watchdog};
use crate::error::Result;
use crate::handler::Event;
use crate::log::printable;
use crate::sys::{process, title};
use crate::util::threads::{Wakeup, WakeupState};
use crate::worker::{Mode, Shared, Worker};

const USUALLY: Duration = Duration::from_secs(1);
const UNTIL_READY: Duration = Duration::from_millis(10);

/// Starts a worker that has the process to itself, and returns when it has stopped.
pub(crate) fn run_to_the_end(mut worker: Worker) -> Result<()> {
    let wakeup = Arc::<Wakeup>::default();
    let on_quiet = wakeup.clone();
    let on_shutdown = wakeup.clone();
    let hooks = &mut worker.registry.hooks;
    hooks.push((Event::Quiet, Box::new(move |_| on_quiet.wake())));
    hooks.push((Event::Shutdown, Box::new(move |_| on_shutdown.close())));
    worker.on_identity = Some(|identity| notice::send(&[notice::IDENTITY, identity].concat()));
    title::claim("work [starting]");
    let handle = worker.start()?;

    let mut watchdog = Watchdog::new();
    let mut last_notice = "";
    let mut pause = Duration::ZERO;
    let mut is_over = false;
    while !is_over {
        is_over = wakeup.wait(pause) == WakeupState::Closed;
        let status = handle.0.status();
        title::show(&describe(&handle.0, status.mode, status.busy));
        let news = match status.mode {
            Mode::Stopping => notice::STOPPING,
            Mode::Quiet if !last_notice.is_empty() => notice::QUIET,
            _ if status.can_fetch => notice::READY,
            _ => last_notice,
        };
        if news != last_notice {
            last_notice = news;
            notice::send(news);
        }
        while std::process::id() == 1 && process::reap().is_some() {}
        pause = watchdog.feed().min(if news.is_empty() {
            UNTIL_READY
        } else {
            USUALLY
        });
    }
    handle.wait()
}

fn describe(shared: &Shared, mode: Mode, busy: usize) -> String {
    let tag = printable(&shared.settings.tag);
    let threads = shared.settings.concurrency;
    let space = if tag.is_empty() { "" } else { " " };
    format!("work{space}{tag} [{busy} of {threads} busy]{}", label(mode))
}

/// The end of a title.
pub(super) fn label(mode: Mode) -> &'static str {
    match mode {
        Mode::Working => "",
        Mode::Paused => " paused",
        Mode::Quiet => " quiet",
        Mode::Stopping => " stopping",
    }
}
