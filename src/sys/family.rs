//! A process's descendants, and their memory.

use std::fs;
use std::path::Path;

use super::host::{number_after, resident_kib};

/// The resident memory of a process and all its descendants, in bytes.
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
