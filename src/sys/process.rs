//! Forking, signalling and reaping processes.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::signal::Signal;
use super::{LINUX, check};

mod c {
    use std::ffi::c_int;

    /// C's `siginfo_t`, as far as it describes a child.
    #[derive(Default)]
    #[repr(C)]
    pub(super) struct Info {
        signal: c_int,
        errno: c_int,
        pub code: c_int,
        #[cfg(target_os = "linux")]
        alignment: [usize; 0],
        pub pid: c_int,
        user: u32,
        pub status: c_int,
        rest: [u64; 14],
    }

    unsafe extern "C" {
        pub(super) safe fn _exit(status: c_int) -> !;
        pub(super) fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
        pub(super) fn fork() -> c_int;
        pub(super) safe fn kill(pid: c_int, signal: c_int) -> c_int;
        pub(super) safe fn setpgid(pid: c_int, group: c_int) -> c_int;
        pub(super) safe fn waitid(kind: c_int, id: u32, info: &mut Info, options: c_int) -> c_int;
        pub(super) safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;
    }
}

const NO_HANG: c_int = 1;

/// The commands of `fcntl` that take a number.
#[derive(Clone, Copy)]
enum Set {
    DescriptorFlags = 2,
    StatusFlags = 4,
    Owner = 8,
    Signal = 10,
}

fn set(fd: RawFd, what: Set, value: c_int) -> io::Result<()> {
    // SAFETY: each of these commands takes one C int, and touches no memory.
    check(unsafe { c::fcntl(fd, what as c_int, value) }).map(drop)
}

pub(super) fn close_on_exec(fd: RawFd, on: bool) -> io::Result<()> {
    set(fd, Set::DescriptorFlags, on.into())
}

pub(crate) fn never_block(fd: &OwnedFd) -> io::Result<()> {
    set(
        fd.as_raw_fd(),
        Set::StatusFlags,
        if LINUX { 0o4000 } else { 4 },
    )
}

/// Ties a child's whole process group to this process. On Linux the group gets a signal when the
/// tether is dropped, or when this process ends in any way.
///
/// It is a pipe whose ends each ask for that signal when the other closes. The parent-death signal
/// would miss grandchildren, and would follow the thread that started the child.
pub(super) struct Tether([OwnedFd; 2]);

impl Tether {
    pub(super) fn new(signal: Signal) -> io::Result<Self> {
        const ASYNC: c_int = 0o20000;
        let (reader, writer) = io::pipe()?;
        let tether = Self([reader.into(), writer.into()]);
        if LINUX {
            for end in tether.ends() {
                set(end, Set::Signal, signal.number())?;
                set(end, Set::StatusFlags, ASYNC)?;
            }
        }
        Ok(tether)
    }

    pub(super) fn ends(&self) -> [RawFd; 2] {
        self.0.each_ref().map(OwnedFd::as_raw_fd)
    }
}

/// Makes this process the leader of a group that a tether's ends signal. A child does this itself,
/// so that there is no moment at which it runs untied.
pub(super) fn tie(ends: [RawFd; 2]) -> io::Result<()> {
    check(c::setpgid(0, 0))?;
    if LINUX {
        for end in ends {
            set(end, Set::Owner, -(std::process::id() as c_int))?;
        }
    }
    Ok(())
}

/// A child that leads a tethered process group. Only `kill` collects it, so until then its id is
/// not reused and it is safe to signal.
pub(crate) struct Child {
    pub pid: u32,
    status: Option<ExitStatus>,
    is_collected: bool,
    _tether: Tether,
}

impl Child {
    pub(super) fn new(pid: u32, tether: Tether) -> Self {
        Self {
            pid,
            status: None,
            is_collected: false,
            _tether: tether,
        }
    }

    /// How it ended, once it has. One that something else has collected counts as having failed.
    pub(crate) fn end(&mut self) -> Option<ExitStatus> {
        if self.status.is_none() {
            self.status = peek(self.pid).unwrap_or_else(|_| {
                self.is_collected = true;
                Some(ExitStatus::from_raw(255 << 8))
            });
        }
        self.status
    }

    /// Kills its whole group, and collects it.
    pub(crate) fn kill(&mut self) {
        self.end();
        if self.is_collected {
            return;
        }
        kill_group(self.pid);
        // It may have left its group.
        signal(self.pid, Signal::KILL);
        self.wait();
    }

    /// Waits for it to end, and collects it.
    pub(crate) fn wait(&mut self) {
        let mut status = 0;
        c::waitpid(self.pid as c_int, &mut status, 0);
        self.status.get_or_insert(ExitStatus::from_raw(status));
        self.is_collected = true;
    }
}

/// How a child ended, without collecting it.
fn peek(pid: u32) -> io::Result<Option<ExitStatus>> {
    const BY_PID: c_int = 1;
    const EXITED: c_int = 4;
    const NO_WAIT: c_int = if LINUX { 0x0100_0000 } else { 0x20 };
    const CODE_OF_AN_EXIT: c_int = 1;
    let mut info = c::Info::default();
    check(c::waitid(
        BY_PID,
        pid,
        &mut info,
        EXITED | NO_HANG | NO_WAIT,
    ))?;
    let status = match info.code {
        CODE_OF_AN_EXIT => info.status << 8,
        _ => info.status,
    };
    Ok((info.pid != 0).then(|| ExitStatus::from_raw(status)))
}

/// Copies this process. The copy gets `None`. A process that has other threads gets an error of
/// the kind `Deadlock`.
pub(crate) fn fork() -> io::Result<Option<Child>> {
    const WHY: &str = "this process has threads, and a fork could hang on a lock that one of them \
        holds; start threads in after_fork or on_startup, or after the worker";
    if super::own::has_threads()? {
        return Err(io::Error::new(io::ErrorKind::Deadlock, WHY));
    }
    let tether = Tether::new(Signal::KILL)?;
    // SAFETY: there is one thread, so the copy meets no lock that is held and no data half written.
    // On macOS that is the user's to see to, as the manual says.
    match check(unsafe { c::fork() })? {
        0 if tie(tether.ends()).is_err() => c::_exit(1),
        0 => Ok(None),
        pid => Ok(Some(Child::new(pid as u32, tether))),
    }
}

/// Ends a fork without the exit handlers that belong to the original.
pub(crate) fn leave() -> ! {
    c::_exit(0)
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    c::kill(pid as c_int, signal.0.into());
}

pub(crate) fn kill_group(leader: u32) {
    // To `kill`, 0 and -1 mean far more than one group.
    if leader as c_int > 1 {
        c::kill(-(leader as c_int), Signal::KILL.0.into());
    }
}

/// Collects a child that has ended, if there is one. Those of other threads are left for them to
/// wait for; the orphans that pid 1 inherits belong to its main thread.
#[cfg(all(feature = "process", feature = "cli-work"))]
pub(crate) fn reap() -> Option<(u32, ExitStatus)> {
    const THIS_THREAD: c_int = if LINUX { 0x2000_0000 } else { 0 };
    let mut status = 0;
    let pid = c::waitpid(-1, &mut status, NO_HANG | THIS_THREAD);
    (pid > 0).then(|| (pid as u32, ExitStatus::from_raw(status)))
}
