//! Numbers by their exact decimal value. Going through a float would round them.

use std::{fmt, iter};

/// A number, whatever its spelling.
pub(crate) struct Decimal<'a> {
    is_negative: bool,
    whole: &'a str,
    fraction: &'a str,
    /// How many digits stand before the point, once the exponent has moved it.
    point: i64,
}

impl<'a> Decimal<'a> {
    /// Reads `5`, `-.5` or `2e9`, unless the exponent is absurd.
    pub(crate) fn of(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let exponent: i32 = match rest {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            "" => 0,
            _ => rest.strip_prefix(['e', 'E'])?.parse().ok()?,
        };
        Some(Self {
            is_negative: text.starts_with('-'),
            whole,
            fraction,
            point: whole.len() as i64 + i64::from(exponent),
        })
    }

    /// Its value times ten to the `power`, rounded. It saturates.
    pub(crate) fn scaled(&self, power: i64) -> i128 {
        let written = self.whole.bytes().chain(self.fraction.bytes());
        let mut digits = written.map(|digit| digit - b'0').chain(iter::repeat(0));
        // Forty zeros more would saturate any number but zero.
        let most = (self.whole.len() + self.fraction.len() + 40) as i64;
        let count = (self.point + power).min(most);
        let mut value: i128 = 0;
        for digit in digits.by_ref().take(count.max(0) as usize) {
            value = value.saturating_mul(10).saturating_add(digit.into());
        }
        let rounds_up = count >= 0 && digits.next() >= Some(5);
        value = value.saturating_add(rounds_up.into());
        if self.is_negative { -value } else { value }
    }

    /// As Ruby writes a float. `None` if no float has so many digits, or such an exponent.
    pub(crate) fn as_ruby_float(&self) -> Option<String> {
        let (sign, digits, point) = self.normalized();
        let (first, rest) = digits.split_at_checked(1).unwrap_or_default();
        Some(match point {
            _ if digits.len() > 17 => return None,
            _ if digits.is_empty() => [sign, "0.0"].concat(),
            -3.. if point < digits.len() as i64 => self.to_string(),
            1..=15 => format!("{self}.0"),
            -323..=309 if rest.is_empty() => format!("{sign}{first}.0e{:+03}", point - 1),
            -323..=309 => format!("{sign}{first}.{rest}e{:+03}", point - 1),
            _ => return None,
        })
    }

    /// Its sign, its digits with no zero at either end, and the point's place among those.
    fn normalized(&self) -> (&'static str, String, i64) {
        let written = [self.whole, self.fraction].concat();
        let digits = written.trim_start_matches('0');
        let point = self.point - (written.len() - digits.len()) as i64;
        let sign = if self.is_negative { "-" } else { "" };
        (sign, digits.trim_end_matches('0').to_owned(), point)
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// One spelling for each value: `1` for `1.0`, and an exponent only in place of many zeros.
impl fmt::Display for Decimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, digits, point) = self.normalized();
        let exponent = point - digits.len() as i64;
        let places = exponent.unsigned_abs() as usize;
        match exponent {
            _ if digits.is_empty() => f.write_str("0"),
            0..=40 => write!(f, "{sign}{digits}{}", "0".repeat(places)),
            -40..0 => {
                let padded = format!("{digits:0>0$}", places + 1);
                let (whole, fraction) = padded.split_at(padded.len() - places);
                write!(f, "{sign}{whole}.{fraction}")
            }
            _ => write!(f, "{sign}{digits}e{exponent}"),
        }
    }
}
