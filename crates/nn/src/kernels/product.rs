//! Matrix products for small layers.
//!
//! On a square product this is level with faer, but it is 3 times as fast for one observation and 5
//! times for a layer with two outputs, and it needs no further pass for the bias, the activation or
//! its slope. Rows are padded to whole vectors, and a tile of the result stays in registers.

use pulp::{Simd, WithSimd};

use super::{ARCH, Activation};
use crate::aligned::LINE;

/// The left factor, whose entry (row, term) is `values[row * row_step + term * term_step]`.
#[derive(Clone, Copy)]
pub struct Left<'a> {
    pub values: &'a [f32],
    pub row_step: usize,
    pub term_step: usize,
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
pub struct Product<'a> {
    pub rows: usize,
    pub columns: usize,
    pub terms: usize,
    pub left: Left<'a>,
    pub right: &'a [f32],
    pub right_step: usize,
    pub result: &'a mut [f32],
    pub result_step: usize,
    pub start: Start<'a>,
    pub finish: Finish<'a>,
}

impl Product<'_> {
    pub fn run(self) {
        if self.rows == 0 {
            return;
        }
        // The tiles rely on these bounds.
        assert!(self.terms > 0 && self.columns.is_multiple_of(LINE));
        let last = (self.rows - 1) * self.left.row_step + (self.terms - 1) * self.left.term_step;
        assert!(last < self.left.values.len());
        assert!((self.terms - 1) * self.right_step + self.columns <= self.right.len());
        let extent = (self.rows - 1) * self.result_step + self.columns;
        assert!(extent <= self.result.len());
        assert!(!matches!(self.start, Start::Bias(bias) if bias.len() < self.columns));
        assert!(!matches!(self.finish, Finish::Chain(_, values) if values.len() < extent));
        ARCH.dispatch(self);
    }

    /// All rows of the `N` vectors from `column` on.
    #[inline(always)]
    fn panel<S: Simd, const N: usize>(&mut self, simd: S, column: usize) {
        let mut row = 0;
        while row < self.rows {
            row += match self.rows - row {
                1 => self.tile::<S, 1, N>(simd, row, column),
                2 | 3 => self.tile::<S, 2, N>(simd, row, column),
                4 | 5 | 8 => self.tile::<S, 4, N>(simd, row, column),
                _ => self.tile::<S, 6, N>(simd, row, column),
            };
        }
    }

    /// `M` rows of `N` vectors. Returns `M`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn tile<S: Simd, const M: usize, const N: usize>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
    ) -> usize {
        let (step, corner) = (self.result_step, row * self.result_step + column);
        let mut sums = [[simd.splat_f32s(0.0); N]; M];
        // SAFETY: the tile lies within `rows × columns`, for which `run` checked every slice.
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
            let Left { values, row_step, term_step } = self.left;
            let mut left = values.as_ptr().add(row * row_step);
            let mut right = self.right.as_ptr().add(column);
            for _ in 0..self.terms {
                let mut vectors = [simd.splat_f32s(0.0); N];
                for n in 0..N {
                    vectors[n] = right.cast::<S::f32s>().add(n).read_unaligned();
                }
                for m in 0..M {
                    let factor = simd.splat_f32s(*left.add(m * row_step));
                    for n in 0..N {
                        sums[m][n] = simd.mul_add_e_f32s(factor, vectors[n], sums[m][n]);
                    }
                }
                left = left.wrapping_add(term_step);
                right = right.wrapping_add(self.right_step);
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

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        // Six rows of four vectors need 29 registers.
        let widest = if S::REGISTER_COUNT >= 32 || self.rows == 1 { 4 } else { 2 };
        let mut column = 0;
        while column < self.columns {
            let vectors = ((self.columns - column) / S::F32_LANES).min(widest);
            match vectors {
                4 => self.panel::<S, 4>(simd, column),
                3 => self.panel::<S, 3>(simd, column),
                2 => self.panel::<S, 2>(simd, column),
                _ => self.panel::<S, 1>(simd, column),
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
}

/// For a layer with few outputs: entry `o` of each line of `result` becomes `bias[o]` plus the inner
/// product of that row of `inputs` with row `o` of `weights`. Rows hold `width` numbers.
pub fn dots(inputs: &[f32], weights: &[f32], bias: &[f32], width: usize, result: &mut [f32]) {
    struct Dots<'a>(&'a [f32], &'a [f32], &'a [f32], usize, &'a mut [f32]);

    impl WithSimd for Dots<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(inputs, weights, bias, width, result) = self;
            let (inputs, weights) = (S::as_simd_f32s(inputs).0, S::as_simd_f32s(weights).0);
            let (width, lines) = (width / S::F32_LANES, result.as_chunks_mut::<LINE>().0);
            let (fours, rest) = lines.as_chunks_mut::<4>();
            let done = 4 * fours.len();
            for (output, &bias) in bias.iter().enumerate() {
                let weights = &weights[output * width..][..width];
                for (block, lines) in fours.iter_mut().enumerate() {
                    rows(simd, &inputs[4 * block * width..], weights, bias, output, lines);
                }
                for (row, line) in rest.iter_mut().enumerate() {
                    let line = std::array::from_mut(line);
                    rows(simd, &inputs[(done + row) * width..], weights, bias, output, line);
                }
            }
        }
    }

    #[inline(always)]
    fn rows<S: Simd, const M: usize>(
        simd: S,
        inputs: &[S::f32s],
        weights: &[S::f32s],
        bias: f32,
        output: usize,
        lines: &mut [[f32; LINE]; M],
    ) {
        let width = weights.len();
        let inputs: [_; M] = std::array::from_fn(|row| &inputs[row * width..][..width]);
        let mut sums = [simd.splat_f32s(0.0); M];
        for (term, &weight) in weights.iter().enumerate() {
            for row in 0..M {
                sums[row] = simd.mul_add_e_f32s(inputs[row][term], weight, sums[row]);
            }
        }
        for row in 0..M {
            lines[row][output] = bias + simd.reduce_sum_f32s(sums[row]);
        }
    }

    ARCH.dispatch(Dots(inputs, weights, bias, width, result));
}
