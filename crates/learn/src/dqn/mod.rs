//! Deep Q-learning (Mnih et al. 2015).
//!
//! w ← w − α ∇ ½ (Q(S, A; w) − R − γ max Q(S', ·; w⁻))², over minibatches from a replay memory,
//! where w⁻ is a copy of w that is refreshed now and then. The options are double Q-learning (van
//! Hasselt et al. 2016), dueling outputs, n-step targets and prioritised replay.

#[cfg(test)]
mod tests;

use std::f32::consts::SQRT_2;

use valiter_env::{Archive, Environments, Random, Space, Stream};
use valiter_nn::{Network, Pass, Shape, Trainer, Update, clipping};
use valiter_parallel::join;

use crate::neural::{self, Encoder, NeuralPolicy, Transfer, ValueOutputs, Values, combine_dueling};
use crate::off_policy::{Experience, Minibatch, OffPolicy, Side, UpdateRule};
use crate::settings::{DqnSettings, Exploration};
use crate::{Error, Figures, LearnedPolicy, Result, Settings, Stored, greedy, rules};

const ADVICE: &str = "Function approximation, bootstrapping and off-policy data (the deadly triad) \
    can do this together; lower learning_rate, or refresh the target network less often";

/// A DQN learner.
pub type Dqn = OffPolicy<QNetwork>;

/// Action values, and what it takes to learn them.
pub struct QNetwork {
    settings: DqnSettings,
    exploration: Exploration,
    /// Its pass holds a minibatch's observations, and `ahead` the successors.
    online: Trainer,
    target: Option<Network>,
    ahead: Pass,
    acting: Pass,
    /// Double DQN's action at each successor.
    choices: Vec<Option<usize>>,
    targets: Vec<f32>,
    errors: Vec<f32>,
    /// The updates so far, and how many of them the target network has seen.
    updates: u64,
    refreshed: u64,
    /// The sum and the number of losses since the last report.
    losses: [f64; 2],
}

impl Dqn {
    /// A learner on these copies of an environment.
    pub fn new(environments: impl Into<Environments>, settings: &Settings) -> Result<Self> {
        let environments = environments.into();
        let spec = environments.spec().clone().stacking(settings.frame_stack);
        let Space::Discrete { count, .. } = spec.actions else {
            let others = if spec.actions.choices() == 0 { "sac or ppo" } else { "ppo" };
            return Err(Error::Input(format!(
                "dqn needs Discrete actions, but those of {} are {}; try {others}",
                spec.name, spec.actions
            )));
        };
        if settings.prioritized && !settings.replay {
            return Err(Error::Input("prioritized needs replay".into()));
        }
        let encoder = Encoder::fitting(&spec.observations, settings)?;
        let batch = neural::batch(environments, settings, None)?;
        let experience = Experience::new(batch, encoder, settings, settings.replay)?;
        let (rows, copies) = (experience.batch_size, experience.batch.copies());
        let (input, outputs) = (experience.encoder.input(), count + usize::from(settings.dueling));
        let shape = neural::shape(settings, input, outputs, 2 * rows + copies)?;
        let shape = Shape { layer_norm: settings.layer_norm, ..shape };
        let work = 4 * rows * shape.multiplications();
        let network =
            neural::network(settings, shape, SQRT_2, &mut Stream::Weights.of(settings.seed));
        let rule = QNetwork {
            settings: settings.into(),
            exploration: settings.into(),
            target: settings.target_network.then(|| network.clone()),
            ahead: neural::pass(&network, rows, settings),
            acting: neural::pass(&network, copies, settings),
            online: neural::trainer(network, rows, settings),
            choices: vec![None; rows],
            targets: vec![0.0; rows],
            errors: vec![0.0; rows],
            updates: 0,
            refreshed: 0,
            losses: [0.0; 2],
        };
        Ok(Self::of(experience, rule, work, settings))
    }
}

/// The action values in one row of `outputs`. Call it once for a row.
#[inline(always)]
fn q_values(outputs: &mut [f32], dueling: bool) -> &[f32] {
    if dueling { combine_dueling(outputs) } else { outputs }
}

impl QNetwork {
    fn epsilon(&self, experience: &Experience) -> f64 {
        if experience.is_warming_up() {
            1.0
        } else {
            self.exploration.epsilon(experience.progress())
        }
    }

