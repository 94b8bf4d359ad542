//! Cuts delimited text into blocks of whole rows, which threads can then split on their own.

use std::io::{Cursor, Read};

use memchr::{memchr, memchr_iter, memchr2, memrchr};

use crate::error::{Result, refuse};

/// Small enough to stay in a core's cache while it is split.
pub const BLOCK: usize = 1 << 18;
const LONGEST_ROW: usize = 1 << 24;

pub struct Blocks<R> {
    source: R,
    pub separator: u8,
    /// Text that was read but not yet handed out. It starts at the start of a row.
    pub pending: Vec<u8>,
    /// The line on which `pending` starts.
    pub line: u32,
    ended: bool,
    /// Whether lines end in a lone carriage return, as in Excel's "CSV (Macintosh)".
    returns_only: Option<bool>,
}

impl<R: Read> Blocks<R> {
    /// Reads the head of `source` into `pending`.
    pub fn new(source: R) -> Result<Self> {
        let (pending, separator) = (Vec::new(), b',');
        let mut blocks =
            Self { source, separator, pending, line: 1, ended: false, returns_only: None };
        blocks.read_more()?;
        Ok(blocks)
    }

    /// Whether the whole of the source has been read.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// The text that has not been handed out.
    pub fn into_rest(self) -> impl Read {
        Cursor::new(self.pending).chain(self.source)
    }

    /// Fills `block` with rows, the last ending in a newline, and returns its first line.
    pub fn next(&mut self, block: &mut Vec<u8>) -> Result<Option<u32>> {
        if !self.ended && self.pending.len() < BLOCK / 2 {
            self.read_more()?;
        }
        let end = loop {
            match whole_rows(&self.pending, self.separator) {
                0 if self.pending.is_empty() => return Ok(None),
                0 if self.ended || self.pending.len() > LONGEST_ROW => {
                    match memchr(b'\n', &self.pending) {
                        Some(_) => refuse!("line {}: a quote opens and never closes", self.line),
                        None => refuse!("line {}: the row is longer than 16 MB", self.line),
                    }
                }
                0 => self.read_more()?,
                end => break end,
            }
        };
        std::mem::swap(block, &mut self.pending);
        self.pending.clear();
        self.pending.extend_from_slice(&block[end..]);
        block.truncate(end);
        let first = self.line;
        match first.checked_add(memchr_iter(b'\n', block).count() as u32) {
            Some(line) => self.line = line,
            None => refuse!("the file has more than {} lines", u32::MAX),
        }
        Ok(Some(first))
    }

    fn read_more(&mut self) -> Result<()> {
        let start = self.pending.len();
        self.pending.resize(start + BLOCK, 0);
        let mut end = start;
        while end < self.pending.len() && !self.ended {
            let count = self.source.read(&mut self.pending[end..])?;
            (end, self.ended) = (end + count, count == 0);
        }
        self.pending.truncate(end);
        let fresh = &mut self.pending[start..];
        let ends_in_return = || {
            let first = memchr2(b'\n', b'\r', fresh);
            first.is_some_and(|at| !fresh[at..].iter().take(3).any(|&byte| byte == b'\n'))
        };
        if *self.returns_only.get_or_insert_with(ends_in_return) {
            fresh.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        if self.ended {
            self.pending.push(b'\n');
        }
        Ok(())
    }
}

/// Where the last whole row of `text` ends: after its last newline that is not inside quotes.
pub fn whole_rows(text: &[u8], separator: u8) -> usize {
    let mut quotes = Vec::new();
    let mut opened = None;
    for at in memchr_iter(b'"', text) {
        // A quote opens a cell only at its start. Straight after a closing one, it is an escape.
        let opens = || {
            at == 0
                || [separator, b'\n'].contains(&text[at - 1])
                || quotes.last().is_some_and(|&(_, end)| end == at)
        };
        match opened.take() {
            Some(start) => quotes.push((start, at + 1)),
            None => opened = opens().then_some(at),
        }
    }
    let mut end = opened.unwrap_or(text.len());
    for (before, after) in quotes.into_iter().rev().chain([(0, 0)]) {
        if let Some(newline) = memrchr(b'\n', &text[after..end]) {
            return after + newline + 1;
        }
        end = before;
    }
    0
}
