//! The unit in which a learner counts rewards.

use valiter_env::{Archive, Batch};

use crate::Settings;
use crate::settings::RewardUnit;

/// The running root mean square of the discounted reward so far in an episode. Counted in this unit,
/// values are near `reward_scale`. A standard deviation, the other choice, vanishes where all returns are alike.
pub struct RewardScale {
    gamma: f64,
    /// The root mean square of the returns, once they are counted in the unit.
    size: f64,
    /// One for each copy, or none if rewards are left alone.
    returns: Vec<f64>,
    count: f64,
    squares: f64,
    /// The sum of the returns, if the unit is their standard deviation.
    total: Option<f64>,
}

impl RewardScale {
    pub fn new(settings: &Settings, copies: usize) -> Self {
        let returns = vec![0.0; if settings.normalize_rewards { copies } else { 0 }];
        let total = (settings.reward_unit == RewardUnit::Std).then_some(0.0);
        let size = if total.is_some() { 1.0 } else { settings.reward_scale };
        Self { gamma: settings.gamma, size, returns, count: 0.0, squares: 0.0, total }
    }

    /// Begins at `unit`, if rewards are normalised, as though some steps had shown that.
    pub fn start_at(&mut self, unit: f64) {
        const WEIGHT: f64 = 1e4;
        if !self.returns.is_empty() {
            (self.count, self.squares) = (WEIGHT, WEIGHT * (self.size * unit).powi(2));
        }
    }

    #[inline]
    pub fn observe(&mut self, batch: &Batch) {
        let copies = self.returns.iter_mut().zip(batch.steps()).zip(batch.resets());
        for ((sum, step), _) in copies.filter(|(_, reset)| !**reset) {
            *sum = self.gamma * *sum + step.reward;
            self.count += 1.0;
            self.squares += *sum * *sum;
            self.total.iter_mut().for_each(|total| *total += *sum);
            if step.status.is_over() {
                *sum = 0.0;
            }
        }
    }

    /// The reward that counts as 1.
    #[inline]
    pub fn unit(&self) -> f64 {
        match self.total {
            _ if self.squares <= 0.0 => 1.0,
            None => (self.squares / self.count).sqrt() / self.size,
            Some(total) => {
                // `VecNormalize` starts from a variance of 1, with this weight.
                const PRIOR: f64 = 1e-4;
                let count = self.count + PRIOR;
                (((self.squares + PRIOR) / count - (total / count).powi(2)).max(0.0) + 1e-8).sqrt()
            }
        }
    }

    pub fn persist(&mut self, archive: &mut Archive<'_>) {
        archive.slice(&mut self.returns);
        archive.value(&mut self.count);
        archive.value(&mut self.squares);
        self.total.iter_mut().for_each(|total| archive.value(total));
    }
}
