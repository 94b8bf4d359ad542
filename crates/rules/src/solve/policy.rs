//! Policies as callers give them and get them.

use valiter_mdp::operator::{NONE, vectors};
use valiter_mdp::{Result, Task};

use super::operator::RuleOperator;
use crate::Rules;
use crate::kernel::Backup;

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

impl RuleOperator<'_> {
    /// The best immediate rewards, and the actions that give them: [`NONE`] where none is allowed.
    fn myopic(&mut self, given: Option<&[u32]>, task: &Task) -> Result<(Vec<f64>, Vec<u32>)> {
        let [zeros, mut rewards] = vectors::zeros(self.rules.states().len())?;
        let mut policy = given.map_or_else(|| vec![NONE; zeros.len()], <[u32]>::to_vec);
        let step = Backup { gamma: 1.0, values: &zeros, is_given: given.is_some() };
        self.kernel.backup(step, &mut rewards, &mut policy, task)?;
        Ok((rewards, policy))
    }

    /// Refuses a `policy` that takes a forbidden action where there is another.
    pub fn check_policy(&mut self, policy: &mut [u32], task: &Task) -> Result<()> {
        let (rules, (rewards, _)) = (self.rules, self.myopic(Some(policy), task)?);
        if rewards.iter().all(|reward| reward.is_finite()) {
            return Ok(());
        }
        let (_, allowed) = self.myopic(None, task)?;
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
    pub fn complete_policy(&mut self, policy: &mut [u32], task: &Task) -> Result<()> {
        let (_, allowed) = self.myopic(None, task)?;
        let missing = policy.iter_mut().zip(allowed).filter(|it| *it.0 == NONE);
        missing.for_each(|(own, allowed)| *own = allowed);
        Ok(())
    }
}
