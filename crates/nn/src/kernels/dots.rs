//! The product with a factor that has too few rows to fill a vector.

use pulp::Simd;

use super::View;

kernel! {
    /// Entry (r, o) of `result`, whose rows lie `step` apart, becomes the inner product of row r of
    /// `inputs` with row o of `weights`, plus `bias[o]` if there is one.
    pub fn dots(
        simd: S, inputs: View<'a>, weights: View<'a>, bias: &'a [f32], result: &'a mut [f32],
        step: usize,
    ) -> () {
        let fours = inputs.rows / 4 * 4;
        for output in 0..weights.rows {
            let term = (weights.row(output), bias.get(output).copied().unwrap_or(0.0));
            for first in (0..fours).step_by(4) {
                rows::<S, 4>(simd, (inputs, first), term, (&mut result[output..], step));
            }
            for first in fours..inputs.rows {
                rows::<S, 1>(simd, (inputs, first), term, (&mut result[output..], step));
            }
        }
    }
}

#[inline(always)]
fn rows<S: Simd, const M: usize>(
    simd: S,
    (inputs, first): (View<'_>, usize),
    (weights, bias): (&[f32], f32),
    (result, step): (&mut [f32], usize),
) {
    let weights = S::as_simd_f32s(weights).0;
    let inputs: [_; M] =
        std::array::from_fn(|row| &S::as_simd_f32s(inputs.row(first + row)).0[..weights.len()]);
    let mut sums = [simd.splat_f32s(0.0); M];
    for (term, &weight) in weights.iter().enumerate() {
        for row in 0..M {
            sums[row] = simd.mul_add_e_f32s(inputs[row][term], weight, sums[row]);
        }
    }
    for row in 0..M {
        result[(first + row) * step] = bias + simd.reduce_sum_f32s(sums[row]);
    }
}
