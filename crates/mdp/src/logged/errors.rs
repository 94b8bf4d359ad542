//! How the errors of the data move a policy's value, to first order.
//!
//! An observation of a pair is a target r + γ v(s′). The value from the start is off by the sum, over
//! the pairs, of each one's visits times the error of its mean target (Mannor and others, 2007).

use super::posterior::{Posterior, deviations, moderated};
use crate::error::Result;
use crate::{Chain, Criterion, Mdp, Options, Policy, Solution};

/// The targets of each pair, under the values of some policy in the posterior's mean.
pub struct Targets {
    /// γ v for each state, and 0 for the end.
    pub later: Vec<f64>,
    /// The standard error of the mean target.
    pub errors: Vec<f64>,
    /// The same for the posterior's mean, which the prior has steadied.
    pub posterior_errors: Vec<f64>,
    /// The mean target that was seen, less that of the posterior. It takes the prior's bias out.
    pub residuals: Vec<f64>,
}

impl Targets {
    pub fn new(posterior: &Posterior, found: &Solution) -> Self {
        let Posterior { counted, counts, mean, rewards, strengths, .. } = posterior;
        let (later, pairs) = (later_values(found), 0..counts.len());
        let (mut scatters, mut residuals) = (Vec::new(), Vec::new());
        for pair in pairs.clone() {
            let seen = counted.rows.expect(pair, &later);
            let outcomes = counted.rows.entries(pair).zip(deviations(counted, pair));
            let squares =
                outcomes.map(|((next, p), reward)| p * (reward + later[next] - seen).powi(2));
            scatters.push(posterior.scatters[pair] + counts[pair] * squares.sum::<f64>());
            let residual =
                counted.rewards[pair] - mean.rewards[pair] + seen - mean.rows.expect(pair, &later);
            residuals.push(if counts[pair] > 0.0 { residual } else { 0.0 });
        }
        const WEIGHT: f64 = 3.0;
        let freedom = Vec::from_iter(counts.iter().map(|count| (count - 1.0).max(0.0)));
        let variances = moderated(counted, &scatters, &freedom, WEIGHT);
        let errors = |pair: usize| {
            let (count, strength, noise) = (counts[pair], strengths[pair], rewards.noise[pair]);
            let (centre, outcomes) = (mean.rows.expect(pair, &later), mean.rows.outcomes(pair));
            let squares = |weights: &[f64]| -> f64 {
                mean.rows
                    .row(pair)
                    .0
                    .iter()
                    .zip(weights)
                    .map(|(&next, w)| w * (later[next as usize] - centre).powi(2))
                    .sum()
            };
            // What the prior allows counts too, or a catastrophe that was not seen could not happen.
            let (unseen, of_next) =
                (squares(&posterior.prior[outcomes]), squares(mean.rows.row(pair).1));
            if count == 0.0 {
                return [(unseen / strength + rewards.spread).sqrt(); 2].into();
            } else if strength == 0.0 && scatters[pair] == 0.0 && counted.rewards[pair] == 0.0 {
                return (0.0, 0.0);
            }
            let own = freedom[pair] + WEIGHT;
            let variance = (variances[pair] * own + unseen + strength * noise) / (own + strength);
            let variance = (variance + rewards.doubt[pair]) / count;
            let share = if of_next > 0.0 { of_next / (of_next + noise) } else { 0.0 };
            let kept = share * count / (count + strength) + (1.0 - share) * rewards.trust[pair];
            (variance.sqrt(), (kept * variance).sqrt())
        };
        let (errors, posterior_errors) = pairs.map(errors).unzip();
        Self { later, errors, posterior_errors, residuals }
    }
}

