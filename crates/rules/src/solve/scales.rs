//! A bound for each state, where some lose so much that their rounding hides all the others.
//!
//! Let C be twice the largest reward plus twice the largest value. As q = r + γ P v, the mean
//! γ P |v| is at most |q| + C. So if v errs by at most α |v| + β, its backup errs by at most
//! α (|Tv| + C) + γβ: a state's error follows its own value, however far below 0 the others lie.

use valiter_mdp::operator::vectors::{self, PART, magnitude, range, update};
use valiter_mdp::operator::{Iterate, Operator, SAFETY};
use valiter_mdp::{Result, Task};

use super::operator::{RuleOperator, subtract};
use crate::kernel::Rounding;

/// The sweeps under each policy.
const SWEEPS: usize = 30;

/// A value v errs by at most `share` |v| + `rest`.
#[derive(Clone, Copy, Default)]
pub struct OwnBound {
    share: f64,
    rest: f64,
}

impl OwnBound {
    /// After one more backup with this `rounding`, of values up to `highest`. It is not discounted,
    /// and so holds for the stages before it too.
    pub fn backed_up(self, rounding: Rounding, highest: f64) -> Self {
        let share = rounding.share + self.share * (1.0 + rounding.share);
        Self { share, rest: self.rest + share * rounding.upside(highest) }
    }

    pub fn of(self, value: f64) -> f64 {
        if value.is_finite() { (self.share * value.abs() + self.rest) * SAFETY } else { 0.0 }
    }
}

/// Sweeps discounted values until each is right to its own scale or within `aim`, as far as
/// rounding allows. The bound holds for them and for what the policy earns. No level is shifted and
/// nothing extrapolated, as either would spread the rounding of the largest values.
pub fn refine(
    operator: &mut RuleOperator,
    iterate: &mut Iterate,
    aim: f64,
    task: &mut Task,
) -> Result<OwnBound> {
    let ([mut next], gamma) = (vectors::zeros(iterate.values.len())?, operator.gamma);
    let (horizon, mut least, mut idle) = ((1.0 - gamma).recip(), f64::INFINITY, 0.0);
    loop {
        let largest = operator.backup(iterate, task)?.magnitude();
        let Iterate { values, next: residual, policy, .. } = iterate;
        subtract(values, residual, task);
        let (rounding, range) = (operator.kernel.rounding(), range(task, values));
        let excess = |(values, residual): (&[f64], &[f64])| {
            let pairs = values.iter().zip(residual);
            pairs
                .map(|(value, rest)| rest.abs() - 4.0 * rounding.share * value.abs())
                .fold(0.0, f64::max)
        };
        let excess = task.pool.map(values.chunks(PART).zip(residual.chunks(PART)), excess);
        let excess = excess.into_iter().fold(0.0, f64::max);
        (least, idle) =
            if excess < least / 2.0 { (excess, 0.0) } else { (least, idle + SWEEPS as f64) };
        if 4.0 * excess * horizon <= aim || idle > 10.0 * horizon {
            // The true residual is at most `share` (|v| + C) + 2 `excess`. Each of so many exact
            // backups adds that to the distance from v, and what is left after them is negligible.
            let (share, upside) = (6.0 * rounding.share, rounding.upside(range.1));
            let distance = horizon * (largest + rounding.noise(magnitude(range)));
            let backups = (horizon * (1e3 * distance / aim).ln()).ceil().max(1.0);
            let share = (share * backups).exp_m1();
            let rest = horizon * (share * upside + 2.0 * excess * (1.0 + share)) + aim / 1e3;
            return Ok(OwnBound { share, rest: if share < 0.5 { rest } else { f64::INFINITY } });
        }
        for _ in 0..SWEEPS {
            task.count_sweep();
            update(task, values, [residual], |value, [rest]| value + rest);
            operator.kernel.follow(policy, residual, &mut next, task)?;
            update(task, residual, [&next], |_, [next]| gamma * next);
        }
    }
}
