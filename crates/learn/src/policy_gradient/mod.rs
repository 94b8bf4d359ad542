//! Policy gradients: ∇J = E[Σₜ Ψₜ ∇log π(Aₜ|Sₜ)]. The algorithms differ in the weight Ψ.
//!
//! | Algorithm | Ψₜ | Source |
//! |---|---|---|
//! | REINFORCE | G₀, or γᵗ Gₜ, or γᵗ (Gₜ − V(Sₜ)) | Williams 1992 |
//! | Actor-critic | γᵗ δₜ, or γᵗ Q(Sₜ, Aₜ) | Sutton and Barto 2018, chapter 13 |
//! | A2C | the generalised advantage Â | Mnih et al. 2016 |
//! | PPO | ρÂ for the probability ratio ρ, or 0 where it is clipped | Schulman et al. 2017 |

mod collector;
mod control;
mod losses;
mod rollout;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rand::seq::SliceRandom;
use valiter_env::{Archive, Environments, Random, Recent, Space, Stream, Tally};
use valiter_nn::{Shape, Trainer, Update, clipping};
use valiter_parallel::{Pool, at_most, join, map};

use crate::neural::{self, Actor, Encoder, Head, NeuralPolicy, Transfer, ValueOutputs, Values};
use crate::settings::{
    Criterion, Critic, Estimator, GradientSettings, RewardSettings, RolloutLength, RunSchedule,
    Variant,
};
use crate::{Algorithm, Error, Figures, LearnedPolicy, Learner, Result, Settings, Stored};
use collector::Collector;
use control::{EntropyBonus, StepControl};
use losses::{ActorLoss, ActorScratch, CHUNK, LossFigures, ValueCritic};
use rollout::{ExplainedVariance, Returns};

/// The steps without an end after which REINFORCE gives up waiting for one.
const LONGEST_EPISODE: usize = 1 << 20;
/// Where steps weigh γᵗ, an episode without a time limit is cut once that falls to this.
const NEGLIGIBLE: f64 = 1e-4;
const ADVICE: &str = "Lower learning_rate, or set normalize_rewards";

/// A REINFORCE, actor-critic, A2C or PPO learner.
pub struct PolicyGradient {
    variant: Variant,
    settings: GradientSettings,
    schedule: RunSchedule,
    rewards: RewardSettings,
    /// Whether a stored policy's standard deviations give way to those of the settings.
    has_own_deviations: bool,
    collector: Collector,
    actor: Trainer,
    head: Head,
    scratch: ActorScratch,
    critic: Option<ValueCritic>,
    /// How many of their first parameters the two networks keep equal.
    shared: usize,
    pool: Arc<Pool>,
    /// How many of its threads an update is worth.
    threads: usize,
    sampling: Random,
    steps: u64,
    updates: u64,
    average_reward: f64,
    step_control: StepControl,
    entropy_bonus: EntropyBonus,
    /// The samples in the order of this epoch, and how many of them have had their turn.
    order: Vec<usize>,
    used: usize,
    /// The epochs to finish before the next step.
    epochs_due: usize,
    values: Vec<f32>,
    /// Sums since the last report: updates, both losses, entropy, divergence and share clipped.
    sums: [f64; 6],
    variance: ExplainedVariance,
}

