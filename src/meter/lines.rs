//! The lines of Python that stacks have passed through.
//!
//! Code may be freed before anyone asks what a stack meant, and its address be used again. So a
//! stack has a hash of each line, and the names are copied here.

use std::ops::Range;

use super::cpython::{Frame, Text};
use super::pages::Pages;
use super::table::{Table, mix};
use crate::readings::Address;

/// No return address has this bit.
const IS_LINE: usize = 1 << (usize::BITS - 1);

/// What stands for the frame among the return addresses of a stack.
pub(super) fn word(frame: &Frame) -> usize {
    frame.file.hash(frame.function.hash(mix(1, frame.line.into()))) as usize | IS_LINE
}

/// The file's name is at `start` among the names, and the function's follows it up to `end`.
#[derive(Clone, Copy)]
struct Line {
    start: usize,
    function: usize,
    end: usize,
    number: u32,
}

pub(super) struct Lines {
    list: Pages<Line>,
    by_word: Table<usize>,
    names: Pages<char>,
}

impl Lines {
    pub const fn new() -> Self {
        Self { list: Pages::new(), by_word: Table::new(), names: Pages::new() }
    }

    pub fn record(&mut self, frame: &Frame) {
        let word = word(frame) as u64;
        if self.by_word.get(word).is_none() {
            let (file, function) = (self.copy(frame.file), self.copy(frame.function));
            self.by_word.insert(word, self.list.len());
            let (start, end) = (file.start, function.end);
            self.list.push(Line { start, function: function.start, end, number: frame.line });
        }
    }

    fn copy(&mut self, text: Text<'_>) -> Range<usize> {
        let start = self.names.len();
        text.chars().for_each(|character| self.names.push(character));
        start..self.names.len()
    }

    /// `None` for a return address.
    pub fn locate(&self, word: usize) -> Option<Address> {
        let line = self.list[self.by_word.get(word as u64)?];
        Some(Address::Python {
            file: self.names[line.start..line.function].iter().collect(),
            function: self.names[line.function..line.end].iter().collect(),
            line: line.number,
        })
    }
}
