//! A checked piece of JSON text, read in place without building a tree.

use std::borrow::Cow;
use std::iter::from_fn;

use super::parse::{Scanner, check, plain_length};
use super::{Error, FromJson, Value};

/// The text of one valid JSON value. It is what [`FromJson`] reads.
#[derive(Clone, Copy, Debug)]
pub struct Raw<'a>(pub(super) &'a str);

impl<'a> Raw<'a> {
    pub(crate) const NULL: Self = Self("null");

    pub(crate) fn new(text: &'a str) -> Result<Self, Error> {
        check(text)
    }

    /// For text that came from a `Raw` or a `Value`, and so needs no second check.
    pub(crate) fn trusted(text: &'a str) -> Self {
        Self(text)
    }

    /// The value exactly as it was written.
    pub fn text(self) -> &'a str {
        self.0
    }

    /// Reads one member of an object. A missing member reads as `null`, so it suits an `Option`.
    ///
    /// # Errors
    /// If this is not an object, or the member does not fit `T`.
    pub fn member<T: FromJson>(self, name: &str) -> Result<T, Error> {
        read_member(name, self.find_member(name)?)
    }

    /// Reads one member of an object, or makes a value if it is missing.
    ///
    /// # Errors
    /// If this is not an object, or the member does not fit `T`.
    pub fn member_or_else<T: FromJson>(
        self,
        name: &str,
        default: impl FnOnce() -> T,
    ) -> Result<T, Error> {
        match self.find_member(name)? {
            None => Ok(default()),
            found => read_member(name, found),
        }
    }

    fn find_member(self, name: &str) -> Result<Option<Self>, Error> {
        if !self.is_object() {
            return Err(Error::expected("an object", self));
        }
        Ok(self.get(name))
    }

    /// Fails on a member with any other name, which is likely to be a slip.
    pub(crate) fn only(self, names: &[&str]) -> Result<(), Error> {
        let mut keys = self.members().map(|(key, _)| key);
        match keys.find(|key| !names.contains(&&*key.as_word())) {
            Some(unknown) => Err(Error::expected(&names.join(" or "), unknown)),
            None => Ok(()),
        }
    }

    pub(crate) fn is_array(self) -> bool {
        matches!(self.0.as_bytes(), [b'[', ..])
    }

    pub(crate) fn is_object(self) -> bool {
        matches!(self.0.as_bytes(), [b'{', ..])
    }

    /// A string's content. Half a surrogate pair, which no `str` can hold, becomes U+FFFD.
    pub(crate) fn as_str(self) -> Option<Cow<'a, str>> {
        let [b'"', bytes @ .., b'"'] = self.0.as_bytes() else {
            return None;
        };
        let inner = &self.0[1..bytes.len() + 1];
        Some(if plain_length(bytes) == bytes.len() {
            inner.into()
        } else {
            unescape(inner).into()
        })
    }

    /// A string's content, or any other value's JSON.
    pub(crate) fn as_word(self) -> Cow<'a, str> {
        if let Some(text) = self.as_str() {
            text
        } else {
            self.0.into()
        }
    }

    pub(crate) fn to_value(self) -> Value {
        Scanner::new(self.0).build().unwrap_or_default()
    }

    /// An array's items. Any other value has none.
    pub(crate) fn items(self) -> impl Iterator<Item = Raw<'a>> {
        let mut scanner = self.inside(self.is_array());
        from_fn(move || {
            if !scanner.more(b']').ok()? {
                return None;
            }
            scanner.skip().ok()
        })
    }

    /// An object's keys and values. Any other value has none.
    pub(crate) fn members(self) -> Members<'a> {
        Members(self.inside(self.is_object()))
    }

    /// Of members with the same name the last counts, as in Ruby.
    pub(crate) fn get(self, name: &str) -> Option<Self> {
        self.inside(self.is_object()).find(name).ok()?
    }

    fn inside(self, has_inside: bool) -> Scanner<'a> {
        let mut scanner = Scanner::new(if has_inside { self.0 } else { "" });
        if has_inside {
            // A fresh scanner is at no depth, so this cannot fail.
            let _ = scanner.open();
        }
        scanner
    }
}

pub(crate) struct Members<'a>(Scanner<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Raw<'a>, Raw<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        if !self.0.more(b'}').ok()? {
            return None;
        }
        Some((self.0.key().ok()?, self.0.skip().ok()?))
    }
}

fn read_member<T: FromJson>(name: &str, raw: Option<Raw>) -> Result<T, Error> {
    read_optional(raw).map_err(|error| error.under(format_args!(".{name}")))
}

/// Reads a value that may be absent, which only a type that accepts `null` puts up with.
pub(super) fn read_optional<T: FromJson>(raw: Option<Raw>) -> Result<T, Error> {
    match raw {
        Some(raw) => T::from_json(raw),
        None => T::from_json(Raw::NULL).map_err(|_| Error::new("missing".into())),
    }
}

fn unescape(mut rest: &str) -> String {
    let mut out = String::with_capacity(rest.len());
    while let Some(at) = rest.find('\\') {
        out.push_str(&rest[..at]);
        rest = &rest[at..];
        let units = from_fn(|| {
            let (unit, length) = match rest.strip_prefix('\\')?.bytes().next()? {
                b'u' => (u16::from_str_radix(&rest[2..6], 16).ok()?, 6),
                b'b' => (8, 2),
                b'f' => (12, 2),
                b'n' => (10, 2),
                b'r' => (13, 2),
                b't' => (9, 2),
                itself => (itself.into(), 2),
            };
            rest = &rest[length..];
            Some(unit)
        });
        out.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
    }
    out + rest
}