impl PolicyGradient {
    /// A learner on these copies of an environment. REINFORCE takes one copy.
    pub fn new(
        algorithm: Algorithm,
        environments: impl Into<Environments>,
        settings: &Settings,
    ) -> Result<Self> {
        let variant = Variant::new(algorithm, settings)?;
        let discounts = settings.discount_gradient && settings.criterion == Criterion::Discounted;
        let horizon =
            (discounts && settings.gamma < 1.0).then(|| NEGLIGIBLE.log(settings.gamma) as u64 + 1);
        let environments = environments.into();
        let (outputs, extras) = Head::new(&environments.spec().actions, 0)?.sizes();
        let batch = neural::batch(environments, settings, horizon)?;
        let (spec, copies) = (batch.spec().clone(), batch.copies());
        let encoder = Encoder::fitting(&spec.observations, settings)?;
        let (rows, rollout) = (CHUNK.max(copies), settings.n_steps * copies);
        let shape =
            Shape { extras, ..neural::shape(settings, encoder.input(), outputs, 4 * rows)? };
        let each = shape.input.width() + spec.actions.width() + spec.mask_width() / 4 + 10;
        neural::ensure_room(8.0 * rollout as f64 * each as f64, "a rollout", "n_steps or n_envs")?;
        let values = match (settings.critic, &spec.actions) {
            (Critic::V, _) => 1,
            (Critic::Q, Space::Discrete { count, .. }) => *count,
            (Critic::Q, actions) => {
                return Err(Error::Input(format!(
                    "a Q critic needs Discrete actions, not {actions}"
                )));
            }
        };

        let random = &mut Stream::Weights.of(settings.seed);
        let mut trainer = |shape, last_gain| {
            let network = neural::network(settings, shape, last_gain, random);
            neural::trainer(network, rows, settings)
        };
        let mut actor = trainer(shape.clone(), 0.01);
        let mut head = Head::new(&spec.actions, rows)?;
        if let Head::Gaussian(gaussian) = &mut head {
            gaussian.prepare(settings, &mut actor.network)?;
        }
        let extractor = shape.convolutions.len() + usize::from(settings.features_dim > 0);
        let layers = if settings.share_features_extractor { extractor } else { 0 };
        let shared = actor.network.parameters_before(layers);
        if shared > 0 && settings.critic_rate != 1.0 {
            return Err(Error::Input("share_features_extractor needs a critic_rate of 1".into()));
        }
        let critic_shape = neural::critic_shape(settings, encoder.input(), values, 4 * rows)?;
        let critic = (settings.estimator == Estimator::Baseline).then(|| {
            let mut critic = trainer(critic_shape, 1.0);
            critic.network.parameters_mut()[..shared]
                .copy_from_slice(&actor.network.parameters()[..shared]);
            ValueCritic { trainer: critic, is_primed: false, spare: Vec::new() }
        });

        let minibatch = match variant.length {
            RolloutLength::Episodes(_) => CHUNK,
            RolloutLength::Steps(_) => {
                variant.ppo.map_or(rollout, |ppo| ppo.batch_size.min(rollout))
            }
        };
        let passes = if critic.is_some() { 5 } else { 3 };
        Ok(Self {
            variant,
            settings: settings.into(),
            schedule: settings.into(),
            rewards: settings.into(),
            has_own_deviations: !settings.log_std_init.numbers().is_empty(),
            collector: Collector::new(batch, encoder, settings),
            step_control: StepControl::new(),
            entropy_bonus: EntropyBonus::new(settings, matches!(head, Head::Softmax(_))),
            actor,
            head,
            scratch: ActorScratch::default(),
            shared,
            pool: neural::pool(settings),
            threads: neural::threads_that_pay(passes * minibatch * shape.multiplications()),
            critic,
            sampling: Stream::Sampling.of(settings.seed),
            steps: 0,
            updates: 0,
            average_reward: 0.0,
            order: Vec::new(),
            used: 0,
            epochs_due: 0,
            values: Vec::new(),
            sums: [0.0; 6],
            variance: ExplainedVariance::default(),
        })
    }

    fn needs_whole_episodes(&self) -> bool {
        matches!(self.variant.length, RolloutLength::Episodes(_))
    }

    fn collect(&mut self) -> Result<()> {
        let is_open_ended = self.needs_whole_episodes();
        let (inputs, width) =
            (&mut self.collector.rollout.samples.inputs, self.collector.encoder.input().width());
        if is_open_ended && inputs.len() + width > inputs.capacity() {
            let more = inputs.len() / 2 + width;
            neural::grow(
                inputs,
                more,
                "the record of episodes",
                "n_episodes or max_episode_steps",
            )?;
        }
        self.collector.step(&mut self.actor, &mut self.head)?;
        let Collector { batch, rollout, episodes, .. } = &self.collector;
        self.steps += batch.copies() as u64;
        let full = match self.variant.length {
            RolloutLength::Episodes(count) => {
                if rollout.len() >= LONGEST_EPISODE * (episodes + 1)
                    && batch.spec().max_episode_steps.is_none()
                {
                    return Err(Error::Input(format!(
                        "reinforce learns from whole episodes, but one of {} passed {LONGEST_EPISODE} steps; set max_episode_steps",
                        batch.spec().name
                    )));
                }
                *episodes == count
            }
            // A run that ends within a rollout still learns from it.
            RolloutLength::Steps(count) => {
                rollout.len() == count * batch.copies() || self.steps >= self.schedule.steps
            }
        };
        if full {
            self.estimate();
        }
        Ok(())
    }

