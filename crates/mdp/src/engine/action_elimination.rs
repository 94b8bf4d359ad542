//! Backups with temporary action elimination (Hastings and van Nunen, 1977), for a policy that
//! changes little. Another action is worked out only if an upper bound on its q says that it might win.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::Bellman;
use crate::operator::{Iterate, NONE, Residual, larger};
use crate::parts::{self, Pieces};
use crate::task::Task;
use crate::{Result, graph, memory};

/// The rivals that are listed before they are worked out.
const BATCH: usize = 512;

/// Picking out a rival costs about as much as working out this many outcomes.
const LISTING: f64 = 5.0;

pub struct ActionElimination<'a> {
    bellman: Bellman<'a>,
    /// An upper bound: each pair's q when it was last worked out, less the drift at that time.
    bounds: Vec<f64>,
    /// The most that any q can have risen since the values were 0.
    drift: f64,
    /// The values at the last backup.
    anchor: Vec<f64>,
    /// The share of all pairs that the last backup could not skip.
    pub share: f64,
}

impl<'a> ActionElimination<'a> {
    pub fn new(bellman: Bellman<'a>) -> Self {
        Self { bellman, bounds: Vec::new(), drift: 0.0, anchor: Vec::new(), share: 1.0 }
    }

    /// Does what [`Bellman::backup`] does.
    pub fn backup(&mut self, iterate: &mut Iterate, task: &mut Task) -> Result<Residual> {
        let (bellman, values) = (self.bellman, &iterate.values[..]);
        let (rows, is_first) = (bellman.rows, self.anchor.is_empty());
        if is_first {
            self.bounds = memory::zeros(rows.pair_count());
            self.anchor = memory::zeros(rows.states());
        }
        let moved = Residual::between(&self.anchor, &values[..rows.states()])
            .merge(Residual::empty(rows.ends));
        self.anchor.copy_from_slice(&values[..rows.states()]);
        let rise = bellman.gamma * moved.high + rows.defect * moved.high.abs();
        self.drift += rise + 4.0 * bellman.noise(moved.size + self.drift.abs());

        let (mut bounds, drift) = (Pieces(&mut self.bounds), self.drift);
        let (mut next, mut policy) = (Pieces(&mut iterate.next), Pieces(&mut iterate.policy));
        // Only a few of the rows will be read.
        let work = |state: usize| {
            let pair = rows.first_pair[state] as usize;
            pair + rows.first_outcome[pair] as usize / 4
        };
        let parts = parts::balanced(rows.states(), work).into_iter().map(|states| {
            let bounds = bounds.take(rows.pairs_of(&states).len());
            (next.take(states.len()), policy.take(states.len()), bounds, states)
        });
        let found = task.pool.map(parts, |(next, policy, bounds, states)| {
            let first = rows.pairs_of(&states).start;
            if is_first {
                bounds.copy_from_slice(&bellman.rewards[rows.pairs_of(&states)]);
            }
            let mut part =
                BackupPart { bellman, values, drift, states, first, bounds, next, policy };
            let rivals = if part.has_many_rivals() { part.try_all() } else { part.try_rivals() };
            (Residual::between(&values[part.states], part.next), rivals)
        });
        self.share =
            found.iter().map(|part| part.1).sum::<usize>() as f64 / rows.pair_count() as f64;
        bellman.conclude(found.into_iter().map(|part| part.0).collect(), task)
    }
}

/// The share of a backup that one thread takes.
struct BackupPart<'a> {
    bellman: Bellman<'a>,
    values: &'a [f64],
    drift: f64,
    states: Range<usize>,
    /// The pair with which `bounds` starts.
    first: usize,
    bounds: &'a mut [f64],
    next: &'a mut [f64],
    policy: &'a mut [u32],
}

impl BackupPart<'_> {
    /// Whether so many pairs of a few states might win that picking them out would not pay.
    fn has_many_rivals(&self) -> bool {
        let (mut rivals, mut all) = (0, 0);
        let sample = graph::sample(self.states.len()).take(self.states.len().div_ceil(64).min(32));
        for index in sample.filter(|&index| self.policy[index] != NONE) {
            let pairs = self.bellman.rows.pairs(self.states.start + index);
            let chosen = pairs.start + self.policy[index] as usize;
            let to_beat = self.bellman.q(chosen, self.values) - self.drift;
            all += pairs.len();
            rivals += pairs.filter(|pair| self.bounds[pair - self.first] >= to_beat).count();
        }
        let rows = self.bellman.rows;
        let length = self.bellman.outcome_count() as f64 / rows.pair_count() as f64;
        rivals as f64 * (length + LISTING) > all as f64 * length
    }

    /// Works out every pair, and returns their number.
    #[inline(never)]
    fn try_all(&mut self) -> usize {
        let Self { bellman, values, drift, first, .. } = *self;
        let bounds = &mut *self.bounds;
        let slots = self.next.iter_mut().zip(&mut *self.policy);
        for (state, (next, choice)) in self.states.clone().zip(slots) {
            (*choice, *next) =
                bellman.best_noting(state, values, |pair, q| bounds[pair - first] = q - drift);
        }
        bounds.len()
    }

    /// Works out the policy's pairs, and then those that might beat them, whose number it returns.
    #[inline(never)]
    fn try_rivals(&mut self) -> usize {
        let Self { bellman, values, drift, first, .. } = *self;
        let (bounds, next, policy) = (&mut *self.bounds, &mut *self.next, &mut *self.policy);
        bellman.follow(self.states.start, policy, values, next);
        // Listing the rivals first lets the processor fetch several of their rows at once.
        let (mut rivals, mut count, mut all) = (vec![0; 2 * BATCH], 0, 0);
        let mut owners = rivals.clone();
        for (index, state) in self.states.clone().enumerate() {
            let pairs = bellman.rows.pairs(state);
            if rivals.len() < count + pairs.len() {
                rivals.resize(count + pairs.len(), 0);
                owners.resize(count + pairs.len(), 0);
            }
            if policy[index] != NONE {
                let chosen = pairs.start + policy[index] as usize - first;
                let to_beat = next[index] - drift;
                bounds[chosen] = f64::NEG_INFINITY;
                for (pair, &bound) in pairs.clone().zip(&bounds[pairs.start - first..]) {
                    (rivals[count], owners[count]) = (pair as u32, index as u32);
                    count += usize::from(bound >= to_beat);
                }
                bounds[chosen] = to_beat;
            }
            if count < BATCH && state + 1 < self.states.end {
                continue;
            }
            for (at, (&pair, &owner)) in rivals.iter().zip(&owners).take(count).enumerate() {
                bellman.rows.prefetch(|steps| Some(*rivals[..count].get(at + steps)? as usize));
                let (q, index) = (bellman.q(pair as usize, values), owner as usize);
                bounds[pair as usize - first] = q - drift;
                let action = pair - bellman.rows.first_pair[self.states.start + index];
                let wins = (q > next[index]) | (q == next[index]) & (action < policy[index]);
                policy[index] = select_unpredictable(wins, action, policy[index]);
                next[index] = larger(next[index], q);
            }
            all += std::mem::take(&mut count);
        }
        all
    }
}
