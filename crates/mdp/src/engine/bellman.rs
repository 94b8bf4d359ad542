//! The Bellman operator, (Tv)(s) = max_a r(s,a) + γ Σ p(s'|s,a) v(s'), and its rounding error.

use std::ops::Range;

use super::{Mixture, Run};
use crate::error::{Error, Result};
use crate::memory;
use crate::model::{Rows, sparse_dot};
use crate::team::Pieces;

/// The pair that a terminal state chooses.
pub const NONE: u32 = u32::MAX;
/// The largest relative error of one floating-point operation.
pub const ROUNDING: f64 = f64::EPSILON / 2.0;

/// Rewards to maximise over some rows.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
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

/// The range of Tv − v, with the largest magnitude in v and Tv.
#[derive(Clone, Copy, Debug)]
pub struct Residual {
    pub low: f64,
    pub high: f64,
    pub size: f64,
}

/// Values, their backup, and the pair that each state chooses.
#[derive(Clone)]
pub struct Iterate {
    pub values: Vec<f64>,
    pub next: Vec<f64>,
    pub policy: Vec<u32>,
    /// Whether the policy is believed to be nearly optimal.
    pub is_warm: bool,
}

// Plain comparisons compile to one instruction, which `f64::max` does not.
#[inline(always)]
pub fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if b > a { b } else { a }
}

/// The largest magnitude in `values`.
#[inline(always)]
pub fn largest(values: &[f64]) -> f64 {
    let (blocks, rest) = values.as_chunks::<8>();
    let widen = |most: [f64; 8], block: &[f64; 8]| {
        std::array::from_fn(|lane| larger(most[lane], block[lane].abs()))
    };
    blocks
        .iter()
        .fold([0.0; 8], widen)
        .iter()
        .chain(rest)
        .fold(0.0, |most, v| larger(most, v.abs()))
}

impl Residual {
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY, size: 0.0 };

    /// The residual before any state is counted. The end of an episode is a state that never moves.
    pub fn of_end(rows: &Rows) -> Self {
        if rows.ends { Self { low: 0.0, high: 0.0, size: 0.0 } } else { Self::EMPTY }
    }

    #[inline(always)]
    pub fn add(&mut self, old: f64, new: f64) {
        self.low = -larger(-self.low, old - new);
        self.high = larger(self.high, new - old);
        self.size = larger(self.size, larger(old.abs(), new.abs()));
    }

    /// The residual of a step from `old` to `new`.
    pub fn between(old: &[f64], new: &[f64]) -> Self {
        let ((old_blocks, old_rest), (new_blocks, new_rest)) =
            (old.as_chunks::<8>(), new.as_chunks::<8>());
        let [fall, high, size] = crate::vectorized(
            #[inline(always)]
            || {
                let [mut falls, mut rises, mut sizes] = [[f64::NEG_INFINITY; 8]; 3];
                for (old, new) in old_blocks.iter().zip(new_blocks) {
                    for lane in 0..8 {
                        falls[lane] = larger(falls[lane], old[lane] - new[lane]);
                        rises[lane] = larger(rises[lane], new[lane] - old[lane]);
                        sizes[lane] = larger(sizes[lane], larger(old[lane].abs(), new[lane].abs()));
                    }
                }
                [falls, rises, sizes]
            },
        )
        .map(|lanes| lanes.into_iter().fold(lanes[0], larger));
        let mut residual = Self { low: -fall, high, size: size.max(0.0) };
        old_rest.iter().zip(new_rest).for_each(|(&old, &new)| residual.add(old, new));
        residual
    }

    pub fn merge(self, other: Self) -> Self {
        let Self { low, high, size } = other;
        Self { low: self.low.min(low), high: self.high.max(high), size: self.size.max(size) }
    }

    pub fn span(self) -> f64 {
        self.high - self.low
    }

    pub fn magnitude(self) -> f64 {
        self.high.max(-self.low)
    }
}

