//! Products whose factors are rounded to bf16, which keeps 8 of the 24 bits, with sums in f32.
//!
//! Two such numbers fill the place of one `f32`, and one instruction multiplies and adds both. So a
//! [`Product`] of pairs is the usual one with half the terms.

use pulp::Simd;
use valiter_parallel::vectorized;

use super::View;
use super::product::{Offsets, Product};
use crate::Aligned;

/// Whether this processor multiplies pairs.
pub fn is_available() -> bool {
    #[cfg(target_arch = "x86_64")]
    return matches!(valiter_parallel::arch(), pulp::Arch::V4(_))
        && is_x86_feature_detected!("avx512bf16");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[inline(always)]
fn pair(first: f32, second: f32) -> f32 {
    let round = |number: f32| number.to_bits().wrapping_add(0x8000) & 0xffff_0000;
    f32::from_bits(round(first) >> 16 | round(second))
}

/// Pairs each even column with the next.
pub fn pair_columns<'a>(view: View<'_>, scratch: &'a mut Aligned) -> View<'a> {
    let step = view.columns / 2;
    let pairs = scratch.at_least(view.rows * step);
    vectorized(
        #[inline(always)]
        || {
            for (row, pairs) in pairs.chunks_exact_mut(step).enumerate() {
                for (both, &[first, second]) in pairs.iter_mut().zip(view.row(row).as_chunks().0) {
                    *both = pair(first, second);
                }
            }
        },
    );
    View::new(pairs, view.rows, step)
}

/// Pairs each even row with the next, or with zeros if it is the last.
pub fn pair_rows<'a>(view: View<'_>, scratch: &'a mut Aligned) -> View<'a> {
    let rows = view.rows.div_ceil(2);
    let pairs = scratch.at_least(rows * view.columns);
    vectorized(
        #[inline(always)]
        || {
            for (row, pairs) in pairs.chunks_exact_mut(view.columns).enumerate() {
                let firsts = pairs.iter_mut().zip(view.row(2 * row));
                if 2 * row + 1 == view.rows {
                    return firsts.for_each(|(both, &first)| *both = pair(first, 0.0));
                }
                for ((both, &first), &second) in firsts.zip(view.row(2 * row + 1)) {
                    *both = pair(first, second);
                }
            }
        },
    );
    View::new(pairs, rows, view.columns)
}

/// Computes a `product` of pairs, whose bounds have been checked.
pub(super) fn run<O: Offsets>(product: Product<'_, O>) {
    assert!(is_available());
    #[cfg(target_arch = "x86_64")]
    if let pulp::Arch::V4(simd) = valiter_parallel::arch() {
        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512bf16")]
        fn compute<O: Offsets>(product: Product<'_, O>, simd: pulp::x86::V4) {
            product.compute::<_, { super::product::PAIRS }>(simd);
        }
        // SAFETY: the processor has all of these, as asserted above.
        unsafe { compute(product, simd) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = product;
}

/// `sums` plus the two products in each lane.
///
/// # Safety
/// Pairs must be [available](is_available).
#[inline(always)]
#[allow(unused_variables)]
pub(super) unsafe fn multiply_add<S: Simd>(
    left: S::f32s,
    right: S::f32s,
    sums: S::f32s,
) -> S::f32s {
    #[cfg(target_arch = "x86_64")]
    {
        use bytemuck::cast;
        use std::arch::x86_64::{__m512bh, _mm512_dpbf16_ps};
        use std::mem::transmute;
        // SAFETY: any bits are pairs, and the caller vouches for the instruction.
        unsafe {
            let pairs = |vector| transmute::<[f32; 16], __m512bh>(cast(vector));
            cast(_mm512_dpbf16_ps(cast(sums), pairs(left), pairs(right)))
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    unreachable!()
}
