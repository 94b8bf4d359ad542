//! Arithmetic on vectors of values, on all threads. No result depends on how many there are.

use crate::task::Task;
use crate::{Result, check_memory, memory, vectorized};

/// The entries that one thread takes at a time.
pub const PART: usize = 1 << 13;
/// The SIMD lanes of a sum. They are fixed, so every processor gives the same result.
const LANES: usize = 16;

/// So many vectors of `len` zeros, if they fit.
pub fn zeros<const N: usize>(len: usize) -> Result<[Vec<f64>; N]> {
    check_memory(8.0 * (N * len) as f64, || format!("solving {len} states"))?;
    Ok([len; N].map(memory::zeros))
}

/// Sets each entry of `target` to `rule` of itself and of those of `sources`.
pub fn update<const N: usize>(
    task: &Task,
    target: &mut [f64],
    sources: [&[f64]; N],
    rule: impl Fn(f64, [f64; N]) -> f64 + Sync,
) {
    // As an argument, `target` is known to overlap nothing that `rule` reads.
    #[inline(always)]
    fn each(target: &mut [f64], rule: impl Fn(usize, f64) -> f64) {
        target.iter_mut().enumerate().for_each(|(at, entry)| *entry = rule(at, *entry));
    }
    task.pool.map(target.chunks_mut(PART).enumerate(), |(part, target)| {
        vectorized(
            #[inline(always)]
            || {
                let sources = sources.map(|source| &source[part * PART..][..target.len()]);
                each(target, |at, own| rule(own, std::array::from_fn(|source| sources[source][at])))
            },
        )
    });
}

/// The sum of `term` over the entries of `a` and `b`.
pub fn sum(task: &Task, a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
    let parts = a.chunks(PART).zip(b.chunks(PART));
    task.pool.map(parts, |(a, b)| serial_sum(a, b, &term)).into_iter().sum()
}

/// [`sum`] over the length of `a`, on this thread.
#[inline(never)]
pub fn serial_sum<T: Copy + Into<f64>>(a: &[f64], b: &[T], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) =
        (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    vectorized(
        #[inline(always)]
        || {
            let mut sums = [0.0; LANES];
            for (a, b) in a_blocks.iter().zip(b_blocks) {
                sums = std::array::from_fn(|lane| sums[lane] + term(a[lane], b[lane].into()));
            }
            let rest: f64 = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b.into())).sum();
            sums.iter().sum::<f64>() + rest
        },
    )
}

/// The least and the greatest finite entry; ∞ and −∞ if there is none.
pub fn range(task: &Task, numbers: &[f64]) -> (f64, f64) {
    hull(task.pool.map(numbers.chunks(PART), serial_range))
}

/// [`range`] on this thread.
pub fn serial_range(numbers: &[f64]) -> (f64, f64) {
    #[inline(always)]
    fn widen(low: &mut f64, high: &mut f64, number: f64) {
        // An infinity less itself is NaN, which no comparison lets in.
        #[allow(clippy::eq_op)]
        let number = number + (number - number);
        *low = if number < *low { number } else { *low };
        *high = if number > *high { number } else { *high };
    }
    let (blocks, rest) = numbers.as_chunks::<LANES>();
    let (lows, highs) = vectorized(
        #[inline(always)]
        || {
            let (mut lows, mut highs) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
            for block in blocks {
                for lane in 0..LANES {
                    widen(&mut lows[lane], &mut highs[lane], block[lane]);
                }
            }
            (lows, highs)
        },
    );
    let (mut low, mut high) = hull(lows.into_iter().zip(highs));
    rest.iter().for_each(|&number| widen(&mut low, &mut high, number));
    (low, high)
}

/// The range that holds all `ranges`.
pub fn hull(ranges: impl IntoIterator<Item = (f64, f64)>) -> (f64, f64) {
    let empty = (f64::INFINITY, f64::NEG_INFINITY);
    ranges.into_iter().fold(empty, |all, one| (all.0.min(one.0), all.1.max(one.1)))
}

/// The largest magnitude in a range, or 0 if it is empty.
pub fn magnitude((low, high): (f64, f64)) -> f64 {
    high.max(-low).max(0.0)
}
