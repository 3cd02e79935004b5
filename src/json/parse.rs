//! The grammar. One scanner checks a text, steps over its values, or builds them.
//!
//! Every job passes through here, so the smallest steps are inlined even in a build for size.

use std::borrow::Cow;
use std::ops::Range;

use super::{Error, Number, Object, Raw, Value};

const MAX_DEPTH: usize = 256;

/// The error is what the scanner wanted at the place where it stopped.
type Scan<T> = Result<T, &'static str>;

pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    just_opened: bool,
}

/// Checks a whole text, and gives its value without the white space around it.
pub(super) fn check(text: &str) -> Result<Raw<'_>, Error> {
    Scanner::new(text).whole(Scanner::skip)
}

/// Checks a whole text in one pass. If it is an object, `visit` gets each member's name and the
/// place of its value. They are bytes and offsets because cutting a `str` costs a call.
pub(crate) fn scan_members(
    text: &str,
    mut visit: impl FnMut(&[u8], Range<usize>),
) -> Result<(), Error> {
    Scanner::new(text).whole(|scanner| {
        if scanner.peek() != Some(b'{') {
            return scanner.value().map(drop);
        }
        scanner.open()?;
        while scanner.more(b'}')? {
            let name = scanner.name()?;
            visit(&name, scanner.value()?);
        }
        Ok(())
    })
}

impl Raw<'_> {
    /// Like `get` on the checked object `text`, for a member that is known to come after the one
    /// whose value ends at `offset`.
    pub(crate) fn member_after<'a>(text: &'a str, offset: usize, name: &str) -> Option<Raw<'a>> {
        let mut scanner = Scanner {
            at: offset,
            depth: 1,
            ..Scanner::new(text)
        };
        scanner.find(name).ok()?
    }
}

/// A member's name as it is written, with its quotes.
struct Key {
    place: Range<usize>,
    has_escapes: bool,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self {
            text,
            at: 0,
            depth: 0,
            just_opened: false,
        }
    }

    /// Has `read` take one value, which must be all that there is.
    fn whole<T>(mut self, read: impl FnOnce(&mut Self) -> Scan<T>) -> Result<T, Error> {
        let outcome = read(&mut self).and_then(|value| match self.peek() {
            None => Ok(value),
            Some(_) => Err("expected the end of the text"),
        });
        outcome.map_err(|problem| Error::syntax(&self.text.as_bytes()[..self.at], problem))
    }

    /// Steps over a value, and gives its text.
    pub(super) fn skip(&mut self) -> Scan<Raw<'a>> {
        Ok(Raw(&self.text[self.value()?]))
    }

    /// Steps over a value, and gives its place.
    fn value(&mut self) -> Scan<Range<usize>> {
        let first = self.peek();
        let start = self.at;
        match first {
            Some(b'"') => {
                self.string()?;
            }
            Some(b'-' | b'0'..=b'9') => self.number()?,
            Some(b'[') => {
                self.open()?;
                while self.more(b']')? {
                    self.value()?;
                }
            }
            Some(b'{') => {
                self.open()?;
                while self.more(b'}')? {
                    self.key_and_colon()?;
                    self.value()?;
                }
            }
            _ => self.at += self.word_length()?,
        }
        Ok(start..self.at)
    }

    fn word_length(&self) -> Scan<usize> {
        match self.text.as_bytes()[self.at..] {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(4),
            [b'f', b'a', b'l', b's', b'e', ..] => Ok(5),
            _ => Err("expected a value"),
        }
    }

    /// The value of an object's last member with this name. The scanner must be inside the object.
    pub(super) fn find(&mut self, name: &str) -> Scan<Option<Raw<'a>>> {
        let mut found = None;
        while self.more(b'}')? {
            let is_wanted = *self.name()? == *name.as_bytes();
            let value = self.value()?;
            if is_wanted {
                found = Some(value);
            }
        }
        Ok(found.map(|value| Raw(&self.text[value])))
    }

    pub(super) fn build(&mut self) -> Scan<Value> {
        match self.peek() {
            Some(b'[') => {
                let mut items = Vec::new();
                self.open()?;
                while self.more(b']')? {
                    items.push(self.build()?);
                }
                Ok(Value::Array(items))
            }
            Some(b'{') => {
                let mut members = Vec::new();
                self.open()?;
                while self.more(b'}')? {
                    members.push((
                        self.key()?.as_str().unwrap_or_default().into(),
                        self.build()?,
                    ));
                }
                Ok(Value::Object(Object(members)))
            }
            _ => self.skip().map(|raw| match (raw.as_str(), raw.text()) {
                (Some(text), _) => Value::String(text.into()),
                (_, "null") => Value::Null,
                (_, word @ ("true" | "false")) => Value::Bool(word == "true"),
                (_, digits) => Value::Number(Number(digits.into())),
            }),
        }
    }

    /// Steps over an opening bracket.
    pub(super) fn open(&mut self) -> Scan<()> {
        if self.depth == MAX_DEPTH {
            return Err("nested deeper than the limit of 256");
        }
        self.at += 1;
        self.depth += 1;
        self.just_opened = true;
        Ok(())
    }

    /// Steps to the next item, or out through `close`.
    #[inline(always)]
    pub(super) fn more(&mut self, close: u8) -> Scan<bool> {
        let first = std::mem::take(&mut self.just_opened);
        if self.peek() == Some(close) {
            self.at += 1;
            self.depth -= 1;
            Ok(false)
        } else if first || self.eat(b',') {
            Ok(true)
        } else {
            Err(if close == b']' {
                "expected ',' or ']'"
            } else {
                "expected ',' or '}'"
            })
        }
    }

    /// Steps over a key and its colon, and gives the key's text.
    pub(super) fn key(&mut self) -> Scan<Raw<'a>> {
        Ok(Raw(&self.text[self.key_and_colon()?.place]))
    }

    /// Steps over a key and its colon, and gives what the key spells.
    #[inline(always)]
    fn name(&mut self) -> Scan<Cow<'a, [u8]>> {
        let Key { place, has_escapes } = self.key_and_colon()?;
        Ok(if has_escapes {
            let name = Raw(&self.text[place]).as_word();
            Cow::Owned(name.into_owned().into_bytes())
        } else {
            Cow::Borrowed(&self.text.as_bytes()[place.start + 1..place.end - 1])
        })
    }

    #[inline(always)]
    fn key_and_colon(&mut self) -> Scan<Key> {
        if self.peek() != Some(b'"') {
            return Err("expected a key in double quotes");
        }
        let start = self.at;
        let has_escapes = self.string()?;
        let place = start..self.at;
        self.peek();
        if self.eat(b':') {
            Ok(Key { place, has_escapes })
        } else {
            Err("expected ':'")
        }
    }

    /// Steps over a string, and says whether it has any escapes.
    fn string(&mut self) -> Scan<bool> {
        let mut has_escapes = false;
        self.at += 1;
        loop {
            self.at = end_of_plain(self.text.as_bytes(), self.at);
            if self.eat(b'"') {
                return Ok(has_escapes);
            }
            self.at += self.escape_length()?;
            has_escapes = true;
        }
    }

    fn escape_length(&self) -> Scan<usize> {
        match &self.text.as_bytes()[self.at..] {
            [b'\\', b'"' | b'\\' | b'/', ..] => Ok(2),
            [b'\\', b'b' | b'f' | b'n' | b'r' | b't', ..] => Ok(2),
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|x| x.is_ascii_hexdigit()) => {
                Ok(6)
            }
            [b'\\', ..] => Err("unknown escape in a string"),
            _ => Err("expected the string's closing quote"),
        }
    }

    fn number(&mut self) -> Scan<()> {
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits()?;
        }
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _sign = self.eat(b'+') || self.eat(b'-');
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Scan<()> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let mut at = start;
        while let Some(b'0'..=b'9') = bytes.get(at) {
            at += 1;
        }
        self.at = at;
        if at > start {
            Ok(())
        } else {
            Err("expected a digit")
        }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                next => return next.copied(),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.text.as_bytes().get(self.at) == Some(&byte);
        self.at += usize::from(found);
        found
    }
}