/// Under a horizon, the mean over the stages of what follows them. No policy that is worth anything
/// leads to an infinite value, so those count as 0.
fn later_values(found: &Solution) -> Vec<f64> {
    let states = found.values.len() / found.stages();
    let (mut later, mut weight, mut total) = (vec![0.0; states + 1], 1.0, 0.0);
    for stage in 0..found.stages() {
        let values = match found.horizon {
            None => &found.values[..],
            Some(stages) if stage + 1 < stages => &found.values[(stage + 1) * states..][..states],
            Some(_) => found.final_values.as_deref().unwrap_or_default(),
        };
        let finite = later.iter_mut().zip(values).filter(|it| it.1.is_finite());
        finite.for_each(|(sum, value)| *sum += weight * value);
        (total, weight) = (total + weight, weight * found.gamma);
    }
    later.iter_mut().for_each(|sum| *sum *= found.gamma / total);
    later
}

/// A policy's value from the start, and how the error of each pair enters it.
pub struct Linearised {
    pub targets: Targets,
    visits: Vec<f64>,
    pub value: f64,
}

impl Linearised {
    /// `found` is the evaluation of `policies` in the posterior's mean.
    pub fn new(
        posterior: &Posterior,
        policies: &[Policy],
        found: &Solution,
        start: &[f64],
        options: &Options,
    ) -> Result<Self> {
        let visits = visits(&posterior.mean, policies, found, start, options)?;
        let mut own = Self {
            targets: Targets::new(posterior, found),
            visits,
            value: found.start_value(start),
        };
        own.value += own.total(&own.targets.residuals);
        Ok(own)
    }

    /// What the policy would earn from `rewards`.
    pub fn total(&self, rewards: &[f64]) -> f64 {
        (0..rewards.len()).map(|pair| self.part(pair, rewards)).sum()
    }

    fn part(&self, pair: usize, rewards: &[f64]) -> f64 {
        if rewards[pair] == 0.0 { 0.0 } else { self.visits[pair] * rewards[pair] }
    }

    /// The variance of the value or, given a `baseline`, of the difference from that.
    pub fn variance(&self, baseline: Option<&Self>, posterior: &Posterior) -> f64 {
        // All that is guessed of one action may be wrong in the same way.
        let (mut guessed, mut variance) = (vec![0.0; posterior.counted.actions().len()], 0.0);
        for (pair, &count) in posterior.counts.iter().enumerate() {
            let part = |of: &Self| of.part(pair, &of.targets.errors);
            let error = part(self) - baseline.map_or(0.0, part);
            match count {
                0.0 => guessed[posterior.counted.action(pair)] += error,
                _ => variance += error * error,
            }
        }
        variance + guessed.iter().map(|error| error * error).sum::<f64>()
    }
}

/// How often each pair is taken: discounted, or as a share of the long run.
fn visits(
    model: &Mdp,
    policies: &[Policy],
    found: &Solution,
    start: &[f64],
    options: &Options,
) -> Result<Vec<f64>> {
    let (states, mut visits) = (0..model.states().len(), vec![0.0; model.pair_count()]);
    let mut take = |policy: &Policy, shares: &[f64], mut next: Option<&mut [f64]>| {
        for state in states.clone().filter(|&state| shares[state] > 0.0) {
            for (pair, weight) in policy.taken(&model.rows, state).filter(|it| it.1 > 0.0) {
                let share = shares[state] * weight;
                visits[pair] += share;
                if let Some(next) = &mut next {
                    model
                        .rows
                        .entries(pair)
                        .for_each(|(to, p)| next[to] += found.gamma * share * p);
                }
            }
        }
    };
    match found.horizon {
        Some(stages) => {
            let mut shares = start.to_vec();
            for stage in 0..stages {
                let mut next = vec![0.0; start.len() + 1];
                take(policies.get(stage).unwrap_or(&policies[0]), &shares, Some(&mut next));
                shares = next;
            }
        }
        None => {
            let chain = Chain::new(model, &policies[0], options)?;
            let shares = match found.criterion {
                Criterion::Average => chain.stationary(start)?,
                _ => chain.occupancy(start, found.gamma)?,
            };
            take(&policies[0], &shares, None);
        }
    }
    Ok(visits)
}
