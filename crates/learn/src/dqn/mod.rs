//! Deep Q-learning (Mnih et al. 2015).
//!
//! w ← w − α ∇ ½ (Q(S, A; w) − R − γ max Q(S', ·; w⁻))², over minibatches from a replay memory,
//! where w⁻ is a copy of w that is refreshed now and then. The options are double Q-learning (van
//! Hasselt et al. 2016), dueling outputs, n-step targets and prioritised replay.

mod loss;
#[cfg(test)]
mod tests;
mod update;

use std::f32::consts::SQRT_2;

use valiter_env::{Archive, Environments, Random, Space, Stream};
use valiter_nn::{Network, Pass};

use crate::neural::{self, Encoder, NeuralPolicy, Reading, Transfer, Values};
use crate::off_policy::{Experience, Method, Minibatch, OffPolicy};
use crate::{Error, Figures, Policy, Result, Settings, Stored, greedy};
use loss::q_values;
use update::Updater;

/// A DQN learner.
pub type Dqn = OffPolicy<QNetwork>;

/// Action values, and what it takes to learn them.
pub struct QNetwork {
    network: Network,
    target: Option<Network>,
    updater: Updater,
    /// How many updates the target network has seen.
    refreshed: u64,
    /// The sum and the number of losses since the last report.
    losses: [f64; 2],
    acting: Pass,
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
        let (Experience { batch_size, updates, .. }, copies) =
            (&experience, experience.batch.copies());
        let outputs = count + usize::from(settings.dueling);
        let shape =
            neural::shape(settings, experience.encoder.input(), outputs, batch_size + copies)?;
        let network =
            neural::network(settings, shape, SQRT_2, &mut Stream::Weights.of(settings.seed));
        let method = QNetwork {
            target: settings.target_network.then(|| network.clone()),
            updater: Updater::new(&network, settings, *batch_size, *updates),
            refreshed: 0,
            losses: [0.0; 2],
            acting: Pass::new(&network, copies).with_bf16(settings.bf16),
            network,
        };
        Ok(Self::of(experience, method))
    }
}

fn epsilon(experience: &Experience) -> f64 {
    if experience.is_warming_up() { 1.0 } else { experience.settings.epsilon_at(experience.steps) }
}

impl Method for QNetwork {
    fn act(&mut self, experience: &Experience, random: &mut Random, actions: &mut [f32]) {
        let (epsilon, current, dueling) =
            (epsilon(experience), experience.batch.current(), experience.settings.dueling);
        let count = self.network.shape().outputs - usize::from(dueling);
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
        self.network.forward(&mut self.acting, rows);
        let waiting = actions.iter_mut().enumerate().filter(|(_, action)| **action < 0.0);
        for (row, (copy, action)) in waiting.enumerate() {
            let values = q_values(self.acting.output_mut(row), dueling);
            *action = greedy::any_best(values, legal(copy), random) as f32;
        }
    }

    fn after_step(&mut self, Experience { settings, batch, steps, .. }: &Experience) {
        let is_due = steps % settings.target_update_interval < batch.copies() as u64;
        let Some(target) = self.target.as_mut().filter(|_| is_due) else { return };
        if settings.tau < 1.0 {
            target.move_towards(&self.network, settings.tau as f32);
        } else if self.refreshed != self.updater.count {
            target.parameters_mut().copy_from_slice(self.network.parameters());
        }
        self.refreshed = self.updater.count;
    }

    fn begin(&mut self) {
        self.updater.begin(&self.network, self.target.as_ref());
    }

    fn update(&mut self, minibatch: Minibatch<'_>) -> Result<()> {
        let loss = self.updater.step(&mut self.network, self.target.as_ref(), minibatch)?;
        self.losses = [self.losses[0] + f64::from(loss), self.losses[1] + 1.0];
        Ok(())
    }

    fn errors(&self) -> impl Iterator<Item = f32> {
        self.updater.errors()
    }

    fn end(&mut self) {
        self.updater.end(&mut self.network);
    }

    fn report(&mut self, experience: &Experience) -> Figures {
        let [total, count] = std::mem::take(&mut self.losses);
        vec![("loss", total / count), ("epsilon", epsilon(experience))]
    }

    fn start_from(&mut self, stored: &Stored, experience: &mut Experience) -> Result<()> {
        let transfer = Transfer::new(stored, false, &mut experience.encoder)?;
        transfer.values(&mut self.network, &mut experience.scale)?;
        self.target.iter_mut().for_each(|target| target.clone_from(&self.network));
        Ok(())
    }

    fn policy(&self, Experience { settings, encoder, scale, .. }: &Experience) -> Box<dyn Policy> {
        let reading = if settings.dueling { Reading::Dueling } else { Reading::Actions };
        let network = encoder.network_for_policy(&self.network);
        Box::new(NeuralPolicy {
            encoder: encoder.for_policy(),
            actor: None,
            values: Some(Values::new(network, reading, scale.unit())),
            epsilon: settings.exploration_final_eps,
        })
    }

    fn persist(&mut self, archive: &mut Archive<'_>, streams: &mut [Random; 2]) {
        archive.value(&mut self.refreshed);
        archive.value(&mut self.losses);
        streams.iter_mut().for_each(|stream| archive.random(stream));
        for network in self.target.iter_mut().chain([&mut self.network]) {
            archive.slice(network.parameters_mut());
        }
        self.updater.persist(&self.network, archive);
    }
}
