//! Numbers that start on a cache line.

use std::ops::{Deref, DerefMut};

use valiter_memory::HUGE_PAGE;

/// The numbers in a cache line, which is also the widest vector.
pub(crate) const LINE: usize = 16;

/// `length` rounded up to whole lines.
pub(crate) fn padded(length: usize) -> usize {
    length.next_multiple_of(LINE)
}

/// A slice of whole cache lines, so that no vector straddles two and no loop has a remainder.
#[derive(Debug)]
pub struct Aligned {
    numbers: Vec<f32>,
    start: usize,
}

impl Aligned {
    /// At least `length` zeros. Many of them lie on huge pages, which is worth a tenth of an update.
    pub fn zeros(length: usize) -> Self {
        let page = HUGE_PAGE / size_of::<f32>();
        let unit = if length >= page / 4 { page } else { LINE };
        let mut numbers = valiter_memory::zeros::<f32>(length.next_multiple_of(unit) + unit);
        let start = numbers.as_ptr().align_offset(unit * size_of::<f32>());
        numbers.truncate(start + padded(length));
        Self { numbers, start }
    }

    /// Its first `length` numbers, or as many zeros if it had to grow.
    #[inline]
    pub(crate) fn at_least(&mut self, length: usize) -> &mut [f32] {
        if self.len() < length {
            *self = Self::zeros(length);
        }
        &mut self[..length]
    }
}

impl Clone for Aligned {
    fn clone(&self) -> Self {
        let mut copy = Self::zeros(self.len());
        copy.copy_from_slice(self);
        copy
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.numbers[self.start..]
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.numbers[self.start..]
    }
}
