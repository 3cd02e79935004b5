//! The shape of every background loop, and how each is woken.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Shared;
use crate::error::{Result, catching_panics};
use crate::random::Backoff;
use crate::redis::Socket;
use crate::util::threads::{Wakeup, WakeupState, lock, spawn};

/// A loop that panics this often in a row is not going to work again, and stops the worker.
const MAX_PANICS: u32 = 8;

/// Work that a worker repeats on a thread of its own until it has stopped.
pub(crate) trait BackgroundTask: Send {
    /// Meets the worker, before its first turn.
    fn join(&mut self, _shared: &Arc<Shared>) {}

    /// Does one turn, and returns the pause before the next. A change of the worker's mode, or its
    /// reaching Redis, ends the pause early. An error or a panic is logged, and the turn repeated
    /// with backoff.
    fn turn(&mut self, shared: &Shared) -> Result<Duration>;
}

#[derive(Default)]
pub(super) struct Wakeups {
    pub heartbeat: Arc<Wakeup>,
    pub recovery: Arc<Wakeup>,
    pub scheduler: Arc<Wakeup>,
    pub watcher: Arc<Wakeup>,
    pub plugged_in: Vec<Arc<Wakeup>>,
    /// Whether Redis had schedules for the first plug-in, cron's, when the watcher last looked.
    #[cfg(feature = "cron")]
    has_added_schedules: Mutex<bool>,
    /// An idle watcher waits on this instead.
    pub watched_socket: Mutex<Option<Socket>>,
}

impl Wakeups {
    pub(super) fn new(plugged_in: usize) -> Self {
        Self {
            plugged_in: (0..plugged_in).map(|_| Arc::default()).collect(),
            ..Self::default()
        }
    }

    pub(super) fn wake_all(&self) {
        for wakeup in self.all() {
            wakeup.wake();
        }
    }

    pub(super) fn close_all(&self) {
        for wakeup in self.all() {
            wakeup.close();
        }
        self.hang_up_watcher();
    }

    /// Ends the watcher's wait. Unless it is closed, it connects again.
    pub(super) fn hang_up_watcher(&self) {
        if let Some(socket) = lock(&self.watched_socket).take() {
            socket.shutdown();
        }
    }

    /// In the order in which `launch.rs` starts their tasks.
    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Wakeup>> {
        [
            &self.heartbeat,
            &self.recovery,
            &self.scheduler,
            &self.watcher,
        ]
        .into_iter()
        .chain(&self.plugged_in)
    }
}

#[cfg(feature = "cron")]
impl Shared {
    pub(crate) fn has_added_schedules(&self) -> bool {
        *lock(&self.wakeups.has_added_schedules)
    }

    /// They may have changed, so their loop must look.
    pub(super) fn found_added_schedules(&self, any: bool) {
        *lock(&self.wakeups.has_added_schedules) = any;
        if any && self.settings.scheduler {
            self.wakeups.plugged_in[0].wake();
        }
    }
}

impl Shared {
    /// Short enough that a worker renews its lease well within the grace after an outage.
    pub(super) fn backoff(&self) -> Backoff {
        let longest = (self.settings.lease / 8).min(Duration::from_secs(2));
        Backoff::new(Duration::from_millis(20), longest)
    }
}

pub(super) fn start(
    name: &'static str,
    mut task: Box<dyn BackgroundTask>,
    shared: &Arc<Shared>,
    wakeup: &Arc<Wakeup>,
) -> Result<JoinHandle<()>> {
    task.join(shared);
    let shared = shared.clone();
    let wakeup = wakeup.clone();
    let repeat = move || {
        let mut backoff = shared.backoff();
        let mut panics = PanicCount::new(name);
        let mut pause = Duration::ZERO;
        while wakeup.wait(pause) != WakeupState::Closed {
            let outcome = panics.guard(&shared, &mut || task.turn(&shared));
            shared.read_store_news();
            pause = match outcome {
                Ok(pause) => {
                    backoff.reset();
                    pause
                }
                Err(error) => {
                    shared.outage_log.report(&shared.log, &error);
                    backoff.next_pause()
                }
            };
        }
    };
    spawn(name, Box::new(repeat))
}

/// How often in a row one thread's turns have panicked.
pub(super) struct PanicCount {
    thread: String,
    count: u32,
}

impl PanicCount {
    pub(super) fn new(name: &str) -> Self {
        let thread = format!("the {name} thread");
        Self { thread, count: 0 }
    }

    /// Turns a panic into an error, and stops the worker at one too many.
    pub(super) fn guard<T>(
        &mut self,
        shared: &Shared,
        turn: &mut dyn FnMut() -> Result<T>,
    ) -> Result<T> {
        let error = match catching_panics(&self.thread, || Ok(turn())) {
            Ok(outcome) => {
                self.count = 0;
                return outcome;
            }
            Err(error) => error,
        };
        self.count += 1;
        if self.count == MAX_PANICS {
            shared.give_up(error.clone().within(&"cannot go on"));
        }
        Err(error)
    }

    pub(super) fn is_hopeless(&self) -> bool {
        self.count >= MAX_PANICS
    }
}
