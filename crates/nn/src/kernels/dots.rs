//! The product of a layer with too few outputs to fill a vector.

use pulp::{Simd, WithSimd};

use super::ARCH;
use crate::aligned::LINE;

/// Entry `o` of each line of `result` becomes `bias[o]` plus the inner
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
