//! Products whose factors are rounded to bf16, which keeps 8 of the 24 bits, with sums in f32.
//!
//! Two such numbers fill the place of one `f32`, and one instruction multiplies and adds both. So a
//! [`Product`] of pairs is the usual one with half the terms.

use pulp::Simd;

use super::product::{Offsets, Product};
use super::vectorized;

/// Whether this processor multiplies pairs.
pub fn is_available() -> bool {
    #[cfg(target_arch = "x86_64")]
    return matches!(*super::ARCH, pulp::Arch::V4(_)) && is_x86_feature_detected!("avx512bf16");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[inline(always)]
fn pair(first: f32, second: f32) -> f32 {
    let round = |number: f32| number.to_bits().wrapping_add(0x8000) & 0xffff_0000;
    f32::from_bits(round(first) >> 16 | round(second))
}

/// Pairs each even entry of `values` with the next.
pub fn pair_neighbours<'a>(values: &[f32], pairs: &'a mut [f32]) -> &'a [f32] {
    let pairs = &mut pairs[..values.len() / 2];
    vectorized(
        #[inline(always)]
        || {
            for (both, &[first, second]) in pairs.iter_mut().zip(values.as_chunks().0) {
                *both = pair(first, second);
            }
        },
    );
    pairs
}

/// Pairs each even row of `width` numbers with the next.
pub fn pair_rows<'a>(values: &[f32], width: usize, pairs: &'a mut [f32]) -> &'a [f32] {
    let pairs = &mut pairs[..values.len() / 2];
    vectorized(
        #[inline(always)]
        || {
            for (pairs, rows) in pairs.chunks_exact_mut(width).zip(values.chunks_exact(2 * width)) {
                for ((both, &first), &second) in pairs.iter_mut().zip(rows).zip(&rows[width..]) {
                    *both = pair(first, second);
                }
            }
        },
    );
    pairs
}

/// Computes a `product` of pairs, whose bounds have been checked.
pub(super) fn run<O: Offsets>(product: Product<'_, O>) {
    assert!(is_available());
    #[cfg(target_arch = "x86_64")]
    if let pulp::Arch::V4(simd) = *super::ARCH {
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
