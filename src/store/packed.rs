//! Nested lists of words in MessagePack, which Redis's Lua reads with one call.
//!
//! All the moves of a call travel as one such argument, so no server's limit on the number of
//! arguments is ever met.

use crate::redis::Word;
use crate::redis::resp::Words;

const LIST: u8 = 0xdd;
const NUMBER: u8 = 0xce;
const TEXT: u8 = 0xdb;

/// A list, which is valid whenever it is read. Items go to the innermost list that is open.
pub(crate) struct Packed {
    bytes: Vec<u8>,
    /// Where each open list's length is written, outermost first.
    open: Vec<usize>,
}

impl Packed {
    pub(crate) fn new() -> Self {
        let mut bytes = Vec::with_capacity(1024);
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
        self.start_item(NUMBER, number);
        self.words(words)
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
        self.length_at(self.open[0]) as usize
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn start_item(&mut self, kind: u8, number: usize) {
        self.count_item();
        self.bytes.push(kind);
        self.bytes.extend_from_slice(&(number as u32).to_be_bytes());
    }

    fn count_item(&mut self) {
        let at = self.open[self.depth()];
        let length = self.length_at(at) + 1;
        self.bytes[at..at + 4].copy_from_slice(&length.to_be_bytes());
    }

    fn length_at(&self, at: usize) -> u32 {
        let bytes = self.bytes[at..].first_chunk();
        bytes.map_or(0, |bytes| u32::from_be_bytes(*bytes))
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
