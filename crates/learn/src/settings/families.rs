//! The settings that each family of learners keeps, taken from the flat ones. A learner cannot reach
//! a setting that does not apply to it, and what only some of a family have is an enum or an option.

use super::{Criterion, Critic, Estimator, Loss, RewardUnit, Schedule, Settings};
use crate::{Algorithm, Error, Result};

/// Declares types whose fields are the flat settings of the same names.
macro_rules! families {
    ($($(#[$about:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name { $(pub $field: $type),* }

        impl From<&Settings> for $name {
            #[inline]
            fn from(settings: &Settings) -> Self {
                Self { $($field: settings.$field),* }
            }
        }
    )*};
}

families! {
    /// What changes over the run, whatever the learner.
    RunSchedule { steps: u64, learning_rate: f64, learning_rate_schedule: Schedule }
    /// How ε falls.
    Exploration { exploration_initial_eps: f64, exploration_final_eps: f64, exploration_fraction: f64 }
    /// How rewards are counted.
    RewardSettings { normalize_rewards: bool, reward_unit: RewardUnit }
    /// When an off-policy learner updates, and on what.
    ReplaySettings { learning_starts: u64, train_freq: usize, prioritized_beta: f64 }
    DqnSettings {
        double: bool, dueling: bool, loss: Loss, tau: f64, target_update_interval: u64, max_grad_norm: f64,
    }
    CriticSettings { critic_rate: f64, tau: f64 }
    SacSettings { target_update_interval: u64, policy_delay: u64 }
    Td3Settings { noise_std: f64, policy_delay: u64, target_policy_noise: f64, target_noise_clip: f64 }
    /// What all policy gradients have.
    GradientSettings {
        gamma: f64, criterion: Criterion, average_reward_rate: f64, estimator: Estimator,
        critic: Critic, critic_rate: f64, vf_coef: f64, normalize_advantage: bool, max_grad_norm: f64,
        desired_kl: f64,
    }
    PpoSettings {
        batch_size: usize, n_epochs: usize, clip_range: f64, clip_range_schedule: Schedule, target_kl: f64,
    }
}

impl RunSchedule {
    /// The share of the run that is over after `steps` steps.
    #[inline]
    pub fn progress(self, steps: u64) -> f64 {
        (steps as f64 / self.steps as f64).min(1.0)
    }

    /// The step size after `steps` steps.
    #[inline]
    pub fn learning_rate_at(self, steps: u64) -> f64 {
        self.learning_rate * self.learning_rate_schedule.factor(self.progress(steps))
    }
}

impl Exploration {
    /// ε once this share of the run is over.
    #[inline]
    pub fn epsilon(self, progress: f64) -> f64 {
        let (first, last) = (self.exploration_initial_eps, self.exploration_final_eps);
        let fallen = progress / self.exploration_fraction;
        if fallen < 1.0 { first + fallen * (last - first) } else { last }
    }
}

impl RewardSettings {
    /// The largest size of a reward, once it is normalised.
    #[inline]
    pub fn largest(self) -> f64 {
        if self.normalize_rewards && self.reward_unit == RewardUnit::Std {
            10.0
        } else {
            f64::INFINITY
        }
    }
}

/// How long a rollout is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RolloutLength {
    /// So many whole episodes, whose returns need no critic.
    Episodes(usize),
    /// So many steps of each copy.
    Steps(usize),
}

/// All that the policy gradients differ in.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub length: RolloutLength,
    /// λ of the generalised advantage.
    pub lambda: f64,
    /// Without these, each rollout gives one update.
    pub ppo: Option<PpoSettings>,
}

impl Variant {
    pub fn new(algorithm: Algorithm, settings: &Settings) -> Result<Self> {
        let (length, lambda) = (RolloutLength::Steps(settings.n_steps), settings.gae_lambda);
        Ok(match algorithm {
            Algorithm::Reinforce => Self {
                length: RolloutLength::Episodes(settings.n_episodes),
                lambda: 1.0,
                ppo: None,
            },
            Algorithm::ActorCritic | Algorithm::A2c => Self { length, lambda, ppo: None },
            Algorithm::Ppo => Self { length, lambda, ppo: Some(settings.into()) },
            other => return Err(Error::Input(format!("{} is no policy gradient", other.name()))),
        })
    }
}