impl<'a> Problem<'a> {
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

    /// [`Problem::q`] among values that may be infinite, which no discount changes.
    #[inline(always)]
    pub fn q_with_infinities(&self, pair: usize, values: &[f64]) -> f64 {
        let later = self.rows.expect(pair, values);
        if later.is_finite() { self.rewards[pair] + self.gamma * later } else { later }
    }

    /// The first of the best pairs of `state`, with its q.
    #[inline(always)]
    pub fn best(&self, state: usize, values: &[f64]) -> (u32, f64) {
        self.best_noting(state, values, |_, _| {})
    }

    /// [`Problem::best`], which also lets `note` see each pair's q.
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

    /// Sets `next` to the q of each pair in `policy`.
    #[inline(never)]
    pub fn follow(&self, policy: &[u32], values: &[f64], next: &mut [f64]) {
        for (index, (next, &pair)) in next.iter_mut().zip(policy).enumerate() {
            self.rows.prefetch(&policy[index..]);
            *next = if pair == NONE { 0.0 } else { self.q(pair as usize, values) };
        }
    }

    /// The greedy policy for values of 0.
    pub fn best_rewarded(&self) -> Vec<u32> {
        let best = |state| first_best(self.rows.pairs(state), |pair| self.rewards[pair]).0;
        memory::collect((0..self.rows.states()).map(best))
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
    pub fn backup(&self, iterate: &mut Iterate, run: &mut Run) -> Result<Residual> {
        let values = &iterate.values[..];
        let (mut next, mut policy) = (Pieces(&mut iterate.next), Pieces(&mut iterate.policy));
        let parts = self.rows.parts().into_iter();
        let parts =
            parts.map(|states| (next.take(states.len()), policy.take(states.len()), states));
        let found = run.team.map(parts, |(next, policy, states)| {
            self.back_up(states.clone(), values, next, policy);
            Residual::between(&values[states], next)
        });
        self.conclude(found, run)
    }

    #[inline(never)]
    fn back_up(self, states: Range<usize>, values: &[f64], next: &mut [f64], policy: &mut [u32]) {
        for ((state, next), choice) in states.zip(next).zip(policy) {
            (*choice, *next) = self.best(state, values);
        }
    }

    /// Joins the residuals of the parts of a backup, and counts it.
    pub fn conclude(&self, parts: Vec<Residual>, run: &mut Run) -> Result<Residual> {
        let residual = parts.into_iter().fold(Residual::of_end(self.rows), Residual::merge);
        if !(residual.size < 1e300 && residual.span() >= 0.0) {
            return Err(Error::overflow());
        }
        run.swept(self.outcome_count(), residual, self.gamma)?;
        Ok(residual)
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

/// The first of the best `pairs`, with its q. `q` sees each of them once, in order.
#[inline(always)]
pub fn first_best(pairs: Range<usize>, mut q: impl FnMut(usize) -> f64) -> (u32, f64) {
    if pairs.is_empty() {
        return (NONE, 0.0);
    }
    let (mut best, mut most) = (pairs.start, f64::NEG_INFINITY);
    for pair in pairs {
        let q = q(pair);
        (best, most) = (std::hint::select_unpredictable(q > most, pair, best), larger(most, q));
    }
    (best as u32, most)
}

impl Iterate {
    /// Values of 0, with `policy`.
    pub fn new(policy: Vec<u32>) -> Self {
        let zeros = || memory::zeros(policy.len() + 1);
        Self { values: zeros(), next: zeros(), policy, is_warm: false }
    }

    /// Values of 0, with a `policy` that is believed to be nearly optimal.
    pub fn warm(policy: Vec<u32>) -> Self {
        Self { is_warm: true, ..Self::new(policy) }
    }

    /// Makes the backup the present values.
    pub fn advance(&mut self) {
        std::mem::swap(&mut self.values, &mut self.next);
    }
}
