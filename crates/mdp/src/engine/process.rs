//! Backups for a policy that changes little from one to the next. Its rows are copied side by
//! side, and another action is looked at only if its ceiling says that it might win.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::bellman::larger;
use super::{Iterate, NONE, Problem, Residual, Run};
use crate::model::Rows;
use crate::team::{self, Pieces};
use crate::{Result, memory};

pub struct Process<'a> {
    problem: Problem<'a>,
    parts: Vec<Part>,
    /// Each pair's q when it was last worked out, less the drift at that time.
    ceilings: Vec<f64>,
    /// The most that any q can have risen since the values were 0.
    drift: f64,
    /// The values at the last challenge.
    anchor: Vec<f64>,
    /// How many pairs the last challenge had to work out.
    pub rivals: usize,
}

/// The chosen rows of some states.
struct Part {
    states: Range<usize>,
    /// The policy that `rows` hold; empty where the model's own rows serve as well.
    policy: Vec<u32>,
    rows: Rows,
    rewards: Vec<f64>,
}

impl<'a> Process<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        let rows = problem.rows;
        let choices = (rows.pair_count() / rows.states()).max(1);
        let before = |state| rows.first_outcome[rows.first_pair[state] as usize] as usize / choices;
        let part = |states| Part {
            states,
            policy: vec![],
            rows: Rows::like(rows, 0, 0, 0),
            rewards: vec![],
        };
        let parts = team::parts(rows.states(), before).into_iter().map(part).collect();
        Self { problem, parts, ceilings: Vec::new(), drift: 0.0, anchor: Vec::new(), rivals: 0 }
    }

    /// Makes `policy` the one that sweeps follow.
    pub fn adopt(&mut self, policy: &[u32], run: &Run) {
        let problem = self.problem;
        if !problem.rows.dense && problem.rows.pair_count() > 2 * problem.rows.states() {
            let stale =
                self.parts.iter_mut().filter(|part| part.policy != policy[part.states.clone()]);
            run.team.map(stale, |part| part.adopt(problem, &policy[part.states.clone()]));
        }
    }

    /// Sets `iterate.next` to r + γP `iterate.values`, under the adopted policy.
    pub fn sweep(&self, iterate: &mut Iterate, run: &mut Run) -> Result<Residual> {
        let (problem, values, policy) = (self.problem, &iterate.values[..], &iterate.policy);
        let mut next = Pieces(&mut iterate.next);
        let parts = self.parts.iter().map(|part| (part, next.take(part.states.len())));
        let found = run.team.map(parts, |(part, next)| {
            if part.policy.is_empty() {
                follow(problem, policy[part.states.clone()].iter().copied(), values, next);
            } else {
                follow(Problem::new(&part.rows, &part.rewards, problem.gamma), 0.., values, next);
            }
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
fn follow(problem: Problem, pairs: impl Iterator<Item = u32>, values: &[f64], next: &mut [f64]) {
    for (next, pair) in next.iter_mut().zip(pairs) {
        *next = if pair == NONE { 0.0 } else { problem.q(pair as usize, values) };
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

impl Part {
    /// Copies the rows that have changed, or all of them if one no longer fits in its place.
    fn adopt(&mut self, problem: Problem, policy: &[u32]) {
        let Problem { rows: source, rewards, .. } = problem;
        let outcomes = |pair: u32| if pair == NONE { 0..0 } else { source.outcomes(pair as usize) };
        let changes = |old: &[u32]| -> Vec<(usize, Range<usize>)> {
            let changed = (0..policy.len()).filter(|&row| old.get(row) != Some(&policy[row]));
            changed.map(|row| (row, outcomes(policy[row]))).collect()
        };
        let mut copies = changes(&self.policy);
        let fits =
            |(row, from): &(usize, Range<usize>)| from.len() <= self.rows.outcomes(*row).len();
        if self.policy.is_empty() || !copies.iter().all(fits) {
            if !self.policy.is_empty() {
                copies = changes(&[]);
            }
            let mut end = 0;
            self.rows.first_outcome.truncate(1);
            self.rows.first_outcome.extend(copies.iter().map(|(_, from)| {
                // Where rows are about equally long, equal places spare most later moves.
                end += if from.len() + 2 >= source.longest { source.longest } else { from.len() };
                end as u32
            }));
            self.rows.successors.resize(end, 0);
            self.rows.probabilities.resize(end, 0.0);
            self.rewards.resize(policy.len(), 0.0);
        }
        for (row, from) in copies {
            let place = self.rows.outcomes(row);
            let (used, spare) = self.rows.probabilities[place.clone()].split_at_mut(from.len());
            used.copy_from_slice(&source.probabilities[from.clone()]);
            spare.fill(0.0);
            self.rows.successors[place.start..][..from.len()]
                .copy_from_slice(&source.successors[from]);
            self.rewards[row] = rewards.get(policy[row] as usize).copied().unwrap_or(0.0);
        }
        policy.clone_into(&mut self.policy);
    }
}
