//! The words, numbers and colons of a Cassandra file.

use crate::error::{Result, quoted, refuse};
use crate::number::Notation;

#[derive(Clone)]
pub struct Tokens<'a> {
    /// The next token; empty at the end.
    pub next: &'a [u8],
    /// The line of that token.
    pub line: u32,
    /// The text from that token on.
    rest: &'a [u8],
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let mut tokens = Self { next: &[], line: 1, rest: text };
        tokens.take();
        tokens
    }

    pub fn take(&mut self) -> &'a [u8] {
        let (mut rest, mut line, mut in_comment) =
            (&self.rest[self.next.len()..], self.line, false);
        while let [byte, after @ ..] = rest {
            let ends_line = *byte == b'\n' || *byte == b'\r' && after.first() != Some(&b'\n');
            in_comment = *byte == b'#' || in_comment && !ends_line;
            if !in_comment && !byte.is_ascii_whitespace() {
                // Only now, so that the end of the file is on the line of its last token.
                self.line = line;
                break;
            }
            (rest, line) = (after, line.saturating_add(ends_line.into()));
        }
        let ends = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b':' | b'#');
        let len = rest.iter().position(ends).map_or(rest.len(), |len| len.max(1));
        self.rest = rest;
        std::mem::replace(&mut self.next, &rest[..len])
    }

    /// Cuts the next token short where the grammar needs no space: around `*`, and before the sign
    /// of a second number. It is not done at once, as people also use these in names.
    pub fn split(&mut self) {
        let is_numeric = matches!(self.next, [b'0'..=b'9' | b'.' | b'-' | b'+', ..]);
        let ends = |pair: &[u8]| match *pair {
            [b'*', _] | [_, b'*'] => true,
            [b'0'..=b'9' | b'.', b'-' | b'+'] => is_numeric,
            _ => false,
        };
        if let Some(last) = self.next.windows(2).position(ends) {
            self.next = &self.next[..=last];
        }
    }

    /// Takes the next token if it is `word`.
    pub fn accept(&mut self, word: &str) -> bool {
        self.next.eq_ignore_ascii_case(word.as_bytes()) && !self.take().is_empty()
    }

    /// Whether a new entry starts here, or the file ends.
    pub fn at_entry(&self) -> bool {
        let mut ahead = self.clone();
        if ahead.accept("start") {
            _ = ahead.accept("include") || ahead.accept("exclude");
        } else if ahead.take().is_empty() {
            return true;
        }
        ahead.next == b":"
    }

    pub fn number(&mut self) -> Result<f64> {
        // The grammar lets a sign stand apart from its number.
        let sign = if self.accept("-") { -1.0 } else { 1.0 };
        self.accept("+");
        self.split();
        match Notation::strict(self.next) {
            Ok(number) => {
                self.take();
                Ok(sign * number)
            }
            Err(_) => self.expected("a number"),
        }
    }

    /// An error that says what should come next.
    pub fn expected<T>(&self, what: &str) -> Result<T> {
        let found = if self.next.is_empty() { "the end".into() } else { quoted(self.next) };
        refuse!("line {}: expected {what}, but found {found}", self.line)
    }
}
