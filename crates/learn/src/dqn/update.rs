//! One gradient step of DQN, on one thread or two.
//!
//! Large batches are cut in two by rows on the way forward and back, and by parameters for the
//! gradient and the step. The cuts depend on the sizes alone, so the threads change no result.

use valiter_nn::kernels::dot;
use valiter_nn::{Aligned, Network, Optimizer, Pair, Pass, Update, clipping};

use super::replay::Replay;
use crate::neural::{self, Encoder, combine_dueling};
use crate::{Result, Settings, greedy, rules};

/// Multiplications in a forward pass from which a second thread pays.
const WORTH_TWO: usize = 1 << 20;
const ADVICE: &str = "Function approximation, bootstrapping and off-policy data (the deadly triad) \
    can do this together; lower learning_rate, or refresh the target network less often";

/// What an update reads.
#[derive(Clone, Copy)]
pub struct Lesson<'a> {
    pub settings: &'a Settings,
    pub encoder: &'a Encoder,
    pub replay: &'a Replay,
    /// Slots of the replay memory, each with its weight.
    pub picks: &'a [(usize, f32)],
    /// The network that values successors, if not the learning one.
    pub target: Option<&'a Network>,
    /// The reward that counts as 1.
    pub unit: f64,
    pub steps: u64,
}

pub struct Updater {
    halves: [Half; 2],
    split: bool,
    pair: Pair,
    pub count: u64,
}

/// One thread's rows and parameters.
#[repr(align(128))]
struct Half {
    rows: Rows,
    gradient: Aligned,
    optimizer: Optimizer,
}

struct Rows {
    pass: Pass,
    /// The action that double DQN chose at each successor.
    choices: Vec<Option<usize>>,
    /// Each row's target, and then its error.
    errors: Vec<f32>,
}

impl Updater {
    pub fn new(network: &Network, settings: &Settings, batch_size: usize) -> Self {
        let split = batch_size > 1 && batch_size * network.shape().weights() >= WORTH_TWO;
        let length = network.parameters().len();
        let (rows, middle) =
            if split { (batch_size.div_ceil(2), network.middle()) } else { (batch_size, length) };
        let half = |rows, length| Half {
            rows: Rows {
                pass: Pass::new(network, rows),
                choices: vec![None; rows],
                errors: Vec::with_capacity(rows),
            },
            gradient: Aligned::zeros(length),
            optimizer: Optimizer::new(settings.optimizer, 1e-8, length),
        };
        let halves = [half(rows, middle), half(batch_size - rows, length - middle)];
        Self { halves, split, pair: neural::pair(settings, split), count: 0 }
    }

    /// The TD errors of the last update, in the order of its picks.
    pub fn errors(&self) -> impl Iterator<Item = f32> {
        self.halves.iter().flat_map(|half| half.rows.errors.iter().copied())
    }

    pub fn optimizers(&mut self) -> [&mut Optimizer; 2] {
        self.halves.each_mut().map(|half| &mut half.optimizer)
    }

    /// Takes one step, and returns the loss before it.
    pub fn step(&mut self, network: &mut Network, lesson: Lesson<'_>) -> Result<f32> {
        let (loss, squares) = self.differentiate(network, lesson);
        neural::ensure_finite(squares, lesson.steps, ADVICE)?;
        let update = Update {
            count: self.count,
            rate: lesson.settings.learning_rate_at(lesson.steps) as f32,
            scale: clipping(squares, lesson.settings.max_grad_norm),
        };
        let [first, second] = &mut self.halves;
        let (low, high) = network.parameters_mut().split_at_mut(first.gradient.len());
        self.pair.join(
            || first.optimizer.step(low, &first.gradient, update),
            || second.optimizer.step(high, &second.gradient, update),
        );
        self.count += 1;
        Ok(loss)
    }

