//! What networks are composed of.

mod convolution;
mod dense;
mod norm;

pub use convolution::Windows;
pub use dense::{Dense, Layout};
pub use norm::LayerNorm;

use crate::Activation;
use crate::kernels::View;

/// The rows of weights that are transposed at a time on the way back.
const PANEL: usize = 64;

/// What a layer works on.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    /// Its own.
    pub parameters: &'a [f32],
    pub inputs: View<'a>,
    /// Whether its products may round their factors to bf16.
    pub bf16: bool,
}

/// A function of rows, with its two derivatives. Its `deltas` are the loss's derivatives by its
/// outputs before their activation, and every row is padded with zeros to whole cache lines.
pub trait Layer: std::fmt::Debug + Send + Sync {
    /// Writes the `outputs`, after their `activation`.
    fn forward(&self, of: Operands<'_>, activation: Option<Activation>, outputs: &mut [f32]);

    /// Writes the loss's derivatives by its inputs, before the `activation` that gave those.
    fn backward(
        &self,
        of: Operands<'_>,
        deltas: View<'_>,
        activation: Option<Activation>,
        earlier: &mut [f32],
    );

    /// Writes the loss's derivatives by its parameters, summed over the rows, or `adds` them.
    fn gradient(&self, of: Operands<'_>, deltas: View<'_>, gradient: &mut [f32], adds: bool);
}
