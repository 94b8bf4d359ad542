//! Matrix products for small layers.
//!
//! On a square product this is level with faer, but it is 3 times as fast for one observation and 5
//! times for a layer with two outputs, and it needs no further pass for the bias, the activation or
//! its slope. Rows are padded to whole vectors, and a tile of the result stays in registers.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::{ARCH, Activation, bf16};
use crate::aligned::LINE;

/// The ways to compute a product, each compiled apart so that none slows the others.
const PLAIN: u8 = 0;
const FETCHING: u8 = 1;
pub(super) const PAIRS: u8 = 2;

/// The left factor, whose entry (row, term) lies in `values` at the sum of their two offsets.
#[derive(Clone, Copy)]
pub struct Left<'a, O = usize> {
    pub values: &'a [f32],
    pub rows: O,
    pub terms: O,
}

/// Where each row or term begins: a number is the step between them.
///
/// # Safety
/// The kernels check only [`largest`](Self::largest), and then read unchecked at each offset. So
/// for an `index` below `count`, `at(index)` must be at most `largest(count)`.
pub unsafe trait Offsets: Copy {
    /// No offset among the first `count` is larger.
    fn largest(self, count: usize) -> usize;

    /// # Safety
    /// `index` is below a count that [`largest`](Self::largest) has accepted.
    unsafe fn at(self, index: usize) -> usize;
}

// SAFETY: the offsets rise with the index, and the last does not overflow.
unsafe impl Offsets for usize {
    #[inline(always)]
    fn largest(self, count: usize) -> usize {
        (count - 1).checked_mul(self).expect("the offsets fit in memory")
    }

    #[inline(always)]
    unsafe fn at(self, index: usize) -> usize {
        index * self
    }
}

/// Offsets that follow no one step.
#[derive(Clone, Debug)]
pub struct Table {
    offsets: Vec<u32>,
    largest: usize,
}

impl Table {
    pub fn new(offsets: impl IntoIterator<Item = usize>) -> Self {
        let narrow = |offset| u32::try_from(offset).expect("an image fits in 16 GB");
        let offsets: Vec<_> = offsets.into_iter().map(narrow).collect();
        Self { largest: offsets.iter().max().map_or(0, |&largest| largest as usize), offsets }
    }
}

impl std::ops::Deref for Table {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.offsets
    }
}

// SAFETY: `largest` is the maximum of the offsets, which never change.
unsafe impl Offsets for &Table {
    #[inline(always)]
    fn largest(self, count: usize) -> usize {
        assert!(count <= self.len());
        self.largest
    }

