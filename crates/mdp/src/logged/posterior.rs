//! What the data and the prior together say of a model: its mean, and draws around that.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::{Distribution, Gamma, StandardNormal};
use valiter_env::Random;

use super::prior::Prior;
use crate::model::Rows;
use crate::{Mdp, Sample};

/// A prior outcome with less than this share of its pair is left out of the model.
const NEGLIGIBLE: f64 = 1e-6;
/// Without a discount, a state that was seen so often and never left is taken to be absorbing.
const ABSORBING: f64 = 20.0;

pub struct Posterior<'a> {
    pub counted: &'a Mdp,
    pub counts: Vec<f64>,
    pub scatters: Vec<f64>,
    /// The mean, with the pairs of `counted`. The outcomes that were seen come first in each row.
    pub mean: Mdp,
    /// The prior's part of each outcome's weight, in observations.
    pub prior: Vec<f64>,
    /// Its sum for each pair.
    pub strengths: Vec<f64>,
    pub rewards: Rewards,
}

/// What is known of each pair's mean reward.
pub struct Rewards {
    /// The variance of a reward, given its outcome.
    pub noise: Vec<f64>,
    /// The weight of the pair's own mean against that of all pairs.
    pub trust: Vec<f64>,
    /// The variance between the true means of the pairs.
    pub spread: f64,
    /// A further variance for the actions that are too rare in the whole log to show their own.
    pub doubt: Vec<f64>,
    /// The part of the mean's standard error that the chances of the outcomes do not explain.
    errors: Vec<f64>,
}

/// Each pair's variance, from its `scatters` with their degrees of `freedom`, drawn towards that of its
/// action by `weight` more (Smyth, 2004). No pair has more than five in its action's.
pub fn moderated(mdp: &Mdp, scatters: &[f64], freedom: &[f64], weight: f64) -> Vec<f64> {
    let mut actions = vec![(0.0, 0.0); mdp.actions().len()];
    for (pair, (scatter, &freedom)) in scatters.iter().zip(freedom).enumerate() {
        let (sum, total) = &mut actions[mdp.action(pair)];
        (*sum, *total) =
            (*sum + freedom.min(5.0) * scatter / freedom.max(1.0), *total + freedom.min(5.0));
    }
    let (sum, total) = actions.iter().fold((0.0, 0.0), |all, it| (all.0 + it.0, all.1 + it.1));
    let overall = sum / f64::max(total, 1.0);
    let of_pair = |pair: usize| {
        let (sum, total) = actions[mdp.action(pair)];
        (scatters[pair] + weight * (sum + 2.0 * overall) / (total + 2.0)) / (freedom[pair] + weight)
    };
    (0..scatters.len()).map(of_pair).collect()
}

/// How far the mean reward of each outcome of `pair` lies from the pair's.
pub fn deviations(mdp: &Mdp, pair: usize) -> impl Iterator<Item = f64> {
    let own = mdp.outcome_rewards.get(mdp.rows.outcomes(pair)).unwrap_or_default();
    own.iter().map(move |reward| reward - mdp.rewards[pair]).chain(std::iter::repeat(0.0))
}

impl<'a> Posterior<'a> {
    /// `worths` are as in [`Prior::fit`].
    pub fn new(counted: &'a Mdp, samples: &[Sample], worths: &[f64], has_discount: bool) -> Self {
        let (counts, scatters): (Vec<_>, Vec<_>) =
            samples.iter().map(|it| (it.count, it.scatter)).unzip();
        let (states, source) = (counted.states().len(), Prior::fit(counted, &counts, worths));
        let mut rows = Rows::like(&counted.rows, states, counts.len(), counted.outcome_count());
        let (mut prior, mut strengths, mut places) = (Vec::new(), Vec::new(), vec![0; states + 1]);
        let (mut targets, mut weights) = (Vec::new(), Vec::new());
        for state in 0..states {
            let stays = |pair| counts[pair] > 0.0 && counted.rows.row(pair).0 == [state as u32];
            let is_sure = |pair: usize| counts[pair] >= ABSORBING || counted.rewards[pair] == 0.0;
            let mut seen = counted.pairs(state).filter(|&pair| counts[pair] > 0.0).peekable();
            let absorbs =
                !has_discount && seen.peek().is_some() && seen.all(|it| stays(it) && is_sure(it));
            source.of_state(state, |pair, beliefs| {
                let (count, first) = (counts[pair], prior.len());
                let seen = counted.rows.entries(pair).filter(|_| count > 0.0);
                (targets, weights) = seen.map(|(next, share)| (next as u32, share * count)).unzip();
                prior.resize(first + targets.len(), 0.0);
                targets.iter().enumerate().for_each(|(place, &next)| places[next as usize] = place);
                for &(next, weight) in beliefs
                    .iter()
                    .filter(|it| !(absorbs && count > 0.0) && it.1 > NEGLIGIBLE * count)
                {
                    if targets.get(places[next as usize]) != Some(&next) {
                        places[next as usize] = targets.len();
                        targets.push(next);
                        weights.push(0.0);
                        prior.push(0.0);
                    }
                    weights[places[next as usize]] += weight;
                    prior[first + places[next as usize]] += weight;
                }
                let total: f64 = weights.iter().sum();
                weights.iter_mut().for_each(|weight| *weight /= total);
                strengths.push(prior[first..].iter().sum());
                rows.longest = rows.longest.max(targets.len());
                rows.push_pair(targets.iter().copied(), &weights);
            });
            rows.push_state();
        }
        rows.defect = 2.0 * f64::EPSILON * rows.longest as f64;
        let (rewards, means) = Rewards::new(counted, &counts, &scatters, &strengths);
        let mut mean = counted.with_rewards(means);
        let endings = (0..).zip(&rows.successors).filter(|it| *it.1 == rows.end());
        mean.endings = endings.map(|(outcome, _)| (outcome, 0)).collect();
        mean.rows = Arc::new(rows);
        Self { counted, counts, scatters, mean, prior, strengths, rewards }
    }

