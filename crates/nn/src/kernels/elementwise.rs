//! Functions of single numbers, a vector at a time.

use pulp::Simd;
use serde::{Deserialize, Serialize};
use valiter_parallel::vectorized;

/// The function between two layers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    /// max(x, 0).
    #[default]
    Relu,
    /// The hyperbolic tangent, to within 5e-7.
    Tanh,
}

impl Activation {
    #[inline(always)]
    pub(crate) fn apply<S: Simd>(self, simd: S, x: S::f32s) -> S::f32s {
        match self {
            // With `x` second, x86 passes a NaN on.
            Self::Relu => simd.max_f32s(simd.splat_f32s(0.0), x),
            Self::Tanh => tanh_of(simd, x),
        }
    }

    /// `delta` times the slope at the point where the function's value is `y`.
    #[inline(always)]
    pub(super) fn chain<S: Simd>(self, simd: S, y: S::f32s, delta: S::f32s) -> S::f32s {
        let zero = simd.splat_f32s(0.0);
        match self {
            Self::Relu => simd.select_f32s(simd.greater_than_f32s(y, zero), delta, zero),
            Self::Tanh => {
                simd.mul_f32s(delta, simd.negate_mul_add_e_f32s(y, y, simd.splat_f32s(1.0)))
            }
        }
    }
}

/// A minimax ratio of polynomials of degrees 9 and 8.
#[inline(always)]
fn tanh_of<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    const ODD: [f32; 5] = [1.394_553_6e-8, 2.102_733_6e-5, 3.520_756_7e-3, 0.134_021_61, 1.0];
    const EVEN: [f32; 5] = [8.015_777e-7, 3.326_951e-4, 2.597_254_5e-2, 0.467_354_83, 1.0];
    let x = simd.max_f32s(simd.splat_f32s(-7.9), simd.min_f32s(simd.splat_f32s(7.9), x));
    let square = simd.mul_f32s(x, x);
    let (mut odd, mut even) = (simd.splat_f32s(ODD[0]), simd.splat_f32s(EVEN[0]));
    for term in 1..5 {
        odd = simd.mul_add_e_f32s(odd, square, simd.splat_f32s(ODD[term]));
        even = simd.mul_add_e_f32s(even, square, simd.splat_f32s(EVEN[term]));
    }
    simd.div_f32s(simd.mul_f32s(odd, x), even)
}

kernel! {
    /// Replaces each number by its hyperbolic tangent, which never lies beyond ±1.
    pub fn tanh(simd: S, values: &'a mut [f32]) -> () {
        let (vectors, rest) = S::as_mut_simd_f32s(values);
        for vector in vectors {
            *vector = tanh_of(simd, *vector);
        }
        let last = tanh_of(simd, simd.partial_load_f32s(rest));
        simd.partial_store_f32s(rest, last);
        values.iter_mut().for_each(|value| *value = value.clamp(-1.0, 1.0));
    }
}

/// Replaces each number by its exponential: exactly 0 below −87, and at most e⁸⁸.
pub fn exp(values: &mut [f32]) {
    // Adding this rounds to a whole number, which then stands in the low bits.
    const ROUND: f32 = 12_582_912.0;
    vectorized(
        #[inline(always)]
        || {
            for value in values {
                let x = value.clamp(-87.0, 88.0);
                let shifted = x * std::f32::consts::LOG2_E + ROUND;
                let twos = shifted - ROUND;
                let rest = x - twos * 0.693_359_4 + twos * 2.121_944_4e-4;
                let series = [120.0, 24.0, 6.0, 2.0, 1.0, 1.0]
                    .iter()
                    .fold(1.0 / 720.0, |sum, factorial| sum * rest + 1.0 / factorial);
                let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
                *value = if *value < -87.0 { 0.0 } else { series * power };
            }
        },
    );
}

/// Replaces each positive, normal number by its natural logarithm.
pub fn ln(values: &mut [f32]) {
    vectorized(
        #[inline(always)]
        || {
            for value in values {
                // value = 2^twos × near, with `near` between √½ and √2.
                let bits = value.to_bits() as i32;
                let twos =
                    bits.wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
                let near = f32::from_bits(bits.wrapping_sub(twos << 23) as u32);
                let ratio = (near - 1.0) / (near + 1.0);
                let series = [7.0, 5.0, 3.0, 1.0]
                    .iter()
                    .fold(2.0 / 9.0, |sum, odd| sum * (ratio * ratio) + 2.0 / odd);
                *value = twos as f32 * std::f32::consts::LN_2 + series * ratio;
            }
        },
    );
}

kernel! {
    /// Multiplies `deltas` by the slope of `activation` where it gave `values`, in whole vectors.
    pub(crate) fn chain(
        simd: S, activation: Activation, values: &'a [f32], deltas: &'a mut [f32],
    ) -> () {
        for (delta, &y) in S::as_mut_simd_f32s(deltas).0.iter_mut().zip(S::as_simd_f32s(values).0) {
            *delta = activation.chain(simd, y, *delta);
        }
    }
}

kernel! {
    /// The inner product of two slices of one length.
    pub fn dot(simd: S, left: &'a [f32], right: &'a [f32]) -> f32 {
        assert_eq!(left.len(), right.len());
        let [lefts, rights] = [left, right].map(|all| S::as_simd_f32s(all).0.as_chunks::<4>().0);
        let mut sums = [simd.splat_f32s(0.0); 4];
        for (left, right) in lefts.iter().zip(rights) {
            for lane in 0..4 {
                sums[lane] = simd.mul_add_e_f32s(left[lane], right[lane], sums[lane]);
            }
        }
        let halves = (simd.add_f32s(sums[0], sums[1]), simd.add_f32s(sums[2], sums[3]));
        let done = lefts.len() * 4 * S::F32_LANES;
        let rest = left[done..].iter().zip(&right[done..]).map(|(a, b)| a * b);
        simd.reduce_sum_f32s(simd.add_f32s(halves.0, halves.1)) + rest.sum::<f32>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid(low: f32, high: f32) -> Vec<f32> {
        (0..=20_000).map(|step| low + (high - low) * step as f32 / 20_000.0).collect()
    }

    #[test]
    fn tanh_is_close_and_never_leaves_its_range() {
        for x in grid(-12.0, 12.0) {
            let y = tanh_of(pulp::Scalar::new(), x);
            assert!((y - x.tanh()).abs() < 5e-7 && y.abs() <= 1.0, "tanh({x}) = {y}");
        }
    }

    #[test]
    fn exp_and_ln_are_close() {
        let points = grid(-80.0, 80.0);
        let mut values = points.clone();
        exp(&mut values);
        for (x, y) in points.iter().zip(&values) {
            assert!((y / x.exp() - 1.0).abs() < 5e-7, "exp({x}) = {y}");
        }
        ln(&mut values);
        for (x, y) in points.iter().zip(&values) {
            assert!((x - y).abs() < 5e-7 * x.abs().max(1.0), "ln(exp({x})) = {y}");
        }
        let mut edges = [f32::NEG_INFINITY, 0.0];
        exp(&mut edges);
        assert_eq!(edges, [0.0, 1.0]);
    }
}
