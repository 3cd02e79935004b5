//! What `ps` shows for this process.
//!
//! Linux is told to look for the command line in a buffer of ours. The usual way, writing over the
//! real one, would spoil `std::env::args` for users' code.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

const SIZE: usize = 256;

/// The program's name, and the buffer.
static TITLE: OnceLock<(String, Box<[AtomicU8]>)> = OnceLock::new();

/// Takes over the title of this process and its forks, if it has one thread and the kernel agrees.
#[cfg(feature = "cli-work")]
pub(crate) fn claim(title: &str) {
    let name = super::own::program();
    // Given a last byte that is not zero, the kernel stops at the first that is.
    let (_, _buffer) =
        TITLE.get_or_init(|| (name, Box::new([const { AtomicU8::new(b' ') }; SIZE])));
    show(title);
    #[cfg(target_os = "linux")]
    point_the_kernel_at(_buffer);
}

/// Shows the program's name and then `title`, if the title was claimed.
pub(crate) fn show(title: &str) {
    let Some((name, buffer)) = TITLE.get() else {
        return;
    };
    for (place, byte) in buffer[..SIZE - 1]
        .iter()
        .zip([name, " ", title, "\0"].concat().as_bytes())
    {
        place.store(*byte, Ordering::Relaxed);
    }
    buffer[SIZE - 2].store(0, Ordering::Relaxed);
}

#[cfg(all(feature = "process", feature = "cli-work"))]
fn point_the_kernel_at(buffer: &'static [AtomicU8]) -> Option<()> {
    use std::ffi::{c_int, c_ulong, c_void};

    unsafe extern "C" {
        fn prctl(option: c_int, ...) -> c_int;
        fn sbrk(increment: isize) -> *mut c_void;
    }
    /// C's `struct prctl_mm_map`.
    #[repr(C)]
    struct Map {
        bounds: [u64; 11],
        auxv: usize,
        auxv_size: u32,
        exe_fd: c_int,
    }
    const SET_MM: c_int = 35;
    const SET_MM_MAP: c_ulong = 14;

    // Another thread could move the end of the heap between the two calls below.
    if super::own::has_threads().ok()? {
        return None;
    }
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let fields = stat.rsplit_once(')')?.1.split(' ');
    // All the other bounds stay as they are. These are their numbers in proc_pid_stat(5).
    let mut bounds = [26, 27, 45, 46, 47, 47, 28, 48, 49, 50, 51];
    for bound in &mut bounds {
        *bound = fields.clone().nth(*bound as usize - 2)?.parse().ok()?;
    }
    let title = buffer.as_ptr_range();
    // SAFETY: with 0, it only reports the end of the heap.
    bounds[5] = unsafe { sbrk(0) }.addr() as u64;
    bounds[7] = title.start.addr() as u64;
    bounds[8] = title.end.addr() as u64;
    let map = Map {
        bounds,
        auxv: 0,
        auxv_size: 0,
        exe_fd: -1,
    };
    // SAFETY: the kernel reads one live map, whose only news is a buffer that is never freed.
    (unsafe { prctl(SET_MM, SET_MM_MAP, &raw const map, size_of::<Map>(), 0usize) } == 0)
        .then_some(())
}
