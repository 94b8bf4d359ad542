//! An exact answer, and what can be read from it.

use crate::chain::Shares;
use crate::engine::{Problem, ROUNDING};
use crate::model::excess;
use crate::{Criterion, Mdp};

/// The values of a model or of a policy, with a proven bound on their error.
///
/// Under a horizon, `values` and `policy` hold one row of states for each stage, stage 0 first.
#[derive(Clone, Debug, Default)]
pub struct Solution {
    /// The value of each state; under the average criterion, the bias, with stationary mean 0.
    /// It is infinite for a total without limit, and where a state with no allowed action cannot be
    /// avoided.
    pub values: Vec<f64>,
    /// The best action of each state, or -1 where it is terminal. Empty after an evaluation.
    pub policy: Vec<i64>,
    /// Under the average criterion, the reward per step from each state.
    pub gain: Option<Vec<f64>>,
    /// No finite value (under the average criterion, no gain) is further than this from the truth.
    pub bound: f64,
    /// One bound for all `values`, or one for each; see [`Solution::value_bound`].
    pub value_bounds: Vec<f64>,
    /// The same for `gain`; see [`Solution::gain_bound`].
    pub gain_bounds: Vec<f64>,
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
    /// How far that cost may be from the truth.
    pub next_best_bound: f64,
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

    /// How far `values[row]` may be from the truth.
    pub fn value_bound(&self, row: usize) -> f64 {
        own_or_shared(&self.value_bounds, row)
    }

    /// How far the gain of `state` may be from the truth; 0 under any other criterion.
    pub fn gain_bound(&self, state: usize) -> f64 {
        own_or_shared(&self.gain_bounds, state)
    }

    /// The bound of each value or, under the average criterion, of each gain.
    pub fn bounds(&self) -> Vec<f64> {
        let bounds = if self.gain.is_some() { &self.gain_bounds } else { &self.value_bounds };
        (0..self.values.len()).map(|row| own_or_shared(bounds, row)).collect()
    }

    /// The values that follow `stage`, with 0 for the end, and the row at which their bounds start.
    fn later(&self, stage: usize) -> (Vec<f64>, Option<usize>) {
        let states = self.values.len() / self.stages();
        let (mut later, first) = match self.horizon {
            Some(stages) if stage + 1 == stages => {
                (self.final_values.clone().unwrap_or_default(), None)
            }
            Some(_) => (self.values_at(stage + 1).to_vec(), Some((stage + 1) * states)),
            None => (self.values.clone(), Some(0)),
        };
        later.resize(states + 1, 0.0);
        (later, first)
    }

    /// The value of each pair of `mdp` at `stage`: of taking it once and following the policy
    /// after. It is NaN for a pair that risks both +∞ and −∞.
    pub fn q(&self, mdp: &Mdp, stage: usize) -> Vec<f64> {
        let (problem, (later, _)) =
            (Problem::new(&mdp.rows, &mdp.rewards, self.gamma), self.later(stage));
        let mut q = Vec::with_capacity(mdp.pair_count());
        for state in 0..mdp.states().len() {
            let gain = self.gain.as_ref().map(|gain| gain[state]).filter(|gain| gain.is_finite());
            let of_pair = |pair| problem.q_with_infinities(pair, &later) - gain.unwrap_or(0.0);
            q.extend(mdp.pairs(state).map(of_pair));
        }
        q
    }

    /// How far each finite entry of [`Solution::q`] may be from the truth.
    pub fn q_bounds(&self, mdp: &Mdp, stage: usize) -> Vec<f64> {
        let (problem, (mut blurs, first)) =
            (Problem::new(&mdp.rows, &mdp.rewards, self.gamma), self.later(stage));
        let share = problem.noise(1.0);
        for (state, blur) in blurs[..mdp.states().len()].iter_mut().enumerate() {
            let bound = first.map_or(0.0, |first| self.value_bound(first + state));
            *blur = if blur.is_finite() { bound + share * blur.abs() } else { 0.0 };
        }
        let mut bounds = Vec::with_capacity(mdp.pair_count());
        for state in 0..mdp.states().len() {
            let gain = self.gain.as_ref().map(|gain| gain[state]).filter(|gain| gain.is_finite());
            let own = self.gain_bound(state) + share * gain.unwrap_or(0.0).abs();
            let later = |pair| self.gamma * mdp.rows.expect(pair, &blurs);
            bounds.extend(
                mdp.pairs(state).map(|pair| own + share * mdp.rewards[pair].abs() + later(pair)),
            );
        }
        bounds
    }

