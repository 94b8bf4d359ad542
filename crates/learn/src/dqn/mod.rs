//! Deep Q-learning (Mnih et al. 2015).
//!
//! w ← w − α ∇ Huber(Q(S, A; w) − R − γ max Q(S', ·; w⁻)), over minibatches from a replay memory,
//! where w⁻ is a copy of w that is refreshed now and then. The options are double Q-learning (van
//! Hasselt et al. 2016), dueling outputs, n-step targets and prioritised replay.

mod frames;
mod loss;
mod priorities;
mod replay;
#[cfg(test)]
mod tests;
mod update;

use std::f32::consts::SQRT_2;
use std::sync::atomic::{AtomicBool, Ordering};

use valiter_env::{Archive, Batch, Environments, Random, Recent, Rows, Space, Stream, Tally};
use valiter_nn::{Network, Pass};

use crate::neural::{self, Encoder, NeuralPolicy, Reading, RewardScale, Transfer, Values};
use crate::{Error, Figures, Learner, Policy, Result, Settings, Stored, greedy};
use loss::{Lesson, q_values};
use replay::Replay;
use update::Updater;

/// A DQN learner.
pub struct Dqn {
    settings: Settings,
    batch: Batch,
    encoder: Encoder,
    scale: RewardScale,
    network: Network,
    target: Option<Network>,
    updater: Updater,
    replay: Replay,
    exploration: Random,
    sampling: Random,
    steps: u64,
    /// The updates in a round, and those to make before the next step.
    updates: u64,
    due: u64,
    /// How many updates the target network has seen.
    refreshed: u64,
    /// The sum and the number of losses since the last report.
    losses: [f64; 2],
    acting: Pass,
    before: Rows,
    actions: Vec<f32>,
    picks: Vec<(usize, f32)>,
}

impl Dqn {
    /// A learner on these copies of an environment.
    pub fn new(environments: impl Into<Environments>, settings: &Settings) -> Result<Self> {
        let environments = environments.into();
        let spec = environments.spec().clone().stacking(settings.frame_stack);
        let Space::Discrete { count, .. } = spec.actions else {
            return Err(Error::Input(format!(
                "dqn needs Discrete actions, but those of {} are {}; try ppo",
                spec.name, spec.actions
            )));
        };
        if settings.prioritized && !settings.replay {
            return Err(Error::Input("prioritized needs replay".into()));
        }
        let batch = neural::batch(environments, settings, None)?;
        let copies = batch.copies();
        let round = settings.train_freq * copies;
        let (capacity, batch_size) = if settings.replay {
            (settings.buffer_size, settings.batch_size)
        } else {
            (round, round)
        };
        let updates = u64::try_from(settings.gradient_steps).unwrap_or(round as u64);
        let encoder = Encoder::fitting(&spec.observations, settings)?;
        let outputs = count + usize::from(settings.dueling);
        let shape = neural::shape(settings, &encoder, outputs, batch_size + copies)?;
        let replay = Replay::new(&batch, settings, &encoder, capacity)?;
        let initial = neural::initial(settings, SQRT_2);
        let network = Network::new(shape, initial, &mut Stream::Weights.of(settings.seed));
        Ok(Self {
            settings: settings.clone(),
            replay,
            batch,
            encoder,
            scale: RewardScale::new(settings, copies),
            target: settings.target_network.then(|| network.clone()),
            updater: Updater::new(&network, settings, batch_size, updates),
            updates,
            exploration: Stream::Exploration.of(settings.seed),
            sampling: Stream::Sampling.of(settings.seed),
            steps: 0,
            due: 0,
            refreshed: 0,
            losses: [0.0; 2],
            acting: Pass::new(&network, copies).with_bf16(settings.bf16),
            before: Rows::new(&spec, copies),
            actions: vec![0.0; copies],
            picks: vec![(0, 1.0); batch_size],
            network,
        })
    }

    fn epsilon(&self) -> f64 {
        let warming = self.steps < self.settings.learning_starts && self.settings.init.is_empty();
        if warming { 1.0 } else { self.settings.epsilon_at(self.steps) }
    }

    /// Takes one step in each copy.
    fn collect(&mut self) -> Result<()> {
        let (copies, epsilon, current) =
            (self.batch.copies(), self.epsilon(), self.batch.current());
        self.encoder.observe(current, copies);
        let count = self.network.shape().outputs - usize::from(self.settings.dueling);
        let legal = |copy| greedy::legal(count, current.mask(copy));
        // Only the copies that do not explore need the network. They are marked with -1.
        let mut rows = 0;
        for (copy, action) in self.actions.iter_mut().enumerate() {
            self.before.copy(copy, current, copy);
            if greedy::explores(epsilon, &mut self.exploration) {
                *action = greedy::uniform(legal(copy), &mut self.exploration) as f32;
            } else {
                self.encoder.encode(current.observation(copy), self.acting.input(rows));
                (*action, rows) = (-1.0, rows + 1);
            }
        }
        self.network.forward(&mut self.acting, rows);
        let waiting = self.actions.iter_mut().enumerate().filter(|(_, action)| **action < 0.0);
        for (row, (copy, action)) in waiting.enumerate() {
            let values = q_values(self.acting.output_mut(row), self.settings.dueling);
            *action = greedy::any_best(values, legal(copy), &mut self.exploration) as f32;
        }

        self.batch.step(&self.actions)?;
        self.scale.observe(&self.batch);
        self.replay.record(&self.before, &self.actions, &self.batch)?;
        self.steps += copies as u64;

        let Settings { train_freq, learning_starts, .. } = self.settings;
        if self.steps % self.settings.target_update_interval < copies as u64 {
            self.refresh_target();
        }
        let round = (train_freq * copies) as u64;
        if self.steps.is_multiple_of(round) && self.steps > learning_starts && self.replay.len() > 0
        {
            self.due = self.updates;
        }
        Ok(())
    }

