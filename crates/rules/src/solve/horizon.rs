//! A finite horizon, by backward induction.

use valiter_mdp::operator::backward_induction;
use valiter_mdp::operator::vectors::{range, update};
use valiter_mdp::{Result, Task};

use super::Stage;
use super::operator::RuleOperator;
use super::scales::OwnBound;

/// Hands each stage to `take`, the last first, and returns one bound for all states and one that
/// follows each state's value. `sign` is −1 where the values, and the `last` ones, are costs.
pub fn solve(
    operator: &mut RuleOperator,
    (stages, last, sign): (usize, Option<&[f64]>, f64),
    take: &mut dyn FnMut(Stage) -> Result<()>,
    task: &mut Task,
) -> Result<(f64, OwnBound)> {
    let (mut iterate, mut own) = (operator.start()?, OwnBound::default());
    if let Some(last) = last {
        update(task, &mut iterate.values, [last], |_, [worth]| sign * worth);
    }
    if let Some(state) = iterate.values.iter().position(|&worth| worth == f64::INFINITY) {
        let (state, worth) = (operator.rules.states().describe(state), sign * f64::INFINITY);
        refuse!(
            "the final value of the state {state} is {worth}; only {} may stand there, to forbid it",
            -worth
        );
    }
    let bound =
        backward_induction(operator, &mut iterate, stages, task, |operator, it, stage, task| {
            own = own.backed_up(operator.kernel.rounding(), range(task, &it.next).1);
            match (operator.has_infinities, operator.given) {
                (true, Some(_)) => operator.check_policy(&mut it.policy, task)?,
                (true, None) => operator.complete_policy(&mut it.policy, task)?,
                (false, _) => {}
            }
            // The values of the stage after are done with, so they make room for those to be shown.
            update(task, &mut it.next, [&it.values], |_, [value]| sign * value + 0.0);
            take(Stage { stage, values: &it.next, policy: &it.policy })
        })?;
    Ok((bound, own))
}
