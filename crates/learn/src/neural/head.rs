//! From a network's outputs to a distribution over actions. A head owns no weights.

use valiter_env::{Entry, Random, Space};
use valiter_nn::Pass;

use super::gaussian::Gaussian;
use super::softmax::Softmax;
use crate::{Error, Result};

/// The distributions of a batch of rows, once it has [`read`](Self::read) them.
#[derive(Clone, Debug)]
pub enum Head {
    /// One for each entry of an action.
    Softmax(Vec<Softmax>),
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
                let mut heads = Vec::new();
                for count in entries.into_iter().filter_map(Entry::count) {
                    heads.push(Softmax::new(heads.last().map_or(0, Softmax::end), count, rows));
                }
                Ok(Self::Softmax(heads))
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
            Self::Softmax(heads) => (heads.last().map_or(0, Softmax::end), 0),
            Self::Gaussian(gaussian) => (gaussian.bounds.len(), gaussian.bounds.len()),
        }
    }

    /// Takes in the distributions of the first `rows` outputs of `pass`, and the network's `extras`.
    #[inline]
    pub fn read<'a>(
        &mut self,
        pass: &Pass,
        rows: usize,
        extras: &[f32],
        mask: impl Fn(usize) -> Option<&'a [bool]>,
    ) {
        match self {
            Self::Softmax(heads) => heads.iter_mut().for_each(|head| head.read(pass, rows, &mask)),
            Self::Gaussian(gaussian) => gaussian.read(pass, rows, extras),
        }
    }

    /// Draws an action, which may lie beyond its bounds.
    #[inline]
    pub fn sample(&self, row: usize, random: &mut Random, action: &mut [f32]) {
        match self {
            Self::Softmax(heads) => {
                heads.iter().zip(action).for_each(|(head, entry)| *entry = head.sample(row, random))
            }
            Self::Gaussian(gaussian) => gaussian.sample(row, random, action),
        }
    }

    /// The likeliest action for a network's `outputs`. It needs no `read`.
    pub fn mode(&self, outputs: &[f32], mask: Option<&[bool]>, action: &mut [f32]) {
        match self {
            Self::Softmax(heads) => {
                heads.iter().zip(action).for_each(|(head, entry)| *entry = head.mode(outputs, mask))
            }
            Self::Gaussian(_) => action.copy_from_slice(outputs),
        }
    }

    /// Turns actions, side by side, into those that the environment takes.
    #[inline]
    pub fn to_environment(&self, action: &mut [f32]) {
        if let Self::Gaussian(gaussian) = self {
            gaussian.to_environment(action);
        }
    }

    /// The probability of each discrete choice in the first row.
    pub fn probabilities(&self) -> Option<impl Iterator<Item = f32>> {
        let Self::Softmax(heads) = self else { return None };
        Some(heads.iter().flat_map(|head| head.probabilities(0)).copied())
    }

    /// Writes the log probability of each row's action.
    #[inline]
    pub fn log_probabilities(&self, actions: &[f32], logs: &mut [f32]) {
        match self {
            Self::Softmax(heads) => {
                logs.fill(0.0);
                for (entry, head) in heads.iter().enumerate() {
                    head.add_logs(
                        actions.chunks_exact(heads.len()).map(|action| action[entry]),
                        logs,
                    );
                }
            }
            Self::Gaussian(gaussian) => {
                for (row, (log, action)) in
                    logs.iter_mut().zip(actions.chunks_exact(gaussian.bounds.len())).enumerate()
                {
                    *log = gaussian.log_probability(row, action);
                }
            }
        }
    }

    /// Differentiates the loss −Σ (weight × log π(action) + bonus × H) over the rows: sets the deltas
    /// of `pass`, and adds to the gradient of the `extras`. Returns the sum of the entropies H.
    #[inline]
    pub fn differentiate(
        &self,
        actions: &[f32],
        (weights, bonus): (&[f32], f32),
        (pass, extras): (&mut Pass, &mut [f32]),
    ) -> f32 {
        let mut entropy = 0.0;
        match self {
            Self::Softmax(heads) => {
                for (entry, head) in heads.iter().enumerate() {
                    let choices = actions.chunks_exact(heads.len()).map(|action| action[entry]);
                    entropy += head.differentiate(choices, (weights, bonus), pass);
                }
            }
            Self::Gaussian(gaussian) => {
                let rows =
                    actions.chunks_exact(gaussian.bounds.len()).zip(weights).zip(pass.deltas());
                for (row, ((action, &weight), delta)) in rows.enumerate() {
                    entropy +=
                        gaussian.differentiate(row, action, (weight, bonus), (delta, extras));
                }
            }
        }
        entropy
    }
}
