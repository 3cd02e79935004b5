//! This process, for when stdq has it to itself.

use std::{fs, io};

use super::LINUX;
use super::host::number_after;

/// The name that this program was started under.
#[cfg(feature = "cli-work")]
pub(crate) fn program() -> String {
    let path = std::env::args_os().next().unwrap_or_default();
    let path = path.to_string_lossy();
    path.rsplit('/').next().unwrap_or_default().to_owned()
}

/// Has glibc give memory back after a burst. By default it learns to keep large blocks, and keeps
/// small ones in an arena for each thread.
#[cfg(feature = "cli-work")]
pub(crate) fn free_large_blocks_promptly() {
    #[cfg(target_env = "gnu")]
    {
        use std::ffi::c_int;

        unsafe extern "C" {
            safe fn mallopt(setting: c_int, value: c_int) -> c_int;
        }
        const MMAP_THRESHOLD: c_int = -3;
        const ARENA_MAX: c_int = -8;
        mallopt(MMAP_THRESHOLD, 128 * 1024);
        if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
            mallopt(ARENA_MAX, 2);
        }
    }
}

/// Whether this process has more than one thread. Only Linux tells.
pub(super) fn has_threads() -> io::Result<bool> {
    const PATH: &str = "/proc/self/status";
    if !LINUX {
        return Ok(false);
    }
    let status = fs::read_to_string(PATH).map_err(|cause| {
        if is_out_of_descriptors(&cause) {
            return cause;
        }
        let why = format!("{PATH} must show that there are no threads: {cause}");
        io::Error::new(cause.kind(), why)
    })?;
    Ok(number_after("Threads:", &status) != Some(1))
}

/// Keeps a variable from the programs that any code in this process starts. It does nothing if
/// there may be other threads, which could be reading the environment.
#[cfg(feature = "cli-work")]
pub(crate) fn forget_variable(name: &str) {
    if LINUX && has_threads().is_ok_and(|has_threads| !has_threads) {
        // SAFETY: this is the only thread.
        unsafe { std::env::remove_var(name) };
    }
}

/// `std` has no `ErrorKind` for these.
pub(crate) fn is_out_of_descriptors(cause: &io::Error) -> bool {
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    const ENOBUFS: i32 = if LINUX { 105 } else { 55 };
    const ETOOMANYREFS: i32 = if LINUX { 109 } else { 59 };
    matches!(
        cause.raw_os_error(),
        Some(ENFILE | EMFILE | ENOBUFS | ETOOMANYREFS)
    )
}