    fn refresh_target(&mut self) {
        let Some(target) = &mut self.target else { return };
        let tau = self.settings.tau as f32;
        if tau < 1.0 {
            let pairs = target.parameters_mut().iter_mut().zip(self.network.parameters());
            pairs.for_each(|(old, new)| *old += tau * (new - *old));
        } else if self.refreshed != self.updater.count {
            target.parameters_mut().copy_from_slice(self.network.parameters());
        }
        self.refreshed = self.updater.count;
    }

    /// Makes the updates that are due, and at least one.
    fn learn(&mut self, pause: &AtomicBool) -> Result<()> {
        self.updater.begin(&self.network, self.target.as_ref());
        let mut outcome = self.update();
        while outcome.is_ok() && self.due > 0 && !pause.load(Ordering::Relaxed) {
            outcome = self.update();
        }
        self.updater.end(&mut self.network);
        outcome
    }

    fn update(&mut self) -> Result<()> {
        let settings = &self.settings;
        let picks = if settings.replay {
            let first = settings.prioritized_beta;
            let beta = first + (1.0 - first) * settings.progress(self.steps);
            self.replay.sample(&mut self.sampling, beta, &mut self.picks);
            &self.picks
        } else {
            self.picks.iter_mut().enumerate().for_each(|(slot, pick)| pick.0 = slot);
            &self.picks[..self.replay.len()]
        };
        let lesson = Lesson {
            settings,
            encoder: &self.encoder,
            replay: &self.replay,
            picks,
            target: self.target.as_ref(),
            unit: self.scale.unit(),
            steps: self.steps,
        };
        let loss = self.updater.step(&mut self.network, lesson)?;
        if let Some(priorities) = &mut self.replay.priorities {
            priorities.update(picks, self.updater.errors());
        }
        self.losses = [self.losses[0] + f64::from(loss), self.losses[1] + 1.0];
        self.due -= 1;
        Ok(())
    }
}

impl Learner for Dqn {
    fn advance(&mut self, until: u64, pause: &AtomicBool) -> Result<bool> {
        while self.due > 0 || self.steps < until {
            if pause.load(Ordering::Relaxed) {
                return Ok(false);
            }
            if self.due > 0 { self.learn(pause)? } else { self.collect()? }
        }
        Ok(true)
    }

    fn steps(&self) -> u64 {
        self.steps
    }

    fn report(&mut self) -> (Tally, Figures) {
        let [total, count] = std::mem::take(&mut self.losses);
        (self.batch.take_tally(), vec![("loss", total / count), ("epsilon", self.epsilon())])
    }

    fn recent(&mut self) -> &mut Recent {
        self.batch.recent()
    }

    fn start_from(&mut self, stored: &Stored, _: &Space) -> Result<()> {
        let transfer = Transfer::new(stored, false, &mut self.encoder)?;
        transfer.values(&mut self.network, &mut self.scale)?;
        self.target.iter_mut().for_each(|target| target.clone_from(&self.network));
        self.updater = Updater::new(&self.network, &self.settings, self.picks.len(), self.updates);
        Ok(())
    }

    fn policy(&self) -> Box<dyn Policy> {
        let reading = if self.settings.dueling { Reading::Dueling } else { Reading::Actions };
        let network = self.encoder.network_for_policy(&self.network);
        Box::new(NeuralPolicy {
            encoder: self.encoder.for_policy(),
            actor: None,
            values: Some(Values::new(network, reading, self.scale.unit())),
            epsilon: self.settings.exploration_final_eps,
        })
    }

    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<bool> {
        for count in [&mut self.steps, &mut self.due, &mut self.refreshed] {
            archive.value(count);
        }
        archive.value(&mut self.losses);
        archive.random(&mut self.exploration);
        archive.random(&mut self.sampling);
        for network in self.target.iter_mut().chain([&mut self.network]) {
            archive.slice(network.parameters_mut());
        }
        self.updater.persist(&self.network, archive);
        self.encoder.persist(archive);
        self.scale.persist(archive);
        self.replay.persist(archive);
        let kept = self.batch.persist(archive)?;
        if !kept {
            self.replay.cut();
        }
        Ok(kept)
    }
}