    /// A model that the data leave possible.
    pub fn draw(&self, random: &mut Random) -> Mdp {
        let mut model = self.mean.with_rewards(self.mean.rewards.clone());
        let (rows, Rewards { trust, errors, .. }) = (Arc::make_mut(&mut model.rows), &self.rewards);
        for (pair, reward) in model.rewards.iter_mut().enumerate() {
            let (outcomes, total) = (rows.outcomes(pair), self.counts[pair] + self.strengths[pair]);
            let shares = &mut rows.probabilities[outcomes];
            shares.iter_mut().for_each(|share| *share = gamma(*share * total, random));
            let scale = 1.0 / shares.iter().sum::<f64>();
            // An outcome that can happen must not drop out of the graph.
            shares.iter_mut().for_each(|share| *share = (*share * scale).max(1e-30));
            if !self.counted.outcome_rewards.is_empty() {
                let changes =
                    shares.iter().zip(self.mean.rows.row(pair).1).map(|(new, old)| new - old);
                let shift: f64 =
                    changes.zip(deviations(self.counted, pair)).map(|it| it.0 * it.1).sum();
                *reward += trust[pair].sqrt() * shift;
            }
            *reward += errors[pair] * random.sample::<f64, _>(StandardNormal);
        }
        model
    }
}

#[inline]
fn gamma(shape: f64, random: &mut Random) -> f64 {
    if shape < 1.0 {
        // Gamma(a) is Gamma(a + 1) U^(1/a), and for a small `a` that power mostly vanishes.
        let power = -random.sample::<f64, _>(rand_distr::Exp1) / shape;
        return if power < -40.0 { 1e-200 } else { gamma(shape + 1.0, random) * power.exp() };
    }
    Gamma::new(shape, 1.0).expect("the shape is positive").sample(random)
}

impl Rewards {
    /// Also returns each pair's mean, shrunk towards that of all as far as noise explains the gap.
    fn new(mdp: &Mdp, counts: &[f64], scatters: &[f64], strengths: &[f64]) -> (Self, Vec<f64>) {
        let (pairs, means) = (0..counts.len(), &mdp.rewards);
        let each = |of: &dyn Fn(usize) -> f64| Vec::from_iter(pairs.clone().map(of));
        let freedom = each(&|pair| (counts[pair] - mdp.rows.outcomes(pair).len() as f64).max(0.0));
        let noise = moderated(mdp, scatters, &freedom, 2.0);
        let seen = pairs.clone().filter(|&pair| counts[pair] > 0.0);
        let average = |of: &dyn Fn(usize) -> f64| {
            seen.clone().map(of).sum::<f64>() / seen.clone().count() as f64
        };
        let (overall, error) =
            (average(&|pair| means[pair]), average(&|pair| noise[pair] / counts[pair]));
        let spread = average(&|pair| (means[pair] - overall).powi(2)) - error;
        let spread = spread.max(error / (seen.clone().count() as f64).sqrt());
        // Only what never ends and never pays has no prior, and its 0 must stay exact.
        let is_exact =
            |pair: usize| strengths[pair] == 0.0 && means[pair] == 0.0 && scatters[pair] == 0.0;
        let trust = each(&|pair| match counts[pair] {
            0.0 => 0.0,
            _ if noise[pair] == 0.0 || is_exact(pair) => 1.0,
            count => spread / (spread + noise[pair] / count),
        });

        // For each action, its observations, the pairs that have any, and the sum of their means.
        let mut actions = vec![(0.0, 0.0, 0.0); mdp.actions().len()];
        for pair in seen.clone() {
            let (count, known, sum) = &mut actions[mdp.action(pair)];
            (*count, *known, *sum) = (*count + counts[pair], *known + 1.0, *sum + means[pair]);
        }
        let doubt = each(&|pair| 3.0 * spread / (1.0 + actions[mdp.action(pair)].0).powi(2));
        let between = each(&|pair| {
            mdp.rows.row(pair).1.iter().zip(deviations(mdp, pair)).map(|(p, d)| p * d * d).sum()
        });
        let totals = each(&|pair| scatters[pair] + counts[pair] * between[pair]);
        let totals = moderated(mdp, &totals, &each(&|pair| (counts[pair] - 1.0).max(0.0)), 2.0);
        let errors = each(&|pair| match (counts[pair], counts[pair] + strengths[pair]) {
            (0.0, _) => spread.sqrt(),
            _ if is_exact(pair) => 0.0,
            (count, total) => {
                let explained = between[pair] * count / total / (total + 1.0);
                (trust[pair] * ((totals[pair] + doubt[pair]) / count - explained).max(0.0)).sqrt()
            }
        });
        let shrunk = each(&|pair| match (counts[pair], actions[mdp.action(pair)]) {
            (0.0, (_, known, sum)) if known > 0.0 => sum / known,
            _ if trust[pair] == 1.0 => means[pair],
            _ => overall + trust[pair] * (means[pair] - overall),
        });
        (Self { noise, trust, spread, doubt, errors }, shrunk)
    }
}