/// How many bytes at the start are plain.
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    end_of_plain(bytes, 0)
}

/// Where the plain bytes from `at` on end. It looks at eight at a time while there are as many.
#[inline(always)]
fn end_of_plain(bytes: &[u8], mut at: usize) -> usize {
    while let Some(&[a, b, c, d, e, f, g, h, ..]) = bytes.get(at..) {
        let marks = mark_first_special(u64::from_le_bytes([a, b, c, d, e, f, g, h]));
        if marks != 0 {
            return at + marks.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while at < bytes.len() && is_plain(bytes[at]) {
        at += 1;
    }
    at
}

/// Sets the top bit of the lowest byte that is not plain, and of no byte below that one.
#[inline(always)]
fn mark_first_special(word: u64) -> u64 {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Only a byte below `bound` gains its top bit by the subtraction.
    let below = |word: u64, bound: u64| word.wrapping_sub(ONES * bound) & !word & (ONES << 7);
    let equal_to = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    below(word, 32) | equal_to(b'"') | equal_to(b'\\')
}

/// Whether a string can hold it as it is: all but a quote, a backslash and a control character.
#[inline(always)]
fn is_plain(byte: u8) -> bool {
    byte >= 32 && byte != b'"' && byte != b'\\'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_plain_bytes_ends_at_the_first_other_byte_wherever_that_is() {
        for filler in [b' ', b'!', b'#', b']', 0x7f, 0x80, 0xa2, 0xff] {
            for (byte, at) in (0..=255).flat_map(|byte| (0..19).map(move |at| (byte, at))) {
                let mut bytes = [filler; 19];
                bytes[at] = byte;
                let expected = if is_plain(byte) { bytes.len() } else { at };
                assert_eq!(plain_length(&bytes), expected, "{bytes:?}");
            }
        }
    }
}
