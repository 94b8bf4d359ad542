//! A model made from the pairs of another: reordered, restricted or merged.

use super::Bellman;
use crate::memory;
use crate::model::Rows;
use crate::operator::NONE;

pub struct Derived {
    pub rows: Rows,
    pub rewards: Vec<f64>,
    /// The action that each pair was in the state that it was copied from, or [`NONE`].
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
    pub fn keeping(source: Bellman, keep: impl Fn(usize, usize) -> bool) -> Self {
        let mut kept = Self::sized_as(source.rows);
        for state in 0..source.rows.states() {
            let pairs = source.rows.pairs(state).filter(|&pair| keep(state, pair));
            kept.copy(source, state, pairs, |next| next);
            kept.rows.push_state();
        }
        kept
    }

    /// The reward process of a deterministic policy.
    pub fn following(source: Bellman, policy: &[u32]) -> Self {
        let taken = source.rows.chosen_pairs(policy);
        let outcomes = taken.map(|(_, pair)| source.rows.outcomes(pair).len()).sum();
        let mut process = Self::new(source.rows, policy.len(), policy.len(), outcomes);
        for state in 0..policy.len() {
            process.copy(source, state, source.rows.chosen(policy, state), |next| next);
            process.rows.push_state();
        }
        process
    }

    /// The `states` alone, numbered as `place` says, with the pairs that `keep` accepts.
    pub fn of_states(
        source: Bellman,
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
            part.copy(source, state as usize, pairs, |next| place[next as usize]);
            part.rows.push_state();
        }
        part
    }

    /// The `states` alone, which no pair leaves, unless they are all that there is. It notes their `places`.
    pub fn of_class(source: Bellman, states: &[u32], places: &mut [u32]) -> Option<Self> {
        states.iter().zip(0..).for_each(|(&state, place)| places[state as usize] = place);
        let mut part = (states.len() < source.rows.states() || source.rows.ends)
            .then(|| Self::of_states(source, states, places, |_| true))?;
        part.rows.ends = false;
        Some(part)
    }

    /// Appends copies of some `pairs` of the source's `state` to the state under construction.
    #[inline(always)]
    pub fn copy(
        &mut self,
        source: Bellman,
        state: usize,
        pairs: impl IntoIterator<Item = usize>,
        rename: impl Fn(u32) -> u32,
    ) {
        for pair in pairs {
            let (successors, probabilities) = source.rows.row(pair);
            self.rows.push_pair(successors.iter().map(|&next| rename(next)), probabilities);
            self.rewards.push(source.rewards[pair]);
            self.origin.push(pair as u32 - source.rows.first_pair[state]);
        }
    }

    /// Appends a new pair to the state under construction.
    pub fn push(&mut self, next: impl Iterator<Item = u32>, probabilities: &[f64], reward: f64) {
        self.rows.push_pair(next, probabilities);
        self.rewards.push(reward);
        self.origin.push(NONE);
    }

    /// These rows and rewards, under the other terms of `source`.
    pub fn bellman<'a>(&'a self, source: Bellman<'a>) -> Bellman<'a> {
        Bellman { rows: &self.rows, rewards: &self.rewards, ..source }
    }

    /// The source's actions for those of `policy` in this model.
    pub fn to_source(&self, policy: &[u32]) -> Vec<u32> {
        let action = |state| self.rows.chosen(policy, state).map_or(NONE, |pair| self.origin[pair]);
        memory::collect((0..policy.len()).map(action))
    }

    /// For a model with the source's states, the copy of each action of `policy`, or else the first.
    pub fn to_own(&self, policy: &[u32]) -> Vec<u32> {
        let own =
            |(state, &action)| match self.rows.find_action(state, |it| self.origin[it] == action) {
                NONE => self.rows.find_action(state, |_| true),
                own => own,
            };
        memory::collect(policy.iter().enumerate().map(own))
    }
}
