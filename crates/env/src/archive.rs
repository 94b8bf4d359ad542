//! Saving and restoring what changes during a run.
//!
//! An archive is a series of records, each after its length in 8 bytes. Two lengths that no record has
//! mark where a section ends, and where one begins, whose name is the next record. Version 1 is the
//! same without lengths, marks and [optional](Archive::optional) sections.

use std::io::{self, Read, Write};

use bytemuck::Pod;
use rand::SeedableRng;

use crate::Random;

const BEGIN: u64 = u64::MAX;
const END: u64 = u64::MAX - 1;

/// A checkpoint that is being written or read.
///
/// A type lists its changing state once, in a `persist` method that serves both directions, so saving
/// and restoring cannot drift apart. To restore, build the value afresh and call `persist`. The first
/// failure is kept for [`finish`](Self::finish), and the calls after it do nothing.
pub struct Archive<'a> {
    direction: Direction<'a>,
    outcome: io::Result<()>,
    is_version_1: bool,
    /// The names of the open sections.
    path: Vec<String>,
    /// What has been read ahead.
    next: Option<Mark>,
}

#[derive(Clone, PartialEq)]
enum Mark {
    Record(u64),
    Begin(String),
    End,
}

enum Direction<'a> {
    Saving(&'a mut dyn Write),
    Restoring(&'a mut dyn Read),
}

impl<'a> Archive<'a> {
    /// The format that is written.
    pub const VERSION: u32 = 3;

    fn new(direction: Direction<'a>) -> Self {
        Self { direction, outcome: Ok(()), is_version_1: false, path: Vec::new(), next: None }
    }

    /// An archive that writes what it is shown.
    pub fn saving(out: &'a mut dyn Write) -> Self {
        Self::new(Direction::Saving(out))
    }

    /// An archive that overwrites what it is shown.
    pub fn restoring(input: &'a mut dyn Read) -> Self {
        Self::new(Direction::Restoring(input))
    }

    /// The same from a checkpoint of this `version`.
    pub fn restoring_version(input: &'a mut dyn Read, version: u32) -> Self {
        let mut archive = Self { is_version_1: version == 1, ..Self::restoring(input) };
        if version != 1 && version != Self::VERSION {
            archive.refuse("its format is that of no release");
        }
        archive
    }

    /// What `persist` shows it, under a `name`. Restoring passes over the sections that come before it,
    /// and those left in it, so a later valiter may drop any.
    pub fn section<R>(&mut self, name: &str, persist: impl FnOnce(&mut Self) -> R) -> R {
        if self.is_version_1 {
            return persist(self);
        }
        self.path.push(name.into());
        self.mark(Mark::Begin(name.into()));
        let result = persist(self);
        self.mark(Mark::End);
        self.path.pop();
        result
    }

    /// A section that a checkpoint may lack, as each one must that is new. Returns whether it was there.
    pub fn optional(&mut self, name: &str, persist: impl FnOnce(&mut Self)) -> bool {
        let is_there =
            !self.is_restoring() || !self.is_version_1 && *self.peek() == Mark::Begin(name.into());
        is_there.then(|| self.section(name, persist)).is_some()
    }

    fn bytes(&mut self, bytes: &mut [u8]) {
        if self.outcome.is_ok() {
            self.outcome = match &mut self.direction {
                Direction::Saving(out) => out.write_all(bytes),
                Direction::Restoring(input) => input.read_exact(bytes),
            };
        }
    }

    fn word(&mut self, word: u64) -> u64 {
        let mut bytes = word.to_le_bytes();
        self.bytes(&mut bytes);
        u64::from_le_bytes(bytes)
    }

    /// Reads the next `length` bytes, and keeps the first 256.
    fn read(&mut self, length: u64) -> Vec<u8> {
        let mut kept = vec![0; length.min(256) as usize];
        self.bytes(&mut kept);
        if let (Direction::Restoring(input), Ok(())) = (&mut self.direction, &self.outcome) {
            self.outcome =
                io::copy(&mut input.take(length - kept.len() as u64), &mut io::sink()).map(drop);
        }
        kept
    }

    fn peek(&mut self) -> &Mark {
        let mark = self.next.take().unwrap_or_else(|| match self.word(END) {
            END => Mark::End,
            BEGIN => {
                let length = self.word(0);
                Mark::Begin(String::from_utf8_lossy(&self.read(length)).into())
            }
            length => Mark::Record(length),
        });
        self.next.insert(mark)
    }

    /// Writes a `mark`, or reads up to it past any other sections.
    fn mark(&mut self, mark: Mark) {
        if !self.is_restoring() {
            return match mark {
                Mark::Record(length) => _ = self.word(length),
                Mark::End => _ = self.word(END),
                Mark::Begin(name) => {
                    self.word(BEGIN);
                    self.slice(&mut name.into_bytes());
                }
            };
        }
        let mut depth = 0;
        while self.outcome.is_ok() {
            self.peek();
            match self.next.take() {
                Some(found) if depth == 0 && found == mark => return,
                Some(Mark::Begin(_)) => depth += 1,
                Some(Mark::End) if depth > 0 => depth -= 1,
                Some(Mark::Record(length)) if depth > 0 => _ = self.read(length),
                _ => self.refuse(&format!(
                    "it belongs to another run, for '{}' does not fit",
                    self.path.join("/")
                )),
            }
        }
    }

    /// Whether values are being overwritten, so that what derives from them needs recomputing.
    pub fn is_restoring(&self) -> bool {
        matches!(self.direction, Direction::Restoring(_))
    }

    /// Numbers whose count is fixed by the settings.
    pub fn slice<T: Pod>(&mut self, values: &mut [T]) {
        if !self.is_version_1 {
            self.mark(Mark::Record(size_of_val(values) as u64));
        }
        self.bytes(bytemuck::cast_slice_mut(values));
    }

    /// One number, or an array of them.
    pub fn value<T: Pod>(&mut self, value: &mut T) {
        self.slice(std::slice::from_mut(value));
    }

    /// Numbers whose count changes.
    pub fn vector<T: Pod>(&mut self, values: &mut Vec<T>) {
        let mut length = values.len();
        self.value(&mut length);
        if values.try_reserve_exact(length.saturating_sub(values.len())).is_err() {
            return self.refuse("a length is beyond this machine's memory");
        }
        values.resize(length, T::zeroed());
        self.slice(values);
    }

    /// A yes or no.
    pub fn flag(&mut self, flag: &mut bool) {
        let mut byte = u8::from(*flag);
        self.value(&mut byte);
        *flag = byte != 0;
    }

    /// A random stream.
    pub fn random(&mut self, random: &mut Random) {
        let mut state = random.state();
        self.value(&mut state);
        *random = Random::from_seed(state);
    }

    /// Fails the archive because what was read makes no sense.
    pub fn refuse(&mut self, cause: &str) {
        if self.outcome.is_ok() {
            self.outcome = Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
    }

    /// Whether every call so far succeeded.
    pub fn finish(self) -> io::Result<()> {
        self.outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sections_may_come_and_go_and_a_misfit_is_named() {
        let mut saved = Vec::new();
        Archive::saving(&mut saved).section("run", |archive| {
            archive.section("dropped", |it| it.section("inner", |it| it.slice(&mut [1u8; 999])));
            archive.section("kept", |archive| archive.value(&mut 7u32));
            archive.optional("dropped too", |archive| archive.value(&mut 8u32));
        });
        let (mut input, mut number) = (&saved[..], 0u32);
        let mut archive = Archive::restoring(&mut input);
        archive.section("run", |archive| {
            assert!(!archive.optional("new", |_| unreachable!()));
            archive.section("kept", |archive| archive.value(&mut number));
        });
        assert!(archive.finish().is_ok() && input.is_empty() && number == 7);

        let mut input = &saved[..];
        let mut archive = Archive::restoring(&mut input);
        archive.section("run", |it| it.section("kept", |archive| archive.value(&mut 0u64)));
        assert!(archive.finish().unwrap_err().to_string().contains("'run/kept' does not fit"));
    }
}
