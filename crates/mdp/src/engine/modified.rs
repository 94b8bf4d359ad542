//! Modified policy iteration (Puterman and Shin): follow a policy for a few sweeps, then improve
//! it. Only the span of the residual has to shrink, and it does so as fast as the process mixes.

use super::anderson::Anderson;
use super::{Iterate, NONE, Problem, Process, Residual, Run};
use crate::{Method, Result};

/// A policy is followed until the span has fallen by this factor, or for so many sweeps.
const REDUCTION: f64 = 0.03;
const MOST_SWEEPS: usize = 72;
/// `auto` moves on once it has tried so many policies.
const MOST_ROUNDS: usize = 40;
/// The sweeps between two leaps.
const STRIDE: usize = 6;
/// With fewer sweeps than this to go, neither leaping nor copying a lone policy's rows would pay.
const FEW_SWEEPS: f64 = 30.0;
/// The most by which leaps are hoped to cut the number of sweeps, before any has been tried.
const HOPE: f64 = 4.0;

/// Returns the last residual, or nothing if `auto` had better go on by another method: that is
/// when it foresees a number of further sweeps that `is_too_many`.
pub fn policy_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    is_too_many: impl Fn(f64) -> bool,
    run: &mut Run,
) -> Result<Option<Residual>> {
    let (is_auto, has_choices) = (run.method == Method::Auto, problem.has_choices());
    let is_relative = !problem.rows.ends && !iterate.policy.contains(&NONE);
    // Where there is nothing to choose, a challenge is only the last step.
    let (reduction, most_sweeps) = if has_choices { (REDUCTION, MOST_SWEEPS) } else { (0.0, 300) };
    let (mut process, mut anderson) = (Process::new(problem), Anderson::default());
    let mut is_slow = false;
    for _ in 0..if is_auto { MOST_ROUNDS } else { usize::MAX } {
        if has_choices {
            process.adopt(&iterate.policy, run);
        }
        let (mut spans, mut followed) = (Vec::new(), 0);
        loop {
            if is_slow && is_auto && followed % STRIDE == 0 {
                let values = &mut iterate.values[..iterate.policy.len()];
                anderson.leap(values, followed / STRIDE, is_relative, run);
            }
            followed += usize::from(is_slow);
            let residual = process.sweep(iterate, run)?;
            // A leap may widen the span for a few sweeps.
            spans.push(residual.span().min(spans.last().copied().unwrap_or(f64::INFINITY)));
            let enough = (spans[0] * reduction).max(target / 2.0);
            if problem.is_settled(residual, enough) || spans.len() > most_sweeps {
                break;
            }
            iterate.advance();
            let Some(to_go) = foresee(&spans, target.max(problem.noise(residual.size))) else {
                continue;
            };
            let has_leapt = followed > 4 * STRIDE;
            let is_due = if has_leapt { followed % STRIDE == 0 } else { followed <= STRIDE };
            if is_auto && is_due && is_too_many(if has_leapt { to_go } else { to_go / HOPE }) {
                return Ok(None);
            }
            if !is_slow && to_go > FEW_SWEEPS {
                process.adopt(&iterate.policy, run);
                is_slow = true;
            }
        }
        let residual = process.challenge(iterate, run)?;
        if problem.is_settled(residual, target) || run.is_exhausted() {
            return Ok(Some(residual));
        }
        iterate.advance();
    }
    Ok(None)
}

/// The sweeps that are left until `goal`, at the pace of the later half of `spans`.
fn foresee(spans: &[f64], goal: f64) -> Option<f64> {
    let (last, back) = (spans.len() - 1, (spans.len() / 2).max(2));
    let earlier = spans[last.checked_sub(back)?];
    Some(back as f64 * (spans[last] / goal).ln() / (earlier / spans[last]).ln())
}
