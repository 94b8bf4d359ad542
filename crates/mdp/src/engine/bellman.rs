//! The Bellman operator of a stored matrix, and its rounding error.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::memory;
use crate::model::{Rows, sparse_dot};
use crate::operator::{Iterate, NONE, ROUNDING, Residual, first_best};
use crate::parts::Pieces;
use crate::task::Task;

/// Rewards to maximise over some rows.
#[derive(Clone, Copy)]
pub struct Bellman<'a> {
    pub rows: &'a Rows,
    pub rewards: &'a [f64],
    pub gamma: f64,
    /// How far any reward may be from the one that it stands for.
    pub slack: f64,
    /// The exact source of the rows, if they are the rounded mix of a stochastic policy.
    pub mixture: Option<Mixture<'a>>,
    /// Whether every policy is known to end.
    pub always_ends: bool,
    /// Above 0, the maximum is the soft one. Only `criteria` heeds this.
    pub temperature: f64,
}

/// A model and a stochastic policy, before they were rounded into one reward process.
#[derive(Clone, Copy)]
pub struct Mixture<'a> {
    pub rows: &'a Rows,
    pub rewards: &'a [f64],
    pub weights: &'a [f64],
    /// If the process has only some of the model's states: those, and the place of each among them.
    pub part: Option<(&'a [u32], &'a [u32])>,
}

impl Mixture<'_> {
    /// The pairs that the policy takes in the process's `state`.
    pub fn taken(&self, state: usize) -> impl Iterator<Item = usize> {
        let state = self.part.map_or(state, |(members, _)| members[state] as usize);
        self.rows.pairs(state).filter(|&pair| self.weights[pair] > 0.0)
    }

    /// The share by which rounding the mix can change the visits to any state. Each is a ratio of
    /// sums of products with one factor from each row (the Markov chain tree theorem).
    pub fn distortion(&self) -> f64 {
        let per_row = 4.0 * ROUNDING + 2.0 * self.rows.defect;
        2.0 * (self.rows.probabilities.len() as f64 * ROUNDING
            + self.rows.states() as f64 * per_row)
    }
}

impl<'a> Bellman<'a> {
    pub fn new(rows: &'a Rows, rewards: &'a [f64], gamma: f64) -> Self {
        Self {
            rows,
            rewards,
            gamma,
            slack: 0.0,
            mixture: None,
            always_ends: false,
            temperature: 0.0,
        }
    }

    /// The same rows and discount, with other rewards that are exact.
    pub fn with_rewards(self, rewards: &'a [f64]) -> Self {
        Self { rewards, slack: 0.0, mixture: None, ..self }
    }

    /// Whether a policy could have no finite value.
    pub fn may_not_end(&self) -> bool {
        self.gamma == 1.0 && !self.always_ends
    }

    #[inline(always)]
    pub fn q(&self, pair: usize, values: &[f64]) -> f64 {
        self.rewards[pair] + self.gamma * self.rows.expect(pair, values)
    }

    /// [`Bellman::q`] among values that may be infinite, which no discount changes.
    #[inline(always)]
    pub fn q_with_infinities(&self, pair: usize, values: &[f64]) -> f64 {
        let later = self.rows.expect(pair, values);
        if later.is_finite() { self.rewards[pair] + self.gamma * later } else { later }
    }

    /// The first of the best actions of `state`, with its q.
    #[inline(always)]
    pub fn best(&self, state: usize, values: &[f64]) -> (u32, f64) {
        self.best_noting(state, values, |_, _| {})
    }

    /// [`Bellman::best`], which also lets `note` see each pair's q.
    #[inline(always)]
    pub fn best_noting(
        &self,
        state: usize,
        values: &[f64],
        mut note: impl FnMut(usize, f64),
    ) -> (u32, f64) {
        let (rows, pairs) = (self.rows, self.rows.pairs(state));
        let mut noted = |pair, q| {
            note(pair, q);
            q
        };
        if rows.dense || pairs.is_empty() {
            return first_best(pairs, |pair| noted(pair, self.q(pair, values)));
        }
        // Cutting the arrays once for the state spares several checks of bounds for each pair.
        let (rewards, ends) =
            (&self.rewards[pairs.clone()], &rows.first_outcome[pairs.start + 1..=pairs.end]);
        let (probabilities, mut start) =
            (&rows.probabilities[..], rows.first_outcome[pairs.start] as usize);
        let successors = &rows.successors[..probabilities.len()];
        first_best(
            pairs.clone(),
            #[inline(always)]
            |pair| {
                let (reward, end) =
                    (rewards[pair - pairs.start], ends[pair - pairs.start] as usize);
                let row = std::mem::replace(&mut start, end)..end;
                let mean = sparse_dot(&successors[row.clone()], &probabilities[row], values);
                noted(pair, reward + self.gamma * mean)
            },
        )
    }

