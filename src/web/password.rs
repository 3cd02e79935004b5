//! The HTTP password.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) enum Password {
    Fixed(&'static str),
    /// It is read for each request, so that changing it shuts out the old one at once.
    InFile(&'static str),
}

impl Password {
    pub(crate) fn in_file(path: &'static str) -> Result<Self> {
        let first = Self::InFile(path).read()?;
        // A pipe can be read only once.
        Ok(match Path::new(path).is_file() {
            true => Self::InFile(path),
            false => Self::Fixed(first.into_owned().leak()),
        })
    }

    pub(super) fn read(self) -> Result<Cow<'static, str>> {
        let path = match self {
            Self::Fixed(password) => return Ok(password.into()),
            Self::InFile(path) => path,
        };
        let mut text = String::new();
        let read = File::open(path).and_then(|file| file.take(1025).read_to_string(&mut text));
        let size = read.map_err(|cause| Error::invalid(format!("cannot read {path}: {cause}")))?;
        match text.trim_start_matches('\u{feff}').trim() {
            password if size <= 1024 && !password.is_empty() && !password.contains('\n') => {
                Ok(password.to_owned().into())
            }
            _ => Err(Error::invalid(format!(
                "{path} must have the password on one line, of at most 1 KiB"
            ))),
        }
    }
}