    /// The advantage q − v of each pair at `stage`; NaN where both are infinite.
    pub fn advantages(&self, mdp: &Mdp, stage: usize) -> Vec<f64> {
        let mut advantages = self.q(mdp, stage);
        for (state, value) in self.values_at(stage).iter().enumerate() {
            advantages[mdp.pairs(state)].iter_mut().for_each(|q| *q -= value);
        }
        advantages
    }

    /// The values at stage 0, averaged over the distribution `start`.
    pub fn mean(&self, start: &[f64]) -> f64 {
        average(start, self.values_at(0), &self.value_bounds).0
    }

    /// What the policy earns from the distribution `start`: the mean of the values at stage 0 or,
    /// under the average criterion, of the gains.
    pub fn start_value(&self, start: &[f64]) -> f64 {
        self.start_estimate(start).0
    }

    /// How far [`Solution::start_value`] may be from the truth.
    pub fn start_bound(&self, start: &[f64]) -> f64 {
        self.start_estimate(start).1
    }

    fn start_estimate(&self, start: &[f64]) -> (f64, f64) {
        match &self.gain {
            Some(gain) => average(start, gain, &self.gain_bounds),
            None => average(start, self.values_at(0), &self.value_bounds),
        }
    }

    /// How the actions compare in each state at `stage`. Empty after an evaluation.
    pub fn choices<'a>(&'a self, mdp: &'a Mdp, stage: usize) -> impl Iterator<Item = Choice> + 'a {
        let (q, bounds) = (self.q(mdp, stage), self.q_bounds(mdp, stage));
        let sign = if self.minimize { -1.0 } else { 1.0 };
        let gains = self.gain.as_ref().map(|gain| {
            let rounding = 4.0 * ROUNDING * (mdp.rows.longest + 2) as f64 + mdp.rows.defect;
            let best_case = |(state, gain): (usize, &f64)| match gain.is_finite() {
                true => sign * gain + self.gain_bound(state) + rounding * gain.abs(),
                false => sign * gain,
            };
            (gain, Vec::from_iter(gain.iter().enumerate().map(best_case).chain([0.0])))
        });
        self.policy_at(stage).iter().enumerate().map(move |(state, &action)| {
            let mut choice = Choice::default();
            let Some(best) = mdp.pair(state, action as usize) else { return choice };
            for pair in mdp.pairs(state) {
                // Giving up gain for good costs more than any bias can make up.
                let loses_gain = gains.as_ref().is_some_and(|(gain, best_cases)| {
                    mdp.rows.expect(pair, best_cases) < sign * gain[state] - self.gain_bound(state)
                });
                let mut cost = if q[pair] == q[best] { 0.0 } else { sign * (q[best] - q[pair]) };
                if loses_gain || cost.is_nan() {
                    cost = f64::INFINITY;
                }
                let bound = if cost.is_finite() { bounds[best] + bounds[pair] } else { 0.0 };
                if pair == best || cost.abs() <= bound {
                    choice.tied.push(mdp.action(pair));
                } else if choice.next_best.is_none_or(|(_, least)| cost < least) {
                    (choice.next_best, choice.next_best_bound) =
                        (Some((mdp.action(pair), cost)), bound);
                }
            }
            choice
        })
    }
}

fn own_or_shared(bounds: &[f64], index: usize) -> f64 {
    bounds.get(index).or(bounds.first()).copied().unwrap_or(0.0)
}

/// The mean of `figures` under the distribution `start`, and its bound.
fn average(start: &[f64], figures: &[f64], bounds: &[f64]) -> (f64, f64) {
    let shares = Shares { values: start.to_vec(), relative: excess(start).abs(), absolute: 0.0 };
    shares.mean(figures.iter().enumerate().map(|(at, &figure)| (figure, own_or_shared(bounds, at))))
}
