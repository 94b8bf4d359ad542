//! The values of one policy: (I − γP) v = r, solved one strongly connected component at a time,
//! after the components that it leads to. Most policies have few cycles, so most states need only
//! a substitution.

mod band;
mod bicgstab;
mod block;
mod elimination;
mod fronts;

use super::{NONE, Problem, Run};
use crate::{Result, graph};
use band::{Band, Widths};
use block::Block;
pub use elimination::{Elimination, MOST_WORK};

/// How well to solve.
#[derive(Clone, Copy)]
pub enum Accuracy {
    /// By factorising or, where the factors would fill in, by iterating to the last digit.
    Direct,
    /// Until the residual is this `share` of what it was, or is below `floor`.
    Within { share: f64, floor: f64 },
}

pub struct Evaluator<'a> {
    problem: Problem<'a>,
    /// Without a discount, the last policy that was sure to end.
    proper: Option<Vec<u32>>,
    block: Block,
    /// All states that act, once a policy has shown that one component leads to nearly all.
    whole: Vec<u32>,
    /// The size from which a component is suspected of that.
    large: usize,
    rises: bool,
}

impl<'a> Evaluator<'a> {
    /// Without a discount, `policy` must be sure to end.
    pub fn new(problem: Problem<'a>, policy: &[u32]) -> Self {
        let proper = problem.may_not_end().then(|| policy.to_vec());
        let rises = graph::rises(problem.rows);
        let large = problem.rows.states() / 8 + 16;
        Self { problem, proper, block: Block::default(), whole: Vec::new(), large, rises }
    }

    /// An evaluator for rows that are not distributions, with nothing to repair.
    pub fn transposed(problem: Problem<'a>) -> Self {
        Self { proper: None, block: Block::transposed(), ..Self::new(problem, &[]) }
    }

    /// Moves `values` to those of `policy`. Where that would never end, it is first mended.
    pub fn evaluate(
        &mut self,
        policy: &mut [u32],
        values: &mut [f64],
        accuracy: Accuracy,
        run: &mut Run,
    ) -> Result<()> {
        self.mend(policy)?;
        self.solve(policy, values, accuracy, run)
    }

    /// [`Evaluator::evaluate`], for a policy that needs no mending.
    pub fn solve(
        &mut self,
        policy: &[u32],
        values: &mut [f64],
        accuracy: Accuracy,
        run: &mut Run,
    ) -> Result<()> {
        let problem = self.problem;
        let (states, next) = (policy.len(), successors(problem, policy));
        while self.whole.is_empty() {
            let may_merge =
                !self.block.is_transposed && matches!(accuracy, Accuracy::Within { .. });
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
                            let (state, pair) = (state as usize, policy[state as usize] as usize);
                            values[state] = problem.on_leaving(state, pair, values);
                        }
                        _ => self.block.solve(problem, policy, members, values, accuracy, run)?,
                    }
                    Ok(())
                },
            )?;
            let Some(member) = large else { return Ok(()) };
            // Searching by breadth is far cheaper, and shows whether there is much to split off.
            self.large = self.large.max(states / 8 * 7);
            if graph::search(states, [member].into_iter(), &next).len() > self.large {
                self.whole.extend((0..).zip(policy).filter(|it| *it.1 != NONE).map(|it| it.0));
            }
        }
        self.block.solve(problem, policy, &self.whole, values, accuracy, run)
    }

    /// Returns the states that cannot reach the end to the last policy that could. They then
    /// follow it until the end or until a state that was left alone, so the result ends too.
    pub fn mend(&mut self, policy: &mut [u32]) -> Result<()> {
        let Some(proper) = self.proper.as_mut().filter(|proper| **proper != policy) else {
            return Ok(());
        };
        let mut ends = vec![false; policy.len() + 1];
        ends[policy.len()] = true;
        let next = successors(self.problem, policy);
        let each_next = |state| next(state).iter().copied();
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
        drop(next);
        for ((choice, proper), ends) in policy.iter_mut().zip(proper).zip(ends) {
            if ends { *proper = *choice } else { *choice = *proper }
        }
        Ok(())
    }
}

fn successors<'a>(problem: Problem<'a>, policy: &'a [u32]) -> impl Fn(usize) -> &'a [u32] {
    #[inline(always)]
    move |state| match policy[state] {
        NONE => &[][..],
        pair => problem.rows.row(pair as usize).0,
    }
}
