//! The spellings of a number.

use std::fmt::LowerExp;

use crate::parse::Decimal;

/// As Ruby writes it, which picks the same digits as Rust. `None` unless it is finite.
pub(super) fn ruby_float(float: impl LowerExp) -> Option<String> {
    Decimal::of(&format!("{float:e}"))?.as_ruby_float()
}

/// What Ruby writes after it has read this number. `None` if no float could hold it.
pub(super) fn respelled_by_ruby(json: &str) -> Option<String> {
    let number = Decimal::of(json)?;
    match json.contains(['.', 'e', 'E']) {
        true => number.as_ruby_float(),
        false => (json == "-0").then(|| "0".to_owned()),
    }
}

/// Several times quicker than `write!`, which counts at a few numbers per job.
pub(crate) fn decimal(mut number: u64, digits: &mut [u8; 20]) -> &[u8] {
    let mut start = digits.len();
    loop {
        start -= 1;
        digits[start] = b'0' + (number % 10) as u8;
        number /= 10;
        if number == 0 {
            return &digits[start..];
        }
    }
}

pub(super) fn push_decimal(out: &mut String, number: u64) {
    out.push_str(str::from_utf8(decimal(number, &mut [0; 20])).unwrap_or_default());
}