    /// Computes the gradient. Returns the loss and the gradient's sum of squares.
    pub fn differentiate(&mut self, network: &Network, lesson: Lesson<'_>) -> (f32, f32) {
        let [first, second] = &mut self.halves;
        let count = lesson.picks.len();
        let (early, late) =
            lesson.picks.split_at(if self.split { count.div_ceil(2) } else { count });
        let losses = self.pair.join(
            || first.rows.backpropagate(network, lesson, early),
            || second.rows.backpropagate(network, lesson, late),
        );
        let passes = [&first.rows.pass, &second.rows.pass];
        let passes = &passes[..if late.is_empty() { 1 } else { 2 }];
        let share = |from, gradient: &mut [f32]| {
            for (index, pass) in passes.iter().enumerate() {
                network.gradient(pass, from, gradient, index > 0);
            }
            dot(gradient, gradient)
        };
        let middle = first.gradient.len();
        let squares = self
            .pair
            .join(|| share(0, &mut first.gradient), || share(middle, &mut second.gradient));
        ((losses.0 + losses.1) / count as f32, squares.0 + squares.1)
    }

    #[cfg(test)]
    pub fn gradient(&self) -> Vec<f32> {
        self.halves.iter().flat_map(|half| half.gradient.iter().copied()).collect()
    }
}

/// The action values in one row of `outputs`. Call it once for a row.
#[inline(always)]
pub fn q_values(outputs: &mut [f32], dueling: bool) -> &[f32] {
    if dueling { combine_dueling(outputs) } else { outputs }
}

impl Rows {
    /// Sends `picks` forward and their errors back. Returns the sum of their losses.
    fn backpropagate(
        &mut self,
        network: &Network,
        lesson: Lesson<'_>,
        picks: &[(usize, f32)],
    ) -> f32 {
        let Self { pass, choices, errors } = self;
        errors.clear();
        if picks.is_empty() {
            return 0.0;
        }
        let &Settings { double, dueling, .. } = lesson.settings;
        let Lesson { replay, encoder, .. } = lesson;
        let width = encoder.input().width();

        for (&(slot, _), input) in picks.iter().zip(pass.inputs()) {
            encoder.encode(replay.get(slot).successor, &mut input[..width]);
        }
        if double {
            network.forward(pass, picks.len());
            for ((&(slot, _), (outputs, _)), choice) in
                picks.iter().zip(pass.ends()).zip(&mut *choices)
            {
                let values = q_values(outputs, dueling);
                *choice = greedy::best(values, replay.get(slot).legal(values.len()));
            }
        }
        lesson.target.unwrap_or(network).forward(pass, picks.len());
        let per_unit = lesson.unit.recip();
        errors.resize(picks.len(), 0.0);
        for (row, (&(slot, _), (outputs, _))) in picks.iter().zip(pass.ends()).enumerate() {
            let (transition, values) = (replay.get(slot), q_values(outputs, dueling));
            let ahead = if double {
                choices[row].map_or(0.0, |action| values[action])
            } else {
                transition.highest(values)
            };
            let (reward, discount) = (f64::from(transition.reward) * per_unit, transition.discount);
            errors[row] = rules::target(reward, discount.into(), ahead.into()) as f32;
        }

        for (&(slot, _), input) in picks.iter().zip(pass.inputs()) {
            encoder.encode(replay.get(slot).observation, &mut input[..width]);
        }
        network.forward(pass, picks.len());
        pass.clear_deltas();
        let (mut total, share) = (0.0, (lesson.picks.len() as f32).recip());
        for ((&(slot, weight), (outputs, delta)), error) in
            picks.iter().zip(pass.ends()).zip(errors)
        {
            let action = replay.get(slot).action;
            *error = q_values(outputs, dueling)[action] - *error;
            let (loss, slope) = rules::huber(*error);
            let slope = slope * weight * share;
            if dueling {
                let actions = delta.len() - 1;
                delta.fill(-slope / actions as f32);
                delta[actions] = slope;
            }
            delta[action] += slope;
            total += weight * loss;
        }
        network.backward(pass);
        total
    }
}
