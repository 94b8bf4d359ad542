//! Backups for a policy that changes little from one to the next. Another action is looked at only
//! if its ceiling says that it might win.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::bellman::larger;
use super::{Iterate, NONE, Problem, Residual, Run};
use crate::team::{self, Pieces};
use crate::{Result, graph, memory};

/// The rivals that are listed before they are worked out.
const BATCH: usize = 512;

/// Picking out a rival costs about as much as working out this many outcomes.
const LISTING: f64 = 5.0;

pub struct Ceilings<'a> {
    problem: Problem<'a>,
    /// Each pair's q when it was last worked out, less the drift at that time.
    ceilings: Vec<f64>,
    /// The most that any q can have risen since the values were 0.
    drift: f64,
    /// The values at the last backup.
    anchor: Vec<f64>,
    /// The share of all pairs that the last backup could not skip.
    pub share: f64,
}

impl<'a> Ceilings<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        Self { problem, ceilings: Vec::new(), drift: 0.0, anchor: Vec::new(), share: 1.0 }
    }

    /// Does what [`Problem::backup`] does.
    pub fn backup(&mut self, iterate: &mut Iterate, run: &mut Run) -> Result<Residual> {
        let (problem, values) = (self.problem, &iterate.values[..]);
        let (rows, is_first) = (problem.rows, self.anchor.is_empty());
        if is_first {
            self.ceilings = memory::zeros(rows.pair_count());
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
            pair + rows.first_outcome[pair] as usize / 4
        };
        let parts = team::parts(rows.states(), work).into_iter().map(|states| {
            let ceilings = ceilings.take(rows.pairs_of(&states).len());
            (next.take(states.len()), policy.take(states.len()), ceilings, states)
        });
        let found = run.team.map(parts, |(next, policy, ceilings, states)| {
            let first = rows.pairs_of(&states).start;
            if is_first {
                ceilings.copy_from_slice(&problem.rewards[rows.pairs_of(&states)]);
            }
            let mut part = Part { problem, values, drift, states, first, ceilings, next, policy };
            let rivals = if part.is_open() { part.try_all() } else { part.challenge() };
            (Residual::between(&values[part.states], part.next), rivals)
        });
        self.share =
            found.iter().map(|part| part.1).sum::<usize>() as f64 / rows.pair_count() as f64;
        problem.conclude(found.into_iter().map(|part| part.0).collect(), run)
    }
}

/// The share of a backup that one thread takes.
struct Part<'a> {
    problem: Problem<'a>,
    values: &'a [f64],
    drift: f64,
    states: Range<usize>,
    /// The pair with which `ceilings` starts.
    first: usize,
    ceilings: &'a mut [f64],
    next: &'a mut [f64],
    policy: &'a mut [u32],
}

impl Part<'_> {
    /// Whether so many pairs of a few states might win that picking them out would not pay.
    fn is_open(&self) -> bool {
        let (mut rivals, mut all) = (0, 0);
        let sample = graph::sample(self.states.len()).take(self.states.len().div_ceil(64).min(32));
        for index in sample.filter(|&index| self.policy[index] != NONE) {
            let to_beat = self.problem.q(self.policy[index] as usize, self.values) - self.drift;
            let pairs = self.problem.rows.pairs(self.states.start + index);
            all += pairs.len();
            rivals += pairs.filter(|pair| self.ceilings[pair - self.first] >= to_beat).count();
        }
        let rows = self.problem.rows;
        let length = self.problem.outcome_count() as f64 / rows.pair_count() as f64;
        rivals as f64 * (length + LISTING) > all as f64 * length
    }

    /// Works out every pair, and returns their number.
    #[inline(never)]
    fn try_all(&mut self) -> usize {
        let Self { problem, values, drift, first, .. } = *self;
        let ceilings = &mut *self.ceilings;
        let slots = self.next.iter_mut().zip(&mut *self.policy);
        for (state, (next, choice)) in self.states.clone().zip(slots) {
            (*choice, *next) =
                problem.best_noting(state, values, |pair, q| ceilings[pair - first] = q - drift);
        }
        ceilings.len()
    }

    /// Works out the policy's pairs, and then those that might beat them, whose number it returns.
    #[inline(never)]
    fn challenge(&mut self) -> usize {
        let Self { problem, values, drift, first, .. } = *self;
        let (ceilings, next, policy) = (&mut *self.ceilings, &mut *self.next, &mut *self.policy);
        problem.follow(policy, values, next);
        // Listing the rivals first lets the processor fetch several of their rows at once.
        let (mut rivals, mut count, mut all) = (vec![0; 2 * BATCH], 0, 0);
        let mut owners = rivals.clone();
        for (index, state) in self.states.clone().enumerate() {
            let pairs = problem.rows.pairs(state);
            if rivals.len() < count + pairs.len() {
                rivals.resize(count + pairs.len(), 0);
                owners.resize(count + pairs.len(), 0);
            }
            if policy[index] != NONE {
                let (chosen, to_beat) = (policy[index] as usize - first, next[index] - drift);
                ceilings[chosen] = f64::NEG_INFINITY;
                for (pair, &ceiling) in pairs.clone().zip(&ceilings[pairs.start - first..]) {
                    (rivals[count], owners[count]) = (pair as u32, index as u32);
                    count += usize::from(ceiling >= to_beat);
                }
                ceilings[chosen] = to_beat;
            }
            if count < BATCH && state + 1 < self.states.end {
                continue;
            }
            for (at, (&pair, &owner)) in rivals.iter().zip(&owners).take(count).enumerate() {
                problem.rows.prefetch(&rivals[at..count]);
                let (q, index) = (problem.q(pair as usize, values), owner as usize);
                ceilings[pair as usize - first] = q - drift;
                let wins = (q > next[index]) | (q == next[index]) & (pair < policy[index]);
                policy[index] = select_unpredictable(wins, pair, policy[index]);
                next[index] = larger(next[index], q);
            }
            all += std::mem::take(&mut count);
        }
        all
    }
}
