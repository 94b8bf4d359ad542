//! A bound for each state, where some lose so much that their rounding hides all the others.
//!
//! Let C be twice the largest reward plus twice the largest value. As q = r + γ P v, the mean
//! γ P |v| is at most |q| + C. So if v errs by at most α |v| + β, its backup errs by at most
//! α (|Tv| + C) + γβ: a state's error follows its own value, however far below 0 the others lie.

use valiter_mdp::Result;

use super::SAFETY;
use super::stationary::subtract;
use super::vectors::{self, update};
use crate::operator::{Backup, Operator, Rounding};
use crate::run::{CHUNK, Run, magnitude};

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

/// Sweeps discounted `values` until each is right to its own scale or within `aim`, as far as
/// rounding allows. The bound holds for them and for what `policy` earns. No level is shifted and
/// nothing extrapolated, as either would spread the rounding of the largest values.
pub fn refine(
    operator: &mut dyn Operator,
    (gamma, aim, is_given): (f64, f64, bool),
    values: &mut [f64],
    policy: &mut [u32],
    run: &Run,
) -> Result<OwnBound> {
    let [mut residual, mut next] = vectors::zeros(values.len())?;
    let (horizon, mut least, mut idle) = ((1.0 - gamma).recip(), f64::INFINITY, 0.0);
    loop {
        run.count_sweep();
        let step = Backup { gamma: gamma.max(f64::MIN_POSITIVE), values, is_given };
        operator.backup(step, &mut residual, policy, run)?;
        let range = subtract(values, &mut residual, run)?.range;
        let (rounding, (_, highest)) = (operator.rounding(), run.range(values)?);
        let excess = |(values, residual): (&[f64], &[f64])| {
            let pairs = values.iter().zip(residual);
            pairs
                .map(|(value, rest)| rest.abs() - 4.0 * rounding.share * value.abs())
                .fold(0.0, f64::max)
        };
        let excess = run.map(values.chunks(CHUNK).zip(residual.chunks(CHUNK)), excess)?;
        let excess = excess.into_iter().fold(0.0, f64::max);
        (least, idle) =
            if excess < least / 2.0 { (excess, 0.0) } else { (least, idle + SWEEPS as f64) };
        if 4.0 * excess * horizon <= aim || idle > 10.0 * horizon {
            // The true residual is at most `share` (|v| + C) + 2 `excess`. Each of so many exact
            // backups adds that to the distance from v, and what is left after them is negligible.
            let (share, upside) = (6.0 * rounding.share, rounding.upside(highest));
            let distance =
                horizon * (magnitude(range) + rounding.noise(magnitude(run.range(values)?)));
            let backups = (horizon * (1e3 * distance / aim).ln()).ceil().max(1.0);
            let share = (share * backups).exp_m1();
            let rest = horizon * (share * upside + 2.0 * excess * (1.0 + share)) + aim / 1e3;
            return Ok(OwnBound { share, rest: if share < 0.5 { rest } else { f64::INFINITY } });
        }
        for _ in 0..SWEEPS {
            run.count_sweep();
            update(run, values, [&residual], |value, [rest]| value + rest)?;
            operator.follow(policy, &residual, &mut next, run)?;
            update(run, &mut residual, [&next], |_, [next]| gamma * next)?;
        }
    }
}
