//! Matrix products for small layers.
//!
//! It needs no further pass for the bias, the activation or its slope, and packs nothing. Rows are
//! padded to whole vectors, and a tile of the result stays in registers. `benchmarks/kernels` times
//! it beside faer. Each entry adds its terms in order, whichever tile it falls in.

use pulp::{Simd, WithSimd};
use valiter_parallel::arch;

use super::{Activation, Block, View, bf16};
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

/// A left factor that sums the rows of the right one.
pub const ONES: Left<'static> = Left { values: &[1.0], rows: 0, terms: 0 };

impl<'a> Left<'a> {
    #[inline]
    pub fn of(View { values, step, .. }: View<'a>) -> Self {
        Self { values, rows: step, terms: 1 }
    }

    #[inline]
    pub fn transposed(View { values, step, .. }: View<'a>) -> Self {
        Self { values, rows: 1, terms: step }
    }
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
pub struct OffsetTable {
    offsets: Vec<u32>,
    largest: usize,
}

impl OffsetTable {
    pub fn new(offsets: impl IntoIterator<Item = usize>) -> Self {
        let narrow = |offset| u32::try_from(offset).expect("an image fits in 16 GB");
        let offsets: Vec<_> = offsets.into_iter().map(narrow).collect();
        Self { largest: offsets.iter().max().map_or(0, |&largest| largest as usize), offsets }
    }
}

impl std::ops::Deref for OffsetTable {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.offsets
    }
}

// SAFETY: `largest` is the maximum of the offsets, which never change.
unsafe impl Offsets for &OffsetTable {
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
    /// The same row for every row of the matrix.
    Bias(&'a [f32]),
    /// What the result holds already.
    Result,
}

/// What becomes of each finished entry.
#[derive(Clone, Copy)]
pub enum Finish<'a> {
    Keep,
    Activate(Activation),
    /// It is multiplied by the slope at these activations, which are laid out like the matrix.
    Chain(Activation, &'a [f32]),
}

impl<'a> Finish<'a> {
    /// The way back through the `activation`, if one gave these `values`.
    pub fn chain(activation: Option<Activation>, values: &'a [f32]) -> Self {
        activation.map_or(Self::Keep, |activation| Self::Chain(activation, values))
    }
}

/// Memory that the next product needs, to fetch bit by bit meanwhile. It is never read.
#[derive(Clone, Copy, Default)]
pub struct Prefetch {
    row: *const f32,
    column: usize,
    rows: usize,
    columns: usize,
    step: usize,
}

impl Prefetch {
    /// As much as `view` holds, just below it.
    pub fn below(View { values, rows, columns, step }: View<'_>) -> Self {
        Self { row: values.as_ptr().wrapping_add(rows * step), column: 0, rows, columns, step }
    }

    /// The same for a `block`.
    pub fn below_block(block: &Block<'_>) -> Self {
        let ((matrix, step), (rows, columns)) = (block.matrix(), block.ranges());
        let row = matrix.wrapping_add(rows.end * step + columns.start);
        Self { row, column: 0, rows: rows.len(), columns: columns.len(), step }
    }

    #[inline(always)]
    fn fetch(&mut self) {
        valiter_memory::prefetch(self.row.wrapping_add(self.column));
        valiter_memory::prefetch(self.row.wrapping_add(self.column + LINE));
        self.column += 2 * LINE;
        if self.column >= self.columns {
            (self.row, self.column) = (self.row.wrapping_add(self.step), 0);
            self.rows -= 1;
        }
    }
}

/// `result = finish(start + left × right)`. The factors are only those of the block.
pub struct Product<'a, O = usize> {
    pub left: Left<'a, O>,
    /// A row for each term.
    pub right: View<'a>,
    pub result: Block<'a>,
    pub start: Start<'a>,
    pub finish: Finish<'a>,
    pub ahead: Prefetch,
}

impl<'a, O: Offsets> Product<'a, O> {
    #[inline]
    pub fn new(start: Start<'a>, left: Left<'a, O>, right: View<'a>, result: Block<'a>) -> Self {
        Self { left, right, result, start, finish: Finish::Keep, ahead: Prefetch::default() }
    }

    #[inline]
    pub fn run(self) {
        self.run_as(false);
    }

    /// With `pairs`, each number in the two factors is a pair of [`bf16`] terms.
    pub fn run_as(self, pairs: bool) {
        let ((rows, columns), terms) = (self.result.ranges(), self.right.rows);
        if rows.is_empty() {
            return;
        }
        // The tiles rely on these bounds.
        assert!(terms > 0 && columns.len().is_multiple_of(LINE));
        let last =
            self.left.rows.largest(rows.len()).saturating_add(self.left.terms.largest(terms));
        assert!(last < self.left.values.len());
        assert!((terms - 1) * self.right.step + columns.len() <= self.right.values.len());
        let extent = (rows.end - 1) * self.result.matrix().1 + columns.end;
        assert!(!matches!(self.start, Start::Bias(bias) if bias.len() < columns.end));
        assert!(!matches!(self.finish, Finish::Chain(_, values) if values.len() < extent));
        match (pairs, self.ahead.rows) {
            (true, _) => bf16::run(self),
            (false, 0) => arch().dispatch(Way::<O, PLAIN>(self)),
            (false, _) => arch().dispatch(Way::<O, FETCHING>(self)),
        }
    }

    #[inline(always)]
    pub(super) fn compute<S: Simd, const WAY: u8>(mut self, simd: S) {
        let (rows, columns) = self.result.ranges();
        // Six rows of four vectors need 29 registers.
        let widest = if S::REGISTER_COUNT >= 32 || rows.len() == 1 { 4 } else { 2 };
        let mut column = 0;
        while column < columns.len() {
            let vectors = ((columns.len() - column) / S::F32_LANES).min(widest);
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
            for row in rows {
                for vector in S::as_mut_simd_f32s(self.result.row(row)).0 {
                    *vector = Activation::Tanh.apply(simd, *vector);
                }
            }
        }
    }

    /// All rows of the `N` vectors from `column` on.
    #[inline(always)]
    fn panel<S: Simd, const N: usize, const WAY: u8>(&mut self, simd: S, column: usize) {
        let (mut row, rows) = (0, self.result.ranges().0.len());
        while row < rows {
            row += match rows - row {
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
        let ((matrix, step), (rows, columns)) = (self.result.matrix(), self.result.ranges());
        let corner = (rows.start + row) * step + columns.start + column;
        let mut sums = [[simd.splat_f32s(0.0); N]; M];
        // SAFETY: the tile lies within the block, for which `run_as` checked every slice,
        // and only `bf16::run` asks for pairs.
        unsafe {
            let result = matrix.add(corner);
            let start = match self.start {
                Start::Zero => None,
                Start::Bias(bias) => Some((bias.as_ptr().add(columns.start + column), 0)),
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
            let mut right = self.right.values.as_ptr().add(column);
            let mut ahead = self.ahead;
            for term in 0..self.right.rows {
                // Only full tiles are slow enough to hide the fetching.
                if WAY != PLAIN && N == 4 && ahead.rows > 0 {
                    ahead.fetch();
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
                right = right.wrapping_add(self.right.step);
            }
            if WAY != PLAIN {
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
