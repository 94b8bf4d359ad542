//! A weighted sum of a model's measures.

use super::time;
use crate::error::{Error, Result};
use crate::model::is_rate;
use crate::{Clock, Extra, Mdp, memory};

/// What each outcome pays: once, and per unit of time.
pub struct Payoff<'a> {
    mdp: &'a Mdp,
    /// The weight of the model's own reward.
    own: f64,
    once: Vec<(f64, &'a [f64])>,
    per_time: Vec<(f64, &'a [f64])>,
}

impl<'a> Payoff<'a> {
    /// The model's own reward, plus each named measure times its weight.
    pub fn weighted(mdp: &'a Mdp, weights: &[(String, f64)]) -> Result<Self> {
        Self::new(mdp, 1.0, weights.iter().map(|(name, weight)| (&name[..], *weight)))
    }

    /// The model's own reward times `own`, plus each named measure times its weight.
    pub fn new<'n>(
        mdp: &'a Mdp,
        own: f64,
        weights: impl IntoIterator<Item = (&'n str, f64)>,
    ) -> Result<Self> {
        let mut payoff = Self { mdp, own, once: Vec::new(), per_time: Vec::new() };
        for (name, weight) in weights {
            let measure = Extra::Measure(mdp.measure(name)?.into());
            match mdp.extra(&measure) {
                None => payoff.own += weight,
                Some(column) if is_rate(&measure) && mdp.clock() != Clock::Steps => {
                    payoff.per_time.push((weight, column))
                }
                Some(column) => payoff.once.push((weight, column)),
            }
        }
        payoff.per_time.extend(mdp.extra(&Extra::RewardRate).map(|column| (payoff.own, column)));
        Ok(payoff)
    }

    /// What the `outcome` of `pair` pays once, and what per unit of time.
    #[inline]
    pub fn of(&self, pair: usize, outcome: usize) -> (f64, f64) {
        let reward = *self.mdp.outcome_rewards.get(outcome).unwrap_or(&self.mdp.rewards[pair]);
        let add = |sum: f64, &(weight, column): &(f64, &[f64])| sum + weight * column[outcome];
        (self.once.iter().fold(self.own * reward, add), self.per_time.iter().fold(0.0, add))
    }

    /// What arriving in the terminal `state` pays.
    pub fn worth(&self, state: usize) -> f64 {
        let worth = self.mdp.terminal_value(state);
        if worth.is_finite() { self.own * worth } else { worth }
    }

    /// The model in which each pair pays what this is expected to, valued at the pair's start.
    pub fn model(&self, gamma: f64) -> Result<Mdp> {
        let (mdp, clock) = (self.mdp, self.mdp.clock());
        let expected = |pair: usize| {
            let mean = |sum: f64, &(weight, column): &(f64, &[f64])| {
                sum + weight * mdp.mean(pair, |outcome| column[outcome])
            };
            let once = self.once.iter().fold(self.own * mdp.rewards[pair], mean);
            let meanwhile =
                |outcome| self.of(pair, outcome).1 * time::lasting(clock, outcome, gamma);
            match clock {
                Clock::Steps => once,
                Clock::Durations(_) => once + mdp.mean(pair, meanwhile),
                Clock::Rates(_) => {
                    let first = mdp.rows.outcomes(pair).start;
                    once * time::discount(clock, first, gamma).0 + meanwhile(first)
                }
            }
        };
        let mut model = mdp.with_rewards(memory::collect((0..mdp.pair_count()).map(expected)));
        if !model.rewards.iter().all(|reward| reward.is_finite()) {
            return Err(Error::overflow());
        }
        model.terminal_values.iter_mut().for_each(|it| it.1 = self.worth(it.0 as usize));
        model.terminal_values.retain(|it| it.1 != 0.0);
        Ok(model)
    }
}
