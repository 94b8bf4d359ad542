//! An exact answer, and what can be read from it.

use crate::engine::{Problem, ROUNDING};
use crate::{Criterion, Mdp};

/// The values of a model or of a policy, with a proven bound on their error.
///
/// Under a horizon, `values` and `policy` hold one row of states for each stage, stage 0 first.
#[derive(Clone, Debug)]
pub struct Solution {
    /// The value of each state; under the average criterion, the bias, with stationary mean 0.
    /// Only total reward can be infinite.
    pub values: Vec<f64>,
    /// The best action of each state, or -1 where it is terminal. Empty after an evaluation.
    pub policy: Vec<i64>,
    /// Under the average criterion, the reward per step from each state.
    pub gain: Option<Vec<f64>>,
    /// No finite value (under the average criterion, no gain) is further than this from the truth.
    pub bound: f64,
    /// The criterion that was applied.
    pub criterion: Criterion,
    /// The discount that was applied; 1 where the criterion has none.
    pub gamma: f64,
    /// The number of stages, under a horizon.
    pub horizon: Option<usize>,
    /// Whether the values are costs.
    pub minimize: bool,
    /// The name of the algorithm that finished the work.
    pub method: &'static str,
    /// The sweeps over the states that it took.
    pub sweeps: u64,
    /// What the user should know about the answer.
    pub notes: Vec<String>,
    /// Each sweep, if [`Options::record`](crate::Options::record) was set.
    pub history: Vec<Sweep>,
    /// Under a horizon, what each state is worth when time runs out, unless that is 0.
    pub final_values: Option<Vec<f64>>,
}

/// The state of a textbook method after one sweep, or after one policy's evaluation.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// The value of each state.
    pub values: Vec<f64>,
    /// The action that gave each value, or -1.
    pub policy: Vec<i64>,
}

/// How the actions of one state compare.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// The actions that the bound cannot tell from the best, the best included.
    pub tied: Vec<usize>,
    /// The best of the other actions, and what taking it once would cost.
    pub next_best: Option<(usize, f64)>,
}

impl Solution {
    /// The number of rows in `values`: the horizon, or else 1.
    pub fn stages(&self) -> usize {
        self.horizon.unwrap_or(1)
    }

    /// The values at `stage`, which is 0 without a horizon.
    pub fn values_at(&self, stage: usize) -> &[f64] {
        let states = self.values.len() / self.stages();
        &self.values[stage * states..][..states]
    }

    /// The policy at `stage`.
    pub fn policy_at(&self, stage: usize) -> &[i64] {
        let states = self.policy.len() / self.stages();
        &self.policy[stage * states..][..states]
    }

    /// The value of each pair of `mdp` at `stage`: of taking it once and following the policy
    /// after. It is NaN for a pair that risks both +∞ and −∞.
    pub fn q(&self, mdp: &Mdp, stage: usize) -> Vec<f64> {
        let mut later = match self.horizon {
            Some(stages) if stage + 1 == stages => self.final_values.clone().unwrap_or_default(),
            Some(_) => self.values_at(stage + 1).to_vec(),
            None => self.values.clone(),
        };
        later.resize(mdp.states().len() + 1, 0.0);
        let problem = Problem::new(&mdp.rows, &mdp.rewards, self.gamma);
        let mut q = Vec::with_capacity(mdp.pair_count());
        for state in 0..mdp.states().len() {
            let gain = self.gain.as_ref().map_or(0.0, |gain| gain[state]);
            q.extend(mdp.pairs(state).map(|pair| problem.q(pair, &later) - gain));
        }
        q
    }

    /// The advantage q − v of each pair at `stage`; NaN where both are infinite.
    pub fn advantages(&self, mdp: &Mdp, stage: usize) -> Vec<f64> {
        let mut advantages = self.q(mdp, stage);
        for (state, value) in self.values_at(stage).iter().enumerate() {
            advantages[mdp.pairs(state)].iter_mut().for_each(|q| *q -= value);
        }
        advantages
    }

    /// The values at stage 0, averaged over the start distribution `start`.
    pub fn mean(&self, start: &[f64]) -> f64 {
        let weighted = start.iter().zip(self.values_at(0)).filter(|(weight, _)| **weight > 0.0);
        weighted.fold(0.0, |sum, (weight, value)| sum + weight * value)
    }

    /// How the actions compare in each state at `stage`. Empty after an evaluation.
    pub fn choices<'a>(&'a self, mdp: &'a Mdp, stage: usize) -> impl Iterator<Item = Choice> + 'a {
        let q = self.q(mdp, stage);
        let sign = if self.minimize { -1.0 } else { 1.0 };
        let gain = self.gain.as_ref().map(|gain| [gain, &[0.0][..]].concat());
        self.policy_at(stage).iter().enumerate().map(move |(state, &action)| {
            let mut choice = Choice::default();
            let Some(best) = mdp.pair(state, action as usize) else { return choice };
            let blur = |size: f64| {
                let rounding = 4.0 * ROUNDING * (mdp.rows.longest + 2) as f64 * size.abs();
                2.0 * self.bound + if rounding.is_finite() { rounding } else { 0.0 }
            };
            for pair in mdp.pairs(state) {
                // Giving up gain for good costs more than any bias can make up.
                let loses_gain = gain.as_ref().is_some_and(|gain| {
                    sign * (gain[state] - mdp.rows.expect(pair, gain)) > blur(gain[state])
                });
                let mut cost = if q[pair] == q[best] { 0.0 } else { sign * (q[best] - q[pair]) };
                if loses_gain || cost.is_nan() {
                    cost = f64::INFINITY;
                }
                if pair == best || cost.abs() <= blur(q[best]) {
                    choice.tied.push(mdp.action(pair));
                } else if choice.next_best.is_none_or(|(_, least)| cost < least) {
                    choice.next_best = Some((mdp.action(pair), cost));
                }
            }
            choice
        })
    }
}
