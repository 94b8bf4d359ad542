//! Turning rows into columns.

use super::View;
use crate::Aligned;

/// The transpose of whole rows. Both sides of the matrix are multiples of 8.
pub fn transpose<'a>(view: View<'_>, scratch: &'a mut Aligned) -> View<'a> {
    let (width, height) = (view.step, view.rows);
    let (source, result) = (&view.values[..width * height], scratch.at_least(width * height));
    assert!(width.is_multiple_of(8) && height.is_multiple_of(8));
    #[cfg(target_arch = "x86_64")]
    if !matches!(valiter_parallel::arch(), pulp::Arch::Scalar) {
        // SAFETY: every other variant includes AVX, and the sizes are checked above.
        unsafe { by_blocks(source, width, height, result) };
        return View::new(result, width, height);
    }
    for (row, values) in source.chunks_exact(width).enumerate() {
        for (column, &value) in values.iter().enumerate() {
            result[column * height + row] = value;
        }
    }
    View::new(result, width, height)
}

/// # Safety
/// Both slices hold `width × height` numbers, and both sides are multiples of 8.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn by_blocks(source: &[f32], width: usize, height: usize, result: &mut [f32]) {
    use std::arch::x86_64::*;

    // A cache line of each row at a time, for rows far apart evict one another.
    for line in (0..width).step_by(16) {
        for row in (0..height).step_by(8) {
            for column in [line, line + 4, line + 8, line + 12] {
                if column == width {
                    break;
                }
                // SAFETY: these eight rows of four columns lie within the matrix.
                unsafe {
                    let from = source.as_ptr().add(row * width + column);
                    let pair = |row| {
                        _mm256_loadu2_m128(from.add((row + 4) * width), from.add(row * width))
                    };
                    let (a, b, c, d) = (pair(0), pair(1), pair(2), pair(3));
                    let low = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
                    let high = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
                    let to = result.as_mut_ptr().add(column * height + row);
                    _mm256_storeu_ps(to, _mm256_shuffle_ps::<0x44>(low.0, low.1));
                    _mm256_storeu_ps(to.add(height), _mm256_shuffle_ps::<0xEE>(low.0, low.1));
                    _mm256_storeu_ps(to.add(2 * height), _mm256_shuffle_ps::<0x44>(high.0, high.1));
                    _mm256_storeu_ps(to.add(3 * height), _mm256_shuffle_ps::<0xEE>(high.0, high.1));
                }
            }
        }
    }
}
