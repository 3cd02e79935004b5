//! Waiting on descriptors, and socket options.

use std::ffi::{c_int, c_short};
use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use super::{LINUX, check};

#[cfg(target_os = "linux")]
type Count = std::ffi::c_ulong;
#[cfg(not(target_os = "linux"))]
type Count = std::ffi::c_uint;

unsafe extern "C" {
    fn poll(interests: *mut Interest, count: Count, timeout_ms: c_int) -> c_int;
    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_int, size: u32) -> c_int;
}

/// C's `struct pollfd`: one descriptor to wait for.
#[repr(C)]
pub(crate) struct Interest {
    fd: c_int,
    wanted: c_short,
    happened: c_short,
}

impl Interest {
    /// Input, or the end of it.
    pub(crate) fn read(source: &impl AsFd) -> Self {
        Self {
            fd: source.as_fd().as_raw_fd(),
            wanted: 1,
            happened: 0,
        }
    }

    /// Room for output.
    #[cfg(feature = "process")]
    pub(crate) fn write(sink: &impl AsFd) -> Self {
        Self {
            wanted: 4,
            ..Self::read(sink)
        }
    }

    #[cfg(feature = "process")]
    pub(crate) fn is_ready(&self) -> bool {
        self.happened != 0
    }
}

/// Whether any of the descriptors became ready in time. A signal cuts the wait short.
pub(crate) fn wait(interests: &mut [Interest], timeout: Duration) -> bool {
    let timeout_ms = timeout
        .as_micros()
        .div_ceil(1000)
        .try_into()
        .unwrap_or(c_int::MAX);
    // SAFETY: the pointer and the count describe one live slice of `struct pollfd`.
    unsafe { poll(interests.as_mut_ptr(), interests.len() as Count, timeout_ms) > 0 }
}

/// Whether a read would return at once.
#[cfg(feature = "process")]
pub(crate) fn is_readable(source: &impl AsFd) -> bool {
    wait(&mut [Interest::read(source)], Duration::ZERO)
}

/// Has the kernel probe an idle connection, so that firewalls keep it and a dead peer is noticed.
pub(crate) fn keep_alive(socket: &TcpStream) -> io::Result<()> {
    const TCP: c_int = 6;
    const SOCKET: c_int = if LINUX { 1 } else { 0xffff };
    const KEEP_ALIVE: c_int = if LINUX { 9 } else { 8 };
    const IDLE_SECONDS: c_int = if LINUX { 4 } else { 0x10 };
    for (level, name, value) in [(SOCKET, KEEP_ALIVE, 1), (TCP, IDLE_SECONDS, 15)] {
        // SAFETY: both options take one C int, which outlives the call.
        check(unsafe { setsockopt(socket.as_raw_fd(), level, name, &value, 4) })?;
    }
    Ok(())
}

/// The cause of a stream's error when the server turned the client away before reading anything.
#[derive(Debug)]
pub(crate) struct NotAdmitted(pub String);

impl std::fmt::Display for NotAdmitted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NotAdmitted {}
