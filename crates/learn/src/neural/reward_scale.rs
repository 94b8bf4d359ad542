//! The unit in which a learner counts rewards.

use valiter_env::{Archive, Step};

use crate::Settings;

/// The running root mean square of the discounted reward so far in an episode. Counted in this unit,
/// values are near 1. A standard deviation would vanish where all returns are alike.
pub struct RewardScale {
    gamma: f64,
    /// One for each copy, or none if rewards are left alone.
    returns: Vec<f64>,
    count: f64,
    squares: f64,
}

impl RewardScale {
    pub fn new(settings: &Settings, copies: usize) -> Self {
        let returns = vec![0.0; if settings.normalize_rewards { copies } else { 0 }];
        Self { gamma: settings.gamma, returns, count: 0.0, squares: 0.0 }
    }

    #[inline]
    pub fn observe(&mut self, steps: &[Step]) {
        for (sum, step) in self.returns.iter_mut().zip(steps) {
            *sum = self.gamma * *sum + step.reward;
            self.count += 1.0;
            self.squares += *sum * *sum;
            if step.status.is_over() {
                *sum = 0.0;
            }
        }
    }

    /// The reward that counts as 1.
    #[inline]
    pub fn unit(&self) -> f64 {
        if self.squares > 0.0 { (self.squares / self.count).sqrt() } else { 1.0 }
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(&mut self.returns);
        archive.value(&mut self.count);
        archive.value(&mut self.squares);
    }
}
