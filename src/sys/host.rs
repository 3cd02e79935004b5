//! Facts about this machine and its processes.

use std::ffi::{CStr, c_char, c_int};
use std::fs;

unsafe extern "C" {
    fn gethostname(name: *mut c_char, length: usize) -> c_int;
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

pub(super) fn number_after(label: &str, lines: &str) -> Option<u64> {
    let line = lines.lines().find_map(|line| line.strip_prefix(label))?;
    line.split_ascii_whitespace().next()?.parse().ok()
}
