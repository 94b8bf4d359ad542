//! The thread pool, and the choice of vector instructions.
//!
//! Which thread does a part is left to chance, so a sum over parts must be cut by the size of the
//! work alone, and taken in the order that [`map`] returns. Then no bit depends on the threads.

mod pool;

use std::sync::LazyLock;

pub use pool::{Pool, at_most, cores, fold, join, map, threads};
use pulp::Arch;

/// The widest instruction set that the processor has. `VALITER_SIMD=avx2` rules out AVX-512, and
/// `VALITER_SIMD=none` all vectors.
#[inline]
pub fn arch() -> Arch {
    static ARCH: LazyLock<Arch> =
        LazyLock::new(|| match std::env::var("VALITER_SIMD").as_deref() {
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
            Ok("none") => Arch::Scalar,
            _ => Arch::new(),
        });
    *ARCH
}

/// Runs `work`, which must be marked `#[inline(always)]`, with the processor's widest vectors.
/// Taking it as `FnOnce` keeps a shim, compiled for the plain processor, from coming between.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    arch().dispatch(work)
}
