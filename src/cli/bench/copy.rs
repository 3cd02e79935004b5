//! A copy of this program, for its own workers to run from. If they shared the benchmark's pages,
//! half of their code would not count in their PSS.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::{env, io, process};

use crate::error::{Error, Result};
use crate::random;

/// It has no name, so it cannot be left behind.
pub(super) struct OwnCopy(File);

impl OwnCopy {
    pub(super) fn make() -> Result<Self> {
        let path = env::temp_dir().join(format!("stdq-bench-{}", random::id()));
        let copy = || {
            let mut options = File::options();
            let mut file = options
                .write(true)
                .create_new(true)
                .mode(0o700)
                .open(&path)?;
            io::copy(&mut File::open("/proc/self/exe")?, &mut file)?;
            // A file that is open for writing cannot be run.
            File::open(&path)
        };
        let copied = copy();
        let _ = fs::remove_file(&path);
        let action = format!("copy this program to {}", path.display());
        copied
            .map(Self)
            .map_err(|cause| Error::cannot(&action, &cause))
    }

    pub(super) fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd())
    }
}
