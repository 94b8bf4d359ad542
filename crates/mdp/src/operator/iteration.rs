//! The algorithms that need only an [`Operator`].

use super::{Iterate, Operator, Residual};
use crate::Result;
use crate::task::Task;

/// v ← Tv, until the residual `is_enough` or the sweeps run out.
pub fn value_iteration(
    operator: &mut impl Operator,
    iterate: &mut Iterate,
    task: &mut Task,
    is_enough: impl Fn(Residual) -> bool,
) -> Result<Residual> {
    loop {
        let residual = operator.backup(iterate, task)?;
        task.record(&iterate.next, &iterate.policy)?;
        if is_enough(residual) || task.is_exhausted() {
            return Ok(residual);
        }
        iterate.advance();
    }
}

/// Follows a policy for some sweeps, then improves it by a backup (Puterman and Shin, 1978). Only
/// the span of the residual has to shrink, and it does so as fast as the process mixes.
///
/// `iterate` starts after a step that left `residual`. Given each residual, `wanted` says what span
/// would do, or nothing to stop. The result is that last residual, unless the operator gives up.
pub fn modified_policy_iteration<O: Operator>(
    operator: &mut O,
    iterate: &mut Iterate,
    mut residual: Residual,
    task: &mut Task,
    mut wanted: impl FnMut(&mut O, &mut Iterate, Residual, &Task) -> Option<f64>,
) -> Result<Option<Residual>> {
    let mut is_stable = false;
    while let Some(enough) = wanted(operator, iterate, residual, task) {
        let goal = enough.max(operator.forcing(is_stable) * residual.span());
        let Some(reached) = operator.follow(iterate, residual, goal, task)? else {
            return Ok(None);
        };
        residual = operator.backup(iterate, task)?;
        is_stable = residual.span() < 1.5 * reached;
    }
    Ok(Some(residual))
}

/// v_t = T v_{t+1}, from the final values in `iterate`. Each stage goes to `keep`, the last first.
/// The only error is rounding, and the result bounds that at all stages.
pub fn backward_induction<O: Operator>(
    operator: &mut O,
    iterate: &mut Iterate,
    stages: usize,
    task: &mut Task,
    mut keep: impl FnMut(&mut O, &mut Iterate, usize, &Task) -> Result<()>,
) -> Result<f64> {
    let (mut error, mut bound) = (0.0, 0.0_f64);
    for (done, stage) in (0..stages).rev().enumerate() {
        operator.set_stage(stage, &mut iterate.policy, task)?;
        let size = operator.backup(iterate, task)?.size;
        error = error * operator.gamma() + operator.rounding(size);
        // Products too small for a float are lost, which the relative roundings do not cover.
        bound = bound.max(error * (1.0 + 1e-6) + f64::MIN_POSITIVE * done as f64);
        iterate.advance();
        task.set_share(1.0 - stage as f64 / stages as f64);
        keep(operator, iterate, stage, task)?;
    }
    Ok(bound)
}
