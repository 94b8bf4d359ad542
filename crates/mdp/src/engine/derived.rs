//! A model made from the pairs of another: reordered, restricted or merged.

use super::{NONE, Problem};
use crate::memory;
use crate::model::Rows;

pub struct Derived {
    pub rows: Rows,
    pub rewards: Vec<f64>,
    /// The pair that each one was copied from, or [`NONE`].
    pub origin: Vec<u32>,
}

impl Derived {
    /// No states yet, and room for the given numbers.
    pub fn new(source: &Rows, states: usize, pairs: usize, outcomes: usize) -> Self {
        let rows = Rows::like(source, states, pairs, outcomes);
        Self { rows, rewards: memory::room(pairs), origin: memory::room(pairs) }
    }

    /// No states yet, and room for all of `source`.
    pub fn sized_as(source: &Rows) -> Self {
        Self::new(source, source.states(), source.pair_count(), source.probabilities.len())
    }

    /// The same states, with only the pairs that `keep` accepts.
    pub fn keeping(source: Problem, keep: impl Fn(usize, usize) -> bool) -> Self {
        let mut kept = Self::sized_as(source.rows);
        for state in 0..source.rows.states() {
            let pairs = source.rows.pairs(state).filter(|&pair| keep(state, pair));
            pairs.for_each(|pair| kept.copy(source, pair, |next| next));
            kept.rows.push_state();
        }
        kept
    }

    /// The reward process of a deterministic policy.
    pub fn following(source: Problem, policy: &[u32]) -> Self {
        let taken = policy.iter().filter(|&&pair| pair != NONE);
        let outcomes = taken.map(|&pair| source.rows.outcomes(pair as usize).len()).sum();
        let mut process = Self::new(source.rows, policy.len(), policy.len(), outcomes);
        for &pair in policy {
            if pair != NONE {
                process.copy(source, pair as usize, |next| next);
            }
            process.rows.push_state();
        }
        process
    }

    /// The `states` alone, numbered as `place` says, with the pairs that `keep` accepts.
    pub fn of_states(
        source: Problem,
        states: &[u32],
        place: &[u32],
        keep: impl Fn(usize) -> bool,
    ) -> Self {
        let mut part = match states.len() == source.rows.states() {
            true => Self::sized_as(source.rows),
            false => Self::new(source.rows, states.len(), states.len(), states.len()),
        };
        for &state in states {
            let pairs = source.rows.pairs(state as usize).filter(|&pair| keep(pair));
            pairs.for_each(|pair| part.copy(source, pair, |next| place[next as usize]));
            part.rows.push_state();
        }
        part
    }

    /// The `states` alone, which no pair leaves, unless they are all that there is. It notes their `places`.
    pub fn of_class(source: Problem, states: &[u32], places: &mut [u32]) -> Option<Self> {
        states.iter().zip(0..).for_each(|(&state, place)| places[state as usize] = place);
        let mut part = (states.len() < source.rows.states() || source.rows.ends)
            .then(|| Self::of_states(source, states, places, |_| true))?;
        part.rows.ends = false;
        Some(part)
    }

    /// Appends a copy of `pair` to the state under construction.
    #[inline(always)]
    pub fn copy(&mut self, source: Problem, pair: usize, rename: impl Fn(u32) -> u32) {
        let (successors, probabilities) = source.rows.row(pair);
        self.rows.push_pair(successors.iter().map(|&next| rename(next)), probabilities);
        self.rewards.push(source.rewards[pair]);
        self.origin.push(pair as u32);
    }

    /// Appends a new pair to the state under construction.
    pub fn push(&mut self, next: impl Iterator<Item = u32>, probabilities: &[f64], reward: f64) {
        self.rows.push_pair(next, probabilities);
        self.rewards.push(reward);
        self.origin.push(NONE);
    }

    /// These rows and rewards, under the other terms of `source`.
    pub fn problem<'a>(&'a self, source: Problem<'a>) -> Problem<'a> {
        Problem { rows: &self.rows, rewards: &self.rewards, ..source }
    }

    /// The source's pair for the `pair` of this model.
    pub fn source_pair(&self, pair: u32) -> u32 {
        if pair == NONE { NONE } else { self.origin[pair as usize] }
    }

    /// The pair of `state` that was copied from `pair`, or else its first.
    pub fn own_pair(&self, state: usize, pair: u32) -> u32 {
        let mut pairs = self.rows.pairs(state);
        let copy = pairs.clone().find(|&own| self.origin[own] == pair);
        copy.or(pairs.next()).map_or(NONE, |own| own as u32)
    }
}
