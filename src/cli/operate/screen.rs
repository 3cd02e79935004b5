//! Taking over the terminal, and giving it back as it was.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use super::table::clip;
use crate::cli::output::print;
use crate::error::{Error, Result};
use crate::sys::signal::{Signal, Signals};
use crate::sys::terminal::{self, Modes, RESIZED};
use crate::util::threads::{Wakeup, spawn};

/// The alternate screen, with no cursor and no wrapping; and the way back.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
/// `q`, Ctrl-C and Ctrl-D.
const QUIT_KEYS: &[u8] = b"q\x03\x04";

pub(super) struct Screen {
    original: Modes,
    resized: Arc<Wakeup>,
}

impl Screen {
    /// Keys and signals have threads of their own, so they end the program while Redis hangs too.
    pub(super) fn open() -> Result<Self> {
        if !io::stdout().is_terminal() {
            return Err(Error::invalid(
                "top needs a terminal; for a script, use `stats --json`",
            ));
        }
        let cannot = |cause: io::Error| Error::cannot("set up the terminal", &cause);
        let screen = Self {
            original: Modes::current().map_err(cannot)?,
            resized: Arc::default(),
        };
        let signals = Signals::catch(&[
            RESIZED,
            Signal::INT,
            Signal::TERM,
            Signal::HUP,
            Signal::QUIT,
        ]);
        let signals = signals.map_err(cannot)?;
        let original = screen.original;
        let resized = screen.resized.clone();
        original.raw().apply().map_err(cannot)?;
        print(ENTER)?;
        let follow_signals = move || {
            for _ in signals.take_while(|signal| *signal == RESIZED) {
                resized.wake();
            }
            quit(original)
        };
        let follow_keys = move || {
            if io::stdin()
                .lock()
                .bytes()
                .map_while(io::Result::ok)
                .any(|key| QUIT_KEYS.contains(&key))
            {
                quit(original)
            }
        };
        spawn("signals", Box::new(follow_signals))?;
        spawn("keys", Box::new(follow_keys)).map(|_| screen)
    }

    /// Waits out the time, or until the terminal is resized.
    pub(super) fn wait(&self, time: Duration) {
        self.resized.wait(time);
    }
}

/// What is to be on the screen next. Each line is erased just before it is written, which does not
/// flicker.
pub(super) struct Frame {
    text: String,
    pub width: usize,
    /// How many more lines fit.
    pub room: usize,
}

impl Frame {
    pub(super) fn new() -> Self {
        let (width, room) = terminal::size().unwrap_or((80, 24));
        Self {
            text: "\x1b[H".to_owned(),
            width,
            room,
        }
    }

    /// The style is a list of SGR codes.
    pub(super) fn add(&mut self, style: &str, line: &str) {
        let Some(room) = self.room.checked_sub(1) else {
            return;
        };
        let end = if room > 0 { "\x1b[m\r\n" } else { "\x1b[m" };
        self.text += &["\x1b[K\x1b[", style, "m", &clip(line, self.width), end].concat();
        self.room = room;
    }

    pub(super) fn show(&mut self) -> Result<()> {
        while self.room > 0 {
            self.add("", "");
        }
        print(&self.text)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore(self.original, &mut io::stdout().lock());
    }
}

fn restore(original: Modes, out: &mut io::StdoutLock) {
    let _ = out.write_all(LEAVE.as_bytes()).and_then(|()| out.flush());
    let _ = original.apply();
}

/// It keeps the lock, so that no frame is drawn after the screen is given back.
fn quit(original: Modes) {
    let mut out = io::stdout().lock();
    restore(original, &mut out);
    std::process::exit(0)
}
