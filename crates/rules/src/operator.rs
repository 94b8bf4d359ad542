//! What the solvers need of a model.

use valiter_mdp::Result;

use crate::run::Run;

/// The action of a state that has none, or none that avoids such a state.
pub const NONE: u32 = u32::MAX;

/// The most that rounding changes the result of one operation, as a share of it.
pub const ROUNDING: f64 = f64::EPSILON / 2.0;

/// The Bellman operator of a model whose rewards are maximised. Values may be −∞.
pub trait Operator {
    /// Takes on the rules of `stage`.
    fn set_stage(&mut self, stage: usize, run: &Run) -> Result<()>;

    /// Sets `next` to the largest of r + γ P `values` over the allowed actions, and `policy` to the
    /// first action that gives it. If the policy `is_given`, only its own actions are considered.
    fn backup(
        &mut self,
        step: Backup,
        next: &mut [f64],
        policy: &mut [u32],
        run: &Run,
    ) -> Result<()>;

    /// Sets `next` to P `values` under `policy`, and to 0 where that is [`NONE`].
    fn follow(&mut self, policy: &[u32], values: &[f64], next: &mut [f64], run: &Run)
    -> Result<()>;

    /// The most by which the last backup erred in any state, if no finite value before or after it
    /// exceeded `size`. It is measured against the model whose chances sum to exactly 1.
    fn noise(&self, size: f64) -> f64;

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

/// The noise of a backup in which no term meets more than so many `roundings`, and in which the
/// positive terms of a reward come to at most `gains`.
///
/// The error of an action's value q is relative to the magnitudes of its terms. Those come to at
/// most |q| + 2 `gains` + 2 `size`, so a ruinous action that is not chosen adds nothing.
pub fn noise(roundings: usize, gains: f64, size: f64) -> f64 {
    1.01 * roundings as f64 * ROUNDING * (3.0 * size + 2.0 * gains)
}
