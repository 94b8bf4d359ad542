//! The values of one policy: (I − γP) v = r, solved one strongly connected component at a time,
//! after the components that it leads to. Most policies have few cycles, so most states need only
//! a substitution.

mod band;
mod component;
mod csr;
mod elimination;
mod fronts;
mod preconditioned;

use super::Bellman;
use crate::operator::{Iterate, NONE};
use crate::task::Task;
use crate::{Result, graph};

use component::Component;
pub use elimination::{Elimination, MOST_WORK};

/// How well to solve.
#[derive(Clone, Copy)]
pub enum Tolerance {
    /// By factorising or, where the factors would fill in, by iterating to the last digit.
    Direct,
    /// Until the residual is this `share` of what it was, or is below `floor`.
    Within { share: f64, floor: f64 },
}

pub struct Evaluator<'a> {
    bellman: Bellman<'a>,
    /// Without a discount, the last policy that was sure to end.
    proper: Option<Vec<u32>>,
    component: Component,
    /// All states that act, once a policy has shown that one component leads to nearly all.
    whole: Vec<u32>,
    /// The size from which a component is suspected of that.
    large: usize,
    rises: bool,
}

impl<'a> Evaluator<'a> {
    /// Without a discount, `policy` must be sure to end.
    pub fn new(bellman: Bellman<'a>, policy: &[u32]) -> Self {
        let proper = bellman.may_not_end().then(|| policy.to_vec());
        let rises = graph::rises(bellman.rows);
        let large = (bellman.rows.states() / 8).max(2048);
        Self { bellman, proper, component: Component::default(), whole: Vec::new(), large, rises }
    }

    /// An evaluator for rows that are not distributions, with nothing to repair.
    pub fn transposed(bellman: Bellman<'a>) -> Self {
        Self { proper: None, component: Component::transposed(), ..Self::new(bellman, &[]) }
    }

    /// Moves the values of `iterate` to those of its policy, which is first made proper.
    pub fn evaluate(
        &mut self,
        iterate: &mut Iterate,
        goal: Tolerance,
        task: &mut Task,
    ) -> Result<()> {
        self.make_proper(&mut iterate.policy)?;
        self.solve(&iterate.policy, &mut iterate.values, goal, task)
    }

    /// [`Evaluator::evaluate`], for a policy that is sure to end.
    pub fn solve(
        &mut self,
        policy: &[u32],
        values: &mut [f64],
        tolerance: Tolerance,
        task: &mut Task,
    ) -> Result<()> {
        let bellman = self.bellman;
        let (states, next) = (policy.len(), |state| bellman.rows.chosen_successors(policy, state));
        while self.whole.is_empty() {
            let may_merge =
                !self.component.is_transposed && matches!(tolerance, Tolerance::Within { .. });
            let most = if may_merge { self.large } else { usize::MAX };
            let large = graph::components_up_to(
                most,
                states,
                self.rises,
                |state| next(state).iter().copied(),
                #[inline(always)]
                |members| {
                    match *members {
                        [state] if policy[state as usize] == NONE => {}
                        [state] => {
                            let (state, action) = (state as usize, policy[state as usize]);
                            values[state] =
                                bellman.on_leaving(state, bellman.rows.pair(state, action), values);
                        }
                        _ => self
                            .component
                            .solve(bellman, policy, members, values, tolerance, task)?,
                    }
                    Ok(())
                },
            )?;
            let Some(member) = large else { return Ok(()) };
            // Searching by breadth is far cheaper, and shows whether there is much to split off.
            self.large = self.large.max(states / 8 * 7);
            if graph::search(states, [member].into_iter(), next).len() > self.large {
                self.whole.extend((0..).zip(policy).filter(|it| *it.1 != NONE).map(|it| it.0));
            }
        }
        self.component.solve(bellman, policy, &self.whole, values, tolerance, task)
    }

    /// Returns the states that cannot reach the end to the last policy that could. They then
    /// follow it until the end or until a state that was left alone, so the result ends too.
    pub fn make_proper(&mut self, policy: &mut [u32]) -> Result<()> {
        let Some(proper) = self.proper.as_mut().filter(|proper| **proper != policy) else {
            return Ok(());
        };
        let mut ends = vec![false; policy.len() + 1];
        ends[policy.len()] = true;
        let rows = self.bellman.rows;
        let each_next = |state| rows.chosen_successors(policy, state).iter().copied();
        graph::components(policy.len(), self.rises, each_next, |members| {
            let leaves = |&state: &u32| {
                policy[state as usize] == NONE
                    || each_next(state as usize).any(|to| ends[to as usize])
            };
            if members.iter().any(leaves) {
                members.iter().for_each(|&state| ends[state as usize] = true);
            }
            Ok(())
        })?;

        for ((choice, proper), ends) in policy.iter_mut().zip(proper).zip(ends) {
            if ends { *proper = *choice } else { *choice = *proper }
        }
        Ok(())
    }
}
