//! The wire protocol: commands out, RESP2 and RESP3 replies in.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use crate::clock::Moment;
use crate::error::{Error, ErrorKind, Result};
pub(crate) use crate::json::decimal;

const MAX_DEPTH: usize = 16;
const MAX_LINE: u64 = 64 * 1024;
/// Of a string in bytes, or of an array in items. It is Redis's own limit for a string.
const MAX_LENGTH: i64 = 512 * 1024 * 1024;

/// The words of one command, encoded as they are added.
#[derive(Clone, Default)]
pub(crate) struct Command {
    words: usize,
    encoded: Vec<u8>,
}

/// Something that can be one word of a command.
pub(crate) trait Word {
    fn add_to(&self, words: &mut dyn Words);
}

/// What words are added to.
pub(crate) trait Words {
    /// Adds one word made of several parts.
    fn push(&mut self, parts: &[&[u8]]);
}

impl Words for Command {
    fn push(&mut self, parts: &[&[u8]]) {
        Self::push(self, parts);
    }
}

impl Command {
    pub(crate) fn new(words: &[&dyn Word]) -> Self {
        let mut command = Self::default();
        command.extend(words);
        command
    }

    /// For a long word, which is then copied only once.
    pub(crate) fn of_one(word: &[u8]) -> Self {
        let mut command = Self::default();
        command.encoded.reserve_exact(word.len() + 32);
        command.push(&[word]);
        command
    }

    pub(crate) fn extend(&mut self, words: &[&dyn Word]) {
        for word in words {
            word.add_to(self);
        }
    }

    /// Adds one word made of several parts.
    pub(crate) fn push(&mut self, parts: &[&[u8]]) {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.words += 1;
        self.encoded.push(b'$');
        self.encoded
            .extend_from_slice(decimal(length as u64, &mut [0; 20]));
        self.encoded.extend_from_slice(b"\r\n");
        for part in parts {
            self.encoded.extend_from_slice(part);
        }
        self.encoded.extend_from_slice(b"\r\n");
    }

    pub(crate) fn len(&self) -> usize {
        self.words
    }

    /// No fewer bytes than it takes on the wire.
    pub(super) fn size(&self) -> usize {
        self.encoded.len() + 16
    }

    /// Writes the command that these pieces make together.
    pub(crate) fn write(pieces: &[&Self], out: &mut impl Write) -> io::Result<()> {
        let words: usize = pieces.iter().map(|piece| piece.words).sum();
        write!(out, "*{words}\r\n")?;
        for piece in pieces {
            out.write_all(&piece.encoded)?;
        }
        Ok(())
    }
}

impl<T: Word + ?Sized> Word for &T {
    fn add_to(&self, words: &mut dyn Words) {
        T::add_to(self, words);
    }
}

/// One word, made of both.
impl Word for (&str, &str) {
    fn add_to(&self, words: &mut dyn Words) {
        words.push(&[self.0.as_bytes(), self.1.as_bytes()]);
    }
}

macro_rules! words {
    ($($($type:ty),+ => |$word:ident| $bytes:expr;)+) => {$($(
        impl Word for $type {
            fn add_to(&self, words: &mut dyn Words) {
                let $word = self;
                words.push(&[$bytes]);
            }
        }
    )+)+};
}

words! {
    str, String, Arc<str> => |text| text.as_bytes();
    [u8], Vec<u8> => |bytes| bytes;
    u64 => |number| decimal(*number, &mut [0; 20]);
    u32, usize => |number| decimal(*number as u64, &mut [0; 20]);
    i32, i64, Moment => |number| number.to_string().as_bytes();
}

/// A reply. RESP3's maps and sets come as arrays and its doubles as text, as they would in RESP2.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Reply {
    #[default]
    Nil,
    Integer(i64),
    Bytes(Vec<u8>),
    Array(Vec<Reply>),
    Error(String),
    /// A message that answers no command.
    Push(Vec<Reply>),
}