    #[inline(always)]
    unsafe fn at(self, index: usize) -> usize {
        // SAFETY: `largest` accepts no count beyond the table.
        unsafe { *self.offsets.get_unchecked(index) as usize }
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    /// The same row for every row.
    Bias(&'a [f32]),
    /// What the result holds already.
    Result,
}

/// What becomes of each finished entry.
#[derive(Clone, Copy)]
pub enum Finish<'a> {
    Keep,
    Activate(Activation),
    /// It is multiplied by the slope at these activations, which are laid out like the result.
    Chain(Activation, &'a [f32]),
}

/// `result = finish(start + left × right)`, of `rows × columns` entries with `terms` terms each.
pub struct Product<'a, O = usize> {
    pub rows: usize,
    pub columns: usize,
    pub terms: usize,
    pub left: Left<'a, O>,
    pub right: &'a [f32],
    pub right_step: usize,
    pub result: &'a mut [f32],
    pub result_step: usize,
    pub start: Start<'a>,
    pub finish: Finish<'a>,
    /// Memory that the next product needs, to fetch bit by bit meanwhile. It is never read.
    pub ahead: Range<*const f32>,
}

impl<'a, O: Offsets> Product<'a, O> {
    /// The product that is added to all of `result`, whose rows are as wide as those of `right`.
    #[inline]
    pub fn adding(
        left: Left<'a, O>,
        terms: usize,
        (right, columns): (&'a [f32], usize),
        result: &'a mut [f32],
    ) -> Self {
        let (rows, right_step, result_step) = (result.len() / columns, columns, columns);
        let (start, finish, ahead) = (Start::Result, Finish::Keep, Range::default());
        Self {
            rows,
            columns,
            terms,
            left,
            right,
            right_step,
            result,
            result_step,
            start,
            finish,
            ahead,
        }
    }

    #[inline]
    pub fn run(self) {
        self.run_as(false);
    }

    /// With `pairs`, each number in the two factors is a pair of [`bf16`] terms.
    pub fn run_as(self, pairs: bool) {
        if self.rows == 0 {
            return;
        }
        // The tiles rely on these bounds.
        assert!(self.terms > 0 && self.columns.is_multiple_of(LINE));
        let last = self.left.rows.largest(self.rows) + self.left.terms.largest(self.terms);
        assert!(last < self.left.values.len());
        assert!((self.terms - 1) * self.right_step + self.columns <= self.right.len());
        let extent = (self.rows - 1) * self.result_step + self.columns;
        assert!(extent <= self.result.len());
        assert!(!matches!(self.start, Start::Bias(bias) if bias.len() < self.columns));
        assert!(!matches!(self.finish, Finish::Chain(_, values) if values.len() < extent));
        match (pairs, self.ahead.is_empty()) {
            (true, _) => bf16::run(self),
            (false, true) => ARCH.dispatch(Way::<O, PLAIN>(self)),
            (false, false) => ARCH.dispatch(Way::<O, FETCHING>(self)),
        }
    }

    #[inline(always)]
    pub(super) fn compute<S: Simd, const WAY: u8>(mut self, simd: S) {
        // Six rows of four vectors need 29 registers.
        let widest = if S::REGISTER_COUNT >= 32 || self.rows == 1 { 4 } else { 2 };
        let mut column = 0;
        while column < self.columns {
            let vectors = ((self.columns - column) / S::F32_LANES).min(widest);
            match vectors {
                4 => self.panel::<S, 4, WAY>(simd, column),
                3 => self.panel::<S, 3, WAY>(simd, column),
                2 => self.panel::<S, 2, WAY>(simd, column),
                _ => self.panel::<S, 1, WAY>(simd, column),
            }
            column += vectors * S::F32_LANES;
        }
        // Its constants would not fit in the registers beside a tile.
        if let Finish::Activate(Activation::Tanh) = self.finish {
            assert_eq!(self.result_step, self.columns);
            for vector in S::as_mut_simd_f32s(&mut self.result[..self.rows * self.columns]).0 {
                *vector = Activation::Tanh.apply(simd, *vector);
            }
        }
    }

    /// All rows of the `N` vectors from `column` on.
    #[inline(always)]
    fn panel<S: Simd, const N: usize, const WAY: u8>(&mut self, simd: S, column: usize) {
        let mut row = 0;
        while row < self.rows {
            row += match self.rows - row {
                1 => self.tile::<S, 1, N, WAY>(simd, row, column),
                2 | 3 => self.tile::<S, 2, N, WAY>(simd, row, column),
                4 | 5 | 8 => self.tile::<S, 4, N, WAY>(simd, row, column),
                _ => self.tile::<S, 6, N, WAY>(simd, row, column),
            };
        }
    }

    /// `M` rows of `N` vectors. Returns `M`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn tile<S: Simd, const M: usize, const N: usize, const WAY: u8>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
    ) -> usize {
        let (step, corner) = (self.result_step, row * self.result_step + column);
        let mut sums = [[simd.splat_f32s(0.0); N]; M];
        // SAFETY: the tile lies within `rows × columns`, for which `run_as` checked every slice,
        // and only `bf16::run` asks for pairs.
        unsafe {
            let result = self.result.as_mut_ptr().add(corner);
            let start = match self.start {
                Start::Zero => None,
                Start::Bias(bias) => Some((bias.as_ptr().add(column), 0)),
                Start::Result => Some((result.cast_const(), step)),
            };
            if let Some((start, step)) = start {
                for m in 0..M {
                    sums[m] = start.add(m * step).cast::<[S::f32s; N]>().read_unaligned();
                }
            }
            let Left { values, rows, terms } = self.left;
            let mut lefts = [values.as_ptr(); M];
            for m in 0..M {
                lefts[m] = lefts[m].add(rows.at(row + m));
            }
            let mut right = self.right.as_ptr().add(column);
            let mut ahead = self.ahead.clone();
            for term in 0..self.terms {
                // Only full tiles are slow enough to hide the fetching.
                if WAY == FETCHING && N == 4 && ahead.start < ahead.end {
                    valiter_memory::prefetch(ahead.start);
                    valiter_memory::prefetch(ahead.start.wrapping_add(LINE));
                    ahead.start = ahead.start.wrapping_add(2 * LINE);
                }
                let offset = terms.at(term);
                let mut vectors = [simd.splat_f32s(0.0); N];
                for n in 0..N {
                    vectors[n] = right.cast::<S::f32s>().add(n).read_unaligned();
                }
                for m in 0..M {
                    let factor = simd.splat_f32s(*lefts[m].add(offset));
                    for n in 0..N {
                        sums[m][n] = match WAY == PAIRS {
                            true => bf16::multiply_add::<S>(factor, vectors[n], sums[m][n]),
                            false => simd.mul_add_e_f32s(factor, vectors[n], sums[m][n]),
                        };
                    }
                }
                right = right.wrapping_add(self.right_step);
            }
            if WAY == FETCHING {
                self.ahead = ahead;
            }
            macro_rules! store {
                (|$sum:ident, $at:ident| $value:expr) => {
                    for m in 0..M {
                        for n in 0..N {
                            let ($sum, $at) = (sums[m][n], m * step + n * S::F32_LANES);
                            result.add($at).cast::<S::f32s>().write_unaligned($value);
                        }
                    }
                };
            }
            match self.finish {
                Finish::Activate(Activation::Relu) => {
                    store!(|sum, at| Activation::Relu.apply(simd, sum));
                }
                Finish::Chain(Activation::Relu, values) => store!(|sum, at| {
                    let y = values.as_ptr().add(corner + at).cast::<S::f32s>().read_unaligned();
                    Activation::Relu.chain(simd, y, sum)
                }),
                Finish::Chain(Activation::Tanh, values) => store!(|sum, at| {
                    let y = values.as_ptr().add(corner + at).cast::<S::f32s>().read_unaligned();
                    Activation::Tanh.chain(simd, y, sum)
                }),
                Finish::Keep | Finish::Activate(Activation::Tanh) => store!(|sum, at| sum),
            }
        }
        M
    }
}

struct Way<'a, O, const WAY: u8>(Product<'a, O>);

impl<O: Offsets, const WAY: u8> WithSimd for Way<'_, O, WAY> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.0.compute::<S, WAY>(simd);
    }
}
