//! How the deep learners' defaults follow the spaces and the length of the run.

use valiter_env::{Entry, Space};
use valiter_learn::{Algorithm, Settings};

use super::Defaults;
use crate::Result;

/// The bounds on a default number of steps.
const STEPS: (usize, usize) = (100_000, 1_000_000);

impl Defaults<'_> {
    pub(super) fn spaces(&mut self, [observations, actions]: [&Space; 2]) -> Result<()> {
        let is_image = !self.config.settings.convolutions.is_empty();
        let entries = observations.width();
        let is_finite = || observations.entries().iter().all(|it| matches!(it, Entry::Choice(_)));
        if !is_image && is_finite() {
            let states = observations.count().unwrap_or(usize::MAX);
            self.finite(states.saturating_mul(actions.choices().max(1)))?;
        } else if self.config.algorithm == Algorithm::Ppo && !is_image {
            self.steps(entries.saturating_pow(2).saturating_mul(10_000))?;
            self.rollouts()?;
        } else if self.config.algorithm == Algorithm::Dqn && !is_image {
            let steps = actions.choices().saturating_pow(2).saturating_mul(12_500);
            self.suggest("steps", steps.min(STEPS.1) as i64)?;
        }
        if self.config.algorithm.is_continuous() {
            return self.actor_critics(entries);
        }
        // A policy to start from brings its own deviations.
        if actions.choices() == 0 && actions.width() > 1 && self.config.settings.init.is_empty() {
            // With many entries, draws as wide as the bounds are flailing, and rarely find a gait.
            let log = -0.25 * (actions.width() as f64).ln();
            self.suggest("log_std_init", toml::toml! { half_widths = log })?;
        }
        Ok(())
    }

    /// For one-hot observations, with so many `pairs` of a state and an action. No state tells a network
    /// about another, so each needs its own visits.
    pub(super) fn finite(&mut self, pairs: usize) -> Result<()> {
        let steps = pairs.saturating_mul(300);
        match self.config.algorithm {
            Algorithm::Dqn => {
                self.suggest("train_freq", 4)?;
                // Longer targets include exploring steps, and so lead to another policy than the best.
                self.suggest("n_steps", 1)?;
                self.steps(steps)?;
                // Each value's error must be under the gap between two actions. But a short run, or
                // another network or step size, may never get to values so large.
                let is_ours = |name: &&str| !self.given.contains_key(*name);
                let is_usual = ["net_arch", "learning_rate", "optimizer"].iter().all(is_ours);
                let is_long = self.config.settings.steps >= STEPS.0 as u64 / 2;
                self.suggest("reward_scale", if is_usual && is_long { 30.0 } else { 1.0 })
            }
            Algorithm::Ppo => {
                // A floor under the mean entropy would let single states give up their best action.
                self.suggest("ent_coef", 0.1)?;
                // A reward travels back only a few states with each rollout.
                self.steps(steps.max(400_000))
            }
            _ => Ok(()),
        }
    }

    fn steps(&mut self, steps: usize) -> Result<()> {
        self.suggest("steps", steps.clamp(STEPS.0, STEPS.1) as i64)
    }

    /// A long run of PPO affords larger rollouts and minibatches, which average out more luck.
    fn rollouts(&mut self) -> Result<()> {
        let Settings { steps, .. } = self.config.settings;
        let is_free = ["n_envs", "n_steps"].iter().all(|name| !self.given.contains_key(*name));
        if steps >= 500_000 && is_free {
            self.suggest("n_steps", 256)?;
            self.suggest("batch_size", 256)?;
        }
        Ok(())
    }

    /// The networks of SAC and TD3 are most of their cost, and grow with the observation's `entries`.
    fn actor_critics(&mut self, entries: usize) -> Result<()> {
        let Settings { learning_starts, steps, .. } = self.config.settings;
        self.suggest("learning_starts", learning_starts.min(steps / 4) as i64)?;
        let width = match entries {
            _ if !self.config.settings.convolutions.is_empty() => return Ok(()),
            ..=8 => 64,
            9..=63 => 128,
            64.. => 256,
        };
        self.suggest("net_arch", vec![width; 2])
    }
}
