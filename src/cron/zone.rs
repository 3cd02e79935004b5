//! Time zones, from the system's TZif files (RFC 9636).

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use super::HOUR;
use super::rule::Rule;
use crate::error::{Error, Result};

/// The largest real one is under 4 KiB.
const MAX_FILE: u64 = 64 * 1024;
pub(super) const MAX_OFFSET: i64 = 26 * HOUR;

#[derive(Clone, Debug)]
pub(crate) struct Zone {
    /// In order. The rule takes over when the last has ended.
    listed: Vec<Period>,
    rule: Rule,
}

/// A stretch of time in which a zone's clocks are not changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Period {
    /// Seconds ahead of UTC.
    pub offset: i64,
    /// The first second that is not part of it.
    pub end: i64,
}

impl Zone {
    pub(crate) const UTC: Self = Self {
        listed: Vec::new(),
        rule: Rule::fixed(0),
    };

    /// UTC needs no file, so that it works in an empty container.
    pub(super) fn load(name: &str) -> Result<Self> {
        let is_plain = |part: &str| {
            !part.is_empty()
                && part
                    .bytes()
                    .all(|c| c.is_ascii_alphanumeric() || b"_+-".contains(&c))
        };
        if matches!(&*name.to_ascii_uppercase(), "UTC" | "ETC/UTC") {
            return Ok(Self::UTC);
        } else if !name.split('/').all(is_plain) {
            return Err(Error::invalid(format!(
                "expected a zone such as Europe/Berlin, found {name:.60}"
            )));
        }
        let folder = std::env::var("TZDIR")
            .ok()
            .filter(|folder| !folder.is_empty());
        let folder = PathBuf::from(folder.as_deref().unwrap_or("/usr/share/zoneinfo"));
        let file = name.split('/').fold(folder, entry_in_any_case);
        let path = file.display();
        let mut bytes = Vec::new();
        if let Err(cause) =
            File::open(&file).and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes))
        {
            let cure = "use a name such as Europe/Berlin, and install tzdata or set TZDIR";
            return Err(Error::invalid(format!(
                "there is no zone {name} ({path}: {cause}); {cure}"
            )));
        }
        let unfit =
            || format!("{path} is not a TZif file of version 2 or later, without leap seconds");
        Self::parse(&bytes).ok_or_else(|| Error::invalid(unfit()))
    }

    pub(crate) fn parse(mut bytes: &[u8]) -> Option<Self> {
        // The data comes twice: with times of 32 bits, and then of 64.
        block(&mut bytes, 4)?;
        let [times, kind_after, kinds] = block(&mut bytes, 8)?;
        let offset_of = |kind: u8| {
            let offset =
                i32::from_be_bytes(*kinds.get(usize::from(kind) * 6..)?.first_chunk()?).into();
            (-MAX_OFFSET..=MAX_OFFSET)
                .contains(&offset)
                .then_some(offset)
        };
        let mut listed = Vec::<Period>::new();
        let mut offset = offset_of(0)?;
        for (time, kind) in times.as_chunks().0.iter().zip(kind_after) {
            listed.push(Period {
                offset,
                end: i64::from_be_bytes(*time),
            });
            offset = offset_of(*kind)?;
        }
        let rule = match str::from_utf8(bytes)
            .ok()?
            .strip_prefix('\n')?
            .split_once('\n')?
            .0
        {
            "" => Rule::fixed(offset),
            footer => Rule::parse(footer)?,
        };
        listed
            .is_sorted_by_key(|period| period.end)
            .then_some(Self { listed, rule })
    }

    /// The period that a second is part of.
    pub(crate) fn period(&self, at: i64) -> Period {
        let listed = self
            .listed
            .get(self.listed.partition_point(|period| period.end <= at));
        listed.copied().unwrap_or_else(|| self.rule.period(at))
    }
}

fn entry_in_any_case(folder: PathBuf, name: &str) -> PathBuf {
    // Listing the folder would cost a tick more than all the rest.
    if folder.join(name).exists() {
        return folder.join(name);
    }
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    let found = entries.find(|entry| entry.file_name().eq_ignore_ascii_case(name));
    found.map_or_else(|| folder.join(name), |entry| entry.path())
}

/// Takes a header and its data. It returns the times of the changes, the kind of time that follows
/// each, and the kinds.
fn block<'a>(bytes: &mut &'a [u8], time_size: usize) -> Option<[&'a [u8]; 3]> {
    let header = bytes.split_off(..44)?;
    let count = |index: usize| u32::from_be_bytes(header.as_chunks().0[5 + index]) as usize;
    let [utc_flags, standard_flags, leaps, changes, kinds, letters] = std::array::from_fn(count);
    if !header.starts_with(b"TZif") || header[4] < b'2' || leaps > 0 {
        return None;
    }
    let mut take = |count: usize, size: usize| bytes.split_off(..count.checked_mul(size)?);
    let wanted = [
        take(changes, time_size)?,
        take(changes, 1)?,
        take(kinds, 6)?,
    ];
    take(letters, 1)
        .and(take(standard_flags, 1))
        .and(take(utc_flags, 1))
        .map(|_| wanted)
}
