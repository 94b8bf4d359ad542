//! Saving and restoring what changes during a run.

use std::io::{self, Read, Write};

use bytemuck::Pod;
use rand::SeedableRng;

use crate::Random;

/// A checkpoint that is being written or read.
///
/// A type lists its changing state once, in a `persist` method that serves both directions, so saving
/// and restoring cannot drift apart. To restore, build the value afresh and call `persist`. The first
/// failure is kept for [`finish`](Self::finish), and the calls after it do nothing.
pub struct Archive<'a> {
    direction: Direction<'a>,
    outcome: io::Result<()>,
    /// The format of the checkpoint. What came with a later one is passed over.
    pub version: u32,
}

enum Direction<'a> {
    Saving(&'a mut dyn Write),
    Restoring(&'a mut dyn Read),
}

impl<'a> Archive<'a> {
    /// The format that is written.
    pub const VERSION: u32 = 2;

    /// An archive that writes what it is shown.
    pub fn saving(out: &'a mut dyn Write) -> Self {
        Self { direction: Direction::Saving(out), outcome: Ok(()), version: Self::VERSION }
    }

    /// An archive that overwrites what it is shown.
    pub fn restoring(input: &'a mut dyn Read) -> Self {
        Self { direction: Direction::Restoring(input), outcome: Ok(()), version: Self::VERSION }
    }

    /// Whether values are being overwritten, so that what derives from them needs recomputing.
    pub fn is_restoring(&self) -> bool {
        matches!(self.direction, Direction::Restoring(_))
    }

    /// Numbers whose count is fixed by the settings.
    pub fn slice<T: Pod>(&mut self, values: &mut [T]) {
        if self.outcome.is_ok() {
            self.outcome = match &mut self.direction {
                Direction::Saving(out) => out.write_all(bytemuck::cast_slice(values)),
                Direction::Restoring(input) => input.read_exact(bytemuck::cast_slice_mut(values)),
            };
        }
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
