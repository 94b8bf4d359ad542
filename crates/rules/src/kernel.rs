//! A way to apply the rules to a vector of values.

use valiter_mdp::operator::ROUNDING;
use valiter_mdp::{Result, Task};

/// Rewards are maximised. Values may be −∞.
pub trait Kernel {
    /// Takes on the rules of `stage`.
    fn set_stage(&mut self, stage: usize, task: &Task) -> Result<()>;

    /// Sets `next` to the largest of r + γ P `values` over the allowed actions, and `policy` to the
    /// first action that gives it, or none for −∞. If the policy `is_given`, only its actions count.
    fn backup(
        &mut self,
        step: Backup,
        next: &mut [f64],
        policy: &mut [u32],
        task: &Task,
    ) -> Result<()>;

    /// Sets `next` to P `values` under `policy`, and to 0 where that has no action.
    fn follow(
        &mut self,
        policy: &[u32],
        values: &[f64],
        next: &mut [f64],
        task: &Task,
    ) -> Result<()>;

    /// That of the last backup, against the model whose chances sum to exactly 1.
    fn rounding(&self) -> Rounding;

    /// Roughly the processor cycles that a backup takes.
    fn cost(&self) -> f64;

    /// The same for following a policy.
    fn follow_cost(&self) -> f64;
}

/// What a backup starts from.
#[derive(Clone, Copy)]
pub struct Backup<'a> {
    /// Above 0, so that no discount turns −∞ into NaN.
    pub gamma: f64,
    pub values: &'a [f64],
    pub is_given: bool,
}

/// How far a backup can err.
///
/// The error of an action's value q is a `share` of the magnitudes of its terms. Those come to
/// twice the positive ones less q, so a ruinous action that is not chosen adds nothing.
#[derive(Clone, Copy)]
pub struct Rounding {
    pub share: f64,
    gains: f64,
}

impl Rounding {
    /// Where no term meets more than so many `roundings`, and the positive terms of a reward come
    /// to at most `gains`.
    pub fn new(roundings: usize, gains: f64) -> Self {
        Self { share: 1.01 * roundings as f64 * ROUNDING, gains }
    }

    /// The most that those magnitudes exceed |q| by, if no value is above `highest`.
    pub fn upside(self, highest: f64) -> f64 {
        2.0 * (self.gains + highest.max(0.0))
    }

    /// The largest error, if no finite value before or after the backup exceeds `size` either way.
    pub fn noise(self, size: f64) -> f64 {
        self.share * (size + self.upside(size))
    }
}