    /// Gives each step of the rollout its weight, and calls for updates.
    fn estimate(&mut self) {
        self.collector.close();
        let records = &self.collector.rollout.records;
        self.order.clear();
        self.order.extend((0..records.len()).filter(|&sample| !records[sample].is_reset()));
        if self.order.is_empty() {
            return self.collector.rollout.truncate(0);
        }
        if self.settings.critic == Critic::Q {
            self.collector.choose_ahead(&mut self.actor, &mut self.head);
        }
        let Collector { rollout, scale, batch, .. } = &mut self.collector;
        self.values.clear();
        self.values.resize(rollout.len() + rollout.owners.len(), 0.0);
        if let Some(critic) = &mut self.critic {
            let (values, ahead) = self.values.split_at_mut(rollout.len());
            critic.evaluate(&rollout.frontier, ahead);
            critic.evaluate(&rollout.samples, values);
            let is_whole = self.variant.ppo.is_none() && self.order.len() == values.len();
            critic.is_primed = is_whole && values.len() <= CHUNK;
        }
        let settings = &self.settings;
        let returns = Returns {
            gamma: if settings.criterion == Criterion::Average { 1.0 } else { settings.gamma },
            lambda: self.variant.lambda,
            unit: scale.unit(),
            largest: self.rewards.largest(),
            average_reward: self.average_reward,
        };
        let error = rollout.estimate(batch.copies(), &self.values, &returns);
        if self.critic.is_some() {
            self.variance.add(&rollout.records);
        }
        if settings.criterion == Criterion::Average {
            self.average_reward += settings.average_reward_rate * error * returns.unit;
        }
        if settings.critic == Critic::Q {
            rollout
                .records
                .iter_mut()
                .zip(&self.values)
                .for_each(|(record, &q)| record.advantage = q);
        }
        if settings.estimator == Estimator::Trajectory {
            rollout.credit_whole_episodes();
        }
        self.epochs_due = self.variant.ppo.map_or(1, |ppo| ppo.n_epochs.max(1));
    }

    /// Computes the actor's gradient and the critic's on the next minibatch.
    fn differentiate(&mut self) -> (LossFigures, LossFigures) {
        let (rollout, ppo, count) = (&self.collector.rollout, self.variant.ppo, self.order.len());
        let size = ppo.map_or(count, |ppo| ppo.batch_size);
        if self.used == 0 && size < count {
            self.order.shuffle(&mut self.sampling);
        }
        let picks = &self.order[self.used..count.min(self.used + size)];
        self.used += picks.len();
        let progress = self.schedule.progress(self.steps);
        let loss = ActorLoss {
            clip: ppo.map(|ppo| (ppo.clip_range * ppo.clip_range_schedule.factor(progress)) as f32),
            entropy: self.entropy_bonus.weight() as f32,
            normalize: self.settings.normalize_advantage,
            samples: match self.variant.length {
                RolloutLength::Episodes(count) => count,
                RolloutLength::Steps(_) => picks.len(),
            },
        };
        let mut actor = || {
            loss.differentiate(&mut self.actor, (&mut self.head, &mut self.scratch), rollout, picks)
        };
        let Some(critic) = &mut self.critic else { return (actor(), LossFigures::default()) };
        join(actor, || critic.differentiate(rollout, picks, self.settings.vf_coef as f32))
    }

    /// Learns from one minibatch.
    fn update(&mut self) -> Result<()> {
        let (actor, critic) = self.differentiate();
        let squares = match &mut self.critic {
            Some(critic) if self.shared > 0 => {
                self.actor.share_gradient(&mut critic.trainer, self.shared)
            }
            _ => actor.squares + critic.squares,
        };
        neural::ensure_finite(squares, self.steps, ADVICE)?;
        self.entropy_bonus.observe(actor.entropy, self.schedule.progress(self.steps));
        if self.epochs_due == 1 {
            self.step_control.observe(actor.divergence);
        }
        let figures =
            [1.0, actor.loss, critic.loss, actor.entropy, actor.divergence, actor.clipped];
        self.sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += f64::from(figure));
        if self.used == self.order.len() {
            (self.used, self.epochs_due) = (0, self.epochs_due - 1);
        }

        let target_kl = self.variant.ppo.map(|ppo| ppo.target_kl).filter(|&target| target > 0.0);
        if target_kl.is_some_and(|target| f64::from(actor.divergence) > 1.5 * target) {
            // The policy has moved far enough from the one that acted.
            self.step_control.observe(actor.divergence);
            (self.used, self.epochs_due) = (0, 0);
        } else {
            let (count, scale) = (self.updates, clipping(squares, self.settings.max_grad_norm));
            let rate = self.schedule.learning_rate_at(self.steps) as f32;
            let critic_rate = rate * self.settings.critic_rate as f32;
            let critic = self.critic.iter_mut().map(|critic| (&mut critic.trainer, critic_rate));
            let trainers = [(&mut self.actor, rate * self.step_control.factor() as f32)]
                .into_iter()
                .chain(critic);
            map(trainers, |(trainer, rate)| trainer.step(Update { count, rate, scale }));
            self.updates += 1;
        }
        if self.epochs_due == 0 {
            self.collector.rollout.truncate(0);
            self.collector.episodes = 0;
            self.step_control.adjust(self.settings.desired_kl);
        }
        Ok(())
    }
}

