//! From a network's outputs to a distribution over actions. A head owns no weights.

use valiter_env::{Entry, Random, Space};
use valiter_nn::{Network, Pass};

use super::gaussian::Gaussian;
use super::softmax::Softmax;
use crate::{Error, Result};

/// The distributions of a batch of rows, once it has [`read`](Self::read) them.
#[derive(Clone, Debug)]
pub enum Head {
    Softmax(Softmax),
    Gaussian(Gaussian),
}

impl Head {
    /// The head for `actions`, with room for `rows` rows.
    pub fn new(actions: &Space, rows: usize) -> Result<Self> {
        let entries = actions.entries();
        let bounds = |entry: &Entry| match *entry {
            Entry::Real { low, high } => Some((low, high)),
            _ => None,
        };
        let bounds: Vec<_> = entries.iter().filter_map(bounds).collect();
        match (bounds.len(), entries.len() - bounds.len()) {
            (0, 1..) => {
                Ok(Self::Softmax(Softmax::new(entries.into_iter().filter_map(Entry::count), rows)))
            }
            (1.., 0) => Ok(Self::Gaussian(Gaussian::new(bounds, rows))),
            _ => Err(Error::Input(format!(
                "actions must be all discrete or all continuous, which {actions} are not"
            ))),
        }
    }

    /// The outputs and the extra parameters that it needs of a network.
    pub fn sizes(&self) -> (usize, usize) {
        match self {
            Self::Softmax(softmax) => (softmax.width, 0),
            Self::Gaussian(gaussian) => (gaussian.bounds.len(), gaussian.bounds.len()),
        }
    }

    /// Runs `network` on the first `rows` inputs of `pass`, and takes in their distributions.
    #[inline]
    pub fn read<'a>(
        &mut self,
        network: &Network,
        pass: &mut Pass,
        rows: usize,
        mask: impl Fn(usize) -> Option<&'a [bool]>,
    ) {
        network.forward(pass, rows);
        match self {
            Self::Softmax(softmax) => softmax.read(pass, rows, mask),
            Self::Gaussian(gaussian) => gaussian.read(pass, rows, network.extras()),
        }
    }

    /// Draws an action, which may lie beyond its bounds.
    #[inline]
    pub fn sample(&self, row: usize, random: &mut Random, action: &mut [f32]) {
        match self {
            Self::Softmax(softmax) => softmax.sample(row, random, action),
            Self::Gaussian(gaussian) => gaussian.sample(row, random, action),
        }
    }

    /// The likeliest action for a network's `outputs`. It needs no `read`.
    pub fn mode(&self, outputs: &[f32], mask: Option<&[bool]>, action: &mut [f32]) {
        match self {
            Self::Softmax(softmax) => softmax.mode(outputs, mask, action),
            Self::Gaussian(_) => action.copy_from_slice(outputs),
        }
    }

    /// Turns an action into one that the environment takes.
    #[inline]
    pub fn confine(&self, action: &mut [f32]) {
        if let Self::Gaussian(gaussian) = self {
            gaussian.confine(action);
        }
    }

    #[inline]
    pub fn log_probability(&self, row: usize, action: &[f32]) -> f32 {
        match self {
            Self::Softmax(softmax) => softmax.log_probability(row, action),
            Self::Gaussian(gaussian) => gaussian.log_probability(row, action),
        }
    }

    /// For `weights` (w, b), differentiates the loss −(w log π(action) + b H): writes `delta` for the
    /// outputs and adds to `extras`. Returns the entropy H.
    #[inline]
    pub fn differentiate(
        &self,
        row: usize,
        action: &[f32],
        weights: (f32, f32),
        (delta, extras): (&mut [f32], &mut [f32]),
    ) -> f32 {
        match self {
            Self::Softmax(softmax) => softmax.differentiate(row, action, weights, delta),
            Self::Gaussian(gaussian) => {
                gaussian.differentiate(row, action, weights, (delta, extras))
            }
        }
    }
}
