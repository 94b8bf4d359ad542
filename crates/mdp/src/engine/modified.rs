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
/// With more than this, it is worth looking for a shortcut.
const MANY_SWEEPS: f64 = 60.0;
/// The most by which leaps are hoped to cut the number of sweeps, before any has been tried.
const HOPE: f64 = 4.0;

/// How long `auto` stays with sweeps.
#[derive(Clone, Copy)]
pub struct Patience {
    /// The most further sweeps that it may foresee.
    pub sweeps: f64,
    /// The policies that may exceed that: the first ones can mix far more slowly than the best.
    pub policies: usize,
}

/// Returns the last residual, or nothing if `auto` had better go on by another method: that is
/// when it foresees more sweeps than its `patience`, or a few and there `is_a_shortcut`.
pub fn policy_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    patience: Patience,
    is_a_shortcut: impl Fn() -> bool,
    run: &mut Run,
) -> Result<Option<Residual>> {
    let (is_auto, has_choices) = (run.method == Method::Auto, problem.has_choices());
    let is_relative = !problem.rows.ends && !iterate.policy.contains(&NONE);
    // Where there is nothing to choose, a challenge is only the last step.
    let (reduction, most_sweeps) = if has_choices { (REDUCTION, MOST_SWEEPS) } else { (0.0, 300) };
    let (mut process, mut anderson) = (Process::new(problem), Anderson::default());
    let (mut is_slow, mut slow_policies, mut sweeps, mut widest) = (false, 0, 0.0, 0.0_f64);
    for _ in 0..if is_auto { MOST_ROUNDS } else { usize::MAX } {
        if has_choices {
            process.adopt(&iterate.policy, run);
        }
        let (mut spans, mut followed, mut is_excused) = (Vec::new(), 0, false);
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
            let (span, goal) = (spans[spans.len() - 1], target.max(problem.noise(residual.size)));
            (sweeps, widest) = (sweeps + 1.0, widest.max(span));
            let Some(to_go) = foresee(&spans, goal) else { continue };
            let has_leapt = followed > 4 * STRIDE;
            let is_due = if has_leapt { followed % STRIDE == 0 } else { followed <= STRIDE };
            let mut hoped = if has_leapt { to_go } else { to_go / HOPE };
            // One stalled stretch says little where the whole run has kept a good pace.
            if slow_policies > 0 {
                hoped = hoped.min(sweeps * (span / goal).ln() / (widest / span).ln());
            }
            if is_auto && is_due && hoped > patience.sweeps && !is_excused {
                (slow_policies, is_excused) = (slow_policies + 1, true);
            }
            if is_auto
                && (slow_policies > patience.policies || to_go > MANY_SWEEPS && is_a_shortcut())
            {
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
