//! The arithmetic, with the instruction set chosen at run time.

pub(crate) mod bf16;
mod dots;
mod elementwise;
mod product;
mod transpose;

use std::sync::LazyLock;

use pulp::Arch;

pub(crate) use dots::dots;
pub use elementwise::{Activation, dot, exp, ln, tanh};
pub(crate) use elementwise::{chain, scale_rows};
pub(crate) use product::{Finish, Left, Product, Start, Table};
pub(crate) use transpose::transpose;

/// The widest instruction set that the processor has. `VALITER_SIMD=avx2` rules out AVX-512, and
/// `VALITER_SIMD=none` all vectors.
static ARCH: LazyLock<Arch> = LazyLock::new(|| match std::env::var("VALITER_SIMD").as_deref() {
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
    Ok("none") => Arch::Scalar,
    _ => Arch::new(),
});

/// Runs `work`, which must be `#[inline(always)]`, with its loops compiled for this processor.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    ARCH.dispatch(work)
}
