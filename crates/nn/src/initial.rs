//! Weights to start from.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::kernels::dot;
use crate::{Input, Network, Shape};

/// How first weights are drawn.
#[derive(Clone, Copy, Debug)]
pub enum Initial {
    /// Weights and biases uniform within ±1/√inputs, as in PyTorch.
    Uniform,
    /// Orthogonal weights (Saxe et al. 2014) times √2, and biases of 0.
    Orthogonal {
        /// What replaces √2 in the last layer.
        last_gain: f32,
    },
}

impl Network {
    /// A network with random weights. A table starts at 0.
    pub fn new(shape: Shape, initial: Initial, random: &mut impl Rng) -> Self {
        let mut network = Self::zeros(shape.clone());
        if shape.hidden.is_empty() && matches!(shape.input, Input::OneHot { .. }) {
            return network;
        }
        for (layer, (inputs, outputs)) in shape.layers().enumerate() {
            let (weights, bias) = (network.weight_places(layer), network.bias_places(layer));
            let [gains, _] = network.norm_places(layer);
            let parameters = network.parameters_mut();
            parameters[gains].fill(1.0);
            match initial {
                Initial::Uniform => {
                    let bound = (inputs as f32).sqrt().recip();
                    for place in weights.chain(bias) {
                        parameters[place] = random.random_range(-bound..bound);
                    }
                }
                Initial::Orthogonal { last_gain } => {
                    let gain = if layer == shape.last() { last_gain } else { 2f32.sqrt() };
                    let rows = orthonormal(inputs.min(outputs), inputs.max(outputs), random);
                    for (index, place) in weights.enumerate() {
                        let across = index % inputs * outputs + index / inputs;
                        parameters[place] =
                            gain * rows[if outputs > inputs { across } else { index }];
                    }
                }
            }
        }
        network
    }
}

/// `count` random orthonormal rows of `length` numbers, by Gram-Schmidt.
fn orthonormal(count: usize, length: usize, random: &mut impl Rng) -> Vec<f32> {
    let mut rows: Vec<f32> = (0..count * length).map(|_| random.sample(StandardNormal)).collect();
    for index in 0..count {
        let (done, rest) = rows.split_at_mut(index * length);
        let row = &mut rest[..length];
        for other in done.chunks_exact(length) {
            let overlap = dot(row, other);
            row.iter_mut().zip(other).for_each(|(value, other)| *value -= overlap * other);
        }
        let norm = dot(row, row).sqrt().max(f32::MIN_POSITIVE);
        row.iter_mut().for_each(|value| *value /= norm);
    }
    rows
}
