//! Switches, counts and sizes as people write them, in a flag, a variable, a URL or JSON. Times and
//! spans are in `clock.rs`.

mod decimal;

pub(crate) use decimal::Decimal;

use crate::error::{Error, Result};

pub(crate) const SWITCH_FORMS: &str = "true or false";

pub(crate) fn switch(text: &str) -> Option<bool> {
    match &*text.trim().to_ascii_lowercase() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

pub(crate) const COUNT_FORMS: &str = "a whole number";

/// Many tools write every number as a float, so `5.0` and `1e3` are whole numbers too.
pub(crate) fn count(text: &str) -> Option<u32> {
    Decimal::of(text.trim())?.to_string().parse().ok()
}

#[cfg(feature = "cli-work")]
pub(crate) const SIZE_FORMS: &str = "a size such as 512KB, 200MB or 1.5GB";

/// In bytes. Like the kernel, it counts in powers of 1024.
#[cfg(any(test, feature = "cli-work"))]
pub(crate) fn size(text: &str) -> Option<u64> {
    let text = text.trim();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let shift = match &*text[number.len()..].to_ascii_uppercase() {
        "K" | "KB" | "KI" | "KIB" => 10,
        "M" | "MB" | "MI" | "MIB" => 20,
        "G" | "GB" | "GI" | "GIB" => 30,
        "T" | "TB" | "TI" | "TIB" => 40,
        _ => return None,
    };
    let bytes = number.trim_end().parse::<f64>().ok()? * (1u64 << shift) as f64;
    (1.0..1e18).contains(&bytes).then_some(bytes as u64)
}

/// The value that was read from `text`, or an error that says what `forms` it may take.
pub(crate) fn expect<T>(value: Option<T>, forms: &str, text: &str) -> Result<T> {
    value.ok_or_else(|| Error::invalid(format!("expected {forms}, found {text:.60}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_a_unit_and_may_have_a_fraction() {
        assert_eq!(
            ["1.5GB", " 200 MiB", "512k", "1Gi"].map(size),
            [3 << 29, 200 << 20, 512 << 10, 1 << 30].map(Some)
        );
        assert_eq!(
            ["512", "0MB", "-1GB", "1,5GB", "GB", "1e99GB"].map(size),
            [None; 6]
        );
    }
}
