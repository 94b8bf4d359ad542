//! DQN's loss on some rows of a minibatch, in the stages that lie between its forward passes.

use valiter_nn::{Network, Pass};

use crate::neural::combine_dueling;
use crate::off_policy::Minibatch;
use crate::{Settings, greedy, rules};

/// A forward pass, and what is read from it.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Double DQN's choice at each successor, by the learning network.
    Choose,
    /// Each successor's value, by the target network.
    Target,
    /// Each estimate's error, and the loss's derivative.
    Error,
}

pub struct Loss {
    pub pass: Pass,
    choices: Vec<Option<usize>>,
    /// Each row's target, and then its error.
    pub errors: Vec<f32>,
    /// The loss's derivative by each row's estimate.
    pub slopes: Vec<f32>,
    /// The sum of the rows' losses.
    pub total: f32,
}

/// The action values in one row of `outputs`. Call it once for a row.
#[inline(always)]
pub fn q_values(outputs: &mut [f32], dueling: bool) -> &[f32] {
    if dueling { combine_dueling(outputs) } else { outputs }
}

/// Turns a row of zeros into the derivative of `slope` × Q(`action`) by the outputs.
#[inline(always)]
fn aim(delta: &mut [f32], action: usize, slope: f32, dueling: bool) {
    if dueling {
        let actions = delta.len() - 1;
        delta.fill(-slope / actions as f32);
        delta[actions] = slope;
    }
    delta[action] += slope;
}

pub fn stages(settings: &Settings) -> &'static [Stage] {
    &[Stage::Choose, Stage::Target, Stage::Error][usize::from(!settings.double)..]
}

impl Loss {
    pub fn new(network: &Network, rows: usize, settings: &Settings) -> Self {
        Self {
            pass: Pass::new(network, rows).with_bf16(settings.bf16),
            choices: vec![None; rows],
            errors: Vec::with_capacity(rows),
            slopes: Vec::with_capacity(rows),
            total: 0.0,
        }
    }

    /// Makes a stage's forward pass, with the learning network or the `target`.
    pub fn forward(
        &mut self,
        stage: Stage,
        (network, target): (&Network, Option<&Network>),
        minibatch: Minibatch<'_>,
        picks: &[(usize, f32)],
    ) {
        // After `Choose`, the successors are in place.
        if stage != Stage::Target || !minibatch.settings.double {
            minibatch.encode(picks, stage != Stage::Error, &mut self.pass);
        }
        target
            .filter(|_| stage == Stage::Target)
            .unwrap_or(network)
            .forward(&mut self.pass, picks.len());
    }

    /// Sets the deltas as if every slope were 1, which needs no targets.
    pub fn assume_unit_slopes(&mut self, minibatch: Minibatch<'_>) {
        self.pass.clear_deltas();
        for (&(slot, _), (_, delta)) in minibatch.picks.iter().zip(self.pass.ends()) {
            aim(delta, minibatch.replay.get(slot).action, 1.0, minibatch.settings.dueling);
        }
    }

    /// Reads a stage's outputs.
    pub fn read(&mut self, stage: Stage, minibatch: Minibatch<'_>, picks: &[(usize, f32)]) {
        let Self { pass, choices, errors, slopes, total } = self;
        let (replay, &Settings { double, dueling, .. }) = (minibatch.replay, minibatch.settings);
        match stage {
            Stage::Choose => {
                for ((&(slot, _), (outputs, _)), choice) in
                    picks.iter().zip(pass.ends()).zip(choices)
                {
                    let values = q_values(outputs, dueling);
                    *choice = greedy::best(values, replay.get(slot).legal(values.len()));
                }
            }
            Stage::Target => {
                let (per_unit, largest) =
                    (minibatch.unit.recip(), minibatch.settings.largest_reward());
                errors.resize(picks.len(), 0.0);
                for (row, (&(slot, _), (outputs, _))) in picks.iter().zip(pass.ends()).enumerate() {
                    let (transition, values) = (replay.get(slot), q_values(outputs, dueling));
                    let ahead = match double {
                        true => choices[row].map_or(0.0, |action| values[action]),
                        false => transition.highest(values),
                    };
                    let reward = (f64::from(transition.reward) * per_unit).clamp(-largest, largest);
                    errors[row] =
                        rules::target(reward, transition.discount.into(), ahead.into()) as f32;
                }
            }
            Stage::Error => {
                pass.clear_deltas();
                slopes.clear();
                let huber_delta = minibatch.settings.loss.huber_delta();
                let (mut sum, share) = (0.0, (minibatch.picks.len() as f32).recip());
                for ((&(slot, weight), (outputs, delta)), error) in
                    picks.iter().zip(pass.ends()).zip(errors)
                {
                    let action = replay.get(slot).action;
                    *error = q_values(outputs, dueling)[action] - *error;
                    let (loss, slope) = rules::huber(*error, huber_delta);
                    let slope = slope * weight * share;
                    aim(delta, action, slope, dueling);
                    slopes.push(slope);
                    sum += weight * loss;
                }
                *total = sum;
            }
        }
    }
}
