//! Modified policy iteration (Puterman and Shin): follow a policy for some sweeps, then improve
//! it. Only the span of the residual has to shrink, and it does so as fast as the process mixes.

use super::correction::Correction;
use super::{Ceilings, Iterate, NONE, Patience, Problem, Residual, Run, largest};
use crate::{Method, Result};

/// A policy is followed until the span has fallen by this factor, or for so many sweeps.
const REDUCTION: f64 = 0.09;
const MOST_SWEEPS: usize = 72;
/// The factor after a backup that found next to nothing to improve.
const CALM_REDUCTION: f64 = 0.003;
/// A residual below this share of the correction is lost in single precision.
const PRECISION: f64 = 1e-6;
/// `auto` moves on once it has tried so many policies.
const MOST_ROUNDS: usize = 40;
/// The sweeps between two leaps.
const STRIDE: usize = 6;
/// With fewer sweeps than this to go, leaping would not pay.
const FEW_SWEEPS: f64 = 30.0;
/// With more than this, it is worth looking for a shortcut.
const MANY_SWEEPS: f64 = 60.0;
/// The most by which leaps are hoped to cut the number of sweeps, before any has been tried.
const HOPE: f64 = 4.0;

/// Returns the last residual, or nothing if `auto` had better go on by another method: that is
/// when it foresees more sweeps than its `patience`, or a few and there `is_a_shortcut`.
pub fn policy_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    patience: &Patience,
    is_a_shortcut: impl Fn() -> bool,
    run: &mut Run,
) -> Result<Option<Residual>> {
    let (is_auto, has_choices) = (run.method == Method::Auto, problem.has_choices());
    let is_relative = !problem.rows.ends && !iterate.policy.contains(&NONE);
    // Where there is nothing to choose, a backup only wins back the digits that sweeps lack.
    let (mut reduction, most_sweeps) =
        if has_choices { (REDUCTION, MOST_SWEEPS) } else { (0.0, 300) };
    let (mut correction, mut ceilings) = (Correction::new(problem), Ceilings::new(problem));
    let (mut is_slow, mut slow_policies, mut sweeps, mut widest) = (false, 0, 0.0, 0.0_f64);
    let (mut residual, mut has_flowed) = (start(problem, iterate), false);
    for round in 0..if is_auto { MOST_ROUNDS } else { usize::MAX } {
        let (mut span, goal) = (residual.span(), target.max(problem.noise(residual.size)));
        let enough = (span * reduction).max(goal / 2.0);
        let most_to_go = patience.sweeps(ceilings.share);
        let (mut spans, mut followed, mut is_excused, mut flows) = (vec![span], 0, false, false);
        correction.begin(iterate, residual, run);
        while span > enough && spans.len() <= most_sweeps {
            if is_slow && is_auto && followed % STRIDE == 0 {
                correction.leap(followed / STRIDE, is_relative, run);
            }
            followed += usize::from(is_slow);
            let left = correction.sweep(run)?;
            // A leap may widen the span for a few sweeps.
            span = span.min(left.span());
            spans.push(span);
            if left.span() <= PRECISION * left.size {
                break;
            }
            (sweeps, widest) = (sweeps + 1.0, widest.max(span));
            let Some(to_go) = foresee(&spans, goal).filter(|_| is_auto) else { continue };
            let has_leapt = followed > 4 * STRIDE;
            let is_due = if has_leapt { followed % STRIDE == 0 } else { followed <= STRIDE };
            let mut hoped = if has_leapt { to_go } else { to_go / HOPE };
            if is_due && has_leapt && round > 0 && !flows {
                flows = patience.prefers_substitution(&iterate.policy, hoped);
            }
            // One stalled stretch says little where the whole run has kept a good pace.
            if slow_policies > 0 {
                hoped = hoped.min(sweeps * (span / goal).ln() / (widest / span).ln());
            }
            if is_due && hoped > most_to_go && !is_excused {
                (slow_policies, is_excused) = (slow_policies + 1, true);
            }
            if slow_policies > patience.policies
                || flows && has_flowed
                || to_go > MANY_SWEEPS && is_a_shortcut()
            {
                correction.add_to(&mut iterate.values);
                return Ok(None);
            }
            is_slow |= to_go > FEW_SWEEPS;
        }
        correction.add_to(&mut iterate.values);
        residual = ceilings.backup(iterate, run)?;
        if problem.is_settled(residual, target) || run.is_exhausted() {
            return Ok(Some(residual));
        }
        has_flowed |= flows;
        if has_choices {
            reduction = if residual.span() < 1.5 * span { CALM_REDUCTION } else { REDUCTION };
        }
    }
    Ok(None)
}

/// One step under the policy that `iterate` starts with.
fn start(problem: Problem, iterate: &mut Iterate) -> Residual {
    let Iterate { values, next, policy, .. } = iterate;
    if largest(values) > 0.0 {
        problem.follow(policy, values, next);
    } else {
        let reward = |&pair: &u32| *problem.rewards.get(pair as usize).unwrap_or(&0.0);
        next.iter_mut().zip(&*policy).for_each(|(next, pair)| *next = reward(pair));
    }
    Residual::between(&values[..policy.len()], &next[..policy.len()])
        .merge(Residual::of_end(problem.rows))
}

/// The sweeps that are left until `goal`, at the pace of the later half of `spans`.
fn foresee(spans: &[f64], goal: f64) -> Option<f64> {
    let (last, back) = (spans.len() - 1, (spans.len() / 2).max(2));
    let earlier = spans[last.checked_sub(back)?];
    Some(back as f64 * (spans[last] / goal).ln() / (earlier / spans[last]).ln())
}
