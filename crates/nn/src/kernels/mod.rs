//! The arithmetic, with the instruction set chosen at run time.

/// Declares a function whose body is compiled for each instruction set, and sees that as `simd: S`.
macro_rules! kernel {
    ($(#[$about:meta])* $scope:vis fn $name:ident(
        $simd:ident: $S:ident, $($argument:ident: $type:ty),* $(,)?
    ) -> $output:ty $body:block) => {
        $(#[$about])*
        #[allow(clippy::needless_lifetimes, clippy::unused_unit)]
        $scope fn $name<'a>($($argument: $type),*) -> $output {
            struct Call<'a> { $($argument: $type),* }

            impl pulp::WithSimd for Call<'_> {
                type Output = $output;

                #[inline(always)]
                fn with_simd<$S: pulp::Simd>(self, $simd: $S) -> $output {
                    let Self { $($argument),* } = self;
                    $body
                }
            }

            valiter_parallel::arch().dispatch(Call { $($argument),* })
        }
    };
}

pub(crate) use kernel;

pub(crate) mod bf16;
mod block;
mod dots;
mod elementwise;
mod product;
mod transpose;

pub(crate) use block::{Block, View};
pub(crate) use dots::dots;
pub(crate) use elementwise::chain;
pub use elementwise::{Activation, dot, exp, ln, tanh};
pub(crate) use product::{Finish, Left, ONES, OffsetTable, Prefetch, Product, Start};
pub(crate) use transpose::transpose;