    /// Computes the loss's gradient. Returns the loss and the gradient's sum of squares.
    fn differentiate(&mut self, minibatch: Minibatch<'_>) -> (f32, f32) {
        let Self { online, target, ahead, choices, targets, errors, .. } = self;
        let (DqnSettings { double, dueling, .. }, network) = (self.settings, &online.network);
        if double {
            minibatch.forward(network, Side::Successors, ahead);
            for (((step, _), (outputs, _)), choice) in
                minibatch.iter().zip(ahead.ends()).zip(&mut *choices)
            {
                let values = q_values(outputs, dueling);
                *choice = greedy::best(values, step.legal(values.len()));
            }
        }
        let estimate = || minibatch.forward(network, Side::Observations, &mut online.pass);
        join(estimate, || {
            minibatch.forward(target.as_ref().unwrap_or(network), Side::Successors, ahead);
            for (row, ((step, _), (outputs, _))) in minibatch.iter().zip(ahead.ends()).enumerate() {
                let values = q_values(outputs, dueling);
                let value = match double {
                    true => choices[row].map_or(0.0, |action| values[action]),
                    false => step.highest(values),
                };
                targets[row] = minibatch.target(&step, value);
            }
        });

        let (share, mut total) = ((minibatch.picks.len() as f32).recip(), 0.0);
        online.pass.clear_deltas();
        let rows = minibatch.iter().zip(online.pass.ends());
        for (row, ((step, weight), (outputs, deltas))) in rows.enumerate() {
            errors[row] = q_values(outputs, dueling)[step.action] - targets[row];
            let (loss, slope) = rules::huber(errors[row], self.settings.loss.huber_delta());
            let slope = slope * weight * share;
            if dueling {
                let actions = deltas.len() - 1;
                deltas.fill(-slope / actions as f32);
                deltas[actions] = slope;
            }
            deltas[step.action] += slope;
            total += weight * loss;
        }
        (total / minibatch.picks.len() as f32, online.backward())
    }
}

impl UpdateRule for QNetwork {
    fn act(&mut self, experience: &Experience, random: &mut Random, actions: &mut [f32]) {
        let (epsilon, current, dueling) =
            (self.epsilon(experience), experience.batch.current(), self.settings.dueling);
        let count = self.online.network.shape().outputs - usize::from(dueling);
        let legal = |copy| greedy::legal(count, current.mask(copy));
        // Only the copies that do not explore need the network. They are marked with -1.
        let mut rows = 0;
        for (copy, action) in actions.iter_mut().enumerate() {
            if greedy::explores(epsilon, random) {
                *action = greedy::uniform(legal(copy), random) as f32;
            } else {
                experience.encoder.encode(current.observation(copy), self.acting.input(rows));
                (*action, rows) = (-1.0, rows + 1);
            }
        }
        self.online.network.forward(&mut self.acting, rows);
        let waiting = actions.iter_mut().enumerate().filter(|(_, action)| **action < 0.0);
        for (row, (copy, action)) in waiting.enumerate() {
            let values = q_values(self.acting.output_mut(row), dueling);
            *action = greedy::any_best(values, legal(copy), random) as f32;
        }
    }

    fn after_step(&mut self, Experience { batch, steps, .. }: &Experience) {
        let is_due = steps % self.settings.target_update_interval < batch.copies() as u64;
        let Some(target) = self.target.as_mut().filter(|_| is_due) else { return };
        if self.settings.tau < 1.0 {
            target.move_towards(&self.online.network, self.settings.tau as f32);
        } else if self.refreshed != self.updates {
            target.parameters_mut().copy_from_slice(self.online.network.parameters());
        }
        self.refreshed = self.updates;
    }

    fn update(&mut self, minibatch: Minibatch<'_>) -> Result<()> {
        let (loss, squares) = self.differentiate(minibatch);
        neural::ensure_finite(squares, minibatch.steps, ADVICE)?;
        let scale = clipping(squares, self.settings.max_grad_norm);
        self.online.step(Update { scale, ..minibatch.update(self.updates) });
        self.updates += 1;
        self.losses = [self.losses[0] + f64::from(loss), self.losses[1] + 1.0];
        Ok(())
    }

    fn errors(&self) -> impl Iterator<Item = f32> {
        self.errors.iter().copied()
    }

    fn report(&mut self, experience: &Experience) -> Figures {
        let [total, count] = std::mem::take(&mut self.losses);
        vec![("loss", total / count), ("epsilon", self.epsilon(experience))]
    }

    fn start_from(&mut self, stored: &Stored, experience: &mut Experience) -> Result<()> {
        let transfer = Transfer::new(stored, false, &mut experience.encoder)?;
        transfer.values(&mut self.online.network, &mut experience.scale)?;
        self.target.iter_mut().for_each(|target| target.clone_from(&self.online.network));
        Ok(())
    }

    fn policy(&self, Experience { encoder, scale, .. }: &Experience) -> Box<dyn LearnedPolicy> {
        let reading =
            if self.settings.dueling { ValueOutputs::Dueling } else { ValueOutputs::Actions };
        let network = encoder.network_for_policy(&self.online.network);
        Box::new(NeuralPolicy {
            encoder: encoder.for_policy(),
            actor: None,
            values: Some(Values::new(network, reading, scale.unit())),
            epsilon: self.exploration.exploration_final_eps,
        })
    }

    fn persist(&mut self, archive: &mut Archive<'_>, streams: &mut [Random; 2]) {
        archive.value(&mut self.refreshed);
        archive.value(&mut self.losses);
        streams.iter_mut().for_each(|stream| archive.random(stream));
        archive.section("networks", |archive| {
            for network in self.target.iter_mut().chain([&mut self.online.network]) {
                archive.slice(network.parameters_mut());
            }
        });
        archive.section("optimizer", |archive| {
            archive.value(&mut self.updates);
            self.online.optimizer.moments().into_iter().for_each(|moments| archive.slice(moments));
        });
    }
}
