//! Numbers that start on a cache line.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

/// The numbers in a cache line, which is also the widest vector.
pub(crate) const LINE: usize = 16;

/// `length` rounded up to whole lines.
pub(crate) fn padded(length: usize) -> usize {
    length.next_multiple_of(LINE)
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LINE]);

/// A slice of whole cache lines, so that no vector straddles two and no loop has a remainder.
#[derive(Clone, Debug, Default)]
pub struct Aligned(Vec<Line>);

impl Aligned {
    /// At least `length` zeros.
    pub fn zeros(length: usize) -> Self {
        Self(vec![Line::zeroed(); length.div_ceil(LINE)])
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
