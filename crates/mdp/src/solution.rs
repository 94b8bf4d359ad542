//! An exact answer, and what can be read from it.

use crate::chain::Shares;
use crate::criteria::soft::soft_maximum;
use crate::engine::Bellman;
use crate::error::refuse;
use crate::model::excess;
use crate::operator::ROUNDING;
use crate::questions::Posed;
use crate::{Criterion, Limited, Mdp, Policy, Reach, Result, Uncertainty};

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
    /// The weights of further measures that were asked for.
    pub weights: Vec<(String, f64)>,
    /// The goal, if the values are chances of reaching one.
    pub reach: Option<Reach>,
    /// The temperature, if the values solve the soft Bellman equation. `policy` then holds the
    /// likeliest actions; see [`Solution::probabilities`].
    pub temperature: Option<f64>,
    /// Under limits, the policy's probabilities and each limit's price. `policy` then holds the
    /// likeliest actions.
    pub limits: Option<Limited>,
    /// For a model that was counted from data, how sure they make the answer. The values and their
    /// bounds are then those of the policy in the counted model.
    pub uncertainty: Option<Box<Uncertainty>>,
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

    /// The values at stage 0, which are all of them without a horizon.
    pub fn first_values(&self) -> &[f64] {
        &self.values[..self.values.len() / self.stages()]
    }

    /// The values at `stage`, which is 0 without a horizon.
    pub fn values_at(&self, stage: usize) -> Result<&[f64]> {
        self.row(&self.values, stage)
    }

    /// The policy at `stage`.
    pub fn policy_at(&self, stage: usize) -> Result<&[i64]> {
        self.row(&self.policy, stage)
    }

    fn row<'a, T>(&self, table: &'a [T], stage: usize) -> Result<&'a [T]> {
        let (stages, states) = (self.stages(), table.len() / self.stages());
        if stage >= stages {
            refuse!("there is no stage {stage}; the answer has stages 0 to {}", stages - 1);
        }
        Ok(&table[stage * states..][..states])
    }

    /// Refuses a model that this cannot be an answer for.
    pub fn check_fits(&self, mdp: &Mdp) -> Result<()> {
        let (own, states) = (self.first_values().len(), mdp.states().len());
        let pairs = self.limits.as_ref().map(|it| it.probabilities.len() / self.stages());
        if own != states {
            refuse!("the answer is for a model of {own} states, but this one has {states}");
        } else if pairs.is_some_and(|pairs| pairs != mdp.pair_count()) {
            refuse!("the answer is for a model with other actions");
        }
        self.weights.iter().try_for_each(|(name, _)| mdp.measure(name).map(drop))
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
            Some(_) => {
                (self.values[(stage + 1) * states..][..states].to_vec(), Some((stage + 1) * states))
            }
            None => (self.values.clone(), Some(0)),
        };
        later.resize(states + 1, 0.0);
        (later, first)
    }

    /// The model in which the values at `stage` are those of one plain step and what follows it.
    pub(crate) fn posed<'a>(&self, mdp: &'a Mdp, stage: usize) -> Result<Posed<'a>> {
        self.check_fits(mdp).and(self.values_at(stage))?;
        let question = (&self.weights[..], self.reach.as_ref());
        Posed::new(mdp.at_stage(stage), question, (self.criterion, self.gamma))
    }

    /// The value of each pair of `mdp` at `stage`: of taking it once and following the policy
    /// after. It is NaN for a pair that risks both +∞ and −∞, or is not open at that stage.
    pub fn q(&self, mdp: &Mdp, stage: usize) -> Result<Vec<f64>> {
        let posed = self.posed(mdp, stage)?;
        Ok(spread(mdp, &posed.model, self.q_in(&posed, stage)))
    }

    /// How far each finite entry of [`Solution::q`] may be from the truth.
    pub fn q_bounds(&self, mdp: &Mdp, stage: usize) -> Result<Vec<f64>> {
        let posed = self.posed(mdp, stage)?;
        Ok(spread(mdp, &posed.model, self.q_bounds_in(&posed, stage)))
    }

    pub(crate) fn q_with_bounds(&self, mdp: &Mdp, stage: usize) -> Result<(Vec<f64>, Vec<f64>)> {
        let posed = self.posed(mdp, stage)?;
        let both = [self.q_in(&posed, stage), self.q_bounds_in(&posed, stage)];
        Ok(both.map(|figures| spread(mdp, &posed.model, figures)).into())
    }

    fn q_in(&self, Posed { model, gamma }: &Posed, stage: usize) -> Vec<f64> {
        let (bellman, (later, _)) =
            (Bellman::new(&model.rows, &model.rewards, *gamma), self.later(stage));
        let (mut q, time) = (Vec::with_capacity(model.pair_count()), model.mean_times());
        for state in 0..model.states().len() {
            let gain = self.gain.as_ref().map(|gain| gain[state]).filter(|gain| gain.is_finite());
            let of_pair = |pair| {
                bellman.q_with_infinities(pair, &later) - gain.map_or(0.0, |it| it * time(pair))
            };
            q.extend(model.pairs(state).map(of_pair));
        }
        q
    }

    fn q_bounds_in(&self, Posed { model, gamma }: &Posed, stage: usize) -> Vec<f64> {
        let (bellman, (mut blurs, first)) =
            (Bellman::new(&model.rows, &model.rewards, *gamma), self.later(stage));
        let (share, time) = (bellman.noise(1.0), model.mean_times());
        for (state, blur) in blurs[..model.states().len()].iter_mut().enumerate() {
            let bound = first.map_or(0.0, |first| self.value_bound(first + state));
            *blur = if blur.is_finite() { bound + share * blur.abs() } else { 0.0 };
        }
        let mut bounds = Vec::with_capacity(model.pair_count());
        for state in 0..model.states().len() {
            let gain = self.gain.as_ref().map(|gain| gain[state]).filter(|gain| gain.is_finite());
            let own = self.gain_bound(state) + share * gain.unwrap_or(0.0).abs();
            let later = |pair| gamma * model.rows.expect(pair, &blurs);
            let of_pair = |pair| own * time(pair) + share * model.rewards[pair].abs() + later(pair);
            bounds.extend(model.pairs(state).map(of_pair));
        }
        bounds
    }

    /// Under the average criterion, the expected gain after each pair, and the bound of that.
    pub(crate) fn later_gains(&self, mdp: &Mdp) -> Option<(Vec<f64>, Vec<f64>)> {
        let gains = [self.gain.as_ref()?, &[0.0][..]].concat();
        let rounding = 4.0 * ROUNDING * (mdp.rows.longest + 2) as f64 + mdp.rows.defect;
        let blur =
            |(state, gain): (usize, &f64)| match gain.is_finite() && state < mdp.rows.states() {
                true => self.gain_bound(state) + rounding * gain.abs(),
                false => 0.0,
            };
        let blurs = Vec::from_iter(gains.iter().enumerate().map(blur));
        let expected = |pair| (mdp.rows.expect(pair, &gains), mdp.rows.expect(pair, &blurs));
        Some((0..mdp.pair_count()).map(expected).unzip())
    }

    /// Whether the policy may draw its actions: under a temperature or under limits.
    pub fn randomises(&self) -> bool {
        self.temperature.is_some() || self.limits.is_some()
    }

    /// The probability with which the policy takes each pair of `mdp` at `stage`. Under a
    /// temperature τ, each may be off by a factor of exp(2b/τ), where b is the bound of q.
    pub fn probabilities(&self, mdp: &Mdp, stage: usize) -> Result<Vec<f64>> {
        self.check_fits(mdp)?;
        if let Some(limited) = &self.limits {
            return Ok(self.row(&limited.probabilities, stage)?.to_vec());
        }
        if let Some(temperature) = self.temperature {
            let (posed, sign) = (self.posed(mdp, stage)?, if self.minimize { -1.0 } else { 1.0 });
            let mut q = Vec::from_iter(self.q_in(&posed, stage).into_iter().map(|q| sign * q));
            for state in 0..mdp.states().len() {
                soft_maximum(&mut q[posed.model.pairs(state)], temperature);
            }
            let spread = spread(mdp, &posed.model, q);
            return Ok(spread.into_iter().map(|it| if it.is_nan() { 0.0 } else { it }).collect());
        }
        let (mut shares, taken) =
            (vec![0.0; mdp.pair_count()], self.policy_at(stage)?.iter().enumerate());
        taken
            .filter_map(|(state, &it)| mdp.pair(state, it as usize))
            .for_each(|pair| shares[pair] = 1.0);
        Ok(shares)
    }

    /// The policy, or one for each stage. There is none after an evaluation.
    pub fn policies(&self, mdp: &Mdp) -> Result<Vec<Policy>> {
        if !self.randomises() {
            return Policy::from_stages(mdp, &self.policy);
        }
        (0..self.stages())
            .map(|stage| Policy::from_pairs(mdp, self.probabilities(mdp, stage)?))
            .collect()
    }

    /// The advantage q − v of each pair at `stage`; NaN where both are infinite.
    pub fn advantages(&self, mdp: &Mdp, stage: usize) -> Result<Vec<f64>> {
        let mut advantages = self.q(mdp, stage)?;
        for (state, value) in self.values_at(stage)?.iter().enumerate() {
            advantages[mdp.pairs(state)].iter_mut().for_each(|q| *q -= value);
        }
        Ok(advantages)
    }

    /// The values at stage 0, averaged over the distribution `start`.
    pub fn mean(&self, start: &[f64]) -> f64 {
        average(start, self.first_values(), &self.value_bounds).0
    }

    /// What the policy earns from the distribution `start`: the mean of the values at stage 0 or,
    /// under the average criterion, of the gains.
    pub fn start_value(&self, start: &[f64]) -> f64 {
        self.start_estimate(start).0
    }

    /// How far [`Solution::start_value`] may be from the truth.
    pub fn start_bound(&self, start: &[f64]) -> f64 {
        self.start_estimate(start).1 + self.limits.as_ref().map_or(0.0, |limited| limited.gap)
    }

    fn start_estimate(&self, start: &[f64]) -> (f64, f64) {
        match &self.gain {
            Some(gain) => average(start, gain, &self.gain_bounds),
            None => average(start, self.first_values(), &self.value_bounds),
        }
    }

    /// How the actions compare in each state at `stage`. Empty after an evaluation. Under limits, the
    /// actions that the policy takes count as tied, and there is no next best.
    pub fn choices<'a>(
        &'a self,
        mdp: &'a Mdp,
        stage: usize,
    ) -> Result<impl Iterator<Item = Choice> + 'a> {
        let posed = self.posed(mdp, stage)?;
        let (q, bounds) = (self.q_in(&posed, stage), self.q_bounds_in(&posed, stage));
        let (sign, later) = (if self.minimize { -1.0 } else { 1.0 }, self.later_gains(mdp));
        let shares = self.limits.as_ref().map(|_| self.probabilities(mdp, stage)).transpose()?;
        Ok(self.policy_at(stage)?.iter().enumerate().map(move |(state, &action)| {
            let (mut choice, model) = (Choice::default(), &posed.model);
            if let Some(shares) = &shares {
                let taken = mdp.pairs(state).filter(|&pair| shares[pair] > 0.0);
                return Choice { tied: taken.map(|pair| mdp.action(pair)).collect(), ..choice };
            }
            let Some(best) = model.pair(state, action as usize) else { return choice };
            for pair in model.pairs(state) {
                // Giving up gain for good costs more than any bias can make up.
                let loses_gain =
                    self.gain.as_ref().zip(later.as_ref()).is_some_and(|(gain, later)| {
                        sign * later.0[pair] + later.1[pair]
                            < sign * gain[state] - self.gain_bound(state)
                    });
                let mut cost = if q[pair] == q[best] { 0.0 } else { sign * (q[best] - q[pair]) };
                if loses_gain || cost.is_nan() {
                    cost = f64::INFINITY;
                }
                let bound = if cost.is_finite() { bounds[best] + bounds[pair] } else { 0.0 };
                if pair == best || cost.abs() <= bound {
                    choice.tied.push(model.action(pair));
                } else if choice.next_best.is_none_or(|(_, least)| cost < least) {
                    (choice.next_best, choice.next_best_bound) =
                        (Some((model.action(pair), cost)), bound);
                }
            }
            choice
        }))
    }
}

/// One of `figures` for each pair of `model`, placed at the same pair of `mdp`; NaN for the others.
fn spread(mdp: &Mdp, model: &Mdp, figures: Vec<f64>) -> Vec<f64> {
    if model.pair_count() == mdp.pair_count() {
        return figures;
    }
    let mut spread = vec![f64::NAN; mdp.pair_count()];
    for (state, action, pair) in model.pairs_of(|_| true) {
        let own = mdp.pair(state as usize, action as usize).expect("it has some of the pairs");
        spread[own] = figures[pair as usize];
    }
    spread
}

fn own_or_shared(bounds: &[f64], index: usize) -> f64 {
    bounds.get(index).or(bounds.first()).copied().unwrap_or(0.0)
}

/// The mean of `figures` under the distribution `start`, and its bound.
fn average(start: &[f64], figures: &[f64], bounds: &[f64]) -> (f64, f64) {
    let shares = Shares { values: start.to_vec(), relative: excess(start).abs(), absolute: 0.0 };
    shares.mean(figures.iter().enumerate().map(|(at, &figure)| (figure, own_or_shared(bounds, at))))
}
