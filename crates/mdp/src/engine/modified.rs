//! Modified policy iteration (Puterman and Shin): follow a policy for some sweeps, then improve
//! it. Only the span of the residual has to shrink, and it does so as fast as the process mixes.

use super::correction::Correction;
use super::pace::Pace;
use super::patience::Stint;
use super::{Ceilings, Iterate, NONE, Patience, Problem, Residual, Run, largest};
use crate::{Method, Result};

/// A policy is followed until the span has fallen by this factor, or for so many sweeps.
const REDUCTION: f64 = 0.09;
const MOST_SWEEPS: usize = 72;
/// Where there is nothing to choose, a backup only wins back the digits that sweeps lack.
const MOST_SWEEPS_WITHOUT_CHOICES: usize = 300;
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

/// Returns the last residual, or nothing if `auto` had better go on by another method: that is
/// when its `patience` runs out, or it foresees a few sweeps and there `is_a_shortcut`.
pub fn policy_iteration(
    problem: Problem,
    iterate: &mut Iterate,
    target: f64,
    patience: &mut Patience,
    is_a_shortcut: impl Fn() -> bool,
    run: &mut Run,
) -> Result<Option<Residual>> {
    let (is_auto, has_choices) = (run.method == Method::Auto, problem.has_choices());
    let is_relative = !problem.rows.ends && !iterate.policy.contains(&NONE);
    let (mut reduction, most_sweeps) =
        if has_choices { (REDUCTION, MOST_SWEEPS) } else { (0.0, MOST_SWEEPS_WITHOUT_CHOICES) };
    let (mut correction, mut ceilings) = (Correction::new(problem), Ceilings::new(problem));
    let (mut residual, mut pace, mut leaps) = (start(problem, iterate), Pace::default(), false);
    for round in 0..if is_auto { MOST_ROUNDS } else { usize::MAX } {
        let goal = target.max(problem.noise(residual.size));
        let enough = (residual.span() * reduction).max(goal / 2.0);
        pace.begin_policy(residual.span(), goal);
        correction.begin(iterate, residual, run);
        // The sweeps under this policy since leaping began.
        let mut leaping = 0;
        while pace.span() > enough && pace.sweeps() < most_sweeps {
            if leaps && leaping % STRIDE == 0 {
                correction.leap(leaping / STRIDE, is_relative, run);
            }
            leaping += usize::from(leaps);
            let left = correction.sweep(run)?;
            pace.observe(left.span());
            if left.span() <= PRECISION * left.size {
                break;
            }
            let Some(to_go) = pace.to_go().filter(|_| is_auto) else { continue };
            // The pace says most before any leap, and at the end of a stride after several.
            let has_leapt = leaping > 4 * STRIDE && leaping % STRIDE == 0;
            let stint = Stint { round, policy: &iterate.policy, share: ceilings.share, has_leapt };
            if (leaping <= STRIDE || has_leapt) && patience.runs_out(to_go, &pace, stint)
                || to_go > MANY_SWEEPS && is_a_shortcut()
            {
                correction.add_to(&mut iterate.values);
                return Ok(None);
            }
            leaps |= to_go > FEW_SWEEPS;
        }
        correction.add_to(&mut iterate.values);
        residual = ceilings.backup(iterate, run)?;
        if problem.is_settled(residual, target) || run.is_exhausted() {
            return Ok(Some(residual));
        }
        if has_choices {
            reduction =
                if residual.span() < 1.5 * pace.span() { CALM_REDUCTION } else { REDUCTION };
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
