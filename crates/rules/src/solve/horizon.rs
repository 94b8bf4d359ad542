//! A finite horizon, by backward induction. The only error is rounding.

use valiter_mdp::Result;

use super::policy::{check_policy, mend_policy, to_actions};
use super::scales::OwnBound;
use super::vectors;
use super::{SAFETY, Stage};
use crate::Rules;
use crate::operator::{Backup, Operator};
use crate::run::{Run, magnitude};

pub struct Question<'a> {
    pub rules: &'a Rules,
    pub stages: usize,
    pub gamma: f64,
    /// −1 where the values are costs.
    pub sign: f64,
    pub last: Option<&'a [f64]>,
    /// The policy to evaluate, if any: a row for each stage, or one for all.
    pub given: Option<&'a [i64]>,
}

/// Hands each stage to `take`, the last first, and returns one bound for all states and one
/// that follows each state's value.
pub fn solve(
    operator: &mut dyn Operator,
    Question { rules, stages, gamma, sign, last, given }: Question,
    take: &mut dyn FnMut(Stage) -> Result<()>,
    run: &Run,
) -> Result<(f64, OwnBound)> {
    let (states, is_given) = (rules.states().len(), given.is_some());
    let [mut values, mut next] = vectors::zeros(states)?;
    if let Some(last) = last {
        vectors::update(run, &mut values, [last], |_, [worth]| sign * worth)?;
    }
    if let Some(state) = values.iter().position(|&worth| worth == f64::INFINITY) {
        let (state, worth) = (rules.states().describe(state), sign * f64::INFINITY);
        refuse!(
            "the final value of the state {state} is {worth}; only {} may stand there, to forbid it",
            -worth
        );
    }
    let (mut range, mut own) = (run.range(&values)?, OwnBound::default());
    let (mut policy, mut error, mut bound) = (valiter_memory::zeros(states), 0.0, 0.0_f64);
    for stage in (0..stages).rev() {
        run.count_sweep();
        run.estimate(f64::INFINITY, 1.0 - stage as f64 / stages as f64);
        operator.set_stage(stage, run)?;
        if let Some(given) = given {
            policy = to_actions(rules, &given[stage * states % given.len()..][..states])?;
        }
        let step = Backup { gamma: gamma.max(f64::MIN_POSITIVE), values: &values, is_given };
        operator.backup(step, &mut next, &mut policy, run)?;
        let (later, rounding) =
            (std::mem::replace(&mut range, run.range(&next)?), operator.rounding());
        error = gamma * error + rounding.noise(magnitude(range).max(magnitude(later)));
        own = own.backed_up(rounding, later.1);
        bound = bound.max(error);
        if next.iter().fold(false, |any, value| any | value.is_infinite()) {
            match is_given {
                true => check_policy(operator, rules, &mut policy, run)?,
                false => mend_policy(operator, &mut policy, run)?,
            }
        }
        // The values of the stage after are done with, so they make room for those to be shown.
        vectors::update(run, &mut values, [&next], |_, [value]| sign * value + 0.0)?;
        take(Stage { stage, values: &values, policy: &policy })?;
        std::mem::swap(&mut values, &mut next);
    }
    Ok((bound * SAFETY, own))
}