/// These read leniently: a reply of another shape reads as empty.
impl Reply {
    /// Turns an error inside a larger reply into an error.
    pub(crate) fn checked(self) -> Result<Self> {
        match self {
            Self::Error(said) => Err(Error::new(
                ErrorKind::Refused,
                format!("Redis said: {}", super::refusal::explained(&said)),
            )),
            reply => Ok(reply),
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self {
            bytes
        } else {
            &[]
        }
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(self.bytes()).unwrap_or("")
    }

    pub(crate) fn integer(&self) -> i64 {
        if let Self::Integer(number) = self {
            *number
        } else {
            self.text().parse().unwrap_or(0)
        }
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        if let Self::Bytes(bytes) = self {
            bytes
        } else {
            Vec::new()
        }
    }

    pub(crate) fn into_items(self) -> std::vec::IntoIter<Self> {
        if let Self::Array(items) = self {
            items.into_iter()
        } else {
            Default::default()
        }
    }

    /// The first `N` items of an array.
    pub(crate) fn into_parts<const N: usize>(self) -> [Self; N] {
        let mut items = self.into_items();
        std::array::from_fn(|_| items.next().unwrap_or_default())
    }

    /// An array of names and values, two by two.
    pub(crate) fn into_pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut items = self.into_items();
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    pub(crate) fn into_texts(self) -> Vec<String> {
        self.into_items()
            .map(|item| item.text().to_owned())
            .collect()
    }
}

#[cfg(any(test, fuzzing))]
pub(crate) fn read(input: &mut impl BufRead) -> io::Result<Reply> {
    read_reusing(input, &mut Vec::new())
}

/// Takes the memory for strings from `spare` while it lasts.
pub(crate) fn read_reusing(
    input: &mut impl BufRead,
    spare: &mut Vec<Vec<u8>>,
) -> io::Result<Reply> {
    Parser {
        input,
        line: Vec::new(),
        spare,
    }
    .reply(0)
}

struct Parser<'a, R> {
    input: &'a mut R,
    line: Vec<u8>,
    spare: &'a mut Vec<Vec<u8>>,
}

impl<R: BufRead> Parser<'_, R> {
    fn reply(&mut self, depth: usize) -> io::Result<Reply> {
        if depth > MAX_DEPTH {
            return Err(malformed("a reply is nested deeper than the limit of 16"));
        }
        let (kind, rest) = self.line()?;
        let number = || {
            let number = str::from_utf8(rest)
                .ok()
                .and_then(|text| text.parse::<i64>().ok());
            number.ok_or_else(|| malformed("a reply has a malformed number"))
        };
        let length = match kind {
            b'+' | b',' | b'(' => return Ok(Reply::Bytes(rest.to_vec())),
            b'-' => return Ok(Reply::Error(String::from_utf8_lossy(rest).into_owned())),
            b':' => return number().map(Reply::Integer),
            b'#' => return Ok(Reply::Integer((rest == b"t").into())),
            b'_' => return Ok(Reply::Nil),
            b'$' | b'=' | b'!' | b'*' | b'~' | b'%' | b'|' | b'>' => match number()? {
                -1 => return Ok(Reply::Nil),
                length @ 0..=MAX_LENGTH => length as usize,
                _ => return Err(malformed("a reply is longer than the limit of 512 MiB")),
            },
            _ => return Err(malformed("the server does not speak Redis's protocol")),
        };
        Ok(match kind {
            b'$' => Reply::Bytes(self.bytes(length)?),
            // A verbatim string starts with its format, as in `txt:`.
            b'=' => Reply::Bytes(self.bytes(length)?.split_off(length.min(4))),
            b'!' => Reply::Error(String::from_utf8_lossy(&self.bytes(length)?).into_owned()),
            b'>' => Reply::Push(self.items(length, depth)?),
            b'%' => Reply::Array(self.items(length * 2, depth)?),
            // Attributes annotate the reply that follows them.
            b'|' => self
                .items(length * 2, depth)
                .and_then(|_| self.reply(depth + 1))?,
            _ => Reply::Array(self.items(length, depth)?),
        })
    }

    fn line(&mut self) -> io::Result<(u8, &[u8])> {
        self.line.clear();
        self.input
            .by_ref()
            .take(MAX_LINE)
            .read_until(b'\n', &mut self.line)?;
        match self.line.as_slice() {
            [kind, rest @ .., b'\r', b'\n'] => Ok((*kind, rest)),
            [.., b'\n'] => Err(malformed("the server does not speak Redis's protocol")),
            long if long.len() as u64 == MAX_LINE => {
                Err(malformed("a reply's line is over 64 KiB"))
            }
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    /// Beyond 1 KiB, memory grows with what arrives, never with what a length declares.
    fn bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.clear();
        // A spare that is a little too short would otherwise double.
        bytes.reserve_exact(length.min(1024) + 2);
        while bytes.len() < length + 2 {
            let arrived = match self.input.fill_buf() {
                Ok([]) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(arrived) => &arrived[..arrived.len().min(length + 2 - bytes.len())],
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(cause) => return Err(cause),
            };
            let count = arrived.len();
            bytes.extend_from_slice(arrived);
            self.input.consume(count);
        }
        let ends_well = matches!(bytes[..], [.., b'\r', b'\n']);
        bytes.truncate(length);
        if ends_well {
            Ok(bytes)
        } else {
            Err(malformed("a string overruns its length"))
        }
    }

    fn items(&mut self, count: usize, depth: usize) -> io::Result<Vec<Reply>> {
        let mut items = Vec::with_capacity(count.min(512));
        for _ in 0..count {
            items.push(self.reply(depth + 1)?);
        }
        Ok(items)
    }
}

fn malformed(problem: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}
