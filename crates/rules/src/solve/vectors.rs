//! Arithmetic on vectors of values, on all threads. No result depends on how many there are.

use valiter_mdp::{Result, check_memory};

use crate::run::{CHUNK, Run};
use crate::vectorized;

/// So many vectors of `len` zeros.
pub fn zeros<const N: usize>(len: usize) -> Result<[Vec<f64>; N]> {
    check_memory(8.0 * (N * len) as f64, || format!("solving {len} states"))?;
    Ok([len; N].map(valiter_memory::zeros))
}

/// Sets each entry of `target` to `rule` of itself and of those of `sources`.
pub fn update<const N: usize>(
    run: &Run,
    target: &mut [f64],
    sources: [&[f64]; N],
    rule: impl Fn(f64, [f64; N]) -> f64 + Sync,
) -> Result<()> {
    let work = |(part, target): (usize, &mut [f64])| {
        let sources = sources.map(|source| &source[part * CHUNK..][..target.len()]);
        vectorized(
            #[inline(always)]
            || {
                for (at, entry) in target.iter_mut().enumerate() {
                    *entry = rule(*entry, std::array::from_fn(|source| sources[source][at]));
                }
            },
        )
    };
    run.map(target.chunks_mut(CHUNK).enumerate(), work).map(drop)
}

/// The sum of `term` over the entries of `one` and `other`.
pub fn sum(
    run: &Run,
    one: &[f64],
    other: &[f64],
    term: impl Fn(f64, f64) -> f64 + Sync,
) -> Result<f64> {
    const LANES: usize = 16;
    let work = |(one, other): (&[f64], &[f64])| {
        let ((ones, one), (others, other)) = (one.as_chunks::<LANES>(), other.as_chunks::<LANES>());
        let sums = vectorized(
            #[inline(always)]
            || {
                let mut sums = [0.0; LANES];
                for (one, other) in ones.iter().zip(others) {
                    sums = std::array::from_fn(|lane| sums[lane] + term(one[lane], other[lane]));
                }
                sums
            },
        );
        sums.into_iter().chain(one.iter().zip(other).map(|(&a, &b)| term(a, b))).sum::<f64>()
    };
    Ok(run.map(one.chunks(CHUNK).zip(other.chunks(CHUNK)), work)?.into_iter().sum())
}
