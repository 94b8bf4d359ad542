//! Gradient descent, with PyTorch's formulas and constants.

use serde::{Deserialize, Serialize};
use valiter_parallel::{map, vectorized};

use crate::Aligned;
use crate::aligned::LINE;
use crate::shards::{TOUCH, cuts, take};

/// Moments decay towards denormal numbers, which are slow. Below this they stop.
const TINY: f32 = 1e-30;

/// A rule that turns gradients into steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OptimizerKind {
    /// Kingma and Ba (2015), with β = (0.9, 0.999).
    #[default]
    Adam,
    /// Tieleman and Hinton (2012), with α = 0.99.
    Rmsprop,
    /// The same as TensorFlow has it: the mean square starts at 1, and ε lies under the root.
    #[serde(rename = "rmsprop-tf")]
    RmspropTf,
    /// The gradient times the learning rate.
    Sgd,
}

/// One step's numbers, which all parts of a model share.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    /// How many steps came before.
    pub count: u64,
    /// The learning rate.
    pub rate: f32,
    /// What the gradient is multiplied by first.
    pub scale: f32,
}

/// The factor that brings a gradient with this sum of `squares` within the norm `most`.
pub fn clipping(squares: f32, most: f64) -> f32 {
    (most as f32 / (squares.sqrt() + 1e-6)).min(1.0)
}

/// An optimiser's memory for one slice of parameters.
#[derive(Clone, Debug)]
pub struct Optimizer {
    kind: OptimizerKind,
    epsilon: f32,
    means: Aligned,
    squares: Aligned,
}

impl Optimizer {
    /// An optimiser for `length` parameters. `epsilon` is added to the root that it divides by.
    pub fn new(kind: OptimizerKind, epsilon: f32, length: usize) -> Self {
        let means = Aligned::zeros(if kind == OptimizerKind::Adam { length } else { 0 });
        let mut squares = Aligned::zeros(if kind == OptimizerKind::Sgd { 0 } else { length });
        if kind == OptimizerKind::RmspropTf {
            squares.fill(1.0);
        }
        Self { kind, epsilon, means, squares }
    }

    /// Its memory, for a checkpoint.
    pub fn moments(&mut self) -> [&mut [f32]; 2] {
        [&mut self.means, &mut self.squares]
    }

    /// Moves `parameters` against `gradient`.
    pub fn step(&mut self, parameters: &mut [f32], gradient: &[f32], update: Update) {
        let (mut parameters, mut means, mut squares) =
            (parameters, &mut *self.means, &mut *self.squares);
        let parts = cuts(parameters.len(), LINE, 2 * TOUCH).map(|cut| {
            let state = [&mut parameters, &mut means, &mut squares];
            (state.map(|numbers| take(numbers, cut.len())), &gradient[cut])
        });
        map(parts, |(state, gradient)| self.kind.step(state, gradient, self.epsilon, update));
    }
}

impl OptimizerKind {
    fn step(self, state: [&mut [f32]; 3], gradient: &[f32], epsilon: f32, update: Update) {
        let (Update { count, rate, scale }, [parameters, means, squares]) = (update, state);
        vectorized(
            #[inline(always)]
            move || {
                let pairs = parameters.iter_mut().zip(gradient.iter().map(|slope| slope * scale));
                match self {
                    Self::Sgd => pairs.for_each(|(weight, slope)| *weight -= rate * slope),
                    Self::Rmsprop => {
                        for ((weight, slope), square) in pairs.zip(squares) {
                            *square = at_least_tiny(0.99 * *square + 0.01 * slope * slope);
                            *weight -= rate * slope / (square.sqrt() + epsilon);
                        }
                    }
                    Self::RmspropTf => {
                        for ((weight, slope), square) in pairs.zip(squares) {
                            *square = at_least_tiny(0.99 * *square + 0.01 * slope * slope);
                            *weight -= rate * slope / (*square + epsilon).sqrt();
                        }
                    }
                    Self::Adam => {
                        let unbias =
                            |decay: f64| 1.0 - (decay.ln() * (count.min(1 << 16) + 1) as f64).exp();
                        let root = unbias(0.999).sqrt() as f32;
                        let (rate, epsilon) = (rate * root / unbias(0.9) as f32, epsilon * root);
                        for (((weight, slope), mean), square) in pairs.zip(means).zip(squares) {
                            let moved = 0.9 * *mean + 0.1 * slope;
                            *mean = if moved.abs() < TINY { 0.0 } else { moved };
                            *square = at_least_tiny(0.999 * *square + 0.001 * slope * slope);
                            *weight -= rate * *mean / (square.sqrt() + epsilon);
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn at_least_tiny(value: f32) -> f32 {
    if value > TINY { value } else { TINY }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_gradient_moves_each_optimizer_by_its_closed_form() {
        let rmsprop: f32 = (1..=5).map(|step| (1.0 - 0.99f32.powi(step)).sqrt().recip()).sum();
        let from_one: f32 = (1..=5).map(|step| 3.0 / (9.0 - 8.0 * 0.99f32.powi(step)).sqrt()).sum();
        for (kind, steps) in [
            (OptimizerKind::Sgd, 15.0),
            (OptimizerKind::Adam, 5.0),
            (OptimizerKind::Rmsprop, rmsprop),
            (OptimizerKind::RmspropTf, from_one),
        ] {
            let (mut optimizer, mut weights) = (Optimizer::new(kind, 1e-8, 2), [0.0; 2]);
            for count in 0..5 {
                optimizer.step(&mut weights, &[6.0, 0.0], Update { count, rate: 0.1, scale: 0.5 });
            }
            assert!((weights[0] + 0.1 * steps).abs() < 1e-4, "{kind:?}: {weights:?}");
            assert_eq!(weights[1], 0.0);
        }
    }
}
