//! Layer normalisation (Ba et al. 2016): y = gain × (x − mean x) / √(var x + ε) + bias, in each row.

use pulp::Simd;

use super::{Layer, Operands};
use crate::kernels::{View, kernel};
use crate::shards::{TOUCH, by_rows, sum_shards};
use crate::{Activation, Aligned};

/// As in PyTorch and ONNX.
const EPSILON: f32 = 1e-5;
/// The numbers in a shard of the gradient's sum.
const SHARD: usize = 1 << 14;

/// Its parameters are the gains and then the biases. It follows a layer without an activation.
#[derive(Debug)]
pub struct LayerNorm {
    /// 1 for each number of a row, and 0 for its padding.
    mask: Aligned,
    per_number: f32,
}

impl LayerNorm {
    pub fn new(width: usize) -> Self {
        let mut mask = Aligned::zeros(width);
        mask[..width].fill(1.0);
        Self { mask, per_number: (width as f32).recip() }
    }

    /// The mean of `term(0..count)`, in every lane.
    #[inline(always)]
    fn mean<S: Simd>(&self, simd: S, count: usize, term: impl Fn(usize) -> S::f32s) -> S::f32s {
        let mut sums = [simd.splat_f32s(0.0); 2];
        for at in 0..count {
            sums = [sums[1], simd.add_f32s(sums[0], term(at))];
        }
        simd.splat_f32s(self.per_number * simd.reduce_sum_f32s(simd.add_f32s(sums[0], sums[1])))
    }

    /// A row's mean, and the reciprocal of its standard deviation.
    #[inline(always)]
    fn moments<S: Simd>(&self, simd: S, x: &[S::f32s]) -> (S::f32s, S::f32s) {
        let mask = &S::as_simd_f32s(&self.mask).0[..x.len()];
        let mean = self.mean(
            simd,
            x.len(),
            #[inline(always)]
            |at| x[at],
        );
        let variance = self.mean(
            simd,
            x.len(),
            #[inline(always)]
            |at| {
                let centred = simd.negate_mul_add_e_f32s(mean, mask[at], x[at]);
                simd.mul_f32s(centred, centred)
            },
        );
        let deviation = simd.sqrt_f32s(simd.add_f32s(variance, simd.splat_f32s(EPSILON)));
        (mean, simd.div_f32s(simd.splat_f32s(1.0), deviation))
    }
}

/// x̂, the number `x` in standard deviations from its row's mean.
#[inline(always)]
fn standard<S: Simd>(simd: S, x: S::f32s, (mean, scale): (S::f32s, S::f32s)) -> S::f32s {
    simd.mul_f32s(simd.sub_f32s(x, mean), scale)
}

kernel! {
    fn normalize(
        simd: S, layer: &'a LayerNorm, of: Operands<'a>, activation: Option<Activation>,
        outputs: &'a mut [f32],
    ) -> () {
        let (gains, biases) = S::as_simd_f32s(of.parameters).0.split_at(of.inputs.step / S::F32_LANES);
        for (row, y) in S::as_mut_simd_f32s(outputs).0.chunks_exact_mut(gains.len()).enumerate() {
            let x = S::as_simd_f32s(of.inputs.row(row)).0;
            let moments = layer.moments(simd, x);
            for (((y, &x), &gain), &bias) in y.iter_mut().zip(x).zip(gains).zip(biases) {
                *y = simd.mul_add_e_f32s(standard(simd, x, moments), gain, bias);
                if let Some(activation) = activation {
                    *y = activation.apply(simd, *y);
                }
            }
        }
    }
}

kernel! {
    /// With g = gain × delta, ∂/∂x = (g − mean g − x̂ × mean gx̂) / the standard deviation.
    fn by_inputs(
        simd: S, layer: &'a LayerNorm, of: Operands<'a>, deltas: View<'a>, earlier: &'a mut [f32],
    ) -> () {
        let mask = S::as_simd_f32s(&layer.mask).0;
        let (count, gains) = (mask.len(), &S::as_simd_f32s(of.parameters).0[..mask.len()]);
        for (row, slopes) in S::as_mut_simd_f32s(earlier).0.chunks_exact_mut(count).enumerate() {
            let x = &S::as_simd_f32s(of.inputs.row(row)).0[..count];
            let deltas = &S::as_simd_f32s(deltas.row(row)).0[..count];
            let moments = layer.moments(simd, x);
            for at in 0..count {
                slopes[at] = simd.mul_f32s(gains[at], deltas[at]);
            }
            let shift = layer.mean(simd, count, #[inline(always)] |at| slopes[at]);
            let tilt = layer.mean(simd, count, #[inline(always)] |at| {
                simd.mul_f32s(slopes[at], standard(simd, x[at], moments))
            });
            for at in 0..count {
                let common = simd.mul_add_e_f32s(standard(simd, x[at], moments), tilt, shift);
                let slope = simd.negate_mul_add_e_f32s(common, mask[at], slopes[at]);
                slopes[at] = simd.mul_f32s(slope, moments.1);
            }
        }
    }
}

kernel! {
    fn by_parameters(
        simd: S, layer: &'a LayerNorm, inputs: View<'a>, deltas: View<'a>, sums: &'a mut [f32],
    ) -> () {
        let (gains, biases) = S::as_mut_simd_f32s(sums).0.split_at_mut(inputs.step / S::F32_LANES);
        for row in 0..inputs.rows {
            let (x, deltas) = (S::as_simd_f32s(inputs.row(row)).0, S::as_simd_f32s(deltas.row(row)).0);
            let moments = layer.moments(simd, x);
            for (((gain, bias), &x), &delta) in gains.iter_mut().zip(&mut *biases).zip(x).zip(deltas) {
                *gain = simd.mul_add_e_f32s(delta, standard(simd, x, moments), *gain);
                *bias = simd.add_f32s(*bias, delta);
            }
        }
    }
}

impl Layer for LayerNorm {
    fn forward(&self, of: Operands<'_>, activation: Option<Activation>, outputs: &mut [f32]) {
        let View { rows, step, .. } = of.inputs;
        by_rows(outputs, (rows, step), 2 * step * TOUCH, |rows, outputs| {
            normalize(self, Operands { inputs: of.inputs.rows(rows), ..of }, activation, outputs);
        });
    }

    fn backward(
        &self,
        of: Operands<'_>,
        deltas: View<'_>,
        _: Option<Activation>,
        earlier: &mut [f32],
    ) {
        by_rows(earlier, (deltas.rows, deltas.step), 2 * deltas.step * TOUCH, |rows, earlier| {
            let inputs = of.inputs.rows(rows.clone());
            by_inputs(self, Operands { inputs, ..of }, deltas.rows(rows), earlier);
        });
    }

    fn gradient(&self, of: Operands<'_>, deltas: View<'_>, gradient: &mut [f32], adds: bool) {
        sum_shards(gradient, adds, (deltas.rows, SHARD.div_ceil(deltas.step)), |rows, sums| {
            by_parameters(self, of.inputs.rows(rows.clone()), deltas.rows(rows), sums);
        });
    }
}
