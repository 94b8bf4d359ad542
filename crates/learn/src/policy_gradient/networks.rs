//! The actor, the critic and their gradients. Each has its own weights, and so can have a thread.

use valiter_env::copy;
use valiter_nn::kernels::{dot, exp};
use valiter_nn::{Network, Pass};

use super::rollout::{Rollout, Samples};
use crate::neural::{Head, Trainee};
use crate::rules;

/// The rows that go through a network at a time, few enough to stay in the cache.
pub const CHUNK: usize = 128;

/// The actor's loss: −Σ (objective + entropy × H) / samples.
#[derive(Clone, Copy)]
pub struct Objective {
    /// PPO's clip range. Without one the objective is γᵗ Â log π.
    pub clip: Option<f32>,
    pub entropy: f32,
    pub normalize: bool,
    /// What the sum is divided by.
    pub samples: usize,
}

/// Means over a minibatch, and its gradient's sum of squares.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub loss: f32,
    pub entropy: f32,
    /// PPO's estimate of the Kullback-Leibler divergence from the policy that acted.
    pub divergence: f32,
    /// The share of the probability ratios that lie outside the clip range.
    pub clipped: f32,
    pub squares: f32,
}

impl Trainee {
    /// Makes the first `count` parameters of this actor and its `critic` learn as one, from the sum
    /// of their gradients. Returns the sum of squares of the gradient that they then have together.
    pub fn share_gradient(&mut self, critic: &mut Self, count: usize) -> f32 {
        let (shared, own) = critic.gradient.split_at_mut(count);
        for (ours, theirs) in self.gradient.iter_mut().zip(shared) {
            *ours += *theirs;
            *theirs = *ours;
        }
        dot(&self.gradient, &self.gradient) + dot(own, own)
    }

    /// The gradient of the actor's loss on the samples `picks`.
    pub fn differentiate_actor(
        &mut self,
        head: &mut Head,
        rollout: &Rollout,
        picks: &[usize],
        objective: Objective,
    ) -> Outcome {
        let Rollout { samples, records, .. } = rollout;
        let (centre, scale) =
            standardization(rollout, if objective.normalize { picks } else { &[] });
        let (share, extras) = ((objective.samples as f32).recip(), self.network.extra_places());
        self.gradient[extras.clone()].fill(0.0);
        let (mut sums, mut logs, mut weights) = (Outcome::default(), [0.0; CHUNK], [0.0; CHUNK]);
        for (chunk, picks) in picks.chunks(CHUNK).enumerate() {
            let (logs, weights) = (&mut logs[..picks.len()], &mut weights[..picks.len()]);
            gather(samples, picks.iter().copied(), &mut self.pass);
            samples.gather_actions(picks, &mut self.actions);
            head.read(&self.network, &mut self.pass, picks.len(), |row| samples.mask(picks[row]));
            head.log_probabilities(&self.actions, logs);
            // PPO's weights start out as the probability ratios.
            if let Some(clip) = objective.clip {
                for ((ratio, log), &pick) in weights.iter_mut().zip(&*logs).zip(picks) {
                    *ratio = log - records[pick].log_probability;
                }
                exp(weights);
                let outside = |ratio: &&f32| (**ratio - 1.0).abs() > clip;
                sums.clipped += weights.iter().filter(outside).count() as f32;
            }
            for ((weight, log), &pick) in weights.iter_mut().zip(&*logs).zip(picks) {
                let record = &records[pick];
                let advantage = record.fading * (record.advantage - centre) * scale;
                sums.divergence += *weight - 1.0 - (log - record.log_probability);
                let (gain, slope) = match objective.clip {
                    Some(clip) => rules::clipped_surrogate(*weight, advantage, clip),
                    None => (advantage * log, advantage),
                };
                (sums.loss, *weight) = (sums.loss - gain, slope * share);
            }
            let slopes = (&mut self.pass, &mut self.gradient[extras.clone()]);
            sums.entropy +=
                head.differentiate(&self.actions, (weights, objective.entropy * share), slopes);
            self.backpropagate(chunk);
        }
        Outcome {
            loss: sums.loss * share,
            entropy: sums.entropy / picks.len() as f32,
            divergence: sums.divergence / picks.len() as f32,
            clipped: sums.clipped / picks.len() as f32,
            squares: self.squares(),
        }
    }

    /// The gradient of `weight` times the critic's mean squared error on the samples `picks`.
    pub fn differentiate_critic(
        &mut self,
        rollout: &Rollout,
        picks: &[usize],
        weight: f32,
    ) -> Outcome {
        let (share, mut loss) = ((picks.len() as f32).recip(), 0.0);
        for (chunk, picks) in picks.chunks(CHUNK).enumerate() {
            if !std::mem::take(&mut self.primed) {
                gather(&rollout.samples, picks.iter().copied(), &mut self.pass);
                self.network.forward(&mut self.pass, picks.len());
            }
            self.pass.clear_deltas();
            for ((output, delta), &pick) in self.pass.ends().zip(picks) {
                let column = column(&self.network, &rollout.samples, pick);
                let error = output[column] - rollout.records[pick].target;
                delta[column] = 2.0 * weight * share * error;
                loss += error * error;
            }
            self.backpropagate(chunk);
        }
        Outcome { loss: loss * share, squares: self.squares(), ..Outcome::default() }
    }
}

/// Writes the `critic`'s values of the samples from `first` on.
pub fn appraise(
    critic: &Network,
    pass: &mut Pass,
    samples: &Samples,
    first: usize,
    values: &mut [f32],
) {
    for (chunk, values) in values.chunks_mut(CHUNK).enumerate() {
        let first = first + chunk * CHUNK;
        gather(samples, first..first + values.len(), pass);
        critic.forward(pass, values.len());
        for (row, value) in values.iter_mut().enumerate() {
            *value = pass.output(row)[column(critic, samples, first + row)];
        }
    }
}

/// Which output of a critic is a sample's value: the only one, or that of its action.
#[inline]
fn column(critic: &Network, samples: &Samples, sample: usize) -> usize {
    if critic.shape().outputs == 1 { 0 } else { samples.action(sample)[0] as usize }
}

#[inline]
pub fn gather(samples: &Samples, picks: impl Iterator<Item = usize>, pass: &mut Pass) {
    for (pick, row) in picks.zip(pass.inputs()) {
        let input = samples.input(pick);
        copy(input, &mut row[..input.len()]);
    }
}

/// The centre and scale that standardise the advantages. One sample has no spread and stays.
fn standardization(rollout: &Rollout, picks: &[usize]) -> (f32, f32) {
    if picks.len() < 2 {
        return (0.0, 1.0);
    }
    let advantages = picks.iter().map(|&pick| f64::from(rollout.records[pick].advantage));
    let (sum, squares) =
        advantages.fold((0.0, 0.0), |(sum, squares), x| (sum + x, squares + x * x));
    let (mean, count) = (sum / picks.len() as f64, picks.len() as f64);
    let deviation = ((squares - sum * mean).max(0.0) / (count - 1.0)).sqrt();
    (mean as f32, (deviation + 1e-8).recip() as f32)
}
