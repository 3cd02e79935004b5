//! Signals, turned into bytes on a socket so that ordinary code handles them.

use std::ffi::c_int;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize};
use std::sync::{Mutex, PoisonError};

use super::LINUX;

unsafe extern "C" {
    #[cfg_attr(target_os = "linux", link_name = "__errno_location")]
    #[cfg_attr(target_os = "macos", link_name = "__error")]
    fn errno_location() -> *mut c_int;
    fn sigaction(number: c_int, new: *const Disposition, old: *mut Disposition) -> c_int;
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn write(fd: c_int, bytes: *const u8, count: usize) -> isize;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Signal(pub(super) u8);

impl Signal {
    pub(crate) const HUP: Self = Self(1);
    pub(crate) const INT: Self = Self(2);
    pub(crate) const QUIT: Self = Self(3);
    #[cfg(feature = "process")]
    pub(crate) const KILL: Self = Self(9);
    pub(crate) const TERM: Self = Self(15);
    pub(crate) const TTIN: Self = Self(21);
    pub(crate) const USR1: Self = Self(if LINUX { 10 } else { 30 });
    pub(crate) const USR2: Self = Self(if LINUX { 12 } else { 31 });
    #[cfg(feature = "process")]
    pub(crate) const CHLD: Self = Self(if LINUX { 17 } else { 20 });
    pub(crate) const CONT: Self = Self(if LINUX { 18 } else { 19 });
    pub(crate) const TSTP: Self = Self(if LINUX { 20 } else { 18 });

    /// Those that steer a worker or a swarm.
    pub(crate) const CONTROL: [Self; 9] = [
        Self::HUP,
        Self::INT,
        Self::QUIT,
        Self::TERM,
        Self::TTIN,
        Self::USR1,
        Self::USR2,
        Self::CONT,
        Self::TSTP,
    ];

    #[cfg(feature = "process")]
    pub(crate) fn number(self) -> i32 {
        self.0.into()
    }

    /// Whether it has been caught since listening began.
    #[cfg(feature = "process")]
    pub(crate) fn has_come(self) -> bool {
        CAUGHT.load(SeqCst) & (1 << self.0) != 0
    }
}

/// Room for any system's `struct sigaction`, which only libc looks into.
#[repr(C)]
struct Disposition([u64; 32]);

/// Who is listening, and what to restore when nobody is.
struct Listeners {
    /// Oldest first.
    outlets: Vec<RawFd>,
    earlier: Vec<(Signal, Disposition)>,
}

static LISTENERS: Mutex<Listeners> = Mutex::new(Listeners {
    outlets: Vec::new(),
    earlier: Vec::new(),
});
/// The newest listener's socket, and how many handlers may be about to write to it.
static OUTLET: AtomicI32 = AtomicI32::new(-1);
static HANDLERS_RUNNING: AtomicUsize = AtomicUsize::new(0);
/// A bit for each signal that has come since listening began.
static CAUGHT: AtomicU32 = AtomicU32::new(0);

extern "C" fn forward(number: c_int) {
    CAUGHT.fetch_or(1 << number, SeqCst);
    HANDLERS_RUNNING.fetch_add(1, SeqCst);
    // SAFETY: `errno` is this thread's own. `write` may be called in a signal handler, and reads
    // one byte that is alive.
    unsafe {
        let interrupted_errno = *errno_location();
        write(OUTLET.load(SeqCst), &(number as u8), 1);
        *errno_location() = interrupted_errno;
    }
    HANDLERS_RUNNING.fetch_sub(1, SeqCst);
}

/// The signals that this process catches, in order. The newest listener gets them all.
pub(crate) struct Signals {
    pub incoming: Incoming,
    pub guard: Guard,
}

/// It ends when its guard is dropped.
pub(crate) struct Incoming(UnixStream);

/// When the last one is dropped, every signal gets back the disposition that it had before.
pub(crate) struct Guard {
    outlet: UnixStream,
}

impl Signals {
    pub(crate) fn catch(signals: &[Signal]) -> io::Result<Self> {
        let (inlet, outlet) = UnixStream::pair()?;
        // A flood of signals must not block the thread that they interrupt.
        outlet.set_nonblocking(true)?;
        let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        listeners.outlets.push(outlet.as_raw_fd());
        OUTLET.store(outlet.as_raw_fd(), SeqCst);
        for &caught in signals {
            let mut earlier = Disposition([0; 32]);
            // SAFETY: the buffer is larger than a `struct sigaction`. `forward` has the C signature
            // of a handler, and is safe to run at any time.
            unsafe {
                sigaction(caught.0.into(), ptr::null(), &mut earlier);
                signal(caught.0.into(), forward);
            }
            if listeners.earlier.iter().all(|(known, _)| *known != caught) {
                listeners.earlier.push((caught, earlier));
            }
        }
        Ok(Self {
            incoming: Incoming(inlet),
            guard: Guard { outlet },
        })
    }

    /// Those that steer, and the one that says a child has ended.
    #[cfg(feature = "process")]
    pub(crate) fn catch_as_parent() -> io::Result<Self> {
        Self::catch(&[&Signal::CONTROL[..], &[Signal::CHLD]].concat())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        let own = self.outlet.as_raw_fd();
        listeners.outlets.retain(|&outlet| outlet != own);
        if listeners.outlets.is_empty() {
            for (caught, earlier) in listeners.earlier.drain(..) {
                // SAFETY: the buffer holds what `sigaction` wrote for this signal.
                unsafe { sigaction(caught.0.into(), &earlier, ptr::null_mut()) };
            }
            CAUGHT.store(0, SeqCst);
        }
        OUTLET.store(listeners.outlets.last().copied().unwrap_or(-1), SeqCst);
        // Once the socket is closed, its number may be another file's.
        while HANDLERS_RUNNING.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.incoming.0.as_fd()
    }
}

impl Iterator for Signals {
    type Item = Signal;

    fn next(&mut self) -> Option<Signal> {
        self.incoming.next()
    }
}

impl Iterator for Incoming {
    type Item = Signal;

    fn next(&mut self) -> Option<Signal> {
        let mut byte = [0];
        self.0.read_exact(&mut byte).ok().map(|()| Signal(byte[0]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handler_whose_write_fails_keeps_errno() {
        let before = std::fs::metadata("").unwrap_err().raw_os_error();
        forward(Signal::HUP.0.into());
        assert_eq!(io::Error::last_os_error().raw_os_error(), before);
    }
}
