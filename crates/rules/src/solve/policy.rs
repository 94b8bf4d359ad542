//! Policies as callers give them and get them.

use valiter_mdp::Result;

use super::vectors;
use crate::Rules;
use crate::operator::{Backup, NONE, Operator};
use crate::run::Run;

pub fn to_index(action: u32) -> i64 {
    if action == NONE { -1 } else { action.into() }
}

pub fn to_actions(rules: &Rules, policy: &[i64]) -> Result<Vec<u32>> {
    let count = rules.actions().len() as i64;
    if let Some(state) = policy.iter().position(|action| !(-1..count).contains(action)) {
        refuse!(
            "the policy takes action number {} in the state {}, but they go from 0 to {}",
            policy[state],
            rules.states().describe(state),
            count - 1
        );
    }
    Ok(policy.iter().map(|&action| action as u32).collect())
}

/// The best immediate rewards, and the actions that give them: [`NONE`] where none is allowed.
fn myopic(
    operator: &mut dyn Operator,
    given: Option<&[u32]>,
    states: usize,
    run: &Run,
) -> Result<(Vec<f64>, Vec<u32>)> {
    let [zeros, mut rewards] = vectors::zeros(states)?;
    let mut policy = given.map_or_else(|| vec![NONE; states], <[u32]>::to_vec);
    let step = Backup { gamma: 1.0, values: &zeros, is_given: given.is_some() };
    operator.backup(step, &mut rewards, &mut policy, run)?;
    Ok((rewards, policy))
}

/// Refuses a `policy` that takes a forbidden action where there is another.
pub fn check_policy(
    operator: &mut dyn Operator,
    rules: &Rules,
    policy: &mut [u32],
    run: &Run,
) -> Result<()> {
    let (rewards, _) = myopic(operator, Some(policy), policy.len(), run)?;
    if rewards.iter().all(|reward| reward.is_finite()) {
        return Ok(());
    }
    let (_, allowed) = myopic(operator, None, policy.len(), run)?;
    for state in (0..policy.len()).filter(|&state| rewards[state].is_infinite()) {
        let place = || rules.states().describe(state);
        match (std::mem::replace(&mut policy[state], NONE), allowed[state]) {
            (_, NONE) => {}
            (NONE, _) => refuse!("the policy gives no action for the state {}", place()),
            (action, _) => refuse!(
                "the policy takes the action {} in the state {}, where it is not allowed",
                rules.actions().describe(action as usize),
                place()
            ),
        }
    }
    Ok(())
}

/// Gives an allowed action, if there is one, to each state that is worth −∞ whatever it does.
pub fn mend_policy(operator: &mut dyn Operator, policy: &mut [u32], run: &Run) -> Result<()> {
    let (_, allowed) = myopic(operator, None, policy.len(), run)?;
    policy
        .iter_mut()
        .zip(allowed)
        .filter(|it| *it.0 == NONE)
        .for_each(|(own, allowed)| *own = allowed);
    Ok(())
}
