//! The ways in which inexact policy iteration fails, and how each shows.

use super::Bellman;
use crate::operator::{Residual, largest};

/// The forcing term at first.
const FIRST_TERM: f64 = 0.05;
/// Rounds without progress, at full accuracy, after which only rounding is left.
const MOST_IDLE_ROUNDS: usize = 4;
/// Rounds after which rising values no longer excuse a residual that has not halved.
const MOST_SLOW_ROUNDS: usize = 1000;
/// The values of a policy that takes more steps than this to end are lost in rounding.
const MOST_STEPS: f64 = 1e14;
/// Rounds among such policies after which no other is likely to turn up.
const MOST_LOST_ROUNDS: usize = 100;

/// With a long horizon, policy iteration can overshoot like Newton's method, and oscillate between two
/// poor policies that close in only slowly.
#[derive(Default)]
pub struct Oscillation {
    /// The last two policies, the newer first.
    policies: [Vec<u32>; 2],
    last_reverted: usize,
}

impl Oscillation {
    /// Whether `policy` takes much of the model back to the policy before the last, and hardly
    /// less of it than the last one did.
    pub fn goes_on_to(&mut self, policy: &[u32]) -> bool {
        let choices = policy.iter().zip(&self.policies[0]).zip(&self.policies[1]);
        let reverted =
            choices.filter(|((now, last), earlier)| (now != last) & (now == earlier)).count();
        self.policies.swap(0, 1);
        policy.clone_into(&mut self.policies[0]);
        let last_reverted = std::mem::replace(&mut self.last_reverted, reverted);
        last_reverted > policy.len() / 8 + 64 && reverted > last_reverted / 10 * 9
    }
}

/// The forcing term. Exact evaluations always make progress, so a lack of it calls for better ones.
pub struct Forcing {
    /// The share of the residual that an evaluation may leave.
    pub term: f64,
    least_residual: f64,
    best_total: f64,
    pub idle_rounds: usize,
    slow_rounds: usize,
}

impl Forcing {
    pub fn new() -> Self {
        Self {
            term: FIRST_TERM,
            least_residual: f64::INFINITY,
            best_total: f64::NEG_INFINITY,
            idle_rounds: 0,
            slow_rounds: 0,
        }
    }

    pub fn observe(&mut self, change: Residual, values: &[f64]) {
        let (residual, total) = (change.magnitude(), values.iter().sum::<f64>());
        // A real improvement adds at least its residual, and rounding does not.
        let has_risen = total > self.best_total + (residual / 2.0).max(1e-12 * total.abs());
        self.best_total = self.best_total.max(total);
        self.slow_rounds += 1;
        if residual < self.least_residual / 2.0 {
            (self.least_residual, self.slow_rounds, self.idle_rounds) = (residual, 0, 0);
        } else if has_risen && self.slow_rounds < MOST_SLOW_ROUNDS {
            self.idle_rounds = 0;
        } else if self.term > 0.0 {
            self.term = if self.term > 1e-5 { self.term / 10.0 } else { 0.0 };
            self.best_total = f64::NEG_INFINITY;
        } else {
            self.idle_rounds += 1;
        }
    }

    pub fn has_stalled(&self) -> bool {
        self.idle_rounds >= MOST_IDLE_ROUNDS
    }
}

/// Without a discount, a policy can take so long to end that its values mean nothing.
pub struct Divergence {
    /// The most that a policy of [`MOST_STEPS`] can gain, and the most that it can gain or lose.
    most_gain: f64,
    most_size: f64,
    is_warm: bool,
    first_size: Option<f64>,
    lost_rounds: usize,
}

impl Divergence {
    pub fn new(bellman: Bellman, is_warm: bool) -> Self {
        let rewards = if bellman.gamma == 1.0 { bellman.rewards } else { &[] };
        let limit = |step: f64| if step > 0.0 { MOST_STEPS * step } else { f64::INFINITY };
        let most_gain = limit(rewards.iter().fold(0.0, |top, reward| reward.max(top)));
        let most_size = limit(largest(rewards));
        Self { most_gain, most_size, is_warm, first_size: None, lost_rounds: 0 }
    }

    pub fn is_lost(&self, size: f64) -> bool {
        size > self.most_size
    }

    /// Takes note of a round's `values`, whose largest magnitude is `size`. A cold start may be
    /// lost and recover, but improving should not lead there.
    pub fn is_certain(&mut self, size: f64, values: &[f64]) -> bool {
        let has_grown = size > 1e6 * *self.first_size.get_or_insert(size);
        let gains_for_ever = || self.is_warm && values.iter().any(|&value| value > self.most_gain);
        let has_diverged = size > self.most_gain && (has_grown || gains_for_ever());
        self.lost_rounds += usize::from(self.is_lost(size));
        has_diverged || self.lost_rounds > MOST_LOST_ROUNDS
    }
}
