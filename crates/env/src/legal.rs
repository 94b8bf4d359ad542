//! Action sets that depend on the state alone.

use std::ops::Range;

/// The legal actions of each state. A state without any is terminal.
#[derive(Clone, Debug, PartialEq)]
pub struct Legal {
    first: Vec<u32>,
    actions: Vec<u32>,
}

impl Legal {
    /// State `s` has `actions[first[s]..first[s + 1]]`. Gives `None` unless those ranges tile
    /// `actions`, and each is ascending and below `action_count`.
    pub fn new(first: Vec<u32>, actions: Vec<u32>, action_count: usize) -> Option<Self> {
        let tiled = first.first() == Some(&0)
            && first.last().map(|&end| end as usize) == Some(actions.len())
            && first.is_sorted();
        let legal = Self { first, actions };
        let valid = tiled
            && legal.actions.iter().all(|&action| (action as usize) < action_count)
            && (0..legal.states()).all(|state| legal.of(state).is_sorted_by(|a, b| a < b));
        valid.then_some(legal)
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.first.len() - 1
    }

    /// The actions of `state`, ascending.
    #[inline]
    pub fn of(&self, state: usize) -> &[u32] {
        &self.actions[self.pairs(state)]
    }

    /// Where the actions of `state` lie in [`actions`](Self::actions).
    #[inline]
    pub fn pairs(&self, state: usize) -> Range<usize> {
        self.first[state] as usize..self.first[state + 1] as usize
    }

    /// Where each state's actions start, and where the last state's end.
    #[inline]
    pub fn first(&self) -> &[u32] {
        &self.first
    }

    /// The actions of all states, one state after another.
    #[inline]
    pub fn actions(&self) -> &[u32] {
        &self.actions
    }
}
