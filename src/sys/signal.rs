//! Signals, turned into bytes on a socket so that ordinary code handles them.

use std::ffi::c_int;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering};

use super::LINUX;

unsafe extern "C" {
    fn signal(number: c_int, handler: usize) -> usize;
    fn write(fd: c_int, bytes: *const u8, count: usize) -> isize;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Signal(pub(super) u8);

impl Signal {
    pub(crate) const HUP: Self = Self(1);
    pub(crate) const INT: Self = Self(2);
    pub(crate) const QUIT: Self = Self(3);
    pub(crate) const KILL: Self = Self(9);
    pub(crate) const PIPE: Self = Self(13);
    pub(crate) const TERM: Self = Self(15);
    pub(crate) const TTIN: Self = Self(21);
    pub(crate) const USR1: Self = Self(if LINUX { 10 } else { 30 });
    pub(crate) const USR2: Self = Self(if LINUX { 12 } else { 31 });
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

    /// Gives it its default action again.
    pub(super) fn restore(self) {
        // SAFETY: 0 stands for the default action.
        unsafe { signal(self.0.into(), 0) };
    }
}

static OUTLET: AtomicI32 = AtomicI32::new(-1);

extern "C" fn forward(number: c_int) {
    let byte = number as u8;
    // SAFETY: `write` may be called in a signal handler, and reads one byte that is alive.
    unsafe { write(OUTLET.load(Ordering::Relaxed), &byte, 1) };
}

/// The signals that this process caught, in order. The newest listener gets them all.
pub(crate) struct Signals(UnixStream);

impl Signals {
    pub(crate) fn catch(signals: &[Signal]) -> io::Result<Self> {
        let (inlet, outlet) = UnixStream::pair()?;
        // A flood of signals must not block the thread that they interrupt.
        outlet.set_nonblocking(true)?;
        OUTLET.store(outlet.into_raw_fd(), Ordering::Relaxed);
        for caught in signals {
            // SAFETY: `forward` has the C signature of a handler, and is safe to run at any time.
            unsafe { signal(caught.0.into(), forward as extern "C" fn(c_int) as usize) };
        }
        Ok(Self(inlet))
    }

    /// Those that steer, and the one that says a child has ended.
    pub(crate) fn catch_as_parent() -> io::Result<Self> {
        Self::catch(&[&Signal::CONTROL[..], &[Signal::CHLD]].concat())
    }

    /// In a fork, undoes `catch_as_parent`.
    pub(crate) fn release(self) {
        Signal::CONTROL.into_iter().for_each(Signal::restore);
        Signal::CHLD.restore();
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Iterator for Signals {
    type Item = Signal;

    fn next(&mut self) -> Option<Signal> {
        let mut byte = [0];
        self.0.read_exact(&mut byte).ok().map(|()| Signal(byte[0]))
    }
}
