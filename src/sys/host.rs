//! Facts about this machine and its processes.

use std::ffi::{CStr, c_char, c_int};
use std::path::Path;
use std::{fs, io};

use super::LINUX;

unsafe extern "C" {
    fn gethostname(name: *mut c_char, length: usize) -> c_int;
}

/// Has glibc give memory back after a burst. By default it learns to keep large blocks, and keeps
/// small ones in an arena for each thread.
pub(crate) fn free_large_blocks_promptly() {
    #[cfg(target_env = "gnu")]
    {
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

pub(crate) fn name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the call writes at most 255 bytes, so the last one stays as the terminator.
    unsafe { gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// A process's resident memory, where `/proc` tells it.
pub(crate) fn resident_kib(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    number_after("VmRSS:", &status)
}

/// The same for a process and all its descendants, in bytes.
pub(crate) fn family_bytes(pid: u32) -> u64 {
    family(pid)
        .into_iter()
        .filter_map(resident_kib)
        .sum::<u64>()
        * 1024
}

/// A process and all its descendants.
pub(crate) fn family(pid: u32) -> Vec<u32> {
    let mut family = vec![pid];
    let mut searched = 0;
    while let Some(pid) = family.get(searched) {
        if let Ok(threads) = fs::read_dir(format!("/proc/{pid}/task")) {
            for thread in threads.map_while(Result::ok) {
                for child in fs::read_to_string(thread.path().join("children"))
                    .unwrap_or_default()
                    .split(' ')
                {
                    family.extend(child.parse::<u32>());
                }
            }
        }
        searched += 1;
    }
    family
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

/// How many processes of this control group the kernel has killed for lack of memory, whether the
/// group's or the host's. `/proc/vmstat` would count other containers' too.
pub(crate) fn memory_kills() -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let path_in = |controller: &str| {
        groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let has_it = controllers.split(',').any(|name| name == controller);
            has_it.then(|| Path::new(path.trim_start_matches('/')))
        })
    };
    let version_1 = ("memory", "/sys/fs/cgroup/memory", "memory.oom_control");
    let version_2 = ("", "/sys/fs/cgroup", "memory.events");
    let counts = [version_1, version_2]
        .into_iter()
        .find_map(|(controller, top, file)| {
            // A container may have its own group at the top, and a group may leave memory to its parent.
            let mut nearest_first = path_in(controller)?.ancestors();
            nearest_first
                .find_map(|group| fs::read_to_string(Path::new(top).join(group).join(file)).ok())
        });
    number_after("oom_kill ", &counts.unwrap_or_default()).unwrap_or(0)
}

/// Keeps a variable from the programs that any code in this process starts. It does nothing if
/// there may be other threads, which could be reading the environment.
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

fn number_after(label: &str, lines: &str) -> Option<u64> {
    let line = lines.lines().find_map(|line| line.strip_prefix(label))?;
    line.split_ascii_whitespace().next()?.parse().ok()
}
