//! The values of one policy: (I − γP) v = r, solved one strongly connected component at a time,
//! after the components that it leads to. Most policies have few cycles, so most states need only
//! a substitution.

mod band;
mod bicgstab;
mod block;

use super::{NONE, Problem, Run};
use crate::{Result, graph};
pub use band::{Band, Widths};
use block::Block;

/// How well to solve.
#[derive(Clone, Copy)]
pub enum Accuracy {
    /// By factorising.
    Direct,
    /// Until the residual is this `share` of what it was, or is below `floor`.
    Within { share: f64, floor: f64 },
}

pub struct Evaluator<'a> {
    problem: Problem<'a>,
    /// Without a discount, the last policy that was sure to end.
    proper: Option<Vec<u32>>,
    block: Block,
    /// All states that act, once a policy has shown that nearly all of them form one component.
    whole: Vec<u32>,
    rises: bool,
}

impl<'a> Evaluator<'a> {
    /// Without a discount, `policy` must be sure to end.
    pub fn new(problem: Problem<'a>, policy: &[u32]) -> Self {
        let proper = problem.may_not_end().then(|| policy.to_vec());
        let rises = graph::rises(problem.rows);
        Self { problem, proper, block: Block::default(), whole: Vec::new(), rises }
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
        self.solve(policy, values, accuracy, run, |_, _| {})
    }

    /// Solves for `values`, and lets `adjust` see each component's before anything builds on them.
    #[inline(always)]
    pub fn solve(
        &mut self,
        policy: &[u32],
        values: &mut [f64],
        accuracy: Accuracy,
        run: &mut Run,
        mut adjust: impl FnMut(&[u32], &mut [f64]),
    ) -> Result<()> {
        let problem = self.problem;
        if !self.whole.is_empty() {
            return self.block.solve(problem, policy, &self.whole, values, accuracy, run);
        }
        graph::components(
            policy.len(),
            self.rises,
            successors(problem, policy),
            #[inline(always)]
            |members| {
                if let [state] = *members {
                    substitute(problem, state as usize, policy[state as usize], values);
                    adjust(members, values);
                    return Ok(());
                }
                if members.len() > policy.len() / 8 * 7
                    && matches!(accuracy, Accuracy::Within { .. })
                {
                    self.whole.extend((0..).zip(policy).filter(|it| *it.1 != NONE).map(|it| it.0));
                }
                self.block.solve(problem, policy, members, values, accuracy, run)?;
                adjust(members, values);
                Ok(())
            },
        )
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
        graph::components(policy.len(), self.rises, successors(self.problem, policy), |members| {
            let leaves = |&state: &u32| {
                policy[state as usize] == NONE || next(state as usize).any(|to| ends[to as usize])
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

/// Solves for a state that is on no cycle but its own self-loop.
#[inline(always)]
fn substitute(problem: Problem, state: usize, pair: u32, values: &mut [f64]) {
    if pair != NONE {
        let (mut stays, mut rest) = (0.0, 0.0);
        for (next, chance) in problem.rows.entries(pair as usize) {
            if next == state { stays += chance } else { rest += chance * values[next] }
        }
        values[state] = problem.rewards[pair as usize] + problem.gamma * rest;
        if stays > 0.0 {
            values[state] /= (1.0 - problem.gamma * stays).max(f64::EPSILON / 4.0);
        }
    }
}

fn successors<'a>(
    problem: Problem<'a>,
    policy: &'a [u32],
) -> impl Fn(usize) -> std::iter::Copied<std::slice::Iter<'a, u32>> {
    #[inline(always)]
    move |state| match policy[state] {
        NONE => [].iter().copied(),
        pair => problem.rows.row(pair as usize).0.iter().copied(),
    }
}
