//! Backups for a policy that changes little from one to the next. Its rows are copied side by
//! side, and another action is looked at only if its ceiling says that it might win.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::bellman::larger;
use super::lanes::Lanes;
use super::{Iterate, NONE, Problem, Residual, Run};
use crate::team::{self, Pieces};
use crate::{Result, memory};

pub struct Process<'a> {
    problem: Problem<'a>,
    parts: Vec<Lanes>,
    /// Each pair's q when it was last worked out, less the drift at that time.
    ceilings: Vec<f64>,
    /// The most that any q can have risen since the values were 0.
    drift: f64,
    /// The values at the last challenge.
    anchor: Vec<f64>,
    /// How many pairs the last challenge had to work out.
    pub rivals: usize,
}

impl<'a> Process<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        let rows = problem.rows;
        let choices = (rows.pair_count() / rows.states()).max(1);
        let before = |state| rows.first_outcome[rows.first_pair[state] as usize] as usize / choices;
        let parts = team::parts(rows.states(), before).into_iter().map(Lanes::new).collect();
        Self { problem, parts, ceilings: Vec::new(), drift: 0.0, anchor: Vec::new(), rivals: 0 }
    }

    /// Makes `policy` the one that sweeps follow.
    pub fn adopt(&mut self, policy: &[u32], run: &Run) {
        let problem = self.problem;
        if !problem.rows.dense {
            run.team.map(self.parts.iter_mut(), |part| part.adopt(problem, policy));
        }
    }

    /// Sets `iterate.next` to r + γP `iterate.values`, under the adopted policy.
    pub fn sweep(&self, iterate: &mut Iterate, run: &mut Run) -> Result<Residual> {
        let (problem, values, policy) = (self.problem, &iterate.values[..], &iterate.policy);
        let mut next = Pieces(&mut iterate.next);
        let parts = self.parts.iter().map(|part| (part, next.take(part.states.len())));
        let found = run.team.map(parts, |(part, next)| {
            part.follow(problem, policy, values, next);
            Residual::between(&values[part.states.clone()], next)
        });
        run.worked(values.len() * problem.outcome_count() / problem.rows.pair_count().max(1))?;
        Ok(found.into_iter().fold(Residual::of_end(problem.rows), Residual::merge))
    }

    /// Turns the last sweep into a backup, by letting the other actions challenge the policy.
    pub fn challenge(&mut self, iterate: &mut Iterate, run: &mut Run) -> Result<Residual> {
        let (problem, values) = (self.problem, &iterate.values[..]);
        let rows = problem.rows;
        if self.anchor.is_empty() {
            self.ceilings = memory::collect(problem.rewards.iter().copied());
            self.anchor = memory::zeros(rows.states());
        }
        let moved =
            Residual::between(&self.anchor, &values[..rows.states()]).merge(Residual::of_end(rows));
        self.anchor.copy_from_slice(&values[..rows.states()]);
        let rise = problem.gamma * moved.high + rows.defect * moved.high.abs();
        self.drift += rise + 4.0 * problem.noise(moved.size + self.drift.abs());

        let (mut ceilings, drift) = (Pieces(&mut self.ceilings), self.drift);
        let (mut next, mut policy) = (Pieces(&mut iterate.next), Pieces(&mut iterate.policy));
        // Only a few of the rows will be read.
        let work = |state: usize| {
            let pair = rows.first_pair[state] as usize;
            pair + rows.first_outcome[pair] as usize / 8
        };
        let parts = team::parts(rows.states(), work).into_iter().map(|states| {
            let ceilings = ceilings.take(rows.pairs_of(&states).len());
            (next.take(states.len()), policy.take(states.len()), ceilings, states)
        });
        let found = run.team.map(parts, |(next, policy, ceilings, states)| {
            let rivals = challenge(problem, states.clone(), values, ceilings, drift, next, policy);
            (Residual::between(&values[states], next), rivals)
        });
        self.rivals = found.iter().map(|part| part.1).sum();
        problem.conclude(found.into_iter().map(|part| part.0).collect(), run)
    }
}

#[inline(never)]
fn challenge(
    problem: Problem,
    states: Range<usize>,
    values: &[f64],
    ceilings: &mut [f64],
    drift: f64,
    next: &mut [f64],
    policy: &mut [u32],
) -> usize {
    // Listing the rivals first lets the processor fetch several of their rows at once.
    let first = problem.rows.pairs_of(&states).start;
    let (mut rivals, mut count) = (vec![(0, 0); ceilings.len()], 0);
    for (index, state) in states.enumerate().filter(|&(index, _)| policy[index] != NONE) {
        let (pairs, chosen) = (problem.rows.pairs(state), policy[index] as usize - first);
        let to_beat = next[index] - drift;
        ceilings[chosen] = f64::NEG_INFINITY;
        for (pair, &ceiling) in pairs.clone().zip(&ceilings[pairs.start - first..]) {
            rivals[count] = (index as u32, pair as u32);
            count += usize::from(ceiling >= to_beat);
        }
        ceilings[chosen] = to_beat;
    }
    for &(index, pair) in &rivals[..count] {
        let (q, index) = (problem.q(pair as usize, values), index as usize);
        ceilings[pair as usize - first] = q - drift;
        let wins = (q > next[index]) | (q == next[index]) & (pair < policy[index]);
        policy[index] = select_unpredictable(wins, pair, policy[index]);
        next[index] = larger(next[index], q);
    }
    count
}
