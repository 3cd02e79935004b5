//! Nested lists of words in MessagePack, which Redis's Lua reads with one call.
//!
//! All the moves of a call travel as one such argument, but for the payloads that are sent apart.

use crate::redis::Word;
use crate::redis::resp::Words;

const LIST: u8 = 0xdd;
const NUMBER: u8 = 0xce;
const TEXT: u8 = 0xdb;
/// Below these bounds a number is its own first byte, and a text's length is added to `SHORT_TEXT`.
const SMALL: usize = 128;
const SHORT: usize = 32;
const SHORT_TEXT: u8 = 0xa0;

/// A list, which is valid whenever it is read. Items go to the innermost list that is open.
pub(crate) struct Packed {
    bytes: Vec<u8>,
    /// Where each open list's length is written, outermost first.
    open: Vec<usize>,
}

impl Packed {
    pub(crate) fn new() -> Self {
        let mut bytes = Vec::with_capacity(64);
        bytes.extend([LIST, 0, 0, 0, 0]);
        Self {
            bytes,
            open: vec![1],
        }
    }

    pub(crate) fn open_list(&mut self) {
        self.start_item(LIST, 0);
        self.open.push(self.bytes.len() - 4);
    }

    pub(crate) fn close_list(&mut self) {
        self.open.pop();
    }

    pub(crate) fn words(&mut self, words: &[&dyn Word]) -> &mut Self {
        for word in words {
            word.add_to(self);
        }
        self
    }

    /// Adds a job's number, which Lua gets as one, and then what a step needs to know of that job.
    pub(crate) fn row(&mut self, number: usize, words: &[&dyn Word]) -> &mut Self {
        self.number(number).words(words)
    }

    pub(crate) fn number(&mut self, number: usize) -> &mut Self {
        self.start_item(NUMBER, number);
        self
    }

    pub(crate) fn list(&mut self, words: &[&dyn Word]) {
        self.open_list();
        self.words(words).close_list();
    }

    pub(super) fn append(&mut self, list: &Self) {
        self.count_item();
        self.bytes.extend_from_slice(&list.bytes);
    }

    /// How many lists are open inside this one.
    pub(super) fn depth(&self) -> usize {
        self.open.len() - 1
    }

    /// Of the outermost list.
    pub(super) fn len(&self) -> usize {
        let length = self.bytes[self.open[0]..].first_chunk();
        length.map_or(0, |bytes| u32::from_be_bytes(*bytes) as usize)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn start_item(&mut self, kind: u8, number: usize) {
        self.count_item();
        match (kind, (number as u32).to_be_bytes()) {
            (NUMBER, [.., last]) if number < SMALL => self.bytes.push(last),
            (TEXT, [.., last]) if number < SHORT => self.bytes.push(SHORT_TEXT + last),
            (_, [a, b, c, d]) => self.bytes.extend_from_slice(&[kind, a, b, c, d]),
        }
    }

    fn count_item(&mut self) {
        let at = self.open[self.depth()];
        if let Some(length) = self.bytes[at..].first_chunk_mut() {
            *length = (u32::from_be_bytes(*length) + 1).to_be_bytes();
        }
    }
}

impl Words for Packed {
    fn push(&mut self, parts: &[&[u8]]) {
        self.start_item(TEXT, parts.iter().map(|part| part.len()).sum());
        for part in parts {
            self.bytes.extend_from_slice(part);
        }
    }
}

/// Rows, grouped by a word that they share, which then travels once for each group.
#[derive(Default)]
pub(crate) struct Groups(pub(super) Vec<(String, Packed)>);

impl Groups {
    pub(crate) fn rows(&mut self, word: &str) -> &mut Packed {
        let known = self.0.iter().position(|(other, _)| other == word);
        let position = known.unwrap_or_else(|| {
            self.0.push((word.to_owned(), Packed::new()));
            self.0.len() - 1
        });
        &mut self.0[position].1
    }
}
