//! Searching backwards: which states can reach a set, in how many steps, and by which action.

use crate::memory;
use crate::model::Rows;
use crate::operator::{NONE, first_best};

/// The pairs that lead to each state, and to the end.
pub struct Reverse {
    first: Vec<u32>,
    pairs: Vec<u32>,
    /// The state of each pair.
    pub owner: Vec<u32>,
}

/// The states that can reach a set, nearest first.
pub struct Layers {
    pub order: Vec<u32>,
    /// Where each layer starts in `order`, and where the last one ends.
    pub starts: Vec<usize>,
    /// The layer of each state and of the end, or [`NONE`].
    pub depth: Vec<u32>,
}

impl Reverse {
    pub fn new(rows: &Rows) -> Self {
        let mut first = memory::zeros::<u32>(rows.states() + 2);
        let lists = if rows.dense { rows.pair_count() as u32 } else { 1 };
        rows.successors.iter().for_each(|&next| first[next as usize] += lists);
        (1..first.len()).for_each(|state| first[state] += first[state - 1]);
        let mut pairs = memory::zeros(rows.probabilities.len());
        let mut owner = memory::zeros(rows.pair_count());
        // Filling each list from its end leaves `first` at its start.
        for state in (0..rows.states()).rev() {
            for pair in rows.pairs(state).rev() {
                owner[pair] = state as u32;
                for &next in rows.row(pair).0 {
                    first[next as usize] -= 1;
                    pairs[first[next as usize] as usize] = pair as u32;
                }
            }
        }
        Self { first, pairs, owner }
    }

    #[inline]
    pub fn pairs_into(&self, state: u32) -> impl Iterator<Item = usize> {
        let list = self.first[state as usize] as usize..self.first[state as usize + 1] as usize;
        self.pairs[list].iter().map(|&pair| pair as usize)
    }

    /// The states that can reach `goal`, which may hold the end, by the pairs that are `allowed`.
    pub fn layers(
        &self,
        goal: impl Iterator<Item = u32>,
        allowed: impl Fn(usize) -> bool,
    ) -> Layers {
        let end = self.first.len() - 2;
        let mut depth = memory::collect(std::iter::repeat_n(NONE, end + 1));
        let mut order = memory::room(end + 1);
        order.extend(goal.inspect(|&state| depth[state as usize] = 0));
        let mut starts = vec![0];
        while let Some(&start) = starts.last().filter(|&&start| start < order.len()) {
            let layer = start..order.len();
            for index in layer.clone() {
                for pair in self.pairs_into(order[index]) {
                    let state = self.owner[pair];
                    if depth[state as usize] == NONE && allowed(pair) {
                        depth[state as usize] = starts.len() as u32;
                        order.push(state);
                    }
                }
            }
            starts.push(layer.end);
        }
        if depth[end] == 0 {
            order.retain(|&state| state as usize != end);
            starts[1..].iter_mut().for_each(|start| *start -= 1);
        }
        Layers { order, starts, depth }
    }
}

impl Layers {
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn reaches(&self, state: usize) -> bool {
        self.depth[state] != NONE
    }

    /// The layers, then the states that are in none.
    pub fn all_states(&self) -> Vec<u32> {
        let rest = (0..self.depth.len() as u32 - 1).filter(|&state| !self.reaches(state as usize));
        self.order.iter().copied().chain(rest).collect()
    }

    /// Gives each state outside the goal the action that is [`Layers::nearer`].
    pub fn steer(&self, rows: &Rows, allowed: impl Fn(usize) -> bool, policy: &mut [u32]) {
        for (state, choice) in policy.iter_mut().enumerate() {
            if self.reaches(state) && self.depth[state] > 0 {
                *choice = self.nearer(rows, state, &allowed).unwrap_or(*choice);
            }
        }
    }

    /// The action with an `allowed` pair that is likeliest to bring `state` nearer, if any can.
    #[inline]
    pub fn nearer(
        &self,
        rows: &Rows,
        state: usize,
        allowed: impl Fn(usize) -> bool,
    ) -> Option<u32> {
        let depth = self.depth[state];
        let nearer = |(next, chance): (usize, f64)| chance * f64::from(self.depth[next] < depth);
        let chance = |pair| if allowed(pair) { rows.entries(pair).map(nearer).sum() } else { 0.0 };
        let (action, chance) = first_best(rows.pairs(state), chance);
        (chance > 0.0).then_some(action)
    }
}
