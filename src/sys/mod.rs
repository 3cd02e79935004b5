//! The few libc calls that `std` lacks, each behind a safe function. No other module is unsafe.

#![allow(unsafe_code)]

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("stdq knows the constants and structures of libc only for Linux and macOS");

#[cfg(feature = "process")]
pub(crate) mod family;
#[cfg(feature = "process")]
pub(crate) mod handover;
pub(crate) mod host;
pub(crate) mod io;
#[cfg(all(feature = "process", feature = "cli-work"))]
pub(crate) mod launch;
#[cfg(any(feature = "cli-work", feature = "process"))]
pub(crate) mod own;
#[cfg(feature = "process")]
pub(crate) mod process;
pub(crate) mod signal;
#[cfg(feature = "cli")]
pub(crate) mod terminal;
#[cfg(feature = "process")]
pub(crate) mod title;
#[cfg(feature = "openssl")]
pub(crate) mod tls;

const LINUX: bool = cfg!(target_os = "linux");

/// Turns libc's "-1 and errno" into a `Result`.
fn check(status: std::ffi::c_int) -> std::io::Result<std::ffi::c_int> {
    if status == -1 {
        Err(std::io::Error::last_os_error())
    } else {
        Ok(status)
    }
}
