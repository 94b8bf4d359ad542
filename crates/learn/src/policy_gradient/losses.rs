//! The actor's loss and the critic's, on the samples of a rollout.

use valiter_env::copy;
use valiter_nn::kernels::exp;
use valiter_nn::{Network, Pass, Trainer};
use valiter_parallel::{map, threads};

use super::rollout::{Rollout, Samples};
use crate::neural::Head;
use crate::rules;

/// The rows that go through a network at a time, few enough to stay in the cache.
pub const CHUNK: usize = 128;

/// The actor's loss: −Σ (objective + entropy × H) / samples.
#[derive(Clone, Copy)]
pub struct ActorLoss {
    /// PPO's clip range. Without one the objective is γᵗ Â log π.
    pub clip: Option<f32>,
    pub entropy: f32,
    pub normalize: bool,
    /// What the sum is divided by.
    pub samples: usize,
}

/// Means over a minibatch, and its gradient's sum of squares.
#[derive(Clone, Copy, Default)]
pub struct LossFigures {
    pub loss: f32,
    pub entropy: f32,
    /// PPO's estimate of the Kullback-Leibler divergence from the policy that acted.
    pub divergence: f32,
    /// The share of the probability ratios that lie outside the clip range.
    pub clipped: f32,
    pub squares: f32,
}

/// Room for what the actor's loss works out for each row of a chunk.
#[derive(Default)]
pub struct ActorScratch {
    logs: Vec<f32>,
    weights: Vec<f32>,
    actions: Vec<f32>,
}

impl ActorLoss {
    /// Computes the `actor`'s gradient on the samples `picks`.
    pub fn differentiate(
        self,
        actor: &mut Trainer,
        (head, scratch): (&mut Head, &mut ActorScratch),
        rollout: &Rollout,
        picks: &[usize],
    ) -> LossFigures {
        let Rollout { samples, records, .. } = rollout;
        let (centre, scale) = standardization(rollout, if self.normalize { picks } else { &[] });
        let (share, mut sums) = ((self.samples as f32).recip(), LossFigures::default());
        let ActorScratch { logs, weights, actions } = scratch;
        let input = |&pick: &usize, input: &mut [f32]| copy(samples.input(pick), input);
        let squares = actor.differentiate(picks, input, |picks, pass, (extras, slopes)| {
            [&mut *logs, &mut *weights].into_iter().for_each(|it| it.resize(picks.len(), 0.0));
            samples.gather_actions(picks, actions);
            head.read(pass, picks.len(), extras, |row| samples.mask(picks[row]));
            head.log_probabilities(actions, logs);
            // PPO's weights start out as the probability ratios.
            if let Some(clip) = self.clip {
                for ((ratio, log), &pick) in weights.iter_mut().zip(&*logs).zip(picks) {
                    *ratio = log - records[pick].log_probability;
                }
                exp(weights);
                let outside = |ratio: &&f32| (**ratio - 1.0).abs() > clip;
                sums.clipped += weights.iter().filter(outside).count() as f32;
            }
            for ((weight, log), &pick) in weights.iter_mut().zip(&*logs).zip(picks) {
                let record = &records[pick];
                let advantage = record.discounting * (record.advantage - centre) * scale;
                sums.divergence += *weight - 1.0 - (log - record.log_probability);
                let (gain, slope) = match self.clip {
                    Some(clip) => rules::clipped_surrogate(*weight, advantage, clip),
                    None => (advantage * log, advantage),
                };
                (sums.loss, *weight) = (sums.loss - gain, slope * share);
            }
            sums.entropy +=
                head.differentiate(actions, (weights, self.entropy * share), (pass, slopes));
        });
        LossFigures {
            loss: sums.loss * share,
            entropy: sums.entropy / picks.len() as f32,
            divergence: sums.divergence / picks.len() as f32,
            clipped: sums.clipped / picks.len() as f32,
            squares,
        }
    }
}

/// A network of V, or of Q for each action.
pub struct ValueCritic {
    pub trainer: Trainer,
    /// Whether its pass holds the next minibatch already, under the present weights.
    pub is_primed: bool,
    /// A pass for each further thread.
    pub spare: Vec<Pass>,
}

impl ValueCritic {
    /// Computes the gradient of `weight` times its mean squared error on the samples `picks`.
    pub fn differentiate(
        &mut self,
        rollout: &Rollout,
        picks: &[usize],
        weight: f32,
    ) -> LossFigures {
        let (share, mut loss, samples) = ((picks.len() as f32).recip(), 0.0, &rollout.samples);
        let mut errors = |picks: &[usize], pass: &mut Pass| {
            pass.clear_deltas();
            for ((outputs, deltas), &pick) in pass.ends().zip(picks) {
                let column = column(outputs, samples, pick);
                let error = outputs[column] - rollout.records[pick].target;
                deltas[column] = 2.0 * weight * share * error;
                loss += error * error;
            }
        };
        let squares = if std::mem::take(&mut self.is_primed) {
            errors(picks, &mut self.trainer.pass);
            self.trainer.backward()
        } else {
            let input = |&pick: &usize, input: &mut [f32]| copy(samples.input(pick), input);
            self.trainer.differentiate(picks, input, |picks, pass, _| errors(picks, pass))
        };
        LossFigures { loss: loss * share, squares, ..LossFigures::default() }
    }

    /// Writes its value of each of the `samples`. Each thread takes whole chunks.
    pub fn evaluate(&mut self, samples: &Samples, values: &mut [f32]) {
        let Trainer { network, pass, .. } = &mut self.trainer;
        let each = CHUNK * values.len().div_ceil(CHUNK).div_ceil(threads()).max(1);
        let further = values.len().div_ceil(each).saturating_sub(1).max(self.spare.len());
        self.spare.resize_with(further, || pass.clone());
        let passes = [pass].into_iter().chain(&mut self.spare);
        map(values.chunks_mut(each).zip(passes).enumerate(), |(part, (values, pass))| {
            for (first, values) in (part * each..).step_by(CHUNK).zip(values.chunks_mut(CHUNK)) {
                forward(network, samples, first..first + values.len(), pass);
                for (row, (value, (outputs, _))) in values.iter_mut().zip(pass.ends()).enumerate() {
                    *value = outputs[column(outputs, samples, first + row)];
                }
            }
        });
    }
}

/// Which of a critic's `outputs` is a sample's value: the only one, or that of its action.
#[inline]
fn column(outputs: &[f32], samples: &Samples, sample: usize) -> usize {
    if outputs.len() == 1 { 0 } else { samples.action(sample)[0] as usize }
}

/// Computes the outputs of `network` for a `range` of the `samples`.
#[inline]
pub fn forward(
    network: &Network,
    samples: &Samples,
    range: std::ops::Range<usize>,
    pass: &mut Pass,
) {
    pass.fill(range.len(), |row, input| copy(samples.input(range.start + row), input));
    network.forward(pass, range.len());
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
