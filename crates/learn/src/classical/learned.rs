//! What the classical learners leave behind: ε-greedy policies over their estimates, and given policies
//! with their estimated values.

use std::sync::Arc;

use valiter_env::{Legal, Random, Space};
use valiter_nn::Network;

use super::{Features, Given, storage};
use crate::neural::{Encoder, NeuralPolicy, ValueOutputs, Values};
use crate::{LearnedPolicy, Stored, greedy};

/// Learned weights, apart from their learner.
#[derive(Clone, Debug)]
pub enum Estimate {
    /// Weights that give estimates without a network.
    Weights(WeightLayout, Vec<f64>),
    /// A network and what prepares its input.
    Network(Encoder, Box<Network>),
}

/// What a list of weights stands for.
#[derive(Clone, Debug)]
pub enum WeightLayout {
    /// Each column of each state.
    Table,
    /// Each of these state-action pairs.
    Pairs(Arc<Legal>),
    /// Each column of each of these features.
    Linear(Features),
}

impl Estimate {
    /// The mean of two estimates. Two networks have no mean that is a network, so the first stands.
    pub fn blended(mut self, other: &Self) -> Self {
        if let (Self::Weights(_, own), Self::Weights(_, others)) = (&mut self, other) {
            own.iter_mut().zip(others).for_each(|(own, other)| *own = 0.5 * (*own + other));
        }
        self
    }

    /// The ε-greedy policy over rows of `columns` estimates.
    pub fn into_policy(
        self,
        observations: &Space,
        columns: usize,
        epsilon: f64,
    ) -> Box<dyn LearnedPolicy> {
        match self {
            Self::Weights(layout, weights) => {
                let (space, row) = (observations.clone(), vec![0.0; columns]);
                Box::new(Greedy { layout, weights, space, epsilon, row })
            }
            Self::Network(encoder, network) => {
                let values = Some(Values::new(*network, ValueOutputs::Actions, 1.0));
                Box::new(NeuralPolicy { encoder, actor: None, values, epsilon })
            }
        }
    }
}

/// The ε-greedy policy of a table or of linear weights.
struct Greedy {
    layout: WeightLayout,
    weights: Vec<f64>,
    space: Space,
    epsilon: f64,
    row: Vec<f64>,
}

impl Greedy {
    /// In a table of pairs, a state's actions, their estimates, and which of them `mask` allows, if
    /// any. A model may have an action for each state, so a whole row would cost far more.
    fn own_pairs<'a>(
        &'a self,
        observation: &[f32],
        mask: Option<&'a [bool]>,
    ) -> Option<(&'a [u32], &'a [f64], impl Iterator<Item = usize> + Clone + use<'a>)> {
        let WeightLayout::Pairs(legal) = &self.layout else { return None };
        let state = self.space.index(observation);
        let actions = legal.of(state);
        let allowed = move |&at: &usize| mask.is_none_or(|mask| mask[actions[at] as usize]);
        let open = (0..actions.len()).filter(allowed);
        open.clone().next().map(|_| (actions, &self.weights[legal.pairs(state)], open))
    }

    /// The estimates for `observation`. An action that has none gets −∞.
    fn row(&mut self, observation: &[f32]) -> &[f64] {
        let Self { layout, weights, space, row, .. } = self;
        let columns = row.len();
        match layout {
            WeightLayout::Table => {
                row.copy_from_slice(&weights[space.index(observation) * columns..][..columns]);
            }
            WeightLayout::Pairs(legal) => {
                row.fill(f64::NEG_INFINITY);
                for pair in legal.pairs(space.index(observation)) {
                    row[legal.actions()[pair] as usize] = weights[pair];
                }
            }
            WeightLayout::Linear(features) => {
                row.fill(0.0);
                features.visit(observation, |feature, value| {
                    let terms = row.iter_mut().zip(&weights[feature * columns..]);
                    terms.for_each(|(sum, weight)| *sum += value * weight);
                });
            }
        }
        row
    }
}

impl LearnedPolicy for Greedy {
    fn act(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        random: Option<&mut Random>,
        action: &mut [f32],
    ) {
        if let Some((actions, values, open)) = self.own_pairs(observation, mask) {
            action[0] = actions[greedy::choose(values, open, self.epsilon, random)] as f32;
            return;
        }
        let (epsilon, row) = (self.epsilon, self.row(observation));
        action[0] = greedy::choose(row, greedy::legal(row.len(), mask), epsilon, random) as f32;
    }

    fn probabilities(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        out: &mut [f64],
    ) -> bool {
        out.copy_from_slice(self.row(observation));
        greedy::into_probabilities(out, mask, self.epsilon);
        true
    }

    fn q_values(&mut self, observation: &[f32], out: &mut [f64]) -> bool {
        let known = |&value: &f64| if value == f64::NEG_INFINITY { f64::NAN } else { value };
        out.iter_mut().zip(self.row(observation)).for_each(|(out, value)| *out = known(value));
        true
    }

    fn value(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Option<f64> {
        if let Some((_, values, open)) = self.own_pairs(observation, mask) {
            return greedy::best(values, open).map(|column| values[column]);
        }
        let row = self.row(observation);
        let best = greedy::best(row, greedy::legal(row.len(), mask)).map(|action| row[action]);
        Some(best.filter(|&best| best != f64::NEG_INFINITY).unwrap_or(0.0))
    }

    fn store(&self) -> Stored {
        storage::store_weights(&self.layout, &self.weights, self.row.len(), self.epsilon)
    }
}

/// A given policy, and the values that were learned for it.
pub struct Evaluated {
    /// What it does.
    pub given: Given,
    /// Its values, as a policy with one action.
    pub values: Box<dyn LearnedPolicy>,
}

fn listed(mask: Option<&[bool]>) -> Option<Vec<u32>> {
    mask.map(|mask| greedy::legal(mask.len(), Some(mask)).map(|action| action as u32).collect())
}

impl LearnedPolicy for Evaluated {
    fn act(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        random: Option<&mut Random>,
        action: &mut [f32],
    ) {
        action[0] = self.given.act(observation, listed(mask).as_deref(), random) as f32;
    }

    fn probabilities(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        out: &mut [f64],
    ) -> bool {
        let (state, legal) = (self.given.state(observation), listed(mask));
        out.fill(0.0);
        self.given
            .chances(state, legal.as_deref())
            .for_each(|(action, chance)| out[action] = chance);
        true
    }

    fn given(&self) -> Option<&Given> {
        Some(&self.given)
    }

    fn q_values(&mut self, _: &[f32], _: &mut [f64]) -> bool {
        false
    }

    fn value(&mut self, observation: &[f32], _: Option<&[bool]>) -> Option<f64> {
        self.values.value(observation, None)
    }

    fn store(&self) -> Stored {
        storage::store_prediction(&self.given, self.values.store())
    }
}