impl Learner for PolicyGradient {
    fn advance(&mut self, until: u64, pause: &AtomicBool) -> Result<bool> {
        self.pool.clone().install(|| {
            while self.epochs_due > 0 || self.steps < until {
                if pause.load(Ordering::Relaxed) {
                    return Ok(false);
                }
                if self.epochs_due > 0 {
                    at_most(self.threads, || self.update())?
                } else {
                    self.collect()?
                }
            }
            Ok(true)
        })
    }

    fn steps(&self) -> u64 {
        self.steps
    }

    fn report(&mut self) -> (Tally, Figures) {
        let sums = std::mem::take(&mut self.sums);
        let mut figures = vec![("policy_loss", sums[1] / sums[0]), ("entropy", sums[3] / sums[0])];
        figures.extend(self.critic.is_some().then(|| ("value_loss", sums[2] / sums[0])));
        figures.extend(self.variant.ppo.map(|_| ("approx_kl", sums[4] / sums[0])));
        if self.settings.criterion == Criterion::Average {
            figures.push(("average_reward", self.average_reward));
        }
        let explained = std::mem::take(&mut self.variance).share();
        figures.extend(self.critic.is_some().then_some(("explained_variance", explained)));
        if self.variant.ppo.is_some() {
            figures.push(("clip_fraction", sums[5] / sums[0]));
        }
        if self.settings.desired_kl > 0.0 {
            let rate = self.step_control.factor() * self.schedule.learning_rate_at(self.steps);
            figures.push(("learning_rate", rate));
        }
        if self.entropy_bonus.is_learned() {
            figures.push(("ent_coef", self.entropy_bonus.weight()));
        }
        if let Head::Gaussian(gaussian) = &self.head {
            figures.push(("std", gaussian.spread(&self.actor.network)));
        }
        (self.collector.batch.take_tally(), figures)
    }

    fn recent(&mut self) -> &mut Recent {
        self.collector.batch.recent()
    }

    fn start_from(&mut self, stored: &Stored, actions: &Space) -> Result<()> {
        let transfer = Transfer::new(stored, true, &mut self.collector.encoder)?;
        let actor = &mut self.actor.network;
        let (places, fresh) = (actor.extra_places(), actor.clone());
        transfer.actor(actor)?;
        if let (Head::Gaussian(ours), Head::Gaussian(theirs)) = (&self.head, Head::new(actions, 0)?)
        {
            ours.adopt(actor, &theirs);
        }
        if self.has_own_deviations {
            actor.parameters_mut()[places.clone()].copy_from_slice(&fresh.parameters()[places]);
        }
        if let Some(ValueCritic { trainer: Trainer { network: critic, .. }, .. }) = &mut self.critic
        {
            let shared = &actor.parameters()[..self.shared];
            critic.parameters_mut()[..self.shared].copy_from_slice(shared);
            transfer.values(critic, &mut self.collector.scale)?;
            if critic.parameters()[..self.shared] != *shared {
                return Err(Error::Input("it needs share_features_extractor to be false".into()));
            }
        }
        self.collector.look();
        Ok(())
    }

    fn policy(&self) -> Box<dyn LearnedPolicy> {
        let reading = if self.settings.critic == Critic::Q {
            ValueOutputs::Actions
        } else {
            ValueOutputs::State
        };
        let (unit, encoder) = (self.collector.scale.unit(), &self.collector.encoder);
        let (mut actor, mut head) =
            (encoder.network_for_policy(&self.actor.network), self.head.clone());
        if let Head::Gaussian(gaussian) = &mut head {
            gaussian.rescale(&mut actor);
        }
        Box::new(NeuralPolicy {
            encoder: encoder.for_policy(),
            actor: Some(Actor::new(actor, head)),
            values: self.critic.as_ref().map(|critic| {
                Values::new(encoder.network_for_policy(&critic.trainer.network), reading, unit)
            }),
            epsilon: 0.0,
        })
    }

    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<bool> {
        archive.value(&mut self.steps);
        archive.value(&mut self.updates);
        archive.value(&mut self.average_reward);
        archive.vector(&mut self.order);
        archive.value(&mut self.used);
        archive.value(&mut self.epochs_due);
        archive.slice(&mut self.sums[..5]);
        archive.optional("diagnostics", |archive| {
            archive.value(&mut self.sums[5]);
            archive.value(&mut self.variance.0);
        });
        archive.optional("control", |archive| {
            archive.value(&mut self.step_control);
            self.entropy_bonus.persist(archive);
        });
        archive.random(&mut self.sampling);
        neural::persist(&mut self.actor, "actor", archive);
        self.critic.iter_mut().for_each(|it| neural::persist(&mut it.trainer, "critic", archive));
        let kept = self.collector.persist(archive)?;
        if !kept {
            let whole = self.needs_whole_episodes();
            self.collector.abandon(self.epochs_due == 0, whole);
        }
        Ok(kept)
    }
}