    /// Sets `next` to the q of each action in `policy`. Both begin at the state `first`.
    #[inline(never)]
    pub fn follow(&self, first: usize, policy: &[u32], values: &[f64], next: &mut [f64]) {
        let starts = &self.rows.first_pair[first..][..policy.len()];
        let pair = |at: usize| Some(*policy.get(at)? as usize + starts[at] as usize);
        for (at, (next, &action)) in next.iter_mut().zip(policy).enumerate() {
            self.rows.prefetch(|steps| pair(at + steps));
            *next = pair(at).filter(|_| action != NONE).map_or(0.0, |pair| self.q(pair, values));
        }
    }

    /// The reward of each state that acts under `policy`.
    pub fn chosen_rewards(&self, policy: &[u32]) -> impl Iterator<Item = f64> {
        self.rows.chosen_pairs(policy).map(|(_, pair)| self.rewards[pair])
    }

    /// The greedy policy for values of 0.
    pub fn best_rewarded(&self) -> Vec<u32> {
        let best = |state| first_best(self.rows.pairs(state), |pair| self.rewards[pair]).0;
        memory::collect((0..self.rows.states()).map(best))
    }

    /// A sum of k products, the discount and the reward make k + 2 roundings of a backup's terms.
    pub fn relative_rounding(&self) -> f64 {
        (self.rows.longest as f64 + 2.01) * ROUNDING + self.rows.defect
    }

    /// The most by which rounding can move a backup or its residual, among values up to `size`.
    ///
    /// A sum of k products errs by k roundings of `size`, and by what its row lacks of a sum of 1.
    /// The winning reward is at most twice `size` and may itself be rounded four times; the
    /// discount, the sum and the difference add the rest.
    pub fn noise(&self, size: f64) -> f64 {
        ((self.rows.longest + 14) as f64 * ROUNDING + self.rows.defect) * size + f64::MIN_POSITIVE
    }

    /// How far the reward of `state` may be from that of the stochastic policy that it stands for.
    pub fn reward_error(&self, state: usize) -> f64 {
        self.mixture.map_or(0.0, |it| {
            self.noise(it.taken(state).map(|pair| it.weights[pair] * it.rewards[pair].abs()).sum())
        })
    }

    /// Whether `residual` is within `target`, or as small as rounding lets one tell.
    pub fn is_settled(&self, residual: Residual, target: f64) -> bool {
        residual.span() <= target.max(self.noise(residual.size))
    }

    pub fn has_choices(&self) -> bool {
        self.rows.first_pair.windows(2).any(|ends| ends[1] - ends[0] > 1)
    }

    pub fn outcome_count(&self) -> usize {
        self.rows.probabilities.len()
    }

    /// Sets `iterate.next` to T applied to `iterate.values`, and the policy to the greedy one.
    pub fn backup(&self, iterate: &mut Iterate, task: &mut Task) -> Result<Residual> {
        let values = &iterate.values[..];
        let (mut next, mut policy) = (Pieces(&mut iterate.next), Pieces(&mut iterate.policy));
        let parts = self.rows.parts().into_iter();
        let parts =
            parts.map(|states| (next.take(states.len()), policy.take(states.len()), states));
        let found = task.pool.map(parts, |(next, policy, states)| {
            self.back_up(states.clone(), values, next, policy);
            Residual::between(&values[states], next)
        });
        self.conclude(found, task)
    }

    #[inline(never)]
    fn back_up(self, states: Range<usize>, values: &[f64], next: &mut [f64], policy: &mut [u32]) {
        for ((state, next), choice) in states.zip(next).zip(policy) {
            (*choice, *next) = self.best(state, values);
        }
    }

    /// Joins the residuals of the parts of a backup, and counts it.
    pub fn conclude(&self, parts: Vec<Residual>, task: &mut Task) -> Result<Residual> {
        let residual = parts.into_iter().fold(Residual::empty(self.rows.ends), Residual::merge);
        if !(residual.size < 1e300 && residual.span() >= 0.0) {
            return Err(Error::overflow());
        }
        task.swept(residual, self.gamma);
        task.worked(self.outcome_count()).map(|()| residual)
    }

    /// What `state` is worth if it keeps to `pair` until it leaves, given the other `values`.
    #[inline(always)]
    pub fn on_leaving(&self, state: usize, pair: usize, values: &[f64]) -> f64 {
        let (mut stays, mut rest) = (0.0, 0.0);
        for (next, chance) in self.rows.entries(pair) {
            if next == state { stays += chance } else { rest += chance * values[next] }
        }
        let earned = self.rewards[pair] + self.gamma * rest;
        if stays > 0.0 {
            earned / (1.0 - self.gamma * stays).max(f64::EPSILON / 4.0)
        } else {
            earned
        }
    }

    /// The value that `state` settles at if it keeps to `pair`, given that one backup gives `q`.
    /// This solves the pair's self-loop exactly.
    #[inline(always)]
    pub fn settled(&self, state: usize, pair: usize, value: f64, q: f64) -> f64 {
        let stays = |(next, probability)| if next == state { probability } else { 0.0 };
        let leaves = 1.0 - self.gamma * self.rows.entries(pair).map(stays).sum::<f64>();
        if leaves > 1e-14 { value + (q - value) / leaves } else { q }
    }
}
